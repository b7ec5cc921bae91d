"""liangyi.distributed with no launcher, and the parts of it that never communicate."""

import math
import pickle
import re
from pathlib import Path

import checkpoint_checks
import numpy as np
import pytest
import rank_checks

import liangyi as ti
from liangyi.distributed import CheckpointError, Grid, read_checkpoint
from liangyi.distributed._job import share_of_caches, share_of_cores
from liangyi.distributed._partition import Partition, choose_ranks, slices


@pytest.fixture(autouse=True)
def _fresh_program():
    ti.init()


def test_as_one_rank_on_gpus(gpu, tmp_path):
    rank_checks.check_on_a_gpu(Grid, tmp_path / "state")


def test_a_failed_save_leaves_the_old_checkpoint(tmp_path):
    checkpoint_checks.check_a_failed_save_leaves_the_old_checkpoint(Grid, tmp_path / "state")


@pytest.mark.parametrize(
    ("shape", "count", "expected"),
    [
        ((101, 103, 107), 1000, (10, 10, 10)),
        ((64, 64), 2, (2, 1)),
        ((10, 1000), 6, (1, 6)),
        ((37, 35), 12, (4, 3)),
    ],
)
def test_blocks_are_compact_and_cover_each_cell_once(shape, count, expected):
    ghosts = (1,) * len(shape)
    assert choose_ranks(shape, ghosts, (0,) * len(shape), count) == expected
    partition = Partition(shape, expected, ghosts, (True,) * len(shape))
    owners = np.zeros(shape, np.int8)
    for rank in range(count):
        owners[slices(partition.block(rank))] += 1
    assert (owners == 1).all()
    assert partition.neighbour(0, (-1,) * len(shape)) == math.prod(expected) - 1


def test_ranks_divide_the_cores_that_they_have_in_common():
    socket, other = range(8), range(8, 16)
    assert share_of_cores(socket, [socket] * 3, 8) == 2
    assert share_of_cores(socket, [socket, socket, other], 8) == 4
    assert share_of_cores(socket, [socket, other], 8) == 8
    assert share_of_cores(socket, [socket] * 20, 8) == 1
    assert share_of_cores(socket, [socket] * 2, 4) == 2  # Under a quota.


def test_ranks_divide_the_caches_that_they_have_in_common():
    first, both = {"0-7": 32}, {"0-7": 32, "8-15": 32}
    assert share_of_caches(first, [first, first, {"8-15": 32}]) == 16
    assert share_of_caches(both, [first, both]) == 48
    assert share_of_caches({}, [{}, {}]) == 0


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: Grid((4, 0)), "at least one axis and one cell"),
        (lambda: Grid((4, 4), ghosts=5), "as wide as the ghosts"),
        (lambda: Grid((4, 4), ranks=(2, 1)), r"as ranks=\(2, 1\) into 1 block"),
        (lambda: Grid((4, 4), periodic=[True]), "one for each of 2 axes"),
        (lambda: Grid(4).field(int, (5, 4)), "have the grid's shape"),
        (lambda: Grid(4).exchange(ti.field(int, 4)), "that a grid's field"),
        (lambda: Grid(4).all_reduce(1, "mean"), "one of sum, product, min, max"),
        (lambda: Grid(4).owns(1, 2), "has 1 axes, but owns got 2"),
        (lambda: Grid(4).field(int)[5], r"has no element \(5,\)"),
        (lambda: Grid(4).field(int).to_numpy(copy=False), "local"),
        (lambda: pickle.dumps(Grid(4).field(int)), "checkpoint"),
        (lambda: Grid(4).particles(0, cell_size=1), "from 1 to 2147483647 particles"),
        (lambda: Grid(4).particles(9, cell_size=0), "must be positive"),
        (lambda: Grid(4).particles(9, cell_size=(1, 2)), "one number, or 1"),
        (lambda: Grid(4).particles(9, cell_size=1, capacity=8), "capacity of 9 or more"),
        (lambda: Grid((4, 4)).particles(9, cell_size=1).field(float, position=True), "vector of 2"),
        (lambda: Grid(4).particles(9, cell_size=1).field(float, position="x"), "'x' is not among"),
        (lambda: Grid(4).save("never", when=object()), "cannot hold the object in 'when'"),
    ],
)
def test_mistakes(mistake, complaint):
    with pytest.raises((ValueError, TypeError, IndexError), match=complaint):
        mistake()


def test_plain_indices_cost_no_test(capsys):
    ti.init(print_ir=True)
    grid = Grid((64, 64), periodic=True)
    x, y = grid.field(float), grid.field(float)

    @ti.kernel
    def smooth():
        for i, j in x:
            for k in range(-1, 2):
                y[i, j] += x[i + k, j - k] + x[i, (j + 1) % 64]

    smooth()
    before, after = capsys.readouterr().out.split(": shallow ===")
    assert re.search(r"^ +fail", before, re.M)
    assert not re.search(r"^ +fail", after, re.M)


def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path):
    path = tmp_path / "état 1.ckpt"
    grid = Grid(5)
    a, b = grid.field(ti.i32), grid.field(ti.f32)
    a.fill(1)
    b.fill(2)
    grid.save(path, a=a, b=b, path="a name like any other", limit=math.inf)
    np.testing.assert_equal(
        read_checkpoint(path),
        {"a": [1] * 5, "b": [2] * 5, "path": "a name like any other", "limit": math.inf},
    )
    a.fill(7)
    for other, complaint in [
        ({"c": b}, r"no array 'c', only \['a', 'b'\]"),
        ({"b": grid.field(ti.f64)}, "'b' as float32 .* holds float64"),
        ({"b": Grid(6).field(ti.f32)}, r"shape \(5,\), but .* \(6,\)"),
    ]:
        with pytest.raises(CheckpointError, match=complaint):
            grid.load(path, a=a, **other)

    intact = path.read_bytes()
    at = intact.index(np.float32(2).tobytes() * 5)
    for damaged, complaint in [
        (b"", "not a checkpoint"),
        (intact[:-1], "cut short"),
        (intact.replace(b'"values"', b'"valued"'), "its index"),
        (intact[:at] + b"\1" + intact[at + 1 :], "a block of 'b'"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(CheckpointError, match=complaint):
            grid.load(path, a=a, b=b)
    assert a.to_numpy().tolist() == [7] * 5
    with pytest.raises(FileNotFoundError, match="absent/state'"):
        grid.save(tmp_path / "absent" / "state", a=a)


@pytest.mark.parametrize("name", ["format_1_one_rank.ckpt", "format_2_four_ranks.ckpt"])
def test_a_damaged_checkpoint_of_an_old_format(name, tmp_path):
    intact = Path(__file__).with_name(name).read_bytes()

    def flipped(at):
        return intact[:at] + bytes([intact[at] ^ 3]) + intact[at + 1 :]

    for damaged, complaint in [
        (intact.replace(b"\n", b"\r\n"), "copied as text"),
        (intact[:-1], "cut short"),
        (flipped(16), "not of the format"),
        (flipped(len(intact) - 9), "its index"),
        (flipped(4096 + 33), "a block of 'state.mass'"),
    ]:
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(CheckpointError, match=complaint):
            read_checkpoint(tmp_path / name)


def test_checkpoints_pass_between_a_job_and_a_plain_program(tmp_path):
    grid, plain = Grid((4, 5)), ti.field(ti.i32, (4, 5))
    split = grid.field(ti.i32)
    split.from_numpy(np.arange(20).reshape(4, 5))
    grid.save(tmp_path / "a", x=split)
    ti.checkpoint.load(tmp_path / "a", x=plain)
    plain[3, 4] += 100
    ti.checkpoint.save(tmp_path / "b", x=plain)
    grid.load(tmp_path / "b", x=split)
    assert split.to_numpy().ravel().tolist() == [*range(19), 119]
    with pytest.raises(TypeError, match="'x' is distributed"):
        ti.checkpoint.save(tmp_path / "b", x=split)


def test_a_launcher_without_mpi4py_says_what_to_install(python):
    source = "import sys; sys.modules['mpi4py'] = None; import liangyi.distributed"
    done = python(source, check=False, env={"PMI_RANK": "0"})
    assert "pip install 'liangyi[mpi]'" in done.stderr
