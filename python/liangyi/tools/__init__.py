"""Files that other programs read: images, video, PLY meshes and VTK grids."""

from liangyi._media.recorder import Recorder
from liangyi.tools.image import imread, imresize, imshow, imwrite
from liangyi.tools.np2ply import PLYWriter
from liangyi.tools.video import VideoManager
from liangyi.tools.vtk import write_vtk

__all__ = [
    "PLYWriter", "Recorder", "VideoManager", "imread", "imresize", "imshow", "imwrite", "write_vtk",
]  # fmt: skip
