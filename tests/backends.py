"""Runs the tests of the language and of data on every back end.

A test of the `PORTABLE` files runs on the CPU, and a seeded sample of them also on each other back
end; `--long` runs all on all. `--backend NAME` runs all of them, and the tests that take the `gpu`
fixture, on that back end alone. CUDA means the stand-in driver unless `--hardware` is given.
"interpreter" is the CPU with no machine code.
Metal means a Vulkan device within Metal's limits, and each shader must also translate to Metal.
"""

import ctypes
import fnmatch
import os
import re
import zlib
from pathlib import Path

import pytest

import liangyi as ti
import spirv_cross
from liangyi.runtime import arch

TESTS = Path(__file__).parent
STAND_IN = TESTS.parent / "build/dev/lib/libcuda_stand_in.so"
GPUS = ("cuda", "vulkan", "opengl", "metal")
BACKENDS = ("cpu", "interpreter", "cc", *GPUS)
PORTABLE = (
    "language/*", "sparse/*", "test_array_arguments.py", "test_fields.py", "test_kernel_calls.py",
    "test_threads.py",
    "autodiff/test_gradient_control_flow.py", "autodiff/test_sparse_fields.py",
    "autodiff/test_tape.py", "autodiff/test_overwrites.py",
    "autodiff/test_wrong_gradients.py", "autodiff/test_language_extensions.py",
)  # fmt: skip
ONE_IN = {"cpu": 1, "interpreter": 3, "cc": 48, "cuda": 12, "vulkan": 48, "opengl": 48, "metal": 48}
NEVER_SAMPLED = (
    "test_an_inner_loop_of_any_length",
    "test_the_example_lowers_its_loss",
    "test_random_programs",
    "test_rounds_of_activating_and_clearing_do_not_grow",
)
SHADERS = ("vulkan", "opengl", "metal")

# Tests that cannot hold on some back ends: (why, where, names).
EXCEPTIONS = (
    (
        "they stop a kernel that never ends",
        GPUS,
        """test_the_process_exits_while_a_daemon_thread_is_in_an_endless_kernel
        test_ctrl_c_ends_a_wait_and_a_forked_child_does_not_wait
        test_a_signal_handler_cannot_use_the_sparse_field_of_a_paused_kernel""",
    ),
    (
        "they count on a CPU's threads, or on the order of iterations",
        GPUS,
        """test_thread_index_can_choose_a_private_cell test_overlapping_arguments_run_in_order
        test_random_views_of_one_array test_one_array_passed_twice
        test_a_short_parallel_loop_that_leans_on_its_order test_a_lock_guards_other_memory""",
    ),
    (
        "they view a field's memory from the host",
        GPUS,
        """test_layouts_have_the_strides_that_they_promise test_large_arrays_do_not_share_cache_sets
        test_nodes test_fields_builder test_loading_a_view_of_the_field_itself
        test_views_share_memory test_ndarrays_of_structs_lie_as_numpy_has_them
        test_a_view_of_a_field_that_the_kernel_also_reaches test_to_dlpack_shares_memory
        test_a_view_of_complex_numbers_shares_their_memory""",
    ),
    (
        "they measure the host's memory",
        GPUS,
        """test_dropping_frees_memory test_memory_follows_the_active_blocks
        test_repeated_calls_do_not_keep_an_ndarrays_memory
        test_pools_take_address_space_as_they_grow""",
    ),
    (
        "they take billions of iterations or bytes, which no emulated device has",
        (*GPUS, "interpreter"),
        """test_ndrange_with_more_iterations_than_i32_holds test_more_elements_than_i32_counts
        test_arrays_past_i32 test_fields_past_i32""",
    ),
    (
        "an array whose rows are aligned gets a variant of its own",
        ("cuda", "vulkan", "metal"),
        "test_variants_are_compiled_once_and_not_for_extents",
    ),
    (
        "they need 64-bit atomics, or more buffers than a shader has",
        ("opengl",),
        "test_range_past_32_bits test_hundreds_of_arguments",
    ),
    (
        "they loop or launch more than Mesa's software drivers can",
        SHADERS,
        """test_an_exhausted_pool_is_an_error_that_corrupts_nothing
        test_rounds_of_activating_and_clearing_do_not_grow test_an_inner_loop_of_any_length
        test_recursion_that_branches_and_reads_fields
        test_recursion_in_a_loop_that_fills_a_local_array
        test_only_recursion_that_a_derivative_passes_has_a_limit""",
    ),
)


def pytest_addoption(parser):
    parser.addoption("--backend", action="append", choices=BACKENDS, help="test only on these")
    parser.addoption("--hardware", action="store_true", help="use NVIDIA's own driver")


def pytest_configure(config):
    # A driver stays loaded, and must not catch other tests that ask for ti.gpu.
    os.environ["TI_ENABLE_CUDA"] = "0"
    config.addinivalue_line("markers", "only_on(*names): for tests that take the gpu fixture")


def is_portable(path):
    return any(fnmatch.fnmatch(path.relative_to(TESTS).as_posix(), each) for each in PORTABLE)


def pytest_ignore_collect(collection_path, config):
    """The tests of one back end then need none of the packages that the others import."""
    if not config.getoption("backend") or not collection_path.match("test_*.py"):
        return None
    takes_gpu = re.search(r"def \w+\([^)]*\bgpu\b", collection_path.read_text())
    return None if takes_gpu or is_portable(collection_path) else True


def pytest_generate_tests(metafunc):
    path = metafunc.definition.path
    if "gpu" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only_on")
        names = only.args if only else GPUS
        if "vulkan" in names and "metal" not in names:
            names += ("metal",)
        metafunc.parametrize("_backend", names, indirect=True)
    elif is_portable(path):
        name = metafunc.definition.name
        barred = {each for _, where, names in EXCEPTIONS if name in names.split() for each in where}
        if path.parent.name == "autodiff":
            barred.add("opengl")  # They sum in f64, for which it has no atomics.
        metafunc.parametrize("_backend", [b for b in BACKENDS if b not in barred], indirect=True)


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        backend = item.callspec.params.get("_backend") if hasattr(item, "callspec") else None
        if chosen := config.getoption("backend"):
            return backend in chosen
        if backend is None or "gpu" in item.fixturenames or config.getoption("long"):
            return True
        if backend != "cpu" and item.originalname in NEVER_SAMPLED:  # They take too long.
            return False
        return zlib.crc32(item.name.encode()) % ONE_IN[backend] == 0

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Skips a test that has run, here or in a child, as far as a device without f64 can."""
    try:
        return (yield)
    except (ti.TaichiCompilationError, AssertionError) as failure:
        is_lacking = "device cannot run arithmetic on f64" in str(failure)
        if is_lacking and item.funcargs.get("_backend") in SHADERS:
            pytest.skip("the device has no f64")
        raise


class StandIn:
    """What the stand-in driver has seen."""

    def __init__(self):
        assert STAND_IN.exists(), "the stand-in driver is not built; run ./dev build cuda_stand_in"
        self.library = ctypes.CDLL(str(STAND_IN))
        self.library.stand_in_counter.restype = ctypes.c_int64
        self.library.stand_in_take_module.restype = ctypes.c_char_p
        self.library.stand_in_take_calls.restype = ctypes.c_char_p

    def __getitem__(self, counter):
        return self.library.stand_in_counter(counter.encode())

    def take_modules(self):
        """The PTX that has been loaded since the last call."""
        return [text.decode() for text in iter(self.library.stand_in_take_module, None)]

    def take_calls(self):
        """The calls on streams since the last time, as (name, queue). Queue 0 is the default."""
        lines = self.library.stand_in_take_calls().decode().splitlines()
        return [(name, int(queue)) for name, queue in map(str.split, lines)]


@pytest.fixture
def cuda_stand_in(request, monkeypatch):
    """Makes the stand-in the CUDA driver, of this process and of its children."""
    if request.config.getoption("hardware"):
        pytest.skip("it needs the stand-in driver")
    monkeypatch.setenv("LIANGYI_CUDA_DRIVER", str(STAND_IN))
    monkeypatch.setenv("TI_ENABLE_CUDA", "1")
    return StandIn()


@pytest.fixture
def metal(monkeypatch, tmp_path_factory):
    """Gives a function that makes ti.metal available. Every shader from then on must translate."""
    folders = []

    def allow():
        folders.append(tmp_path_factory.mktemp("spirv"))
        monkeypatch.setenv("LIANGYI_METAL_LIMITS", "1")
        monkeypatch.setenv("LIANGYI_SAVE_SPIRV", str(folders[-1]))

    yield allow
    for folder in folders:
        for shader in folder.iterdir():
            spirv_cross.to_metal(shader)


@pytest.fixture(autouse=True)
def _backend(request, monkeypatch, assembler, metal):
    """Makes every `ti.init` of a test choose its back end."""
    name = getattr(request, "param", "cpu")
    if name == "interpreter":
        monkeypatch.setenv("LIANGYI_CPU_TIER", "interpreted")
    if name in ("cpu", "interpreter"):
        yield name
        return
    monkeypatch.setenv("TI_ARCH", name)
    monkeypatch.setenv("TI_ENABLE_CUDA", "1")
    monkeypatch.setenv("LIANGYI_SOFTWARE_GPU", "1")
    is_stood_in = name == "cuda" and not request.config.getoption("hardware")
    driver = request.getfixturevalue("cuda_stand_in") if is_stood_in else None
    if name == "metal":
        metal()
    assert arch.problem_with(arch.Arch[name]) is None  # The CPU must not pass in its place.
    yield name
    crash = driver and driver.library.stand_in_recover()
    ti.reset()
    assert not crash, f"a kernel crashed with the error {crash}"
    if driver:
        assembler.check(driver.take_modules())


@pytest.fixture
def gpu(_backend):
    """Starts a program on each GPU back end, and gives that one's name."""
    ti.init(offline_cache=False)
    return _backend
