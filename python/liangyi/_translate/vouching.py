"""Decides whether a translation's steps and fingerprints cover all that it depended on.

Only what is known to be covered passes. Any other kernel is translated in each process.
"""

from __future__ import annotations

import builtins
import collections
import dis
import enum
import functools
import inspect
from collections.abc import Iterable
from types import CodeType, ModuleType

import numpy as np

from liangyi import _core
from liangyi._translate import known_code
from liangyi._translate.fingerprints import Fingerprints, UnknownError, of_data
from liangyi._translate.plain_python import names_in
from liangyi._translate.steps import Read, Step
from liangyi._translate.unchecked import Unchecked
from liangyi._values.struct import Struct
from liangyi.runtime.config import Config

#: The name of a module, and of an attribute of it.
ModuleRead = tuple[str, str]

_CONTAINERS = (list, tuple, dict, set, frozenset, slice, collections.OrderedDict)
_CHANGES_ARRAYS = frozenset(
    "byteswap dump fill itemset partition put resize setfield setflags sort tofile".split()  # noqa: SIM905
)
# They leave a trace, bring in other code, or act on an attribute's absence, which has no step.
_UNFOLLOWED_OPERATIONS = frozenset(
    """STORE_GLOBAL DELETE_GLOBAL STORE_ATTR DELETE_ATTR IMPORT_NAME CHECK_EXC_MATCH PUSH_EXC_INFO
    SETUP_FINALLY SETUP_WITH MATCH_CLASS LOAD_BUILD_CLASS""".split()  # noqa: SIM905
)


def module_reads(unchecked: Unchecked, steps: list[Step]) -> list[ModuleRead]:
    """What was taken from the modules of libraries, by the kernel or by plain Python."""
    reads: dict[ModuleRead, None] = {}
    for (_, name), owner in unchecked.attributes.items():
        if isinstance(owner, ModuleType):
            reads[_name_of(owner), name] = None
    if not unchecked.plain_functions:
        return list(reads)
    for function in unchecked.plain_functions:
        for name in names_in(function.__code__)[0]:
            if name not in function.__globals__:
                reads["builtins", name] = None
    names = _plain_attributes(unchecked)
    modules = [step.value for step in steps if id(step.value) in unchecked.skipped_modules]
    for module in modules:
        for name in names:
            if name in vars(module) or (module is np and name in dir(np)):
                reads[_name_of(module), name] = None
                inner = getattr(module, name)
                if isinstance(inner, ModuleType) and inner not in modules:
                    modules.append(inner)
    return list(reads)


def vouch_for(unchecked: Unchecked, steps: list[Step], prints: Fingerprints) -> None:
    """Raises `UnknownError`, or returns. `prints` has described the steps and the module reads."""
    _require(not unchecked.has_effects, "translating it changes Python's state")
    for source in unchecked.sources:
        _require(source in prints.sources, f"no step leads to {source.name}")
        _require(source.is_within_digest, f"the end of {source.name} is unclear")
    for (_, name), owner in unchecked.attributes.items():
        _require(_is_covered(owner, name, prints), f"{type(owner).__name__}.{name} has no step")
    for owner, name in unchecked.computed:
        found = inspect.getattr_static(owner, name, None)
        _require(found is None or type(found) is property, f"{name} is a descriptor")
    for kind in unchecked.classes:
        is_known = known_code.is_own(kind) or known_code.name_of(kind) is not None
        is_plain = issubclass(kind, enum.Enum | BaseException | np.number | np.bool_)
        _require(is_known or is_plain, f"it may make a {kind.__name__}")
    for function in unchecked.plain_functions:
        _require(prints.is_described(function), f"no step leads to {function.__name__}")
        _require(_is_followed(function.__code__), f"{function.__name__} may have effects")
        for name in names_in(function.__code__)[0]:
            value = function.__globals__.get(name, vars(builtins).get(name))
            is_kernels = any(value is vars(builtins)[each] for each in known_code.KERNEL_BUILTINS)
            _require(not is_kernels, f"{function.__name__} calls {name}")
    for name in _plain_attributes(unchecked):
        is_hidden = name in prints.plain_members or name in _CHANGES_ARRAYS
        _require(not is_hidden and not name.startswith("__"), f"plain Python may use .{name}")
    for step in steps:
        if step.read is Read.item and isinstance(step.operands[0].value, collections.defaultdict):
            raise UnknownError("reading a defaultdict changes it")


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise UnknownError(otherwise)


def _name_of(module: ModuleType) -> str:
    _require(known_code.is_known_module(module), f"{module.__name__} is not known to be harmless")
    return module.__name__


def _plain_attributes(unchecked: Unchecked) -> Iterable[str]:
    names = (name for each in unchecked.plain_functions for name in names_in(each.__code__)[1])
    return dict.fromkeys(names)


def _is_covered(owner: object, name: str, prints: Fingerprints) -> bool:
    """Whether an attribute follows from what has been described."""
    kind = type(owner)
    if issubclass(kind, Struct):
        return not prints.plain_members.get(name)
    if issubclass(kind, enum.Enum):
        return name in ("name", "value", *kind.__members__)
    if kind is np.ndarray:
        return name not in _CHANGES_ARRAYS
    if kind is Config:
        return prints.is_described(owner)
    if issubclass(kind, type):
        is_enum = issubclass(kind, enum.EnumMeta) and name in owner.__members__  # type: ignore[attr-defined]
        return is_enum or known_code.is_own(owner) or name == "__name__"
    is_data = kind in _CONTAINERS or kind in (np.finfo, np.iinfo) or of_data(owner) is not None
    return is_data or kind is ModuleType or kind is _core.Expr or known_code.is_own(kind)


@functools.lru_cache(1024)
def _is_followed(code: CodeType) -> bool:
    """Whether plain Python only computes, from what `Reachable` finds."""
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname, instruction.argval
        if name in _UNFOLLOWED_OPERATIONS or (name == "STORE_DEREF" and value in code.co_freevars):
            return False
        if isinstance(value, CodeType) and not _is_followed(value):
            return False
    return True
