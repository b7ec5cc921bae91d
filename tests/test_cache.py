"""The disk cache, as programs meet it. tests/cpp/runtime has the store's own tests."""

import numpy as np
import pytest

import liangyi as ti
from liangyi.cli import main


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Points the cache at an empty folder. The function gives each entry's inode, by path."""
    monkeypatch.setenv("TI_OFFLINE_CACHE_FILE_PATH", str(tmp_path))
    return lambda: {path: path.stat().st_ino for path in tmp_path.rglob("*.kernel")}


def histogram(weight, bins=5, **options):
    ti.init(**options)
    counts = ti.field(float, bins)

    @ti.kernel
    def count(n: int) -> int:
        print("counting", n)
        for i in range(n):
            counts[i % bins] += weight
        assert n < 5000, f"too many: {n}"
        return n + 1

    assert count(1000) == 1001
    return counts.to_numpy().tolist(), count


def test_a_stored_kernel_does_all_that_a_fresh_one_does(entries, capsys):
    options = {"debug": True, "always_share": True, "cpu_max_num_threads": 2}
    histogram(1, **options)
    stored = entries()
    assert stored
    counts, count = histogram(1, **options)
    assert entries() == stored
    assert counts == [200] * 5
    assert capsys.readouterr().out == "counting 1000\n" * 2
    with pytest.raises(ti.TaichiAssertionError, match="too many: 6000"):
        count(6000)


def test_another_process_finds_it(entries, python):
    source = """
        import liangyi as ti
        ti.init()

        @ti.kernel
        def answer() -> int:
            return 42

        print(answer())
    """
    python(source)
    stored = entries()
    assert stored
    assert python(source).stdout == "42\n"
    assert entries() == stored


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"weight": 2}, [400] * 5),
        ({"bins": 4}, [250] * 4),
        ({"default_fp": ti.f64}, [200] * 5),
        ({"fast_math": False}, [200] * 5),
        ({"debug": True}, [200] * 5),
        ({"lanes": 4}, [200] * 5),
        ({"schedule_seed": 1}, [200] * 5),
        ({"cpu_max_num_threads": 1}, [200] * 5),
    ],
)
def test_what_changes_the_code_changes_the_key(change, expected, entries):
    usual = {"weight": 1, "cpu_max_num_threads": 2}
    histogram(**usual)
    before = len(entries())
    assert histogram(**usual | change)[0] == expected
    assert len(entries()) > before


def test_a_damaged_entry_is_replaced(entries):
    histogram(1)
    intact = {path: path.read_bytes() for path in entries()}
    for path, data in intact.items():
        path.write_bytes(data[:100] + np.random.default_rng(0).bytes(len(data) - 100))
    assert histogram(1)[0] == [200] * 5
    assert {path: path.read_bytes() for path in entries()} == intact


@pytest.mark.parametrize(
    "options",
    [
        {"offline_cache": False},
        {"offline_cache_max_size_of_files": 0},
        {"offline_cache_file_path": __file__},
    ],
)
def test_kernels_run_where_nothing_can_be_stored(options, entries):
    assert histogram(1, **options)[0] == [200] * 5
    assert entries() == {}


def test_info_and_clean(entries, tmp_path, capsys):
    histogram(1)
    stored = len(entries())
    assert main(["cache", "info"]) == 0
    assert f"entries  {stored}\n" in capsys.readouterr().out
    assert main(["cache", "clean", "--path", str(tmp_path)]) == 0
    assert f"removed {stored} entries" in capsys.readouterr().out
    assert entries() == {}
