"""Liangyi compiles data-parallel kernels written in Python. `import liangyi as ti`."""

import importlib as _importlib
import sys as _sys
import typing as _typing

from liangyi import _language, compat
from liangyi._language import *  # noqa: F403
from liangyi.compat import paths as _paths
from liangyi.compat import retired as _retired
from liangyi.compat.quadrants import names as _quadrants
from liangyi.runtime import state as _state

__all__ = ["compat"]
__all__ += _language.__all__

__version__ = _state.LANGUAGE_VERSION

# What is imported on first use, so that importing the package stays fast: "module[:attribute]".
_LAZY = {
    "GUI": "gui:GUI",
    "Mesh": "meshes:Mesh",
    "MeshInstance": "meshes:MeshInstance",
    "ad": "ad",
    "algorithms": "algorithms",
    "checkpoint": "checkpoint",
    "geometry": "geometry",
    "graph": "graph",
    "linalg": "linalg",
    "mesh_local": "meshes:mesh_local",
    "mesh_patch_idx": "meshes:mesh_patch_idx",
    "profile": "_roofline.session:profile",
    "sparse_matrix_builder": "types:sparse_matrix_builder",
    "stop_grad": "ad._stop:stop_grad",
    "sparse": "sparse",
    "tools": "tools",
    "ui": "ui",
}
__all__.extend(_LAZY)

if _typing.TYPE_CHECKING:
    from liangyi import ad as ad
    from liangyi import algorithms as algorithms
    from liangyi import checkpoint as checkpoint
    from liangyi import geometry as geometry
    from liangyi import graph as graph
    from liangyi import linalg as linalg
    from liangyi import sparse as sparse
    from liangyi import tools as tools
    from liangyi import ui as ui
    from liangyi._roofline.session import profile as profile
    from liangyi.ad._stop import stop_grad as stop_grad
    from liangyi.gui import GUI as GUI
    from liangyi.meshes import Mesh as Mesh
    from liangyi.meshes import MeshInstance as MeshInstance
    from liangyi.meshes import mesh_local as mesh_local
    from liangyi.meshes import mesh_patch_idx as mesh_patch_idx
    from liangyi.types import sparse_matrix_builder as sparse_matrix_builder

    cfg: _state.Config
    """The options that `ti.init` settled on."""
else:

    def __getattr__(name: str) -> object:
        if name in _LAZY:
            path, _, attribute = _LAZY[name].partition(":")
            module = _importlib.import_module(f"liangyi.{path}")
            return globals().setdefault(name, getattr(module, attribute) if attribute else module)
        if name == "cfg":
            return _state.running_config()
        if name in _quadrants.TOP_LEVEL:
            return _quadrants.TOP_LEVEL[name]
        return _retired.look_up(_sys.modules[__name__], name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


_paths.attach()
