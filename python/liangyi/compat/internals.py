"""Stand-ins for the functions inside Taichi that real programs call."""

from __future__ import annotations

import importlib.util
import os
from typing import Any

from liangyi._base import programs
from liangyi._base.primitives import DataType, PrimitiveLike, resolve_dtype
from liangyi.runtime import arch, inspection, state
from liangyi.runtime.config import Config


class Runtime:
    """What `get_runtime()` gives. It is its own `prog` once `ti.init` has run."""

    @property
    def prog(self) -> Runtime | None:
        return None if programs.active() is None else self

    @property
    def default_fp(self) -> DataType:
        return state.config().default_fp

    @property
    def default_ip(self) -> DataType:
        return state.config().default_ip

    def config(self) -> Config:
        return state.config()

    def sync(self) -> None:
        state.sync()

    def get_total_compilation_time(self) -> float:
        """In seconds."""
        return sum(inspection.compile_times.values(), 0.0)


def current_cfg() -> Config:
    programs.current()  # Raises before `ti.init`.
    return state.config()


def get_host_arch_list() -> list[arch.Arch]:
    return [arch.cpu]


def clean_offline_cache_files(path: str | os.PathLike[str]) -> None:
    options = Config()
    options.offline_cache_file_path = os.fspath(path)
    state.disk_cache(options).clean()


def has_pytorch() -> bool:
    return _is_usable("torch", "TI_ENABLE_TORCH")


def has_paddle() -> bool:
    return _is_usable("paddle", "TI_ENABLE_PADDLE")


def _is_usable(package: str, switch: str) -> bool:
    return os.environ.get(switch) != "0" and importlib.util.find_spec(package) is not None


def to_numpy_type(dtype: PrimitiveLike) -> type:
    return resolve_dtype(dtype).numpy.type


def to_pytorch_type(dtype: PrimitiveLike) -> Any:
    import torch

    return getattr(torch, resolve_dtype(dtype).numpy.name)


def handle_exception_from_cpp(exception: BaseException) -> BaseException:
    """Native errors arrive as the public classes already."""
    return exception


def mesh_name(name: str) -> Any:
    """What `lang.mesh` holds, which is imported on first use."""
    if not name.startswith("__"):
        from liangyi import meshes

        if name in ("_TetMesh", "_TriMesh"):
            return meshes.MeshBuilder
        if name in meshes.__all__:
            return getattr(meshes, name)
    raise AttributeError(f"module 'liangyi.lang.mesh' has no attribute {name!r}")
