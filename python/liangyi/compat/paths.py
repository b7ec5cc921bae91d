"""Gives the package the dotted paths of Taichi's and of Quadrants's that its own layout lacks."""

from __future__ import annotations

import functools
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from liangyi import _core, profiler
from liangyi import _language as ti
from liangyi._base import errors
from liangyi._base.primitives import ALL_TYPES, DataType
from liangyi._translate import ops
from liangyi.compat import internals, missing
from liangyi.compat.quadrants import names as quadrants
from liangyi.runtime import arch, log
from liangyi.runtime.config import Config


def _public(names: str) -> dict[str, Any]:
    return {name: getattr(ti, name) for name in names.split()}


def _internal(names: str) -> dict[str, Any]:
    return {name: getattr(internals, name) for name in names.split()}


def _aliases() -> dict[str, dict[str, Any]]:
    """The members of each module, parents first."""
    native = {
        "Arch": arch.Arch,
        **arch.Arch.__members__,
        "DataType": DataType,
        "GGUI_AVAILABLE": True,
        "with_cuda": functools.partial(arch.is_arch_supported, arch.cuda),
        "with_metal": functools.partial(arch.is_arch_supported, arch.metal),
        "with_vulkan": functools.partial(arch.is_arch_supported, arch.vulkan),
        **_internal("clean_offline_cache_files"),
    }
    return {
        "_lib": {},
        "_lib.core": native,
        "_lib.core.taichi_python": native,
        "_logging": {"supported_log_levels": list(log.LEVELS[:-1])},
        "lang": _public(
            "Field Matrix MatrixField MatrixNdarray Ndarray ScalarField ScalarNdarray SNode Struct "
            "StructField Vector VectorNdarray"
        ),
        "lang._ndarray": _public("Ndarray ScalarNdarray"),
        "lang._texture": _public("Texture"),
        "lang.enums": _public("Format Layout"),
        "lang.exception": {
            **{name: kind for name, kind in vars(errors).items() if isinstance(kind, type)},
            **_internal("handle_exception_from_cpp"),
        },
        "lang.expr": {"Expr": _core.Expr},
        "lang.field": _public("Field ScalarField"),
        "lang.impl": {
            "default_cfg": Config,
            "get_runtime": internals.Runtime,
            **_internal("current_cfg"),
        },
        "lang.kernel_impl": _public("data_oriented func pyfunc real_func"),
        "lang.matrix": _public("Matrix MatrixField MatrixNdarray Vector VectorNdarray"),
        "lang.mesh": {"__getattr__": internals.mesh_name},
        "lang.misc": {
            "is_arch_supported": arch.is_arch_supported,
            "is_extension_supported": arch.is_extension_supported,
            **_internal("get_host_arch_list"),
            **_public("loop_unique"),
        },
        "lang.ops": _public(" ".join(vars(ops).keys() & ti.__all__)),
        "lang.snode": _public("SNode"),
        "lang.struct": _public("Struct StructField"),
        "lang.util": _internal("has_paddle has_pytorch to_numpy_type to_pytorch_type"),
        "profiler": {"__path__": []},
        "profiler.memory_profiler": {
            "print_memory_profiler_info": profiler.print_memory_profiler_info
        },
        "types.primitive_types": {
            **{dtype.name: dtype for dtype in ALL_TYPES},
            "type_ids": [id(dtype) for dtype in ALL_TYPES],
        },
    }


def attach() -> None:
    """Runs once, when the package has defined everything else."""
    _set("liangyi.kernel", quadrants.kernel)
    for path, members in (*_aliases().items(), *quadrants.PATHS.items()):
        module = sys.modules.get(f"liangyi.{path}") or _register(ModuleType(f"liangyi.{path}"))
        vars(module).update(members)
    for path in ("simt", *(f"simt.{part}" for part in ti.simt.__all__)):
        sys.modules[f"liangyi.lang.{path}"] = sys.modules[f"liangyi.{path}"]
    _set("liangyi.lang.simt", ti.simt)
    for reason, paths in missing.MODULES.items():
        for path in paths.split():
            _register(missing.MissingModule(path, reason))
    for reason, paths in missing.NAMES.items():
        for path in paths.split():
            _set(f"liangyi.{path}", missing.Missing(f"ti.{path}", reason))


def _register(module: ModuleType) -> ModuleType:
    module.__spec__ = ModuleSpec(module.__name__, loader=None, is_package=True)
    module.__path__ = []
    sys.modules[module.__name__] = module
    _set(module.__name__, module)
    return module


def _set(path: str, value: object) -> None:
    parent, _, name = path.rpartition(".")
    setattr(sys.modules[parent], name, value)
