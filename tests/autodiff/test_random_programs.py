"""For random programs, a tape's gradient is that of central differences."""

import pytest

from differential.programs import Library


def check_library(seed, programs):
    library = Library(seed)
    compared = run_again = 0
    for number in range(seed * programs, (seed + 1) * programs):
        lines = library.program(number)
        context = "\n".join([f"library {seed}, program {number}", *lines, library.source])
        try:
            found = library.outcome(lines, number)
        except Exception as error:
            raise AssertionError(context) from error
        assert found.change < 1e-9, f"{found}\n{context}"
        run_again += found.calls_run_again > 0
        if found.differences[0] == pytest.approx(found.differences[1], rel=1e-6, abs=1e-6):
            expected = pytest.approx(found.differences[0], rel=1e-5, abs=1e-5)
            assert found.claimed == expected, f"{found}\n{context}"
            compared += 1
    print(f"compared {compared} of {programs}; {run_again} ran again from checkpoints")
    assert compared >= 0.8 * programs and run_again >= 0.1 * programs


@pytest.mark.parametrize("seed", range(3))
def test_programs(seed):
    check_library(seed, 24)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3, 53))
def test_ten_thousand_programs(seed):
    check_library(seed, 200)
