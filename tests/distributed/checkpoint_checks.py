"""Checkpoints. Each file of an old format was written by the last Liangyi that wrote that."""

import os
from pathlib import Path

import numpy as np
import pytest
from flows import State, numbered

import liangyi as ti
from liangyi import distributed


def simulation(Grid):
    """Its steps read walls, ghosts, particles and random numbers."""
    grid = Grid((9, 12), periodic=(False, True))
    particles = grid.particles(50, cell_size=1)
    fields = {"state": grid.field(State), "x": particles.field(ti.math.vec2, position=True)}
    fields["table"] = ti.field(int, 3)
    state, x, table = fields.values()
    fresh = grid.field(ti.f64)

    @ti.kernel
    def start():
        for k, j in ti.ndrange((1, 4), 12):
            state[-k, j].mass = k + j
        for p in x:
            x[p] = [ti.random() * 9, ti.random() * 12]
        table[2] = 11

    @ti.kernel
    def step():
        for i, j in fresh:
            fresh[i, j] = state[i - 3, j + 1].mass + table[2] * ti.random()
        for i, j in fresh:
            state[i, j].mass = fresh[i, j]
        for p in x:
            state[int(x[p]) + ti.Vector([0, 1])].velocity += 1
            x[p].y = (x[p].y + 2.5) % 12

    return grid, fields, start, step


def save_checkpoint(Grid, path):
    """With it goes what the next step gives."""
    grid, fields, start, step = simulation(Grid)
    start(), step()
    grid.save(path, **fields, step=np.int64(40), times=np.array([0.5, 1.5]))
    step()
    grid.save(f"{path}.next", **fields)


def check_checkpoint(Grid, path):
    grid, fields, _, step = simulation(Grid)
    np.testing.assert_equal(grid.load(path, **fields), {"step": 40, "times": [0.5, 1.5]})
    step()
    expected = distributed.read_checkpoint(f"{path}.next")
    assert expected["state.velocity"].sum() == 200
    np.testing.assert_array_equal(fields["x"].to_numpy(), expected["x"])
    for name, array in fields["state"].to_numpy().items():
        np.testing.assert_array_equal(array, expected[f"state.{name}"])


def check_checkpoints_of_format_1(Grid):
    for name in ("one_rank", "four_ranks"):
        grid = Grid((7, 9))
        x, table = grid.field(State), ti.field(int, 3)
        x.mass[-1, 0] = 5  # That format has nothing to put here.
        values = grid.load(Path(__file__).with_name(f"format_1_{name}.ckpt"), state=x, table=table)
        np.testing.assert_equal(values, {"step": 40, "times": [0.5, 1.5]})
        expected = {"mass": numbered(7, 9) / 7, "velocity": -numbered(7, 9, 2)}
        np.testing.assert_equal(x.to_numpy(), expected)
        assert table[2] == 11
        i, j = (span.stop for span in x.owned)
        assert i == 7 or j == 9 or x.mass[i, j] == expected["mass"][i, j]
        assert grid.rank > 0 or x.mass[-1, 0] == 5


def check_a_checkpoint_of_format_2(Grid):
    check_checkpoint(Grid, Path(__file__).with_name("format_2_four_ranks.ckpt"))


def check_a_failed_save_leaves_the_old_checkpoint(Grid, path):
    def disk_is_full(_):
        raise OSError(28, "No space left on device")

    save_checkpoint(Grid, path)
    grid, fields, _, _ = simulation(Grid)
    with pytest.MonkeyPatch.context() as patch:
        if grid.rank == grid.size - 1:
            patch.setattr(os, "fsync", disk_is_full)
        with pytest.raises(OSError, match="No space left"):
            grid.save(path, **fields)
    check_checkpoint(Grid, path)
    assert [name for name in os.listdir(os.path.dirname(path)) if "partial" in name] == []
