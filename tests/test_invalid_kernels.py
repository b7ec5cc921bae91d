"""Random invalid kernels raise one of our exceptions, with the user's line."""

import ast
import re
from pathlib import Path

import pytest

import liangyi as ti
from mutants import corpus
from mutants.judge import verdict_on
from mutants.mutate import program


@pytest.mark.filterwarnings("error")
def test_the_kernels_are_valid_before_they_are_mutated():
    ti.init()
    names = corpus.surroundings()
    for body in corpus.KERNELS:
        assert verdict_on(program(ast.parse(body).body), names) == ("compiled", None)


@pytest.mark.parametrize(
    "seeds",
    [
        range(600),
        *(pytest.param(range(k, k + 2000), marks=pytest.mark.long) for k in range(0, 8000, 2000)),
    ],
    ids=str,
)
def test_mutants(seeds, python):
    command = ["-m", "mutants", str(seeds.start), str(seeds.stop)]
    done = python("", *command, check=False, env={"PYTHONPATH": str(Path(__file__).parent)})
    assert done.returncode == 0, done.stdout + done.stderr.rpartition("seed")[2]
    assert int(re.search(r"(\d+) refused", done.stdout)[1]) > len(seeds) / 2
