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


def test_tasks_have_the_names_of_their_loops(capsys):
    ti.init(kernel_profiler=True)
    x = ti.field(int, 100)

    @ti.kernel
    def step(n: int, name: ti.template()):
        ti.loop_config(name=name)
        for i in x:
            x[i] = i
        for name_of_scan in ti.static(("up", "down")):
            ti.loop_config(name=name_of_scan, serialize=True)
            for i in range(n):
                x[x[i]] += x[i + 1] % 2
        for i in x:
            x[i] += 1

    for name in "fill", "count":
        profiler.clear_kernel_profiler_info()
        step(5, name)
        profiler.print_kernel_profiler_info("trace")
        rows = capsys.readouterr().out.splitlines()[1:-1]
        kinds = [row.partition("_kernel_")[2] for row in rows]
        assert kinds == [f"0_{name}_range_for", "1_up+down_serial", "2_range_for"]
    with pytest.raises(ti.TaichiTypeError, match="one line of text"):
        step(5, 3)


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
