"""Random kernels whose iterations may run in any order give the reference's answer."""

import dataclasses

import pytest

from differential import reference, runner
from differential.generator import generate
from differential.scalars import UndefinedError

pytestmark = pytest.mark.only_on("cc", "cuda", "vulkan", "opengl")


def in_any_order(outcome):
    return dataclasses.replace(outcome, printed=sorted(outcome.printed.splitlines()))


@pytest.fixture
def check_seeds(gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(reference, "ORDERED_ITERATIONS", 0)  # A GPU promises no order.

    def check(seeds):
        checked = 0
        for seed in seeds:
            case = generate(seed)
            try:
                expected = reference.evaluate(case)
            except UndefinedError:
                continue
            if expected.needs_one_thread:
                continue
            path = tmp_path / f"case{seed}.py"
            path.write_text(runner.module_source(case))
            found = runner.run(case, runner.Configuration(0, 1, gpu), path)
            # The reference has no values for these, and a GPU's own functions differ from ours.
            for array in case.arrays:
                if array.opaque:
                    del expected.arrays[array.name]
            difference = runner.difference(in_any_order(expected), in_any_order(found))
            assert difference is None, f"seed {seed}: {difference}\n{case.source}"
            checked += 1
        assert checked >= len(seeds) / 8

    return check


def test_random_kernels(check_seeds, gpu):
    check_seeds(range(24 if gpu == "cuda" else 8))


@pytest.mark.long
@pytest.mark.parametrize("first", range(100, 2000, 100))
def test_many_random_kernels(check_seeds, first):
    check_seeds(range(first, first + 100))
