"""What a device cannot do is worked round or refused by name, and never done wrongly."""

import gc
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import liangyi as ti
from liangyi.runtime.arch import is_extension_supported

GPUS = ["vulkan", "opengl"]
PAST_ONE_BINDING = 2**25 + 2**10  # Elements of 4 bytes.


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(inspect.unwrap(kernel))
    return first + next(k for k, line in enumerate(lines) if text in line)


@ti.kernel
def mark_ends(a: ti.types.ndarray()):
    for k in range(2):
        a[k * (a.shape[0] - 1)] = k + 7


def test_vulkan_reaches_an_array_larger_than_a_binding(start):
    start("vulkan")
    a = ti.ndarray(ti.i32, PAST_ONE_BINDING)
    mark_ends(a)
    assert (a[0], a[PAST_ONE_BINDING - 2], a[PAST_ONE_BINDING - 1]) == (7, 0, 8)


def test_opengl_refuses_an_array_larger_than_a_binding(start):
    start("opengl")
    with pytest.raises(ti.TaichiRuntimeError, match=r"'mark_ends'.*binds at most 134217728"):
        mark_ends(ti.ndarray(ti.i32, PAST_ONE_BINDING))
    small = ti.ndarray(ti.i32, 3)
    mark_ends(small)
    assert small.to_numpy().tolist() == [7, 0, 8]


def test_opengl_refuses_more_buffers_than_it_has(start):
    start("opengl")
    fields = [ti.field(ti.i32, 5) for _ in range(17)]

    @ti.kernel
    def fill():
        for i in range(5):
            for k in ti.static(range(17)):
                fields[k][i] = k

    with pytest.raises(ti.TaichiCompilationError, match="buffers, but a shader") as raised:
        fill()
    assert f"line {line_of(fill, 'range(5)')}" in str(raised.value)


def test_opengl_refuses_a_wide_atomic_at_its_line(start):
    start("opengl")
    sums = ti.field(ti.f64, 3)

    @ti.kernel
    def scatter():
        for i in range(100):
            sums[i % 3] += i

    with pytest.raises(ti.TaichiCompilationError, match="no 64-bit atomics") as raised:
        scatter()
    assert f"line {line_of(scatter, '+= i')}" in str(raised.value)


def test_metal_refuses_what_it_lacks_at_its_line(start):
    start("metal")
    tops = ti.field(ti.i64, 3)

    @ti.kernel
    def scatter():
        for i in range(100):
            ti.atomic_max(tops[i % 3], i)

    @ti.kernel
    def widen(x: ti.f32) -> ti.f32:
        y = x + 1
        return ti.f32(ti.sqrt(ti.f64(y) + 1))

    with pytest.raises(ti.TaichiCompilationError, match="metal device has no 64-bit") as raised:
        scatter()
    assert f"line {line_of(scatter, 'atomic_max')}" in str(raised.value)
    with pytest.raises(ti.TaichiCompilationError, match=r"metal device cannot .* f64") as raised:
        widen(2)
    assert f"line {line_of(widen, 'sqrt')}" in str(raised.value)
    assert not is_extension_supported(ti.metal, ti.extension.data64)


def test_metal_exchanges_doubles_with_fields_of_any_layout(start):
    start("metal")
    dense, sparse = ti.field(ti.f32, 8), ti.field(ti.f32)
    fixed, word = ti.field(ti.types.quant.fixed(12, scale=0.25)), ti.BitpackedFields(32)
    word.place(fixed)
    ti.root.pointer(ti.i, 2).dense(ti.i, 4).place(sparse)
    ti.root.dense(ti.i, 8).place(word)
    for field in (dense, sparse, fixed):
        field.from_numpy(np.arange(8) / 4)
        found = field.to_numpy(np.float64)
        assert found.dtype == np.float64 and (found == np.arange(8) / 4).all()
        field.fill(1.5)
        assert field[7] == 1.5


def test_a_folder_for_shaders_that_is_missing_is_named(start, monkeypatch, tmp_path):
    start("vulkan")
    monkeypatch.setenv("LIANGYI_SAVE_SPIRV", str(tmp_path / "absent"))
    with pytest.raises(RuntimeError, match=r"LIANGYI_SAVE_SPIRV: cannot write .*absent"):
        mark_ends(np.zeros(2, np.int32))


@ti.kernel
def power_of_three(n: ti.i32) -> ti.u32:
    x = ti.u32(1)
    ti.loop_config(serialize=True)
    for _ in range(n):
        x *= ti.u32(3)
    return x


def cuts_loops_short():
    """Only older versions of Mesa do."""
    try:
        assert power_of_three(70_000) == pow(3, 70_000, 2**32)
    except ti.TaichiRuntimeError as error:
        assert re.search(r"'power_of_three' did not finish.*65535", str(error))
        return True
    return False


@pytest.mark.parametrize("backend", GPUS)
def test_a_long_loop_is_right_or_an_error_if_the_driver_cuts_it_short(start, backend):
    start(backend)
    cuts_loops_short()
    assert power_of_three(60_000) == pow(3, 60_000, 2**32)


@pytest.mark.parametrize("backend", GPUS)
def test_a_loop_that_was_cut_short_is_never_silent(start, backend, capfd):
    def churn_with_a_kernel_that_is_then_dropped(x):
        @ti.kernel
        def churn(a: ti.types.ndarray(), n: ti.i32):
            for i in a:
                for _ in range(n):
                    a[i] = a[i] * 3 + 1

        churn(x, 70_000)
        del churn
        gc.collect()

    start(backend)
    if not cuts_loops_short():
        pytest.skip("this driver finishes every loop")
    x = ti.ndarray(ti.i32, 2)
    churn_with_a_kernel_that_is_then_dropped(x)
    with pytest.raises(ti.TaichiRuntimeError, match="'churn' did not finish"):
        x.to_numpy()

    churn_with_a_kernel_that_is_then_dropped(x)
    start(backend)  # The failure is the old program's, and says nothing about the device.
    ti.sync()
    assert "'churn' did not finish" in capfd.readouterr().err


@pytest.mark.parametrize("backend", GPUS)
def test_running_out_of_memory(start, backend):
    start(backend)
    with pytest.raises(MemoryError):
        ti.ndarray(ti.f32, (2**20, 2**20))
    a = np.zeros(2, np.int32)
    mark_ends(a)
    assert a.tolist() == [7, 8]


@pytest.mark.parametrize("backend", GPUS)
def test_the_profiler_times_the_device(start, backend):
    start(backend, kernel_profiler=True)
    mark_ends(ti.ndarray(ti.i32, 3))
    record = ti.profiler.query_kernel_profiler_info("mark_ends")
    assert record.counter == 1 and 0 < record.min < 60_000


VALIDATED = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    "VK_LOADER_DEBUG": "layer",
}


@pytest.mark.parametrize(
    ("without", "chosen"),
    [
        ("", "vulkan and (memory or profiler or larger or cuts)"),
        pytest.param("", "vulkan and arithmetic", marks=pytest.mark.long),
        ("narrow_storage,float_atomics,mapping,tuning", "vulkan and memory"),
        (
            "i64,subgroups,narrow_storage",
            "vulkan and memory and (8 or 32 or reversed) and not scans",
        ),
        ("i64", "vulkan and (i64 or u64 or casts or carry)"),
        ("i64,float_atomics,tuning", "opengl and (memory and (f32 or shared or carry) or i64)"),
    ],
)
def test_lesser_devices_under_the_validation_layer(python, without, chosen):
    done = python(
        "",
        *("-m", "pytest", "-q", "-s", "-p", "no:cacheprovider", str(Path(__file__).parent)),
        *("-k", f"not lesser and {chosen}"),
        env=VALIDATED | {"LIANGYI_SHADER_WITHOUT": without},
        check=False,
    )
    assert done.returncode == 0, done.stdout
    assert "Validation" not in done.stdout
    assert ("libVkLayer_khronos_validation" in done.stderr) == chosen.startswith("vulkan")


@pytest.mark.parametrize("backend", GPUS)
def test_a_device_with_only_32_bits(python, backend):
    done = python(
        f"""
        import numpy as np
        import liangyi as ti
        ti.init(arch=ti.{backend}, enable_fallback=False, fast_math=False)

        @ti.kernel
        def wave(a: ti.types.ndarray()):
            for i in a:
                a[i] = ti.sin(a[i]) + ti.tan(a[i]) + (-2.0) ** (3 + i * 0.0) + a[i] ** 1.5
                print(i)

        @ti.kernel
        def wide(a: ti.types.ndarray()):
            a[0] = ti.sqrt(ti.f64(a[1]) + 1)

        x = np.linspace(0, 1, 9, dtype=np.float32)
        found = x.copy()
        wave(found)
        np.testing.assert_allclose(found, np.sin(x) + np.tan(x) - 8 + x**1.5, rtol=1e-6)
        wide(x)
        """,
        env={"LIANGYI_SHADER_WITHOUT": "i64"},
        check=False,
    )
    assert "line 14, in wide" in done.stderr and "arithmetic on f64" in done.stderr


def test_an_unknown_feature_is_named(python):
    done = python(
        "import liangyi as ti; ti.init(arch=ti.vulkan, enable_fallback=False)",
        env={"LIANGYI_SHADER_WITHOUT": "f64,f128"},
        check=False,
    )
    assert "LIANGYI_SHADER_WITHOUT names 'f128'" in done.stderr
