"""How one field or array is saved and loaded, and who takes part in that."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np

from liangyi import _core
from liangyi.ad._transfers import field_of
from liangyi.checkpoint import _cells, _sparse
from liangyi.checkpoint._archive import Member, member_name
from liangyi.checkpoint._reader import Reader, box_of, is_one_block, slabs
from liangyi.data import SNode
from liangyi.data.container import Container
from liangyi.types.quant import QuantType

_Result = TypeVar("_Result")

Step = Callable[[], object]


class Part(Protocol):
    """A field that has no members."""

    def describe(self) -> dict[str, Any]:
        """Its entry in the index, as far as all processes know it."""

    def save(self, name: str, session: Session) -> dict[str, Any]:
        """Adds this process's members to the session, and gives the rest of the entry."""

    def prepare(self, name: str, reader: Reader, session: Session) -> Step:
        """Checks what the file has for it. The result then loads that."""


class Alone:
    """The one process that saves or loads. `liangyi.distributed` has a subclass for MPI."""

    rank = 0
    takes_objects = True

    def share(self, value: _Result) -> list[_Result]:
        """The value of each process."""
        return [value]

    def together(self, action: Callable[[], _Result]) -> _Result:
        """If the action fails in any process, this raises in all."""
        return action()

    def part_for(self, name: str, field: Container) -> Part:
        if field._is_distributed:
            raise TypeError(f"'{name}' is distributed, so its grid's save and load must take it")
        return FieldPart(field)

    def make_room(self, name: str, field: Container, entry: dict[str, Any]) -> None:
        """Comes first, for each field that is loaded."""

    def gather(self, fields: list[Container]) -> None:
        """Comes just before the fields are read or written."""


class Session:
    """What the parts of one checkpoint have in common."""

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.members: list[Member] = []
        self.states: dict[SNode, tuple[dict[str, Any], np.ndarray]] = {}
        """For each sparse node, the block that holds its state, and that state."""
        self.before: list[Step] = []
        self.after: list[Step] = []
        """What loading does before and after it writes all values."""
        self.sharers: dict[Any, tuple[str, int, set[int]]] = {}
        """By shared exponent: a field that has it, how many numbers do, and those loaded."""

    def add(self, member: Member) -> dict[str, Any]:
        """Gives its block."""
        self.members.append(member)
        return {"member": member.name, "box": box_of(member.shape)}

    def add_array(self, name: str, array: np.ndarray) -> dict[str, Any]:
        return self.add(Member(name, array.dtype, array.shape, slabs(array)))


class FieldPart:
    """An ordinary field or an ndarray. One that has a view is moved with no copy."""

    def __init__(self, container: Container) -> None:
        storage = container._storage
        storage.require_memory()
        self._container, self._dtype = container, container.dtype.numpy
        self._field = field_of(storage) if container._is_ndarray else container
        self._element = container._exported_element(False)
        self._nodes, self._levels = _sparse.sparse_nodes_of(container), _sparse.levels_of(container)
        dtypes = getattr(container, "_dtypes", [container.dtype])
        self._quantised = {k: each for k, each in enumerate(dtypes) if isinstance(each, QuantType)}

    def describe(self) -> dict[str, Any]:
        storage = self._container._storage
        return {
            "dtype": self._dtype.str,
            "shape": [*storage.shape, *self._element],
            "is_field": True,
            "offset": storage.lowest_index,
            "levels": self._levels,
            "encodings": [self._encoding(k) for k in self._quantised],
        }

    def save(self, name: str, session: Session) -> dict[str, Any]:
        if session.rank > 0:
            return {}
        for depth, node in enumerate(self._nodes):
            if node not in session.states:
                above = [session.states[each][1] for each in self._nodes[:depth]]
                state = _sparse.state_of(node, self._levels[: depth + 1], above)
                block = session.add_array(member_name(name, f"active{depth}"), state)
                session.states[node] = block, state
        cells = self._stored_cells(session)
        view = self._view()
        pieces: Iterator[np.ndarray] = (_cells.read_values(self._field, x) for x in cells.pieces())
        shape = (cells.count, *self._element) if self._nodes else tuple(self.describe()["shape"])
        values = Member(
            member_name(name), self._dtype, shape, pieces if view is None else slabs(view)
        )
        return {
            "blocks": [session.add(values)],
            "states": [session.states[node][0] for node in self._nodes],
            "bits": [session.add(self._bits_member(name, k, cells)) for k in self._quantised],
        }

    def prepare(self, name: str, reader: Reader, session: Session) -> Step:
        entry, dtype = reader.arrays[name], reader.dtype_of(name)
        self._prepare_activity(name, reader, session)
        cells = self._stored_cells(session)
        if self._quantised:
            return self._prepare_bits(name, reader, session, cells)
        box = box_of((cells.count, *self._element) if self._nodes else entry["shape"])
        if not is_one_block(entry["blocks"], box):  # Several ranks wrote it.
            if self._nodes:
                reader.refuse(f"is damaged: '{name}' lacks a value for each of its cells")
            whole = reader.part(name, box)
            return lambda: self._container.from_numpy(whole)
        reader.verify(name, entry["blocks"][0], dtype)

        def load() -> None:
            with reader.stream(entry["blocks"][0], dtype) as take:
                if (view := self._view()) is not None:
                    for slab in slabs(view):
                        slab[...] = take(slab.shape)
                    return
                for piece in cells.pieces():
                    _cells.write_values(self._field, piece, take((piece.count, *self._element)))

        return load

    def _view(self) -> np.ndarray | None:
        container, storage = self._container, self._container._storage
        if not storage.is_plain or storage.is_on_device or storage.export() is None:
            return None
        return container._host_memory(container._full_shape(), self._dtype, is_lent=False)

    def _stored_cells(self, session: Session) -> _cells.Boxes:
        states = [session.states[node][1] for node in self._nodes]
        return _sparse.stored_cells(self._levels, states, self._container.shape)

    def _prepare_activity(self, name: str, reader: Reader, session: Session) -> None:
        states = []
        for depth, node in enumerate(self._nodes):
            block, levels = reader.arrays[name]["states"][depth], self._levels[: depth + 1]
            if node in session.states:
                if session.states[node][0] != block:
                    reader.refuse(f"has '{name}' in a node of its own, but here it shares one")
                states.append(session.states[node][1])
                continue
            states.append(reader.block(name, block, np.dtype("<i4")))
            if not _sparse.fits(levels[-1], states[-1]):
                reader.refuse(f"is damaged: '{name}' has active cells outside its shape")
            session.states[node] = block, states[-1]
            drop = functools.partial(_sparse.drop_others, node, levels, states[:])
            # Any write sets the flags above it, so those are cleared last.
            (session.after if levels[-1]["kind"] == "bitmasked" else session.before).append(drop)
            session.before.append(functools.partial(_sparse.activate, node, levels[-1], states[-1]))

    # A value does not tell the bits: a sum in fixed point has more of them than its float, and a
    # shared exponent may be larger than its numbers need.

    def _encoding(self, component: int) -> str:
        kind, is_signed, bits, exponent, scale = self._quantised[component].encoding
        sharers = _core.packing_of(self._container._storage, component)[3]
        details = {"fixed": f" in steps of {scale!r}", "real": f" and {exponent} of exponent"}
        return (
            f"{'signed' if is_signed else 'unsigned'} {kind.name} of {bits} bits"
            f"{details.get(kind.name, '')}{f' shared by {sharers}' if sharers else ''}"
        )

    def _runs(self, component: int) -> tuple[tuple[int, int], ...]:
        _, _, bits, exponent, _ = self._quantised[component].encoding
        _, shift, exponent_shift, _ = _core.packing_of(self._container._storage, component)
        return ((shift, bits), (exponent_shift, exponent))[: 2 if exponent else 1]

    def _bits_type(self, component: int) -> np.dtype:
        return np.min_scalar_type(2 ** sum(count for _, count in self._runs(component)) - 1)

    def _bits_member(self, name: str, component: int, cells: _cells.Boxes) -> Member:
        runs, dtype = self._runs(component), self._bits_type(component)
        pieces = (_cells.read_bits(self._field, component, runs, x) for x in cells.pieces())
        narrowed = (piece.astype(dtype) for piece in pieces)
        return Member(member_name(name, f"bits{component}"), dtype, (cells.count,), narrowed)

    def _prepare_bits(
        self, name: str, reader: Reader, session: Session, cells: _cells.Boxes
    ) -> Step:
        blocks = dict(zip(self._quantised, reader.arrays[name]["bits"], strict=True))
        for component, block in blocks.items():
            if not is_one_block([block], box_of([cells.count])):
                reader.refuse(f"is damaged: '{name}' lacks a value for each of its cells")
            reader.verify(name, block, self._bits_type(component))
            word, shift, exponent, sharers = _core.packing_of(self._container._storage, component)
            if sharers:
                key = self._container._storage.tree, word, exponent
                session.sharers.setdefault(key, (name, sharers, set()))[2].add(shift)

        def load() -> None:
            for component, block in blocks.items():
                with reader.stream(block, self._bits_type(component)) as take:
                    for piece in cells.pieces():
                        runs = self._runs(component)
                        _cells.write_bits(self._field, component, runs, piece, take((piece.count,)))

        return load


def claim_of(fields: list[Container], is_written: bool) -> Any:
    """A context in which kernels of other threads wait, so that all fields are of one moment."""
    claim = _core.Claim()
    for field in fields:
        if not field._is_distributed:
            claim.add(field._storage, is_written)
    return claim
