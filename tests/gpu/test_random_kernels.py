"""Random kernels whose iterations may run in any order give the reference's answer."""

import pytest

from differential import runner
from differential.generator import generate
from differential.reference import evaluate
from differential.scalars import UndefinedError

pytestmark = pytest.mark.only_on("cc", "cuda", "vulkan", "opengl")


@pytest.fixture
def check_seeds(gpu, tmp_path):
    def check(seeds):
        checked = 0
        for seed in seeds:
            case = generate(seed)
            try:
                expected = evaluate(case)
            except UndefinedError:
                continue
            fit = runner.fitting([runner.Configuration(0, 1, gpu)], expected)
            failure = runner.compare(case, expected, fit, tmp_path / f"case{seed}.py")
            assert failure is None, f"seed {seed}: {failure}\n{case.source}"
            checked += len(fit)
        assert checked >= len(seeds) / 8

    return check


def test_random_kernels(check_seeds, gpu):
    check_seeds(range(24 if gpu == "cuda" else 8))


@pytest.mark.long
@pytest.mark.parametrize("first", range(100, 2000, 100))
def test_many_random_kernels(check_seeds, first):
    check_seeds(range(first, first + 100))
