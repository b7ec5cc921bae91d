"""`ti.init`: options, variables, architectures and the log."""

import numpy as np
import pytest

import liangyi as ti


def test_cfg_is_live_only_between_init_and_reset():
    ti.init(debug=True, random_seed=np.int64(-3), device_memory_GB=2, default_ip=ti.i64)
    assert (ti.cfg.arch, ti.cfg.random_seed, ti.cfg.device_memory_GB) == (ti.cpu, -3, 2.0)
    assert ti.cfg.check_out_of_bound
    assert ti.cfg.default_up == ti.u64
    ti.init()
    assert not ti.cfg.debug
    assert ti.cfg.default_ip == ti.i32
    ti.reset()
    assert ti.cfg is None


def test_every_option_takes_its_own_default():
    ti.init()
    names = {name for name in dir(ti.cfg) if not name.startswith("_")} - {"default_up"}
    options = {name: getattr(ti.cfg, name) for name in names}
    assert {"flatten_if", "vk_api_version", "offline_cache_cleaning_factor"} < names
    ti.init(**options)
    assert {name: getattr(ti.cfg, name) for name in names} == options


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"debgu": True}, KeyError, "did you mean debug"),
        ({"default_up": ti.u32}, KeyError, "follows default_ip"),
        ({"debug": "yes"}, TypeError, "debug takes a value of type bool"),
        ({"random_seed": 1.5}, TypeError, "random_seed"),
        ({"default_fp": ti.i32}, AssertionError, "default_fp"),
        ({"default_ip": ti.i8}, AssertionError, "default_ip"),
        ({"log_level": "loud"}, RuntimeError, "logging level"),
        ({"lanes": 3}, ValueError, "lanes"),
        ({"cpu_instruction_set": "mmx"}, ValueError, "cpu_instruction_set.*avx2"),
        ({"offline_cache_file_path": "a\0b"}, ValueError, "null"),
        ({"require_version": "1.7.5"}, RuntimeError, "needs Taichi 1.7.5"),
        ({"require_version": "0.9"}, RuntimeError, "needs Taichi 0.9"),
        ({"require_version": "new"}, ValueError, "such as"),
        ({"arch": ti.cuda, "enable_fallback": False}, RuntimeError, "cuda"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_program_alive(options, error, words):
    ti.init(require_version="1.7")
    x = ti.field(int, 1)
    x[0] = 5
    with pytest.raises(error, match=words):
        ti.init(**options)
    assert x[0] == 5


@pytest.mark.parametrize("arch", [ti.gpu, ti.cuda, ti.vulkan, ti.metal])
def test_another_arch_falls_back_with_one_warning(arch, capsys):
    ti.init(arch)
    assert ti.cfg.arch == ti.cpu
    (line,) = capsys.readouterr().err.splitlines()
    assert "running on the CPU" in line


def test_the_log_is_silent_when_nothing_is_wrong_or_when_told(capsys):
    ti.init(arch=[ti.cuda, ti.cpu], enable_fallback=False)
    ti.init(arch=ti.gpu, log_level=ti.ERROR)
    assert capsys.readouterr() == ("", "")
    assert not ti.is_logging_effective(ti.WARN)
    ti.set_logging_level(ti.TRACE)
    assert ti.is_logging_effective(ti.DEBUG)


def test_variables_set_options_and_keywords_win(monkeypatch, capsys):
    variables = {"DEBUG": "1", "FAST_MATH": "", "UNROLLING_LIMIT": "7", "DEFAULT_FP": "64"}
    for name, text in (variables | {"DEVICE_MEMORY_GB": "0.5", "RANDOM_SEED": "4"}).items():
        monkeypatch.setenv(f"TI_{name}", text)
    ti.init(random_seed=9)
    assert (ti.cfg.debug, ti.cfg.fast_math, ti.cfg.unrolling_limit) == (True, True, 7)
    assert (ti.cfg.default_fp, ti.cfg.device_memory_GB, ti.cfg.random_seed) == (ti.f64, 0.5, 9)
    assert "TI_RANDOM_SEED is ignored" in capsys.readouterr().err


def test_the_arch_variable_wins_over_the_keyword(monkeypatch):
    monkeypatch.setenv("TI_ARCH", ti.cpu.name)
    ti.init(arch=ti.cuda, enable_fallback=False)
    assert ti.cfg.arch == ti.cpu


@pytest.mark.parametrize(
    ("variable", "error"),
    [("TI_DEBUG", ValueError), ("TI_DEFAULT_IP", ValueError), ("TI_ARCH", RuntimeError)],
)
def test_a_bad_variable_is_named(variable, error, monkeypatch):
    monkeypatch.setenv(variable, "maybe")
    with pytest.raises(error, match=f"{variable} must be"):
        ti.init()


def test_older_spellings_work_with_a_warning():
    with pytest.warns(DeprecationWarning, match="packed|dynamic_index") as caught:
        ti.init(packed=True, dynamic_index=True)
    assert [warning.filename for warning in caught] == [__file__] * 2

    with pytest.warns(DeprecationWarning, match="ext_arr") as caught:

        @ti.kernel
        def number(a: ti.ext_arr()):
            ti.block_dim(4)
            for i in a:
                a[i] = i

    assert caught[0].filename == __file__
    a = np.zeros(9, np.int32)
    with pytest.warns(DeprecationWarning, match="loop_config"):
        number(a)
    assert a.tolist() == list(range(9))


def test_print_ir_shows_layouts_and_stages_even_of_a_cached_kernel(capsys):
    @ti.kernel
    def count():
        for i in x:
            x[i] = i

    for print_ir in (False, True):
        ti.init(print_ir=print_ir)
        x = ti.field(int, 40)
        count()
    headings = [line for line in capsys.readouterr().out.splitlines() if line.startswith("===")]
    stages = ("layout", "frontend", "shallow", "deep")
    assert headings == [f"=== count: {stage} ===" for stage in stages]


def test_importing_leaves_heavy_libraries_alone(python):
    source = """
        import sys
        import liangyi as ti
        ti.init()
        print(sorted({"rich", "PIL", "torch", "paddle", "jax", "argparse"} & set(sys.modules)))
    """
    assert python(source).stdout == "[]\n"
