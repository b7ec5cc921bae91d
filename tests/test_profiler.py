"""`ti.profiler`."""

import pytest

import liangyi as ti
from liangyi import profiler


def run_steps(times, **options):
    ti.init(**options)
    x = ti.field(float, 1000)

    @ti.kernel
    def step():
        for i in x:
            x[i] += 1
        for i in range(1, 500):
            x[i] = x[i + 500]

    @ti.kernel
    def step_once():
        x[0] = 0

    for _ in range(times):
        step()
    step_once()
    x.to_numpy()


def test_a_query_sums_the_tasks_of_a_kernel(capsys):
    run_steps(5, kernel_profiler=True)
    times = profiler.query_kernel_profiler_info("step")
    assert times.counter == 5
    assert 0 < times.min <= times.avg <= times.max
    assert "step_once" in capsys.readouterr().err

    once = profiler.query_kernel_profiler_info("step_once")
    total = (5 * times.avg + once.avg) / 1000
    assert profiler.get_kernel_profiler_total_time() == pytest.approx(total)
    assert profiler.query_kernel_profiler_info("other") == (0, 0, 0, 0)

    profiler.clear_kernel_profiler_info()
    assert profiler.get_kernel_profiler_total_time() == 0


@pytest.mark.parametrize(("mode", "rows"), [("count", 2), ("trace", 6)])
def test_tables(mode, rows, capsys):
    run_steps(3, kernel_profiler=True)
    profiler.print_kernel_profiler_info(mode)
    assert capsys.readouterr().out.count("_range_for\n") == rows


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="'count' or 'trace'"):
        profiler.print_kernel_profiler_info("flame")


def test_collecting_metrics_clears_the_records():
    run_steps(1, kernel_profiler=True)
    metrics = profiler.get_predefined_cupti_metrics("global_access")
    with profiler.collect_kernel_profiler_metrics(metrics):
        assert profiler.get_kernel_profiler_total_time() == 0
    assert not profiler.set_kernel_profiler_toolkit("cupti")


def test_without_the_option_calls_say_how_to_turn_it_on(capsys):
    run_steps(1)
    assert profiler.query_kernel_profiler_info("step") is None
    assert profiler.get_kernel_profiler_total_time() == 0
    assert "kernel_profiler=True" in capsys.readouterr().err


def test_compile_times_and_memory_need_no_option(capsys):
    run_steps(2)
    profiler.print_scoped_profiler_info()
    profiler.clear_scoped_profiler_info()
    profiler.print_scoped_profiler_info()
    profiler.print_memory_profiler_info()
    output = capsys.readouterr().out
    assert output.count("step_once") == 1
    assert "to compile 2 kernels" in output
    assert "MiB" in output
