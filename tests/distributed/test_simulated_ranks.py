"""Jobs of several ranks that need no MPI."""

import gc
import weakref

import checkpoint_checks
import numpy as np
import pytest
import rank_checks
from rank_checks import number, shift
from simulated import run_job

import liangyi as ti
from liangyi.distributed import Exchange
from liangyi.distributed._run import Run


@pytest.fixture(autouse=True)
def _program():
    ti.init(fast_math=False)


@pytest.mark.parametrize("size", [1, 3, pytest.param(4, marks=pytest.mark.long)])
@pytest.mark.parametrize("check", rank_checks.CHECKS, ids=lambda check: check.__name__)
def test_check(check, size):
    run_job(size, check)


def test_on_gpus(gpu, tmp_path):
    run_job(2, lambda Grid: rank_checks.check_on_a_gpu(Grid, tmp_path / "state"))


def test_a_checkpoint_resumes_on_another_number_of_ranks(tmp_path):
    run_job(4, lambda Grid: checkpoint_checks.save_checkpoint(Grid, tmp_path / "state"))
    for size in (1, 3):
        ti.init(fast_math=False, random_seed=size)
        run_job(size, lambda Grid: checkpoint_checks.check_checkpoint(Grid, tmp_path / "state"))


def test_the_interior_runs_before_the_wait(monkeypatch):
    seen = {}
    wait = Exchange.wait

    def rank(Grid):
        grid = Grid((8, 8), ranks=(2, 2))
        old, new = grid.field(int), grid.field(int)
        seen[grid._team] = [new]

        @ti.kernel
        def step():
            for i, j in old:
                old[i, j] = 1
            for i, j in new:
                new[i, j] += old[i - 1, j] + old[i, j + 1] + 1

        step()
        return seen[grid._team][1], new.local()

    def watched(exchange):
        seen[exchange._team].append(seen[exchange._team][0].local())
        wait(exchange)

    monkeypatch.setattr(Exchange, "wait", watched)
    early, final = run_job(4, rank)[2]  # It has neighbours above and to the right.
    np.testing.assert_array_equal(final, np.full((4, 4), 3))
    np.testing.assert_array_equal(early, np.pad(np.full((3, 3), 3), ((1, 0), (0, 1))))


def test_steps_with_nothing_to_hear_share_a_launch(monkeypatch):
    launches = []
    launch = Run.launch

    def rank(Grid):
        grid = Grid(8)
        a, b = grid.field(int), grid.field(int)

        @ti.kernel
        def twice():
            for i in b:
                b[i] = a[i + 1]
            for i in b:
                b[i] += a[i - 1]

        twice()
        grid.barrier()
        twice()

    monkeypatch.setattr(Run, "launch", lambda *args: (launches.append(args[1:]), launch(*args)))
    run_job(2, rank)
    assert launches[-2:] == [(0, 1)] * 2


def test_an_argument_that_differs_shows_in_an_exchange():
    @ti.kernel
    def add(x: ti.template(), amount: float):
        for i in range(8):
            x[i] += amount

    def rank(Grid):
        grid = Grid(8)
        x, y = grid.field(float), grid.field(float)
        for step in range(3):
            add(x, step + grid.rank * (step == 2))
            shift(x, y)
        assert grid.rank == 0  # It only sends.

    with pytest.raises(
        ti.TaichiRuntimeError, match=r"add, the argument 'amount' is 2.0 on rank 0 and 3.0"
    ):
        run_job(2, rank)


@pytest.mark.parametrize("mistake", ["x[3] = 1", "x.local(copy=False)[-1] = 1", "number(x)"])
def test_a_change_that_one_rank_makes_unannounced_is_an_error(mistake):
    def rank(Grid):
        grid = Grid(8)
        x, y = grid.field(int), grid.field(int)
        shift(x, y)
        if grid.rank == 0:
            exec(mistake, {"x": x, "number": number})
        shift(x, y)
        y.to_numpy()

    with pytest.raises(ti.TaichiRuntimeError, match="out of step"):
        run_job(2, rank)


def test_a_field_that_is_dropped_is_freed_with_no_collection():
    def rank(Grid):
        grid = Grid(8)
        x, y = grid.field(int), grid.field(int)
        number(x), number(y), grid.exchange(x, y), shift(y, x)
        memory = weakref.ref(y._holding)
        del y
        return memory() is None and len(x._block.routes) == 0

    gc.disable()
    try:
        assert run_job(2, rank) == [True, True]
    finally:
        gc.enable()
