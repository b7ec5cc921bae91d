"""For random kernels, reverse mode, forward mode and central differences agree."""

import pytest

from differential.derivatives import generate, slopes


def check_seeds(seeds):
    confirmed = 0
    for seed in seeds:
        source = generate(seed)
        found = slopes(source, seed, lanes=(0, 1, 16)[seed % 3])
        context = f"seed {seed}: {found}\n{source}"
        assert found.reverse == pytest.approx(found.forward, rel=1e-8, abs=1e-10), context
        if found.differences and found.differences[0] == pytest.approx(found.differences[1], 1e-6):
            assert found.reverse == pytest.approx(found.differences[0], 1e-5, 1e-7), context
            confirmed += 1
    assert confirmed >= len(seeds) / 4


@pytest.mark.parametrize("first", range(0, 18, 9))
def test_random_kernels(first):
    check_seeds(range(first, first + 9))


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 2000, 50))
def test_many_random_kernels(first):
    check_seeds(range(first, first + 50))
