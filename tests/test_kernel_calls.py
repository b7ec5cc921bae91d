"""Calling kernels: signatures, arguments by value, templates, methods, results and lifetimes."""

import dataclasses
import gc
import inspect
import pickle
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import liangyi as ti
from liangyi._base import programs
from liangyi._base.primitives import ALL_TYPES
from test_fields import resident_megabytes

vec3 = ti.types.vector(3, ti.f32)


@pytest.fixture(autouse=True)
def _init():
    ti.init(cpu_max_num_threads=2)


@ti.kernel
def affine(x: ti.f32, scale: float = 2.0, shift: int = 1) -> ti.f32:
    """Scales and shifts."""
    return x * scale + shift


def test_keywords_and_defaults():
    assert [affine(3), affine(3, 4), affine(3, shift=0), affine(shift=5, x=1)] == [7, 13, 6, 7]
    assert affine(**{"".join(["sh", "ift"]): 0, "x": 1}) == 2
    assert affine._specializations == 1


@pytest.mark.parametrize(
    ("args", "keywords", "error", "words"),
    [
        ((), {}, ti.TaichiSyntaxError, r"affine\(x, scale, shift\) got no value for 'x'"),
        ((1, 2, 3, 4), {}, ti.TaichiSyntaxError, "too many"),
        ((1,), {"x": 1}, ti.TaichiSyntaxError, "two values for 'x'"),
        ((1,), {"gain": 1}, ti.TaichiSyntaxError, "no parameter 'gain'"),
        (("1",), {}, ti.TaichiRuntimeTypeError, r"'x' must be f32, but got '1' \(str\)"),
        ((np.ones(2),), {}, ti.TaichiRuntimeTypeError, "'x' must be f32"),
        ((1, 2, 3.0), {}, ti.TaichiRuntimeTypeError, "'shift' must be i32"),
        ((1, 2, np.float32(3)), {}, ti.TaichiRuntimeTypeError, "'shift' must be i32"),
    ],
)
def test_bad_calls(args, keywords, error, words):
    with pytest.raises(error, match=words):
        affine(*args, **keywords)
    assert affine(1) == 3


@pytest.mark.parametrize("how", ["del", "reset"])
def test_repeated_calls_do_not_keep_an_ndarrays_memory(how):
    @ti.kernel
    def count(x: ti.types.ndarray()):
        for i in x:
            x[i] += 1

    count(ti.ndarray(ti.i32, 8))
    before, x = resident_megabytes(), ti.ndarray(ti.i32, 2**24)
    for _ in range(3):
        count(x)
    assert resident_megabytes() - before > 50
    if how == "del":
        del x
    else:
        ti.reset()
    assert resident_megabytes() - before < 30


def test_bad_signatures():
    def unannotated(x): ...
    def starred(*xs: int): ...
    def numpy_array(x: np.ndarray): ...
    def open_vector(x: ti.types.vector()): ...
    def text_result() -> str: ...
    def endless_result() -> tuple[int, ...]: ...

    for function, words in [
        (unannotated, "'x' needs an annotation"),
        (starred, "variadic"),
        (numpy_array, r"write ti\.types\.ndarray\(\)"),
        (open_vector, "a type that kernels know"),
        (text_result, "the result"),
        (endless_result, "each result"),
    ]:
        with pytest.raises(ti.TaichiSyntaxError, match=f"(?s)in {function.__name__}.*{words}"):
            ti.kernel(function)


def test_a_kernel_looks_like_its_function():
    assert (affine.__name__, affine.__doc__) == ("affine", "Scales and shifts.")
    assert list(inspect.signature(affine).parameters) == ["x", "scale", "shift"]
    assert pickle.loads(pickle.dumps(affine)) is affine


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_scalars_pass_unchanged(dtype):
    @ti.kernel
    def same(x: dtype) -> dtype:
        return x

    if dtype is ti.u1:
        assert [same(True), same(np.bool_(False))] == [1, 0]
    elif dtype.is_real:
        values = [np.finfo(dtype.numpy).max, np.int8(-3), np.array(0.5), float("inf")]
        assert [same(value) for value in values] == values
    else:
        limits = np.iinfo(dtype.numpy)
        assert [same(limits.min), same(dtype.numpy.type(limits.max))] == [limits.min, limits.max]
        for number in (limits.min - 1, limits.max + 1, 2**70 + 5, -(10**5000)):
            with pytest.raises(OverflowError, match=f"'x'.*does not fit in {dtype}"):
                same(number)


def test_no_part_of_an_argument_wraps():
    Pixel = ti.types.struct(level=ti.u8, at=ti.math.ivec2)

    @ti.kernel
    def run(count: ti.u32 = 0, at: ti.math.ivec2 = (0, 0), pixel: Pixel = Pixel(), gain: float = 0):
        pass

    too_large = {
        "count": [np.int8(-1), np.int64(2**32), np.array(-1), np.uint64(2**63)],
        "at": [
            [0, 2**31],
            np.array([0, -(2**31) - 1]),
            np.uint32([2**31, 0]),
            ti.Vector([2**40, 0]),
        ],
        "pixel": [Pixel(level=256), {"level": 0, "at": [2**31, 0]}],
        "gain": [1e39, np.float64(-1e300), 10**400],
    }
    for name, values in too_large.items():
        for value in values:
            with pytest.raises(OverflowError, match=f"'{name}.*does not fit"):
                run(**{name: value})
    run(2**32 - 1, np.array([2**31 - 1, -(2**31)]), Pixel(level=255), 3.4e38)


def test_no_element_wraps():
    x, v = ti.field(ti.u8, 2), ti.Vector.field(2, ti.i32, 2)
    pixels = ti.Struct.field({"wide": ti.i32, "narrow": ti.i8}, shape=2)
    writes = [
        lambda: x.__setitem__(0, 256),
        lambda: x.__setitem__(0, np.int32(-2)),
        lambda: x.fill(300.5),
        lambda: x.fill(float("nan")),
        lambda: v.__setitem__(0, np.array([1, 2**31])),
        lambda: v[0].__setitem__(1, 2**31),
        lambda: v.fill([1, 2**70]),
        lambda: pixels.fill(200),
        lambda: pixels.__setitem__(0, {"wide": 1, "narrow": 200}),
    ]
    for write in writes:
        with pytest.raises(OverflowError, match="does not fit"):
            write()
    assert not (x.to_numpy().any() or v.to_numpy().any() or pixels.wide.to_numpy().any())


def test_int_and_float_follow_each_init():
    assert affine(0.1, 1, 0) == np.float32(0.1)

    @ti.kernel
    def same(x: float) -> float:
        return x

    assert same(0.1) != 0.1
    ti.init(default_fp=ti.f64)
    assert same(0.1) == 0.1
    ti.reset()
    with pytest.raises(ti.TaichiRuntimeError, match=r"ti\.init"):
        same(0.1)


def test_vectors_matrices_and_structs():
    mat = ti.types.matrix(2, 3, ti.i32)
    body = ti.types.struct(mass=ti.f64, state=ti.types.struct(at=vec3, tag=ti.u8))

    @ti.kernel
    def mix(m: mat, v: vec3, b: body) -> tuple[ti.types.vector(2, ti.f32), body, ti.u8]:
        return m @ v, b, b.state.tag

    rows = [[1, 2, 3], [4, 5, 6]]
    given = body(mass=0.1, state={"at": [7, 8, 9], "tag": 200})
    field = vec3.field(shape=())
    field[None] = [1, 0, 2]
    for m, v in [
        (ti.Matrix(rows), ti.Vector([1, 0, 2])),
        (np.asfortranarray(rows), np.array([2.0, 0, 1])[::-1]),
        (rows, field[None]),
    ]:
        product, returned, tag = mix(m, v, given)
        assert (product.to_list(), returned.to_dict(), tag) == ([7, 16], given.to_dict(), 200)
    for args, words in [
        ((np.ones((2, 3)), [1, 2, 3], given), r"'m' must be matrix\(2, 3, i32\)"),
        ((rows, [1, 2], given), "'v' must be vector"),
        ((rows, 1.0, given), "'v' must be vector"),
        ((rows, [1, 2, 3], ti.Struct(mass=1)), "'b' must be struct"),
        ((rows, [1, 2, 3], {"mass": 1, "state": {"at": [0] * 3, "tag": 0.5}}), "'b.state.tag'"),
    ]:
        with pytest.raises(ti.TaichiRuntimeTypeError, match=words):
            mix(*args)


def test_argpacks():
    inner = ti.types.argpack(shift=vec3, out=ti.types.ndarray(ndim=1))
    outer = ti.types.argpack(gain=float, inner=inner)

    @ti.kernel
    def apply(first: int, pack: outer, last: int):
        for i in range(3):
            pack.inner.out[i] = pack.gain * pack.inner.shift[i] + first - last

    pack = outer(2, inner(shift=[1, 2, 3], out=np.zeros(3)))
    apply(10, pack, 1)
    assert pack.inner.out.tolist() == [11, 13, 15]
    pack.gain, pack.inner.shift.x, pack["inner"].out = 3, 5, np.zeros(3, np.int32)
    apply(0, pack, 0)
    assert pack.inner.out.tolist() == [15, 6, 9]
    assert (pack.keys, pack.to_dict()["inner"]["shift"]) == (["gain", "inner"], [5, 2, 3])
    with pytest.raises(ti.TaichiRuntimeTypeError, match="'pack' must be an argpack"):
        apply(0, pack.inner, 0)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="'gain' must be"):
        pack.gain = "loud"
    with pytest.raises(ti.TaichiRuntimeTypeError, match="one value for each"):
        outer(gain=1)


def test_hundreds_of_arguments(tmp_path, python):
    names = [f"a{k}" for k in range(150)]
    source = f"""
        import numpy as np, liangyi as ti
        ti.init()
        @ti.kernel
        def total({", ".join(f"{name}: ti.types.ndarray()" for name in names)}) -> int:
            return {" + ".join(f"{name}[0]" for name in names)}
        print(total(*[np.full(1, k) for k in range(150)]))
    """
    assert python(source).stdout.split()[-1] == str(sum(range(150)))


def test_templates_are_keyed_by_type_and_value():
    seen = []

    @ti.kernel
    def note(value: ti.template()):
        ti.static(seen.append(value))

    distinct = [1, 1.0, True, np.int8(1), 0.0, -0.0, np.float32(0), np.float32(-0.0), np.nan]
    distinct += [2**70, "1", None, ti.f32, (1, (2,)), ((1,), 2)]
    for value in distinct + pickle.loads(pickle.dumps(distinct)):
        note(value)
    assert repr(seen) == repr(distinct)
    for value, error in [([1], TypeError), ((np.ones(1),), TypeError)]:
        with pytest.raises(error, match="'value' must be hashable"):
            note(value)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="annotate it"):
        note(ti.ndarray(int, 1))


def test_equal_kernels_share_code_and_not_data():
    @ti.kernel
    def number(x: ti.template(), start: int):
        for i in x:
            x[i] = start + i

    for k in range(30):  # Each field dies at once, so addresses come round again.
        x = ti.field(ti.i32, 3)
        number(x, k)
        assert x.to_numpy().tolist() == [k, k + 1, k + 2]
    gc.collect()
    assert (number._specializations, programs.current().executable_count) == (1, 1)


@ti.data_oriented
class Counter:
    unit = 1

    def __init__(self):
        self.total = ti.field(int, ())

    @ti.func
    def step(self):
        return 1

    @ti.kernel
    def add(self, times: int = 1) -> int:
        self.total[None] += times * self.step()
        return self.total[None]

    @property
    @ti.kernel
    def doubled(self) -> int:
        return 2 * self.total[None]

    @staticmethod
    @ti.kernel
    def square(x: int) -> int:
        return x * x

    @classmethod
    @ti.kernel
    def units(cls) -> int:
        return cls.unit


@dataclasses.dataclass
class Tens(Counter):  # Neither decorated nor hashable.
    def __post_init__(self):
        super().__init__()
        self.unit = 10

    @ti.func
    def step(self):
        return 10

    def add(self, times=1):
        return -super().add(times)


def test_methods():
    ones, tens = Counter(), Tens()
    bound = ones.add
    assert [bound(), ones.add(times=2), Counter.add(ones), tens.add(2)] == [1, 3, 4, -20]
    assert (ones.doubled, tens.doubled, ones.square(3), Counter.square(4)) == (8, 40, 9, 16)
    assert (tens.units(), Tens.units()) == (10, 1)

    class Plain:
        @ti.kernel
        def run(self): ...

    with pytest.raises(ti.TaichiSyntaxError, match=r"Plain needs the decorator @ti\.data_oriented"):
        Plain().run()


def test_kernels_keep_only_what_they_need_alive():
    @ti.kernel
    def call(function: ti.template()) -> int:
        return function()

    counter = Counter()
    assert counter.add() == call(counter.step) == call(counter.step) == 1
    assert call._specializations == 1
    watcher = weakref.ref(counter)
    del counter
    gc.collect()
    assert (watcher(), call._specializations) == (None, 0)


def test_dropping_frees_what_kernels_have_used():
    @ti.kernel
    def touch(x: ti.template(), points: ti.types.ndarray(dtype=vec3, ndim=1)):
        for i in points:
            points[i] = vec3(1)
            x[i] = 1

    def use_once():
        x, y = ti.field(ti.f64, 1_000_000), ti.field(ti.f64, 1_000_000)

        @ti.kernel
        def closure():
            for i in y:
                y[i] = 1

        closure()
        touch(x, ti.ndarray(vec3, 1_000_000))

    use_once()
    before = resident_megabytes()
    for _ in range(15):
        use_once()
    assert resident_megabytes() - before < 40


def test_kernels_read_globals_afresh_after_init_and_destroy():
    x = ti.field(int, 2)

    @ti.kernel
    def size() -> int:
        x[0] = 1
        return x.shape[0]

    assert size() == 2
    ti.init()
    with pytest.raises(Exception, match=r"freed by a later ti\.init"):
        size()
    builder, x = ti.FieldsBuilder(), ti.field(int)
    builder.dense(ti.i, 3).place(x)
    tree = builder.finalize()
    assert size() == 3
    tree.destroy()
    x = ti.field(int, 4)
    assert (size(), size._specializations) == (4, 1)


def test_layouts_in_kernels():
    blocked, apart, mixed = ti.field(int), ti.Vector.field(3, int), ti.Vector.field(2, [int, float])
    ti.root.dense(ti.ij, (3, 2)).dense(ti.ij, (5, 9)).place(blocked, mixed, offset=(-4, 2))
    for k in (1, 0, 2):
        ti.root.dense(ti.j, 18).dense(ti.i, 15).place(apart.get_scalar_field(k), offset=(-4, 2))
    planes = ti.Vector.field(2, int, (15, 18), offset=(-4, 2), layout=ti.Layout.SOA)
    second = planes.get_scalar_field(1)

    @ti.kernel
    def number():
        for i, j in blocked:
            blocked[i, j] = 100 * i + j
            mixed[i, j][1] = 0.5
        for i, j in apart:
            apart[i, j] = [i, j, blocked[i, j]]
            planes[i, j] = [i, j]
            second[i, j] += 1
            planes[i, j][0] = planes[i, j][1]

    number()
    i, j = np.mgrid[-4:11, 2:20]
    np.testing.assert_array_equal(apart.to_numpy(), np.stack([i, j, 100 * i + j], -1))
    np.testing.assert_array_equal(planes.to_numpy(), np.stack([j + 1, j + 1], -1))
    assert mixed[10, 19].to_list() == [0, 0.5]


def test_fields_past_i32():
    line, sheet = ti.field(ti.u8, 2**31 + 64), ti.field(ti.u8, (33, 2**27))

    @ti.kernel
    def mark(start: ti.i64):
        for i in range(start, start + 40):
            line[i] = ti.u8(1)
        for i in range(33):
            sheet[i, 5] = ti.u8(i)

    mark(2**31 - 20)
    assert line.to_numpy(copy=False)[2**31 - 21 : 2**31 + 21].tolist() == [0] + [1] * 40 + [0]
    assert sheet.to_numpy(copy=False)[:, 5].tolist() == list(range(33))


def test_a_routine_call_runs_no_python_and_allocates_no_object():
    @ti.data_oriented
    class Solver:
        @ti.kernel
        def step(self, a: ti.types.ndarray(), b: ti.types.ndarray(), t: ti.template(), n: int = 1):
            for i in a:
                a[i] += b[i] + n

    solver, a, b, t = Solver(), np.zeros(16), ti.ndarray(float, 16), (ti.field(int, 1), "x", 1.5)
    solver.step(a, b, t=t)
    frames = []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
    solver.step(a, b, t=t)
    sys.setprofile(None)
    tracemalloc.start()
    solver.step(a, b, t=t)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (frames, peak, a[0]) == ([], 0, 3)


def test_compiling_and_calling_from_many_threads():
    @ti.kernel
    def fill(x: ti.template(), out: ti.types.ndarray(), k: ti.template()):
        for i in x:
            x[i] = i * k
            out[i] = x[i] + 1

    def work(n):
        x, out = ti.field(int, 20_000), np.zeros(40_000, np.int32)[:: 1 + n % 2][:20_000]
        for _ in range(5):
            fill(x, out, n % 3)
        return (out == np.arange(20_000) * (n % 3) + 1).all() and x[7] == 7 * (n % 3)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            assert all(pool.map(work, range(36)))
    finally:
        sys.setswitchinterval(interval)


def test_postponed_annotations(python):
    source = """
        from __future__ import annotations
        import numpy as np
        import liangyi as ti

        @ti.dataclass
        class Line:
            slope: ti.f32
            shift: float

        @ti.func
        def height(line: Line, x: ti.f32) -> ti.f32:
            return line.slope * x + line.shift

        def make(dtype):
            @ti.kernel
            def total(xs: ti.types.ndarray(dtype=dtype, ndim=1), slope: float) -> ti.f32:
                acc = 0.0
                for i in xs:
                    acc += height(Line(slope=slope, shift=0.5), xs[i])
                return acc
            return total

        ti.init()
        print(make(ti.f32)(np.arange(6, dtype=np.float32), 3.0))
    """
    assert python(source).stdout.split()[-1] == "48.0"
