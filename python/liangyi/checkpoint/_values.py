"""Plain values as JSON, from which they come back with their types. Nothing is pickled."""

from __future__ import annotations

import collections
import enum
import functools
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from liangyi._values.matrix import Matrix, matrix_of
from liangyi._values.struct import Struct

_SEQUENCES: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class NotPlainError(TypeError):
    def __init__(self, value: object) -> None:
        super().__init__(value)
        self.value = value


def encode(value: Any, keep: Callable[[np.ndarray], str]) -> Any:
    """`keep` stores an array and gives its name. A dict in the result has one key, for its kind."""
    inner = functools.partial(encode, keep=keep)
    if isinstance(value, enum.Enum):
        return {"enum": inner(value.value)}
    if (
        isinstance(value, np.generic)
        and value.dtype.kind in "biufc"
        and value.dtype.char not in "gG"
    ):
        return {"scalar": [value.dtype.name, inner(value.item())]}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, list):
        return list(map(inner, value))
    if isinstance(value, dict):
        return {"dict": [[inner(key), inner(item)] for key, item in value.items()]}
    if isinstance(value, collections.deque):
        return {"deque": [list(map(inner, value)), value.maxlen]}
    for name, kind in _SEQUENCES.items():
        if isinstance(value, kind):
            return {name: list(map(inner, value))}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and not hasattr(value, "mask"):
        return {"array": keep(np.asarray(value))}
    if isinstance(value, Matrix):
        return {"matrix": keep(np.array(value.to_numpy()))}
    if isinstance(value, Struct):
        return {"struct": inner(dict(value.__entries__))}
    if isinstance(value, np.random.Generator):
        return {"Generator": inner(value.bit_generator.state)}
    if isinstance(value, np.random.RandomState):
        return {"RandomState": inner(value.get_state(legacy=False))}
    if type(value) is random.Random:
        return {"Random": inner(value.getstate())}
    raise NotPlainError(value)


def decode(data: Any, fetch: Callable[[str], np.ndarray]) -> Any:
    inner = functools.partial(decode, fetch=fetch)
    if isinstance(data, list):
        return list(map(inner, data))
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    makers: dict[str, Callable[[Any], Any]] = _SEQUENCES | {
        "enum": lambda value: value,
        "scalar": lambda pair: np.array(pair[1], pair[0])[()],
        "complex": lambda pair: complex(*pair),
        "dict": dict,
        "deque": lambda pair: collections.deque(*pair),
        "array": fetch,
        "matrix": lambda name: matrix_of(fetch(name)),
        "struct": Struct,
        "Generator": lambda state: np.random.Generator(_bit_generator(state)),
        "RandomState": _random_state,
        "Random": _random,
    }
    return makers[kind](inner(content))


def merge(old: Any, new: Any) -> Callable[[], Any]:
    """Prepares what takes the place of `old`: itself, changed in place, if others may share it.

    The result gives that when it is called. Until then nothing changes.
    """

    def after(change: Callable[[], object]) -> Callable[[], Any]:
        return lambda: (change(), old)[1]

    if isinstance(old, enum.Enum):
        new = type(old)(new)
    elif isinstance(old, tuple) and hasattr(old, "_make") and type(new) is tuple:
        new = old._make(new)
    elif isinstance(old, Struct) and isinstance(new, Struct):
        return after(lambda: old.__entries__.update(new.__entries__))
    elif not isinstance(old, type(new)):
        pass
    elif isinstance(old, np.ndarray):
        if (old.shape, old.dtype) == (new.shape, new.dtype) and old.flags.writeable:
            return after(lambda: np.copyto(old, new))
    elif isinstance(old, list | collections.deque):
        return after(lambda: (old.clear(), old.extend(new)))
    elif isinstance(old, dict | set):
        return after(lambda: (old.clear(), old.update(new)))
    elif isinstance(old, np.random.Generator) and type(old.bit_generator) is type(
        new.bit_generator
    ):
        return after(lambda: setattr(old.bit_generator, "state", new.bit_generator.state))
    elif isinstance(old, np.random.RandomState):
        return after(lambda: old.set_state(new.get_state(legacy=False)))
    elif isinstance(old, random.Random):
        return after(lambda: old.setstate(new.getstate()))
    return lambda: new


def _bit_generator(state: dict[str, Any]) -> Any:
    result = {name: getattr(np.random, name) for name in _BIT_GENERATORS}[state["bit_generator"]]()
    result.state = state
    return result


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    result = np.random.RandomState(_bit_generator(state))
    result.set_state(state)
    return result


def _random(state: Any) -> random.Random:
    result = random.Random()
    result.setstate(state)
    return result
