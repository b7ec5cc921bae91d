"""The plans have the cases that they should, and each kernel passes a check that can fail."""

import collections
import dataclasses

import numpy as np
import pytest

import liangyi as ti
from liangyi.bench import Case, Plan
from liangyi.bench.micro import registry, selection
from liangyi.bench.micro.runner import Pace
from liangyi.bench.worker.cases import WrongResult, check

PLANS = registry.load()


def names(*filters, also=()):
    return ["_".join(tags) for tags in selection.select(PLANS, [], filters, also)]


def test_the_cases_are_the_product_of_the_dimensions_less_the_senseless():
    counts = collections.Counter(tags[0] for tags in selection.select(PLANS, [], [], []))
    assert {plan: count // 2 for plan, count in counts.items()} == {
        "fill": 3 * 4 * 4,
        "memcpy": 2 * 4 * 4,
        "saxpy": 2 * 4 * 4,
        "atomic_ops": (4 + 2 + 4) * 2 * 4,
        "math_ops": 14 * 2 * 6,
        "matrix_ops": 3 * 4 * 2,
        "stencil_2d": 2 * (3 + 1) * 4 * 4,
    }
    assert {
        "saxpy_field_f32_16KB_end2end_time_ms",
        "atomic_ops_atomic_or_ndarray_i64_64MB_kernel_elapsed_time_ms",
        "math_ops_rsqrt_f64_element16384_threadloop256_end2end_time_ms",
        "matrix_ops_mat_mma_block_mn44_element16384_i32_end2end_time_ms",
        "stencil_2d_gether_bls_on_sparse_f32_4MB_kernel_elapsed_time_ms",
    } <= set(names())


def test_some_atomics_run_only_on_request():
    assert not [name for name in names() if "atomic_xor" in name]
    assert len(names("atomic_xor")) == 2 * 2 * 4 * 2
    assert len(names(also=["atomic_max"])) - len(names()) == 4 * 2 * 4 * 2


@pytest.mark.parametrize(
    ("tags", "arch", "repeats"),
    [
        ("fill field f32 64MB", "x64", 10),
        ("fill field f32 4MB", "x64", 100),
        ("fill field f32 4MB", "cuda", 1000),
        ("fill sparse f32 64MB", "x64", 1),
        ("stencil_2d gether bls_on sparse f32 16KB", "vulkan", 100),
        ("math_ops sin f32 element16384 threadloop8", "cc", 10),
    ],
)
def test_repeats(tags, arch, repeats):
    tags = (*tags.split(), "end2end_time_ms")
    assert selection.repeats(PLANS[tags[0]], tags, arch) == repeats


@pytest.mark.parametrize("overhead", [0.05, 0.2])
def test_quick_spreads_five_minutes_over_the_cases(overhead, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    pace = Pace(1024)
    for _ in range(1024):
        clock[0] += pace.next_budget() + overhead
    assert 240 < clock[0] < 300


def smallest_cases(plan):
    larger = {"256KB", "4MB", "64MB", *(f"threadloop{2**power}" for power in range(4, 9))}
    choices = {tags[1:-1]: None for tags in plan.cases(plan.on_request) if not larger & set(tags)}
    return list(choices)


@pytest.mark.parametrize("name", PLANS)
def test_every_kernel_passes_its_check_and_fails_it_without_running(name, monkeypatch):
    plan = PLANS[name]
    if "element_num" in plan.dimensions:
        monkeypatch.setitem(plan.dimensions, "element_num", {"element16384": 40})
    for choice in smallest_cases(plan):
        ti.init(arch=ti.cpu)
        case = plan.prepare(choice)
        with pytest.raises(WrongResult):
            check(case)
        case.run()
        check(case)
        case.run()
        assert np.isfinite(case.result()).all()


@pytest.mark.parametrize(
    "case", ["fill sparse f64", "memcpy field i32", "saxpy ndarray f32", "stencil_2d gether"]
)
def test_dsize_is_the_total_of_all_arrays(case):
    name, *choice = case.split()
    choice += ["bls_off", "field", "i64"] if name == "stencil_2d" else []
    ti.init(arch=ti.cpu)
    built = PLANS[name].prepare([*choice, "256KB"])
    assert 0.96 * 2**18 < built.read + built.written <= 2**18


def test_the_check_names_the_first_wrong_value():
    case = Case(print, lambda: np.array([[1.0, 2.0], [3.001, 4.0]]), [[1, 2], [3, 4]])
    with pytest.raises(WrongResult, match=r"1 of 4 values differ; at \[1, 0\] is 3.001, not 3"):
        check(case)
    check(dataclasses.replace(case, tolerance=1e-3))
    for result, expected in [([np.nan], 1), ([np.inf], np.inf), ([], 1), ([1, 1], [1])]:
        with pytest.raises(WrongResult):
            check(Case(print, lambda: result, expected))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "../up"}, "a plan's name"),
        ({"name": "_info"}, "a plan's name"),
        ({"dimensions": {"size": [16]}}, "a tag is .* not 16"),
        ({"dimensions": {"size": "big"}}, "needs a list"),
        ({"dimensions": {"size": []}}, "has no tags"),
        ({"dimensions": {"name": ["a"]}}, "cannot be called 'name'"),
        ({"dimensions": {"p": ["a", "a_b"], "q": ["c", "b_c"]}}, "would be called plan_a_b_c"),
        ({"exclude": [("big", "huge")]}, "has the tag 'huge'"),
    ],
)
def test_mistakes_in_a_plan(arguments, message):
    fine = {"name": "plan", "dimensions": {"size": ["big"]}, "implementation": print}
    with pytest.raises(ValueError, match=message):
        Plan(**fine | arguments)
