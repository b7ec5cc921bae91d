"""Random programs give the bits of one process on any number of ranks."""

import functools

import pytest
import random_programs
from simulated import run_job

from liangyi._base import programs


@pytest.mark.parametrize(
    "seeds",
    [[*range(7), 63], pytest.param(range(7, 200), marks=pytest.mark.long)],
    ids=["few", "many"],
)
def test_random_programs(seeds, tmp_path):
    for seed in seeds:
        program, source, expected = random_programs.start(seed, tmp_path)
        state = programs.current().random_state
        for size in (1, 2, 3, 4):
            programs.current().random_state = state
            for found in run_job(size, functools.partial(program, size=size)):
                random_programs.assert_same(found, expected, f"{size} ranks:\n{source}")
