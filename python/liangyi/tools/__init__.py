"""Files that other programs read: images, video, PLY meshes and VTK files."""

from liangyi._media.recorder import Recorder
from liangyi.tools.image import imread, imresize, imshow, imwrite
from liangyi.tools.np2ply import PLYWriter
from liangyi.tools.video import VideoManager
from liangyi.tools.vtk import VtkSeries, write_vtk, write_vtk_mesh, write_vtk_points

__all__ = [
    "PLYWriter", "Recorder", "VideoManager", "VtkSeries", "imread", "imresize", "imshow", "imwrite",
    "write_vtk", "write_vtk_mesh", "write_vtk_points",
]  # fmt: skip
