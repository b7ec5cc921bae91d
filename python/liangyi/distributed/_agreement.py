"""The arguments of a kernel that must be the same on all ranks."""

from __future__ import annotations

import math
import weakref
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from liangyi._base.primitives import dtype_of_scalar
from liangyi._translate.arguments import Planner
from liangyi._translate.captures import Captures
from liangyi._translate.parameters import Binding, ByValue, Pack, Static
from liangyi._translate.steps import is_table
from liangyi.data import Field, Ndarray
from liangyi.distributed._journal import Call
from liangyi.distributed._memory import Block
from liangyi.distributed._plan import Agreement
from liangyi.types.compound import scalars_of

_MOST_SAMPLES = 1024  # Of an array's elements.


class Terms:
    """Turns a call into an entry for the journal.

    Args:
        fields: By the kernel's names for them.
        placing: Ordinary fields that decide which cells are written, by the kernel's names.
        followed: Further array arguments whose shapes must agree.
    """

    def __init__(
        self,
        kernel: str,
        agreement: Agreement,
        fields: Mapping[Block, str],
        placing: Mapping[str, Field],
        planner: Planner,
        parameters: Iterable[tuple[str, Binding]],
        captures: Captures,
        followed: set[int],
    ) -> None:
        scalars: dict[int, tuple[str, str]] = {}
        templates = []
        for name, each in _flattened((*parameters, *planner.member_values)):
            if isinstance(each, ByValue):
                for slot, dtype in enumerate(scalars_of(each.type), each.slot):
                    if slot in agreement.slots:
                        scalars[slot] = f"the argument '{name}'", dtype.numpy.str
            elif isinstance(each, Static) and (is_table([each.value]) or type(each.value) is str):
                templates.append((f"the argument '{name}'", repr(each.value), True))
        for (step, scalar), slot in captures.slots.items():
            if slot in agreement.placing_slots:
                name = step.operands[-1] if isinstance(step.operands[-1], str) else ""
                what = f"the captured value '{name}'" if name else "a value that it captures"
                scalars[slot] = what, dtype_of_scalar(scalar).numpy.str

        positions, names = planner.array_positions, planner.array_names
        self._slots = list(scalars)
        self._shapes = sorted({positions[k] for k in agreement.shapes} | followed)
        self._contents = sorted({positions[k] for k in agreement.contents})
        self._has_seed = agreement.has_seed
        small = {name: each for name, each in placing.items() if _is_cheap(each)}
        self._fields = [weakref.ref(each) for each in small.values()]
        values = [
            *scalars.values(),
            *((f"the shape of the argument '{names[k]}'", "") for k in self._shapes),
            *((f"what the argument '{names[k]}' holds", "") for k in self._contents),
            *((f"what the field '{name}' holds", "") for name in small),
            *[("the state of ti.random, which counts launches,", "")] * self._has_seed,
        ]
        identities = [(f"the field '{name}'", block.key, False) for block, name in fields.items()]
        lines = [
            (f"a value that line {line} takes from Python", digest, False)
            for line, digest in agreement.lines
        ]
        code = sum(digest for _, digest in agreement.lines)
        #: The same for the calls of one code on any fields.
        self.code = repr((kernel, code)).encode()
        key = zlib.crc32(repr([block.key for block in fields]).encode(), zlib.crc32(self.code))
        facts = (*identities, *templates, *lines)
        self.call = Call(f"the kernel {kernel}", key.to_bytes(4, "little"), tuple(values), facts)

    def data_of(self, call: Any) -> bytes:
        data = call.scalars_in(self._slots) if self._slots else b""
        if self._shapes or self._contents or self._fields or self._has_seed:
            digests = [zlib.crc32(repr(call.shapes[k]).encode()) for k in self._shapes]
            digests += [_sampled(call.arrays[k]) for k in self._contents]
            digests += [_sampled(np.asarray(each())) for each in self._fields]
            digests += [call.seed] * self._has_seed
            data += np.array(digests, np.uint64).tobytes()
        return data


def _flattened(parameters: Iterable[tuple[str, Binding]]) -> Iterator[tuple[str, Binding]]:
    for name, each in parameters:
        if isinstance(each, Pack):
            yield from _flattened((f"{name}.{key}", part) for key, part in each.members.items())
        else:
            yield name, each


def _is_cheap(field: Field) -> bool:
    storage = field._storage
    return storage.is_plain and not storage.is_on_device and math.prod(field.shape) <= _MOST_SAMPLES


def _sampled(array: object) -> int:
    """Reading an array of another library could mean waiting for a device."""
    if isinstance(array, Ndarray) and not array._members and not array._storage.is_on_device:
        array = np.asarray(array)
    if not isinstance(array, np.ndarray) or array.dtype.names:
        return 0
    stride = -(-array.size // _MOST_SAMPLES) | 1
    return zlib.crc32(np.ascontiguousarray(array.flat[::stride]).tobytes())
