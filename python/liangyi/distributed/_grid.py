"""`Grid`: a box of cells that the ranks divide among themselves."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from liangyi._base import programs
from liangyi._base.errors import TaichiRuntimeError
from liangyi.ad._followed import followed, node_of
from liangyi.ad._nodes import unknown
from liangyi.checkpoint import _loading, _saving
from liangyi.data import Layout, field
from liangyi.data.container import require_python_scope
from liangyi.data.snode import Integers, integers
from liangyi.distributed import _checkpoint, _job, _reduction
from liangyi.distributed._cells import Cells
from liangyi.distributed._field import DistributedField
from liangyi.distributed._halo import Exchange, refresh_all
from liangyi.distributed._held_field import HeldField
from liangyi.distributed._layout import GridLayout
from liangyi.distributed._particles import Particles
from liangyi.distributed._partition import Box, Partition, choose_ranks
from liangyi.distributed._team import Traffic
from liangyi.runtime import log


class Grid:
    """A box of cells, cut into one block for each rank.

    Every rank must make the grid and its fields, and call its methods, in the same order. Only
    `ndrange` and `owns` involve no other rank.

    Args:
        shape: The extent of the whole on each axis.
        ghosts: How far a stencil reaches. One number, or one for each axis. By default they start
            one cell wide, and grow when a kernel is seen to reach further.
        periodic: Whether the ends are joined. One answer, or one for each axis.
        ranks: Into how many parts to cut each axis, with 0 for the best number.
        corners: False says that no kernel reaches diagonal neighbours, where that cannot be seen.
        checked: False drops the tests that a kernel's indices lie on this rank.
        comm: A communicator of mpi4py, in place of the whole job.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        ghosts: int | Sequence[int] | None = None,
        periodic: bool | Sequence[bool] = False,
        ranks: Sequence[int] | None = None,
        corners: bool = True,
        checked: bool = True,
        comm: Any = None,
    ) -> None:
        self._team = team = _job.team_of(comm)
        team.begin("the making of a grid")
        partition = team.together(
            lambda: _partition(shape, 1 if ghosts is None else ghosts, periodic, ranks, team.size)
        )
        _require_same("the grid", team.share((partition, ghosts is None, corners)))
        self._layout = GridLayout(team, partition, ghosts is None, bool(corners), bool(checked))

        self.shape = partition.shape
        self.periodic = partition.periodic
        self.ranks = partition.ranks
        self.rank = team.rank
        self.size = team.size
        #: All that this rank owns.
        self.cells = Cells(partition.block(team.rank), self._layout)

    @property
    def ghosts(self) -> tuple[int, ...]:
        """Their present width on each axis."""
        return self._layout.split.partition.ghosts

    @property
    def traffic(self) -> Traffic:
        """What this rank has sent so far, for all grids of the communicator."""
        return self._team.traffic

    def ndrange(self, *axes: Any) -> Cells:
        """This rank's part of `ti.ndrange(*axes)`."""
        return self.cells.ndrange(*axes)

    def owns(self, *index: Any) -> Any:
        """Whether this rank owns a cell. It works in kernels too."""
        return self.cells.owns(*index)

    def field(
        self,
        dtype: Any,
        shape: Sequence[int] | None = None,
        *,
        axes: Sequence[int] | None = None,
        order: str | None = None,
        layout: Layout = Layout.AOS,
        name: str = "",
        needs_grad: bool = False,
        needs_dual: bool = False,
    ) -> DistributedField:
        """A field of zeros on the grid, of a primitive, vector, matrix or struct type.

        Args:
            shape: The grid's, or one with further axes, which are not cut and have no ghosts.
            axes: Which axes of `shape` are the grid's. The default is the first ones.
            order, layout, name, needs_grad, needs_dual: As for `ti.field`.
        """
        _warn_of_crowding(programs.current().threads)
        extents = self.shape if shape is None else integers(shape, "a shape")
        own = tuple(range(len(self.shape))) if axes is None else integers(axes, "axes")
        is_ordered = list(own) == sorted(set(own)) and all(0 <= k < len(extents) for k in own)
        if not is_ordered or tuple(extents[k] for k in own) != self.shape:
            raise ValueError(
                f"the axes {own} of the shape {extents} must ascend, and have the grid's shape "
                f"{self.shape}"
            )

        def make(box: Box, has_grad: bool = False, has_dual: bool = False) -> Any:
            sizes, first = [end - begin for begin, end in box], [begin for begin, _ in box]
            companions = needs_grad or has_grad, needs_dual or has_dual
            return field(dtype, sizes, order, name, first, *companions, layout)

        return DistributedField(self._layout.add(extents, own, make, name))

    def particles(
        self,
        count: int,
        *,
        cell_size: float | Sequence[float],
        origin: float | Sequence[float] = 0.0,
        capacity: int | None = None,
    ) -> Particles:
        """A set of particles, each of which lives with the owner of its cell.

        Args:
            count: On all ranks together.
            cell_size, origin: A particle at `x` is in the cell `floor((x - origin) / cell_size)`.
            capacity: How many one rank has room for.
        """
        self._team.begin("the making of particles")
        asked = operator.index(count), np.ravel(cell_size).tolist(), np.ravel(origin).tolist()
        _require_same("the particles", self._team.share((*asked, capacity)))
        return Particles(self._layout, asked[0], cell_size, origin, capacity)

    def exchange(self, *fields: DistributedField) -> None:
        """Fills the stale ghosts of the fields now. Kernels do so unasked when they need to."""
        self.start_exchange(*fields).wait()

    def start_exchange(self, *fields: DistributedField) -> Exchange:
        """Begins `exchange`. The cells have been read when it returns, and may be changed."""
        require_python_scope("an exchange")
        for each in fields:
            self._require_own(each, DistributedField)
        return refresh_all(self._team, [leaf._block for x in fields for leaf in x._leaves()])

    def overlapped(self, *fields: DistributedField) -> Iterator[Cells]:
        """Gives this rank's cells, once, while an exchange is under way."""
        with self.start_exchange(*fields):
            yield self.cells

    def all_reduce(self, value: object, op: str = "sum", *, parts: bool = False) -> Any:
        """The "sum", "product", "min" or "max" of each rank's value, entry by entry, on all ranks.

        It takes a number, a vector, a matrix or a NumPy array. An ordinary field or an ndarray is
        changed in place. A kernel's total is whole already, and stays as it is.

        Args:
            parts: Says that the value is this rank's own, even if it looks like a kernel's total.
        """
        require_python_scope("all_reduce")
        return _reduction.all_reduce(self._team, value, op, parts)

    def barrier(self) -> None:
        """Returns once every rank has called it."""
        self._team.begin("a barrier")
        self._team.meet()

    def scatter(self, target: DistributedField, array: Any, root: int = 0) -> None:
        """Fills a field and its ghosts from an array of the whole that only `root` need have."""
        self._require_own(target, DistributedField)
        self._require_rank(root)
        self._team.begin(f"a scatter from rank {root}")

        def arrays() -> list[Any]:
            if self.rank == root:
                matched = list(target._matched(array, ""))
                if any(node_of(whole) is not None for _, whole in matched):
                    raise TaichiRuntimeError("scatter has no gradient; use the field's from_numpy")
                return matched
            return [(leaf, None) for leaf in target._leaves()]

        for leaf, whole in self._team.together(arrays):
            leaf._scatter(whole, root)
        self.exchange(target)

    def gather(self, source: HeldField, root: int = 0) -> Any:
        """The whole field as an array on `root`, and None elsewhere. Structs give a dict."""
        self._require_own(source, HeldField)
        self._require_rank(root)
        self._team.begin(f"a gather to rank {root}")
        whole = source._each(lambda leaf: _without_gradient(leaf, leaf._gathered(root)))
        return whole if self.rank == root else None

    def save(self, path: str | os.PathLike[str], /, **contents: object) -> None:
        """Writes a checkpoint, which replaces the file at `path` whole or not at all.

        Distributed fields are written by their owners. Ordinary fields, arrays, plain values
        and the state of `ti.random` are taken from rank 0. All ranks must see the same
        file system.
        """
        self._team.begin("the saving of a checkpoint")
        _saving.save(_checkpoint.Ranks(self._team), path, contents)

    def load(self, path: str | os.PathLike[str], /, **fields: Any) -> dict[str, Any]:
        """Fills fields and their ghosts from a checkpoint that any number of ranks wrote.

        Returns what was saved other than fields. After an error no field has changed.
        """
        self._team.begin("the loading of a checkpoint")
        split = [each for each in fields.values() if isinstance(each, HeldField)]
        for each in split:
            self._require_own(each, HeldField)
        values = _loading.load(_checkpoint.Ranks(self._team), path, fields)
        self.exchange(*(each for each in split if isinstance(each, DistributedField)))
        return values

    def __repr__(self) -> str:
        return f"<grid of the shape {self.shape} on {self.ranks} ranks>"

    def _require_own(self, candidate: Any, kind: type[HeldField]) -> None:
        if not isinstance(candidate, kind):
            raise TypeError(f"expected a field that a grid's field() made, but got {candidate!r}")
        if candidate._holding.team is not self._team:
            raise ValueError("this field belongs to a grid on another communicator")

    def _require_rank(self, root: int) -> None:
        if root not in range(self.size):
            raise ValueError(f"root must be a rank, from 0 to {self.size - 1}, not {root!r}")


def _without_gradient(source: HeldField, whole: np.ndarray | None) -> Any:
    """It raises if a gradient arrives, which only one rank would know of."""
    node = None if whole is None else node_of(source._followed(whole, ...))
    return followed(whole, unknown([node], "gather")) if node is not None else whole


def _require_same(what: str, asked: list[Any]) -> None:
    for other, theirs in enumerate(asked):
        if theirs != asked[0]:
            raise ValueError(f"rank 0 asks for {what} {asked[0]}, but rank {other} {theirs}")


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
