"""Quadrants's own names, and the paths inside it that programs import."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from liangyi import _core
from liangyi._base import errors, programs
from liangyi._translate.kernel import kernel as plain_kernel
from liangyi.compat.quadrants.dispatch import perf_dispatch
from liangyi.compat.quadrants.do_while import graph_do_while, repeating_kernel
from liangyi.data.companions import is_tensor
from liangyi.data.container import Container
from liangyi.runtime import arch, log, state


def kernel(
    fn: Any = None, *, pure: bool | None = None, fastcache: bool = False, gpu_graph: bool = False
) -> Any:
    """Compiles a function, on its first call, to run its outermost loops in parallel.

    Every parameter needs an annotation: a type, `ti.types.ndarray()` or `ti.template()`.

    Args:
        pure, fastcache: Quadrants's promise that a kernel can be cached. They change nothing.
        gpu_graph: Allows Quadrants's `while graph_do_while(flag)`.
    """
    decorate: Callable[[Any], Any] = repeating_kernel if gpu_graph else plain_kernel
    return decorate if fn is None else decorate(fn)


def pure(definition: Any) -> Any:
    """The older spelling of `fastcache=True`."""
    return definition


def is_extension_enabled(extension: Any) -> bool:
    return arch.is_extension_supported(state.config().arch, extension)


def get_max_shared_memory_bytes(*, is_lowerbound_ok: bool) -> int:
    """How much shared memory a block may have on this back end, which on a CPU is none."""
    device = _core.device_of(programs.current())
    return 0 if device is None else device.max_shared_bytes


def _copy_out(source: Container, target: Any, *layout: object) -> None:
    """Copies a field or an ndarray into a NumPy array or a tensor, whose shape says the layout."""
    keep_dims = target.ndim == len(source.shape) + 2
    if is_tensor(target):
        copy = source.to_torch(target.device, keep_dims)
    else:
        copy = source.to_numpy(keep_dims=keep_dims)
    if tuple(target.shape) != tuple(copy.shape):
        raise ValueError(f"cannot copy the shape {tuple(copy.shape)} to {tuple(target.shape)}")
    target[...] = copy


def _logger(level: str) -> Callable[..., None]:
    return functools.partial(_log, level)


def _log(level: str, text: str, *args: object, **keywords: object) -> None:
    text = text.format(*args, **keywords) if args or keywords else text
    if level in (log.ERROR, log.CRITICAL):
        raise RuntimeError(text)
    {log.WARN: log.warn, log.INFO: log.info}.get(level, log.debug)(text)


_ERRORS = {
    name.replace("Taichi", "Quadrants"): kind
    for name, kind in vars(errors).items()
    if name.startswith("Taichi")
}
_LEVELS = log.LEVELS[:-1]

#: Attributes of the package. They are no part of Liangyi's language, so `dir` leaves them out.
TOP_LEVEL: dict[str, Any] = {
    **_ERRORS,
    "graph_do_while": graph_do_while,
    "is_extension_enabled": is_extension_enabled,
    "perf_dispatch": perf_dispatch,
    "pure": pure,
}

#: Further members of modules.
PATHS: dict[str, dict[str, Any]] = {
    "_kernels": dict.fromkeys(
        (
            "matrix_to_ext_arr",
            "ndarray_matrix_to_ext_arr",
            "ndarray_to_ext_arr",
            "tensor_to_ext_arr",
        ),
        _copy_out,
    ),
    "_logging": {
        **{level.upper(): level for level in _LEVELS},
        **{level: _logger(level) for level in _LEVELS},
        "_get_logging": _logger,
        "is_logging_effective": log.is_logging_effective,
        "set_logging_level": log.set_logging_level,
    },
    # Genesis sets `__debug__` in these builtins. They are not Python's own, which stay as they are.
    "lang._template_mapper": {"__builtins__": {}},
    "lang.exception": _ERRORS,
    "lang.impl": {"get_max_shared_memory_bytes": get_max_shared_memory_bytes},
    "lang.kernel_impl": {"kernel": kernel},
}
