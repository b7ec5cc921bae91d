"""Exported kernels build with a C compiler, and give what they give in Python."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import liangyi as ti
from liangyi import export

MANUAL = (Path(__file__).parent.parent / "docs/export.md").read_text()
STRICT = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
OK, WRONG_TYPE, WRONG_SHAPE, BAD_POINTER, WRONG_VERSION, WRONG_CPU, _, KERNEL_FAILED = range(8)
HOSTILE = '*/ "\\ %s %n ??/ é'

rng = np.random.default_rng(3)
floats = ti.types.ndarray(ti.f32, 1)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@ti.kernel
def shift(x: floats, y: floats, default: ti.f32):
    """Ends a comment */ and goes on \\
    /* ??/"""
    for i in range(1, y.shape[0]):
        y[i] = x[i - 1] + default


@ti.kernel
def deposit(at: ti.types.ndarray(ti.i32, 1), mass: floats, last: ti.types.ndarray(ti.i64, 1)):
    for p in at:
        mass[at[p]] += p % 4
        ti.atomic_max(last[at[p]], -p)


@ti.kernel
def centre(
    points: ti.types.ndarray(), weights: ti.types.vector(3, ti.f64), power: ti.template()
) -> tuple[ti.types.vector(3, ti.f64), ti.u8]:
    total = ti.Vector.zero(ti.f64, 3)
    for i, j in points:
        total += weights * points[i, j] ** power
    return total, 200


@ti.kernel
def noise(x: ti.types.ndarray(ti.u32, 2)):
    for i, j in x:
        x[i, j] = ti.random(ti.u32)


@ti.kernel
def show(small: ti.i8, big: ti.u64, x: ti.f32):
    print(HOSTILE, small, big, f"{x:.2f}", ti.cast(x, ti.f16))


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
    )

    @classmethod
    def of(cls, array):
        kind = [np.dtype(name) for name in TYPES].index(array.dtype) + 1
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return cls(array.ctypes.data, kind, array.ndim, array.shape, strides)


class Library:
    """An export as a shared library, which is called as a C program would."""

    def __init__(self, folder, *flags):
        sources = [*folder.glob("*.c"), *folder.glob("*.o")]
        run(*STRICT, *flags, "-shared", "-fPIC", "-pthread", *sources, "-lm", "-o", folder / "k.so")
        self.c = ctypes.CDLL(folder / "k.so")
        self.c.liangyi_open.restype = ctypes.c_void_p
        self.c.liangyi_message.restype = ctypes.c_char_p
        self.context = ctypes.c_void_p(self.c.liangyi_open(3))

    def __call__(self, name, *arguments):
        given = [Array.of(each) if isinstance(each, np.ndarray) else each for each in arguments]
        return getattr(self.c, f"kernels_{name}")(self.context, *given)

    @property
    def message(self):
        return self.c.liangyi_message(self.context).decode()


@pytest.fixture(scope="module", params=["object", "c"])
def library(request, tmp_path_factory):
    ti.init()
    folder = tmp_path_factory.mktemp("export")
    entries = [
        export.Entry(shift, shapes={"x": ["n"], "y": ["n"]}),
        export.Entry(
            centre,
            name="squares",
            shapes={"points": [None, 2]},
            dtypes={"points": ti.types.vector(3, ti.i16)},
            templates={"power": 2},
        ),
    ]
    export.write([*entries, deposit, noise, show], folder, format=request.param)
    made = Library(folder)
    yield made
    made.c.liangyi_close(made.context)


@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a[:100_001], a[100_001:200_002]),
        lambda a: (a[:300:3], a[:-101:-1]),
        lambda a: (a[:400], a[:400]),
        lambda a: (a[3:403], a[:400]),
        lambda a: (np.broadcast_to(a[-1], 9), a[:9]),
        lambda a: (a[:0], a[:0]),
    ],
    ids=["packed", "strided", "same", "overlapping", "broadcast", "empty"],
)
def test_any_views_give_the_result_of_a_plain_loop(library, views):
    ours = rng.integers(0, 99, 200_010).astype(np.float32)
    expected = ours.copy()
    assert library("shift", *views(ours), ctypes.c_float(0.5)) == OK
    x, y = views(expected)
    for i in range(1, len(y)):
        y[i] = x[i - 1] + 0.5
    np.testing.assert_array_equal(ours, expected)


def test_threads_scatter_through_copies(library):
    at = rng.integers(0, 36, 500_000).astype(np.int32)
    mass, last = np.ones(37, np.float32), np.full(37, -(2**40))
    library.c.liangyi_close(library.context)
    library.context = ctypes.c_void_p(library.c.liangyi_open(3))
    threads = set(os.listdir("/proc/self/task"))
    for _ in range(5):
        assert library("deposit", at, mass, last) == OK
    assert len(set(os.listdir("/proc/self/task")) - threads) == 2
    np.testing.assert_array_equal(mass, 1 + 5 * np.bincount(at, np.arange(len(at)) % 4, 37))
    assert last.tolist() == [*-np.unique(at, return_index=True)[1], -(2**40)]


def test_vectors_templates_and_results(library):
    points = rng.integers(-9, 9, (1001, 2, 3)).astype(np.int16)
    weights, total, byte = (
        (ctypes.c_double * 3)(1, 2, 0.5),
        (ctypes.c_double * 3)(),
        ctypes.c_uint8(),
    )
    for view in (points, points[::2, ::-1]):
        assert library("squares", view, weights, total, ctypes.byref(byte)) == OK
        assert (list(total), byte.value) == (list((view**2).sum((0, 1)) * weights), 200)
    assert library("squares", points, weights, None, None) == OK


def test_random_numbers_are_those_of_python(library):
    ours, expected = np.zeros((2, 70, 50), np.uint32)
    ti.init(random_seed=9)
    library.c.liangyi_seed(library.context, ctypes.c_uint64(9))
    for _ in range(2):
        noise(expected)
        assert library("noise", ours) == OK
    np.testing.assert_array_equal(ours, expected)


def test_printed_text_stays_text(library, capfd):
    library("show", ctypes.c_int8(-3), ctypes.c_uint64(2**64 - 1), ctypes.c_float(-1.5))
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == f"{HOSTILE} -3 {2**64 - 1} -1.50 -1.500000\n"


def test_wrong_arguments_give_a_code_and_a_message(library):
    x = np.ones(4, np.float32)
    for y, status, message in [
        (np.zeros(4), WRONG_TYPE, "'y' must hold f32, but holds f64"),
        (Array(type=99), WRONG_TYPE, "'y' must hold f32, but holds an unknown type"),
        (x.reshape(2, 2), WRONG_SHAPE, "'y' must have ndim 1, but has 2"),
        (x[:3], WRONG_SHAPE, "axis 0 of 'y' has the extent 3, but axis 0 of 'x' has 4"),
        (Array(8, 11, 1, (-4,)), WRONG_SHAPE, "has the extent -4, outside 0 to 2^31 - 1"),
        (Array(None, 11, 1, (4,), (1,)), BAD_POINTER, "the data of 'y' is NULL"),
        (Array(2, 11, 1, (4,), (1,)), BAD_POINTER, "not aligned to 4 bytes"),
        (np.broadcast_to(x[0], 4), BAD_POINTER, "its axis 0 has the stride 0"),
    ]:
        assert library("shift", x, y, ctypes.c_float(1)) == status
        assert library.message.startswith("kernels_shift: ")
        assert library.message.endswith(message)
    assert library("squares", np.zeros((5, 2, 4), np.int16), None, None, None) == WRONG_SHAPE
    assert "axis 2 of 'points' must have the extent 3, but has 4" in library.message
    assert library("squares", np.zeros((5, 2, 3), np.int16), None, None, None) == BAD_POINTER
    assert (library("shift", x, x.copy(), ctypes.c_float(1)), library.message) == (OK, "")


@pytest.mark.parametrize("format", ["object", "c"])
def test_no_index_leaves_its_array(tmp_path, capfd, format):
    @ti.kernel
    def smear(x: floats, y: floats):
        for i in x:
            y[i] = x[i] + x[i + 1]

    export.write(smear, tmp_path, format=format)
    library = Library(tmp_path)
    x, y = np.ones(101, np.float32)[:100], np.zeros(100, np.float32)
    assert library("smear", x, y[:90]) == KERNEL_FAILED
    assert "is out of bounds for 'y' of shape (90,), so nothing was written" in library.message
    assert y.tolist() == [2] * 90 + [0] * 10
    assert (library("smear", x, y), library.message, y[-1]) == (OK, "", 1)
    (warning,) = capfd.readouterr().err.splitlines()
    assert re.match(r"test_export.py:\d+: warning: index \[100\] .* 'x' of shape", warning)


def test_debug_mode_reports_the_line_and_needs_no_threads(tmp_path):
    ti.init(debug=True)
    export.write(shift, tmp_path, format="c", threads=False)
    assert "__atomic" not in (tmp_path / "kernels_code.c").read_text()
    library = Library(tmp_path, "-DLIANGYI_NO_THREADS")
    x = np.ones(9, np.float32)
    assert library("shift", x[:2], x[2:], ctypes.c_float(1)) == KERNEL_FAILED
    line = shift.__wrapped__.__code__.co_firstlineno + 5
    assert f"test_export.py:{line}: index [2] is out of bounds for 'x'" in library.message


def test_captured_numbers_are_exported_as_they_are_now(tmp_path):
    @ti.kernel
    def answer() -> int:
        return number

    ti.init()
    for number in (1, 2, 987654):
        answer()
    export.write(answer, tmp_path, format="c")
    assert any("987654" in path.read_text() for path in tmp_path.glob("*.c"))


def export_a_bit_of_everything(folder, **options):
    @ti.real_func
    def fibonacci(n: int, unused: float) -> int:
        if n < 2:
            return n
        return fibonacci(n - 1, unused) + fibonacci(n - 2, 0.0)

    @ti.kernel
    def awkward(
        one: ti.types.ndarray(ti.f16, 0), x: ti.types.ndarray(ti.u8, 1), flag: ti.u1
    ) -> int:
        local = ti.Vector.zero(int, 5)
        for i in x:
            x[i] = ti.max(x[i], ti.u8(0)) // ti.u8(3)
            one[None] += ti.cast(ti.sin(float(i)), ti.f16)
            assert x[i] != 7
        local[x[0] % 5] = 1
        print()
        return fibonacci(x[1], 1.0) + local[x[2] % 5]

    @ti.kernel
    def nothing():
        pass

    ti.init(debug=True)
    export.write([shift, show, awkward, nothing], folder, **options)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    export_a_bit_of_everything(folder, format="c")
    return sorted(folder.glob("*.c"))


CLANG = next(filter(shutil.which, [f"clang-{n}" for n in range(22, 18, -1)]), "clang")


@pytest.mark.parametrize("standard", ["c99", "c++11", "c++20"])
@pytest.mark.parametrize("compiler", ["gcc", CLANG])
def test_sources_draw_no_warning_in_c_or_cpp(sources, tmp_path, compiler, standard):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    language = ["-xc++" if "++" in standard else "-xc", f"-std={standard}"]
    # GCC finds some only while it optimises.
    work = ["-c", "-O2"] if (compiler, standard) == ("gcc", "c++11") else ["-fsyntax-only"]
    run(compiler, *language, *STRICT[2:], *work, *sources, cwd=tmp_path)
    run(compiler, *language, *STRICT[2:], "-fsyntax-only", "-DLIANGYI_NO_THREADS", *sources[2:])


@pytest.mark.parametrize("format", ["object", "c"])
def test_files_built_as_c_and_as_cpp_work_together(tmp_path, format):
    ti.init()
    export.write(shift, tmp_path, format=format)
    for source in [*tmp_path.glob("kernels*.c"), tmp_path / "liangyi_threads.c"]:
        run("c++", "-c", "-fPIC", "-fno-exceptions", source, cwd=tmp_path)
        source.unlink()
    x, y = np.arange(5, dtype=np.float32), np.zeros(5, np.float32)
    assert Library(tmp_path)("shift", x, y, ctypes.c_float(0.5)) == OK
    assert y.tolist() == [0, 0.5, 1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    ("system", "cpu", "start"),
    [
        ("windows", "x86-64-v3", b"\x64\x86"),
        ("macos", "x86-64-v3", b"\xcf\xfa\xed\xfe\x07"),
        ("macos", "apple-m1", b"\xcf\xfa\xed\xfe\x0c"),
        ("linux", "aarch64", b"\x7fELF"),
    ],
)
def test_the_chosen_system_decides_the_format(tmp_path, system, cpu, start):
    ti.init()
    for _ in ("written", "written over"):
        export.write(show, tmp_path, cpu=cpu, system=system)
    assert (tmp_path / "kernels_code.o").read_bytes().startswith(start)


def test_another_version_is_refused(tmp_path):
    ti.init()
    export.write(show, tmp_path)
    tables = tmp_path / "kernels.c"
    tables.write_text(tables.read_text().replace('{1, "kernels_show"', '{0, "kernels_show"'))
    library = Library(tmp_path)
    assert library("show", 0, 0, ctypes.c_float()) == WRONG_VERSION
    assert "interface version 0, but the runtime has 1" in library.message


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
def test_the_chosen_cpu_decides_the_instructions(tmp_path):
    ti.init()
    for cpu, registers in [("x86-64", "x"), ("x86-64-v3", "xy"), ("x86-64-v4", "xyz")]:
        export.write(shift, tmp_path, cpu=cpu)
        listing = run("objdump", "-d", tmp_path / "kernels_code.o")
        assert max(re.findall(r"%([xyz])mm", listing)) == registers[-1]
    export.write(shift, tmp_path, cpu="neoverse-n1")
    assert "AArch64" in run("readelf", "-h", tmp_path / "kernels_code.o")
    export.write(show, tmp_path, cpu="bdver2")  # No later processor has its FMA4.
    library = Library(tmp_path)
    assert library("show", 0, 0, ctypes.c_float()) == WRONG_CPU
    assert "for a CPU with fma4" in library.message


def test_what_cannot_be_exported_writes_nothing(tmp_path):
    ti.init()
    table = ti.field(float, 4, name="table")

    @ti.kernel
    def on_field() -> float:
        return table[0]

    @ti.kernel
    def on_struct(pair: ti.types.struct(a=int)):
        pass

    points = {"shapes": {"points": [1, 1]}, "dtypes": {"points": ti.math.vec3}}
    for kernels, options, complaint in [
        (on_field, {}, "reaches .*table.*as an ndarray"),
        (on_struct, {}, "'pair' is a struct"),
        (centre, {}, "the type and the axes of 'points' must be known"),
        (export.Entry(centre, **points), {}, "'power' needs a value"),
        (export.Entry(shift, shapes={"x": [2, 2]}), {}, "ndim=1"),
        (export.Entry(shift, shapes={"x": [-1]}), {}, "a size, a name or None"),
        (export.Entry(shift, name="a(); b"), {}, "no identifier of C"),
        ([shift, shift], {}, "the name 'shift' is taken"),
        ([], {}, "no kernel"),
        (shift, {"name": "../up"}, "no identifier of C"),
        (shift, {"cpu": "i386"}, "no 64-bit processor"),
        (shift, {"system": "dos"}, "no objects for 'dos'"),
        (shift, {"system": "windows", "cpu": "aarch64"}, "windows with an x86"),
        (show, {"system": "windows", "cpu": "x86-64"}, "can convert f16 only"),
        (shift, {"system": "macos", "format": "c"}, "not made for one CPU or system"),
        (shift, {"format": "rust"}, "format must be"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            export.write(kernels, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
    (tmp_path / "kernels.c").write_text("mine")
    with pytest.raises(FileExistsError, match=r"kernels\.c was not written by an export"):
        export.write(shift, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```", MANUAL, re.M | re.S).group(1)


def test_the_manuals_c_program_needs_no_python_and_no_llvm(python, tmp_path):
    (tmp_path / "signal_tools.py").write_text(block("python"))
    (tmp_path / "main.c").write_text(block("c"))
    command, build = block("sh").splitlines()
    python("", "-m", *command.split())
    run("sh", "-c", build, cwd=tmp_path)
    assert run(tmp_path / "demo", env={}) == block("console")
    needed = re.findall(r"\(NEEDED\).*\[(\w+)", run("readelf", "-d", tmp_path / "demo"))
    assert set(needed) <= {"libc", "libm", "libpthread"}
    run("c++", "-fsyntax-only", "-xc++", tmp_path / "out/signal_tools.h")

    done = python("", "-m", *command.replace("smooth", "smoth").split(), check=False)
    assert "has no 'smoth'; its kernels are: smooth" in done.stderr
