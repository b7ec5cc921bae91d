"""`Grid`: a box of cells that the ranks divide among themselves."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from liangyi._base import programs
from liangyi.data import Layout, field
from liangyi.data.container import require_python_scope
from liangyi.data.snode import Integers, integers
from liangyi.distributed import _checkpoint, _job, _reduction
from liangyi.distributed._cells import Cells, peel
from liangyi.distributed._field import DistributedField, Split
from liangyi.distributed._halo import Exchange
from liangyi.distributed._partition import Partition, choose_ranks
from liangyi.runtime import log
from liangyi.types.compound import ValueType


class Grid:
    """A box of cells, cut into one block for each rank.

    Every rank must make the grid and its fields, and call its methods, in the same order. Only
    `ndrange` and `owns` involve no other rank.

    Args:
        shape: The extent of the whole on each axis.
        ghosts: How far a stencil reaches. One number, or one for each axis.
        periodic: Whether the ends are joined. One answer, or one for each axis.
        ranks: Into how many parts to cut each axis, with 0 for the best number.
        corners: False leaves out diagonal neighbours, which a star-shaped stencil does not read.
        checked: False drops the tests that a kernel's indices lie on this rank.
        comm: A communicator of mpi4py, in place of the whole job.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        ghosts: int | Sequence[int] = 1,
        periodic: bool | Sequence[bool] = False,
        ranks: Sequence[int] | None = None,
        corners: bool = True,
        checked: bool = True,
        comm: Any = None,
    ) -> None:
        self._team = team = _job.team_of(comm)
        team.begin("the making of a grid")
        partition = team.together(lambda: _partition(shape, ghosts, periodic, ranks, team.size))
        for other, theirs in enumerate(asked := team.share((partition, corners))):
            if theirs != asked[0]:
                raise ValueError(f"rank 0 asks for the grid {asked[0]}, but rank {other} {theirs}")
        self._partition = partition
        self._corners = bool(corners)
        self._checked = bool(checked)

        self.shape = partition.shape
        self.ghosts = partition.ghosts
        self.periodic = partition.periodic
        self.ranks = partition.ranks
        self.rank = team.rank
        self.size = team.size
        block = partition.block(team.rank)
        #: All that this rank owns.
        self.cells = Cells(block)
        margins = [(self._margin(k, -1), self._margin(k, 1)) for k in range(len(block))]
        self._core, self._rim = peel(block, margins)

    def ndrange(self, *axes: Any) -> Cells:
        """This rank's part of `ti.ndrange(*axes)`."""
        return self.cells.ndrange(*axes)

    def owns(self, *index: Any) -> Any:
        """Whether this rank owns a cell. It works in kernels too."""
        return self.cells.owns(*index)

    def field(
        self,
        dtype: ValueType,
        shape: Sequence[int] | None = None,
        *,
        axes: Sequence[int] | None = None,
        order: str | None = None,
        layout: Layout = Layout.AOS,
        name: str = "",
    ) -> DistributedField:
        """A field of zeros on the grid, of a primitive, vector, matrix or struct type.

        Args:
            shape: The grid's, or one with further axes, which are not cut and have no ghosts.
            axes: Which axes of `shape` are the grid's. The default is the first ones.
            order, layout, name: As for `ti.field`.
        """
        _warn_of_crowding(programs.current().threads)
        split = Split(self._team, self._widened(shape, axes), self._corners, self._checked)
        first = [begin for begin, _ in split.held]
        sizes = [end - begin for begin, end in split.held]
        return DistributedField(field(dtype, sizes, order, name, first, layout=layout), split)

    def exchange(self, *fields: DistributedField) -> None:
        """Fills the ghosts of the fields from the cells' owners."""
        self.start_exchange(*fields)._finish(may_have_changed=False)

    def start_exchange(self, *fields: DistributedField) -> Exchange:
        """Begins `exchange`. The cells have been read when it returns, and may be changed."""
        require_python_scope("an exchange")
        for each in fields:
            self._require_own(each)
        return Exchange(self._team, fields)

    def overlapped(self, *fields: DistributedField) -> Iterator[Cells]:
        """Exchanges ghosts while the caller computes. Gives boxes that cover each owned cell once.

        The first needs no message, and comes at once. The others come when the ghosts have arrived.
        """
        with self.start_exchange(*fields):
            yield self._core
        yield from self._rim

    def all_reduce(self, value: object, op: str = "sum") -> Any:
        """The "sum", "product", "min" or "max" of each rank's value, entry by entry, on all ranks.

        It takes a number, a vector, a matrix or a NumPy array. An ordinary field or an ndarray is
        changed in place.
        """
        require_python_scope("all_reduce")
        return _reduction.all_reduce(self._team, value, op)

    def barrier(self) -> None:
        """Returns once every rank has called it."""
        self._team.begin("a barrier")
        self._team.together(lambda: None)

    def scatter(self, target: DistributedField, array: Any, root: int = 0) -> None:
        """Fills a field and its ghosts from an array of the whole that only `root` need have."""
        self._require_own(target)
        self._require_rank(root)
        self._team.begin(f"a scatter from rank {root}")

        def arrays() -> list[Any]:
            if self.rank == root:
                return list(target._matched(array, ""))
            return [(leaf, None) for leaf in target._leaves()]

        for leaf, whole in self._team.together(arrays):
            leaf._scatter(whole, root)
        self.exchange(target)

    def gather(self, source: DistributedField, root: int = 0) -> Any:
        """The whole field as an array on `root`, and None elsewhere. Structs give a dict."""
        self._require_own(source)
        self._require_rank(root)
        self._team.begin(f"a gather to rank {root}")
        whole = source._each(lambda leaf: leaf._gathered(root))
        return whole if self.rank == root else None

    def save(self, path: str | os.PathLike[str], /, **contents: object) -> None:
        """Writes a checkpoint, which replaces the file at `path` whole or not at all.

        Distributed fields are written by their owners. Ordinary fields, arrays, and values that
        JSON can hold are taken from rank 0. All ranks must see the same file system.
        """
        self._team.begin("the saving of a checkpoint")
        _checkpoint.save(self._team, path, contents)

    def load(self, path: str | os.PathLike[str], /, **fields: Any) -> dict[str, Any]:
        """Fills fields and their ghosts from a checkpoint that any number of ranks wrote.

        Returns what was saved other than fields. After an error no field has changed.
        """
        self._team.begin("the loading of a checkpoint")
        split = [each for each in fields.values() if isinstance(each, DistributedField)]
        for each in split:
            self._require_own(each)
        values = _checkpoint.load(self._team, path, fields)
        self.exchange(*split)
        return values

    def __repr__(self) -> str:
        return f"<grid of the shape {self.shape} on {self.ranks} ranks>"

    def _margin(self, axis: int, step: int) -> int:
        """How many cells on one side must wait for a message."""
        direction = [step * (k == axis) for k in range(len(self.shape))]
        is_at_hand = self._partition.neighbour(self.rank, direction) in (None, self.rank)
        return 0 if is_at_hand else self.ghosts[axis]

    def _widened(self, shape: Sequence[int] | None, axes: Sequence[int] | None) -> Partition:
        """The partition of a field that may have more axes than the grid."""
        extents = self.shape if shape is None else integers(shape, "a shape")
        own = range(len(self.shape)) if axes is None else integers(axes, "axes")
        is_ordered = list(own) == sorted(set(own)) and all(0 <= k < len(extents) for k in own)
        if not is_ordered or tuple(extents[k] for k in own) != self.shape:
            raise ValueError(
                f"the axes {tuple(own)} of the shape {extents} must ascend, and have the grid's "
                f"shape {self.shape}"
            )

        def spread(values: tuple[Any, ...], other: object) -> tuple[Any, ...]:
            return tuple(values[own.index(k)] if k in own else other for k in range(len(extents)))

        return Partition(
            extents, spread(self.ranks, 1), spread(self.ghosts, 0), spread(self.periodic, False)
        )

    def _require_own(self, candidate: Any) -> None:
        if not isinstance(candidate, DistributedField):
            raise TypeError(f"expected a field that a grid's field() made, but got {candidate!r}")
        if candidate._split.team is not self._team:
            raise ValueError("this field belongs to a grid on another communicator")

    def _require_rank(self, root: int) -> None:
        if root not in range(self.size):
            raise ValueError(f"root must be a rank, from 0 to {self.size - 1}, not {root!r}")


def _partition(shape: Integers, ghosts: Any, periodic: Any, ranks: Any, count: int) -> Partition:
    extents = integers(shape, "the shape of a grid")
    if not extents or min(extents) < 1:
        raise ValueError(
            f"a grid needs at least one axis and one cell, but has the shape {extents}"
        )

    def for_each_axis(value: Any, what: str) -> tuple[int, ...]:
        if np.asarray(value).dtype == bool:
            value = np.asarray(value, int)
        numbers = integers(value, what)
        numbers = numbers * len(extents) if np.ndim(value) == 0 else numbers
        if len(numbers) != len(extents) or min(numbers) < 0:
            raise ValueError(
                f"{what} takes one value, or one for each of {len(extents)} axes, and none that is "
                f"negative; got {value!r}"
            )
        return numbers

    widths = for_each_axis(ghosts, "ghosts")
    wanted = for_each_axis(0 if ranks is None else ranks, "ranks")
    wraps = tuple(map(bool, for_each_axis(periodic, "periodic")))
    return Partition(extents, choose_ranks(extents, widths, wanted, count), widths, wraps)


def _warn_of_crowding(threads: int) -> None:
    share, _job.threads_for_rank = _job.threads_for_rank, None
    if share is not None and threads > share and _job.world.rank == 0:
        log.warn(
            f"each rank uses {threads} threads, but its share of the host is {share}; import "
            "liangyi.distributed before calling ti.init, and leave out cpu_max_num_threads"
        )
