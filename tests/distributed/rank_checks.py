"""What each rank of a job checks. Run as a script, it does all of them."""

import itertools
import os
import sys

import numpy as np
import pytest
from flows import OneProcess, cavity, heat, lattice_boltzmann

import liangyi as ti
from liangyi import distributed
from liangyi.distributed import Grid

rank, size = distributed.rank, distributed.size
State = ti.types.struct(mass=ti.f64, velocity=ti.types.vector(2, ti.f32))


def numbered(*shape):
    return np.arange(1, np.prod(shape) + 1).reshape(shape)


def check_flows_equal_those_of_one_process(programs=(heat, cavity, lattice_boltzmann)):
    for program in programs:
        results = []
        for make_grid in (OneProcess, Grid):
            ti.init(fast_math=False)
            results.append(program(make_grid))
        assert np.isfinite(results[0]).all()
        assert results[0].std() > 0
        np.testing.assert_array_equal(results[1], results[0])


def check_every_ghost_is_its_owners_cell():
    whole = numbered(9, 8)
    for periodic, ghosts, ranks in itertools.product(
        [(True, False), (True, True), (False, False)], [(2, 1), (0, 2)], [None, (1, 0), (0, 1)]
    ):
        grid = Grid((9, 8), ghosts=ghosts, periodic=periodic, ranks=ranks)
        x = grid.field(int, order="ji")
        x.local(copy=False)[...] = whole[x.owned]
        with grid.start_exchange(x):
            x.local(copy=False)[...] *= -1  # What is sent has been read already.
        x.local(copy=False)[...] *= -1
        padded = whole
        for axis in range(2):
            widths = [(ghosts[k],) * 2 if k == axis else (0, 0) for k in range(2)]
            padded = np.pad(padded, widths, "wrap" if periodic[axis] else "constant")
        held = tuple(slice(s.start, s.stop + 2 * g) for s, g in zip(x.owned, ghosts, strict=True))
        np.testing.assert_array_equal(x._held.to_numpy(), padded[held])


def check_overlapped_boxes_cover_each_cell_once():
    grid = Grid((5, 4), ghosts=(1, 2), periodic=(True, False))
    cells = [cell for box in grid.overlapped(grid.field(int)) for cell in box]
    assert sorted(cells) == list(grid.cells)
    assert grid.all_reduce(len(cells)) == 20


def check_offsets_from_a_table_cross_the_seam():
    for n in (5, 16):  # With 5, a block and its ghosts may be longer than the period.
        ti.init(debug=True)
        grid = Grid(n, periodic=True)
        x, y = grid.field(int, (3, n), axes=[1]), grid.field(int)
        steps = ti.field(int, 3)
        steps.from_numpy(np.array([-1, 0, 1]))
        grid.scatter(x, numbered(3, n) if rank == size - 1 else None, root=size - 1)

        @ti.kernel
        def add():
            for i in grid.cells:
                for k in range(3):
                    y[i] += x[k, (i + steps[k]) % x.shape[1]]

        add()
        expected = sum(np.roll(row, 1 - k) for k, row in enumerate(numbered(3, n)))
        np.testing.assert_array_equal(y.to_numpy(), expected)


def check_a_cell_of_another_rank_is_an_error():
    ti.init()
    grid = Grid(16)
    x = grid.field(int)
    x.fill(1)

    @ti.kernel
    def total(n: int) -> int:
        result = 0
        for i in x:
            result += x[i + n]
        return result

    @ti.kernel
    def push():
        for i in x:
            x[i + 1] = 2

    @ti.kernel
    def mark():
        if grid.owns(9):
            x[9] = 7

    with pytest.raises(
        ti.TaichiAssertionError, match=rf"(?s)in total.*x\[\d+\] is not on rank {rank}"
    ):
        total(18)
    if rank < size - 1:
        with pytest.raises(ti.TaichiAssertionError, match="is a ghost"):
            push()
        with pytest.raises(IndexError, match="not on rank"):
            x[15]
    else:
        push()  # The ghost beyond the wall belongs to nobody.
        assert x[16] == 2
    x.fill(0)
    mark()
    plain = ti.field(int, 16)
    plain.copy_from(x)
    assert plain.to_numpy().tolist() == [7 * (i == 9) for i in range(16)]


def check_an_assignment_reaches_every_ghost_of_its_cell():
    x = Grid(8, periodic=True).field(int)
    x[0], x[7] = 1, 8
    first, end = x.owned[0].start, x.owned[0].stop
    assert x._held.to_numpy().tolist() == [8, 1, 0, 0, 0, 0, 0, 0, 8, 1][first : end + 2]


def check_reductions():
    grid = Grid(8)
    ranks = np.arange(size)
    assert grid.all_reduce(2**60 + rank) == int((2**60 + ranks).sum())
    assert grid.all_reduce(0.5 if rank == size - 1 else 0) == 0.5
    assert grid.all_reduce(rank == 0, "min") is (size == 1)
    assert grid.all_reduce(np.float32(rank + 1), "product") == np.prod(ranks + 1)
    assert grid.all_reduce(ti.Vector([rank, -rank]), "max").to_list() == [size - 1, 0]
    for unlucky in ranks:
        result = grid.all_reduce(np.array([np.nan if rank == unlucky else 1.0, rank]), "max")
        np.testing.assert_array_equal(result, [np.nan, size - 1])
    total = ti.field(ti.f32, ())
    total[None] = rank + 1
    grid.all_reduce(total)
    assert total[None] == (ranks + 1).sum()
    with pytest.raises(TypeError, match="real numbers"):
        grid.all_reduce("1" if rank == 0 else 1)
    if size > 1:
        with pytest.raises(ValueError, match=r"rank 1 has float64 of the shape \(1,\)"):
            grid.all_reduce(np.zeros(rank))


def check_scatter_and_gather():
    grid = Grid((7, 5))
    x = grid.field(State)
    data = {"mass": numbered(7, 5) / 3, "velocity": numbered(7, 5, 2)}
    grid.scatter(x, data if rank == 0 else None)
    with pytest.raises(ValueError, match=r"'mass' has the shape \(5, 7\)"):
        grid.scatter(x, data | {"mass": np.zeros((5, 7))} if rank == 0 else None)
    gathered = grid.gather(x, root=size - 1)
    np.testing.assert_equal(gathered, data if rank == size - 1 else None)
    np.testing.assert_array_equal(
        x.velocity.get_scalar_field(1).local(), data["velocity"][x.owned][..., 1]
    )


def checkpoint_fields():
    grid = Grid((7, 9), periodic=True)
    data = {"mass": numbered(7, 9) / 7, "velocity": -numbered(7, 9, 2)}
    return grid, grid.field(State), ti.field(int, 3), data


def save_checkpoint(path):
    grid, x, table, data = checkpoint_fields()
    x.from_numpy(data)
    table[2] = 11
    grid.save(path, state=x, table=table, step=np.int64(40), times=np.array([0.5, 1.5]))


def check_checkpoint(path):
    grid, x, table, data = checkpoint_fields()
    np.testing.assert_equal(
        grid.load(path, state=x, table=table), {"step": 40, "times": [0.5, 1.5]}
    )
    np.testing.assert_equal(x.to_numpy(), data)
    assert table[2] == 11
    i, j = (span.start for span in x.owned)
    assert x.mass._held[i - 1, j - 1] == data["mass"][i - 1, j - 1]


def check_a_failed_save_leaves_the_old_checkpoint(path):
    def disk_is_full(_):
        raise OSError(28, "No space left on device")

    save_checkpoint(path)
    grid, x, _, _ = checkpoint_fields()
    with pytest.MonkeyPatch.context() as patch:
        if rank == size - 1:
            patch.setattr(os, "fsync", disk_is_full)
        with pytest.raises(OSError, match="No space left"):
            grid.save(path, state=x)
    check_checkpoint(path)
    assert [name for name in os.listdir(os.path.dirname(path)) if "partial" in name] == []


def check_on_a_gpu(path):
    """What has to move a field's memory between the device and the host."""
    check_flows_equal_those_of_one_process((cavity, lattice_boltzmann))
    check_scatter_and_gather()
    check_an_assignment_reaches_every_ghost_of_its_cell()
    save_checkpoint(path)
    check_checkpoint(path)


CHECKS = [
    check_flows_equal_those_of_one_process,
    check_every_ghost_is_its_owners_cell,
    check_overlapped_boxes_cover_each_cell_once,
    check_offsets_from_a_table_cross_the_seam,
    check_a_cell_of_another_rank_is_an_error,
    check_an_assignment_reaches_every_ghost_of_its_cell,
    check_reductions,
    check_scatter_and_gather,
]

if __name__ == "__main__":
    earlier, own = sys.argv[1:]
    for check in CHECKS:
        ti.init()
        check()
    check_checkpoint(earlier)
    check_a_failed_save_leaves_the_old_checkpoint(own)
    threads = Grid(size).all_reduce(ti.cfg.cpu_max_num_threads)
    if rank == 0:
        print(f"{size} ranks with {threads} threads")
