"""Our dealings with NVIDIA's driver, and with other libraries' memory on its device."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import liangyi as ti
from ptxas import TOOLKIT

pytestmark = pytest.mark.only_on("cuda")
Array = ti.types.ndarray()
SRC = Path(__file__).parents[2] / "src"
HEADER = TOOLKIT / "include/cuda.h"

PREFIXES = {
    "Result": "CUDA_ERROR_",
    "Attribute": "CU_DEVICE_ATTRIBUTE_",
    "Limit": "CU_LIMIT_",
    "PointerAttribute": "CU_POINTER_ATTRIBUTE_",
    "JitOption": "CU_JIT_",
    "FunctionAttribute": "CU_FUNC_ATTRIBUTE_",
}
COMPARISON = """
#include <cuda.h>
#include <string_view>
#include <type_traits>
#include "runtime/devices/cuda/driver.h"
using namespace ly::runtime::cuda;

template <class T> struct Ours { using Type = T; };
template <class T> struct Ours<T*> { using Type = typename Ours<T>::Type*; };
template <class R, class... A> struct Ours<R(A...)> {
  using Type = typename Ours<R>::Type(typename Ours<A>::Type...);
};
#define SAME(theirs, ours) template <> struct Ours<theirs> { using Type = ours; }; \\
  static_assert(sizeof(theirs) == sizeof(ours));
SAME(CUresult, Result) SAME(CUdevice_attribute, Attribute) SAME(CUlimit, Limit)
SAME(CUjit_option, JitOption) SAME(CUfunction_attribute, FunctionAttribute)
SAME(CUpointer_attribute, PointerAttribute)
SAME(const CUDA_KERNEL_NODE_PARAMS, const KernelNodeParams)

#define TEXT(name) #name
#define EXPANDED(name) std::string_view(TEXT(name))
// The newer cuEventElapsedTime is only in drivers from 12.8 on.
#define LY_CUDA(name, suffix, ...) \\
  static_assert(std::is_same_v<Ours<decltype(&cu##name)>::Type, decltype(Driver::name)>, #name); \\
  static_assert(EXPANDED(cu##name) == "cu" #name #suffix || \\
                std::string_view(#name) == "EventElapsedTime", #name);
#include "runtime/devices/cuda/functions.def"
static_assert(kEventDisableTiming == CU_EVENT_DISABLE_TIMING);
static_assert(int(Result::success) == CUDA_SUCCESS);
"""


@pytest.mark.skipif(not HEADER.exists(), reason="it needs the CUDA toolkit's cuda.h")
def test_our_declarations_are_those_of_the_header():
    source = COMPARISON
    ours = (SRC / "runtime/devices/cuda/driver.h").read_text()
    for kind, members in re.findall(r"enum class (\w+) \{(.*?)\}", ours, re.S):
        for name in set(re.findall(r"(\w+) =", members)) - {"success"}:
            source += f"static_assert(int({kind}::{name}) == {PREFIXES[kind]}{name.upper()});\n"
    for name in re.findall(
        r"(\w+) =", re.search(r"struct KernelNodeParams \{.*?\}", ours, re.S)[0]
    ):
        source += f"static_assert(offsetof(KernelNodeParams, {name}) == "
        source += f"offsetof(CUDA_KERNEL_NODE_PARAMS, {name}));\n"
    assert source.count("CU_DEVICE_ATTRIBUTE_") >= 8
    command = [shutil.which("c++"), "-std=c++20", "-fsyntax-only", "-I", SRC, "-I", HEADER.parent]
    done = subprocess.run(
        [*command, "-x", "c++", "-"], input=source, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("kind", ctypes.c_uint8 * 2),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("rest", ctypes.c_uint64 * 3),
    )


_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class DeviceArray:
    """Another library's i32 array on a CUDA device, which speaks DLPack."""

    def __init__(self, address, length, step=1, device=0):
        self.streams = []
        self._sizes = [ctypes.pointer(ctypes.c_int64(each)) for each in (length, step)]
        self._tensor = _Tensor(address, (2, device), 1, (0, 32), 1, *self._sizes)

    def __dlpack_device__(self):
        return tuple(self._tensor.device)

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return _capsule(ctypes.addressof(self._tensor), b"dltensor", None)


@ti.kernel
def assign(to: Array, source: Array):
    for i in to:
        to[i] = source[i]


def test_device_memory_passes_with_no_copy(gpu, cuda_stand_in):
    address = ctypes.c_uint64()
    assert cuda_stand_in.library.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(400)) == 0
    theirs = DeviceArray(address.value, 100)
    assign(theirs, np.arange(100, dtype=np.int32))
    odd = np.zeros(50, np.int32)
    assign(odd, DeviceArray(address.value + 396, 50, step=-2))
    assert odd.tolist() == list(range(99, 0, -2))
    assert theirs.streams == [1]  # Its owner is told which stream to be ready for.
    with pytest.raises(ValueError, match="'source' is in the memory of CUDA device 1"):
        assign(odd, DeviceArray(address.value, 50, device=1))


def test_the_cpu_refuses_device_memory():
    ti.init(arch=ti.cpu)
    with pytest.raises(ValueError, match="CUDA device 0, and the kernel runs on the CPU"):
        assign(np.zeros(4, np.int32), DeviceArray(4096, 4))


def test_other_libraries_share_a_field(gpu):
    x = ti.field(ti.i32, 64)
    x[3] = 5
    interface = x.__cuda_array_interface__
    assert (interface["shape"], interface["strides"], interface["typestr"]) == ((64,), (4,), "<i4")
    view, seen = DeviceArray(interface["data"][0], 64), np.zeros(64, np.int32)
    x[4] = 6
    assign(seen, view)
    assert seen[3:5].tolist() == [5, 6]

    @ti.kernel
    def through_both(a: Array) -> int:
        x[0] = 1
        a[0] = 2
        return x[0]

    assert through_both(view) == x[0] == 2


def test_running_out_of_memory_is_an_error_that_the_program_outlives(gpu, cuda_stand_in):
    kept = ti.ndarray(ti.i32, 10)
    kept.fill(4)
    with pytest.raises(MemoryError, match=r"1536\.0 MiB.*PTX interpreter"):
        ti.ndarray(ti.u8, 3 * 2**29)
    assert kept[9] == 4


def test_freed_memory_is_used_again_and_given_back_at_a_reset(gpu, cuda_stand_in):
    held = cuda_stand_in["bytes"]
    ti.ndarray(ti.f32, 10**6)
    before = cuda_stand_in["allocations"]
    for extra in range(20):
        ti.ndarray(ti.f32, 10**6 + extra)
    assert cuda_stand_in["allocations"] == before
    ti.reset()
    assert cuda_stand_in["bytes"] <= held


def test_more_arguments_than_fit_in_a_launch(gpu):
    @ti.kernel
    def last(m: ti.types.matrix(25, 25, ti.i32)) -> int:
        return m[24, 24] - m[0, 0]

    assert [last(np.arange(625).reshape(25, 25) * k) for k in (1, 2)] == [624, 1248]


def test_a_crash_is_an_error_that_says_what_to_do(cuda_stand_in, python):
    program = """
        import liangyi as ti
        ti.init(ti.cuda, enable_fallback=False, trust_indices=True)
        x = ti.field(int, 4)

        @ti.kernel
        def wild(i: int):
            x[i] = 1

        wild(10**8)
        try:
            ti.sync()
        except ti.TaichiRuntimeError as error:
            print(error)
        ti.init(ti.cuda)
        print(ti.cfg.arch == ti.cpu)
    """
    assert re.fullmatch(r"a kernel crashed.*restarted.*\nTrue\n", python(program).stdout)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, r"cuda +available +PTX interpreter \(CUDA 12.1, sm_75; 1.0 GiB\)(?s:.*)runs on cuda"),
        ({"STAND_IN_CAPABILITY": "61"}, "cuda +missing +PTX interpreter is sm_61"),
        ({"LIANGYI_CUDA_DRIVER": "absent.so"}, "cuda +missing +no NVIDIA driver.*absent.so"),
        ({"LIANGYI_CUDA_DRIVER": "libm.so.6"}, "cuda +missing +the NVIDIA driver lacks cuInit"),
    ],
)
def test_the_doctor_says_what_there_is_and_why_not(cuda_stand_in, python, variables, words):
    others = {"TI_ENABLE_VULKAN": "0", "TI_ENABLE_OPENGL": "0"}
    report = python("", "-m", "liangyi", "doctor", env=variables | others).stdout
    assert re.search(words, report)
    assert "vulkan  missing     TI_ENABLE_VULKAN=0 turns it off" in report


def test_all_sparse_pools_share_one_budget(gpu, cuda_stand_in):
    ti.init(device_memory_GB=1 / 32)

    def tree(nodes):
        builder, fields = ti.FieldsBuilder(), [ti.field(ti.i32) for _ in range(nodes)]
        for field in fields:
            builder.pointer(ti.ij, 64).dense(ti.ij, 64).place(field)
        return builder.finalize(), fields

    before = cuda_stand_in["bytes"]
    trees = [tree(nodes) for nodes in (5, 1, 2)]
    assert 2**24 < cuda_stand_in["bytes"] - before < 1.15 * 2**25  # The allocator rounds up.
    for _, fields in trees:
        fields[-1][4000, 70] = 7
        assert fields[-1][4000, 70] == 7

    for whole, _ in trees:
        whole.destroy()
    _, (field,) = tree(1)

    @ti.kernel
    def activate_16_mib():
        for k in range(1024):
            field[k // 64 * 64, k % 64 * 64] = 1

    activate_16_mib(), ti.sync()


def test_the_stack_of_a_recursion_can_be_set(gpu, cuda_stand_in):
    ti.init(cuda_stack_limit=40_000)

    @ti.real_func
    def depth(n: int) -> int:
        return 0 if n == 0 else depth(n - 1) + 1

    @ti.kernel
    def run(n: int) -> int:
        return depth(n)

    assert (run(9), cuda_stand_in["stack bytes"]) == (9, 40_000)
