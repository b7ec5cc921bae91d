"""Random kernels give the reference's answer under every schedule and instruction set.

`cd tests && python -m differential.hunt FIRST END` tries other seeds.
"""

import dataclasses

import pytest

from differential import idioms, nests, runner, strays, uneven
from differential.case import Array, Case
from differential.fixed_cases import CASES
from differential.generator import generate
from differential.hunt import explain
from differential.reference import evaluate
from differential.scalars import UndefinedError
from differential.shrinker import shrink

# Each width once, and each number of threads at least once.
QUICK = [runner.Configuration(*pair) for pair in ((1, 1), (0, 1), (8, 1), (4, 2), (16, 5), (0, 5))]
QUICK[1] = QUICK[1]._replace(cache_bytes=1)
DRAWN = [each for each in runner.CONFIGURATIONS if each.schedule_seed and each.tier == "compiled"]


def check_seeds(seeds, configurations, generate=generate):
    checked = 0
    for seed in seeds:
        case = generate(seed)
        try:
            failure = runner.check(case, configurations)
        except UndefinedError:
            continue
        assert failure is None, f"seed {seed}: {explain(case, failure)}"
        checked += 1
    assert checked >= len(seeds) / 2


@pytest.mark.parametrize("first", range(0, 160, 20))
def test_random_kernels(first):
    check_seeds(range(first, first + 20), QUICK)


@pytest.mark.parametrize("first", range(200, 280, 20))
def test_random_kernels_under_random_schedules(first):
    check_seeds(range(first, first + 20), [QUICK[0], *DRAWN])


@pytest.mark.parametrize("first", range(400, 480, 20))
def test_random_kernels_before_they_have_machine_code(first):
    early = [each for each in runner.CONFIGURATIONS if each.tier != "compiled"]
    early = [each for each in early if each not in (runner.FRONTEND, runner.CHECKED)]
    check_seeds(range(first, first + 20), [QUICK[0], *early])


@pytest.mark.parametrize("first", range(500, 560, 20))
def test_random_kernels_as_the_debugging_tools_run_them(first):
    check_seeds(range(first, first + 20), [runner.FRONTEND, runner.CHECKED])


@pytest.mark.parametrize("idiom", [uneven.sieve, uneven.walks, uneven.choices])
def test_random_kernels_whose_lanes_part_ways(idiom):
    check_seeds(range(15), [QUICK[2], *DRAWN[:2]], lambda seed: idioms.generate(seed, [idiom]))


@pytest.mark.parametrize("idiom", [nests.products, nests.wavefronts, nests.sorts, nests.narrow])
def test_random_nests(idiom):
    check_seeds(range(15), [QUICK[1], *DRAWN[:2]], lambda seed: idioms.generate(seed, [idiom]))


def test_random_wavefronts_on_threads():
    check_seeds(range(20), DRAWN[1:], lambda seed: idioms.generate(seed, [nests.panels]))


@pytest.mark.parametrize("name", ["sse4", "avx2", "avx512"])
def test_random_kernels_with_each_instruction_set(name):
    limited = [each for each in runner.CONFIGURATIONS if each.instruction_set == name]
    if not limited:
        pytest.skip(f"this processor lacks {name}")
    check_seeds(range(300, 330), [QUICK[0], *limited])


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_random_kernels_with_wild_indices(first):
    dropping = [each._replace(drops_writes=True) for each in (*QUICK[:4], DRAWN[1])]
    dropping.append(runner.FRONTEND._replace(drops_writes=True))
    strict = QUICK[2]._replace(checks_bounds=True)
    check_seeds(range(first, first + 30), [*dropping, QUICK[5], strict], strays.generate)


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 10_000, 100))
def test_many_random_kernels(first):
    check_seeds(range(first, first + 100), runner.CONFIGURATIONS)


@pytest.mark.parametrize("name", CASES)
def test_fixed_case(name):
    assert runner.check(CASES[name], QUICK) is None


def loop_case(body, count=600):
    source = f"@ti.kernel\ndef main():\n    for i in range(1, {count}):\n        {body}\n"
    return Case(source, (Array("a", "i32", (600,)), Array("b", "f32", (600,))))


@pytest.mark.parametrize(
    ("body", "count", "needs_one_thread"),
    [
        ("a[i] = a[i] + 1", 600, False),
        ("a[0] += i", 600, False),
        ("a[i] = a[i - 1]", 513, False),
        ("a[i] = a[i - 1]", 514, True),
        ("a[i] = ti.atomic_add(a[0], 1)", 600, True),
    ],
)
def test_the_reference_sees_when_order_matters(body, count, needs_one_thread):
    assert evaluate(loop_case(body, count)).needs_one_thread == needs_one_thread


@pytest.mark.parametrize("body", ["a[i + 1] = 0", "b[0] += 0.1", "a[i] = ti.f32(1e10)"])
def test_the_reference_refuses_programs_without_one_answer(body):
    with pytest.raises(UndefinedError):
        evaluate(loop_case(body))


def test_a_wrong_answer_is_noticed():
    expected = evaluate(loop_case("a[i] = i // 2"))
    assert runner.check(loop_case("a[i] = i // 2"), QUICK, expected) is None
    assert runner.check(loop_case("a[i] = ti.min(i // 2, 298)"), QUICK, expected).kind == "wrong"


@pytest.mark.parametrize("threads", [1, 2])  # These put the fence at different ends.
def test_a_stray_write_is_noticed(threads):
    harmless = loop_case("pass")
    stray = dataclasses.replace(harmless, source=harmless.source + "    a[a.shape[0]] = 1\n")
    assert runner.check(stray, [runner.Configuration(0, threads)], evaluate(harmless))


def test_the_shrinker_keeps_only_what_the_failure_needs():
    case = next(case for case in map(generate, range(100)) if "ti.raw_div" in case.source)
    shrunk = shrink(case, lambda smaller, _: "ti.raw_div" in smaller.source)
    assert "ti.raw_div" in shrunk.source and len(shrunk.source) < len(case.source) / 4
