"""Arrays that kernels take by reference: NumPy's, our own, and any with DLPack or a buffer."""

import array

import numpy as np
import pytest

import liangyi as ti
from liangyi._base import programs
from liangyi._base.primitives import ALL_TYPES

vec3 = ti.types.vector(3, ti.f32)
Array = ti.types.ndarray()


@pytest.fixture(autouse=True)
def _init():
    ti.init(cpu_max_num_threads=2)


@ti.kernel
def assign(target: Array, source: Array):
    for index in ti.grouped(target):
        target[index] = source[index]


@ti.kernel
def number(grid: ti.types.ndarray(dtype=ti.i32, ndim=2)):
    for i, j in grid:
        grid[i, j] = 1000 * i + j + 1


VIEWS = {
    "plain": lambda a: a,
    "transposed": lambda a: a.T,
    "every other column": lambda a: a[:, ::2],
    "every third row": lambda a: a[::3],
    "reversed": lambda a: a[::-1, ::-1],
    "window": lambda a: a[3:-2, 5:-1],
    "three columns": lambda a: a[:, 1:4],
    "narrow": lambda a: a.reshape(-1, 3),
    "one row": lambda a: a[None, 4],
    "one column": lambda a: a[:, 4, None],
    "empty": lambda a: a[:, :0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_are_written_in_place_and_nothing_else_is(view):
    whole, expected = np.zeros((2, 37, 45), np.int32)
    number(view(whole))
    i, j = np.indices(view(whole).shape)
    view(expected)[...] = 1000 * i + j + 1
    np.testing.assert_array_equal(whole, expected)
    copied = np.empty(i.shape)
    assign(copied, view(whole))
    np.testing.assert_array_equal(copied, view(expected))


def test_variants_are_compiled_once_and_not_for_extents():
    for shape in [(8, 8), (100, 9), (1, 33), (0, 7)]:
        number(np.zeros(shape, np.int32))
    number(ti.ndarray(ti.i32, (5, 5)))
    assert programs.current().executable_count == 1
    for _ in range(2):
        number(np.zeros((8, 8), np.int32, order="F"))
    assert (number._specializations, programs.current().executable_count) == (2, 2)


def test_arrays_that_a_kernel_does_not_reach_call_for_no_variant():
    @ti.kernel
    def count(unused: Array, out: Array, measured: Array):
        out[7] = measured.shape[0]

    out = np.zeros(8, np.int32)
    for unused, measured in [(np.zeros(9, np.int32),) * 2, (out[::-2], out), (out, out[:6])]:
        count(unused, out, measured)
        assert out[7] == len(measured)
    assert programs.current().executable_count == 1


def test_a_call_notices_that_the_same_memory_lies_otherwise():
    source, target = np.arange(64).reshape(8, 8), np.zeros((8, 8), np.int64)
    for view in source, source, source.T, source.T, source:
        assign(target, view)
        np.testing.assert_array_equal(target, view)


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_every_element_type(dtype):
    source = (np.arange(21) % 5).astype(dtype.numpy)
    target = np.zeros_like(source)
    assign(target, source)
    np.testing.assert_array_equal(target, source)


def test_arrays_of_no_axes():
    target = np.zeros(())
    assign(target, np.array(3, np.int8))
    assert target == 3


@pytest.mark.parametrize("order", "CF")
def test_trailing_axes_make_the_element(order):
    @ti.kernel
    def turn(points: ti.types.ndarray(vec3), frames: ti.types.ndarray(element_dim=2)) -> int:
        for i in points:
            points[i] = frames[i] @ points[i]
        return points.shape[0]

    rng = np.random.default_rng(0)
    points = rng.integers(9, size=(19, 3)).astype(np.float32, order=order)
    frames = rng.integers(9, size=(19, 3, 3)).astype(np.float32, order=order)
    expected = np.einsum("nij,nj->ni", frames, points)
    own = ti.ndarray(vec3, 19)
    own.from_numpy(points)
    assert turn(points, frames) == turn(own, frames) == 19
    np.testing.assert_array_equal(points, expected)
    np.testing.assert_array_equal(own.to_numpy(), expected)


def test_clamp():
    @ti.kernel
    def spread(out: Array, source: ti.types.ndarray(boundary="clamp")):
        for i in out:
            out[i] = source[i - 2]

    out = np.zeros(7)
    spread(out, np.array([1.0, 2, 3]))
    assert out.tolist() == [1, 1, 1, 2, 3, 3, 3]


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    assert not copy.flags.aligned
    return copy


@ti.kernel
def accumulate(x: ti.types.ndarray(), y: ti.types.ndarray()):
    ti.loop_config(serialize=True)
    for I in ti.grouped(x):
        x[I] += y[I]
        x[I] += y[I]


@pytest.mark.parametrize(
    "views",
    [
        lambda a, b: (a, b),
        lambda a, b: (a, a),
        lambda a, b: (a[::-1, 1::2], b.T[:, :3]),
        lambda a, b: (a[1:], a[:-1]),
        lambda a, b: (a[:, 0], a[:, 1]),
    ],
    ids=["apart", "twice", "strided", "overlapping", "columns"],
)
def test_unaligned_arrays_give_what_aligned_ones_do(views):
    ti.init()
    aligned = [np.arange(36, dtype=np.float32).reshape(6, 6) + k for k in range(2)]
    shifted = [unaligned(each) for each in aligned]
    shifted[1].flags.writeable = False
    accumulate(*views(*aligned))
    accumulate(*views(*shifted))
    assert aligned[0].sum() > 630
    np.testing.assert_array_equal(shifted, aligned)


def test_unaligned_members_of_packed_records():
    ti.init(debug=True)

    @ti.kernel
    def mark(x: ti.types.ndarray()):
        x[0] = 9
        assert x[1] < 0

    records = np.ones(5, [("tag", "u1"), ("a", "i4"), ("b", "i4")])
    accumulate(records["a"], records["b"])
    with pytest.raises(AssertionError):
        mark(records["b"])
    with pytest.raises(ValueError, match="'x', whose array overlaps"):
        accumulate(records["a"][1:], records["a"][:-1])
    assert records.tolist() == [(1, 3, 9)] + [(1, 3, 1)] * 4


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: np.zeros((2, 2)), ValueError, r"of i32, but got ndarray of f64 .* \(2, 2\)"),
        (lambda: ti.ndarray(ti.f32, (2, 2)), TypeError, "of i32, but got ScalarNdarray of f32"),
        (lambda: ti.Vector.ndarray(2, ti.i32, 2), TypeError, r"vector\(2, i32\)"),
        (lambda: np.zeros(4, np.int32), ValueError, r"ndim=2, but got .* \(4,\)"),
        (lambda: np.zeros((2, 2), ">i4"), ValueError, "byte-swapped"),
        (lambda: np.zeros((2, 2), np.clongdouble), TypeError, "complex"),
        (lambda: np.zeros((2, 2), "V4"), TypeError, "no type"),
        (lambda: np.frombuffer(bytes(16), np.int32).reshape(2, 2), ValueError, "read-only"),
        (
            lambda: np.lib.stride_tricks.as_strided(np.zeros(2, np.int32), (2, 2), (0, 4)),
            ValueError,
            "broadcast",
        ),
        (lambda: [[1]], ti.TaichiRuntimeTypeError, "must be an array, but got list"),
        (lambda: None, ti.TaichiRuntimeTypeError, "must be an array"),
        (lambda: ti.field(int, (2, 2)), ti.TaichiRuntimeTypeError, r"ti\.template"),
    ],
)
def test_a_mismatch_names_the_parameter(make, error, words):
    number(np.zeros((2, 2), np.int32))
    with pytest.raises(error, match=f"'grid.*{words}"):
        number(make())


def test_element_mismatches():
    @ti.kernel
    def take(points: ti.types.ndarray(vec3, needs_grad=True)): ...

    take(np.zeros((4, 3), np.float32))
    take(np.zeros((4, 3), np.float64))
    ours = [ti.ndarray(ti.f32, (4, 3)), ti.Vector.ndarray(3, ti.f64, 4, needs_grad=True)]
    for bad in [np.zeros((4, 2), np.float32), np.float32(0)[...], *ours]:
        with pytest.raises(ValueError, match=r"'points' must be an array of vector\(3, f32\)"):
            take(bad)
    with pytest.raises(ValueError, match="needs_grad=True"):
        take(ti.ndarray(vec3, 4))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"field_dim": 1}, ValueError),
        ({"boundary": "wrap"}, ValueError),
        ({"element_dim": 3}, ValueError),
        ({"element_dim": 1, "element_shape": (2, 2)}, ValueError),
        ({"dtype": vec3, "element_dim": 1}, TypeError),
        ({"dtype": np.float32}, TypeError),
    ],
)
def test_bad_annotations(options, error):
    with pytest.raises(error):
        ti.types.ndarray(**options)


def test_read_only_and_broadcast_arrays_can_be_read():
    out = np.zeros((5, 20))
    assign(out, np.broadcast_to(np.arange(5.0)[:, None], (5, 20)))
    assert out.sum(axis=1).tolist() == [0, 20, 40, 60, 80]


def test_overlapping_arguments_run_in_order():
    for target, source in [
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[::-1], np.s_[:]),
        (np.s_[::2], np.s_[1::2]),
        (np.s_[2::2], np.s_[:49]),
    ]:
        actual, expected = np.arange(100.0), np.arange(100.0)
        assign(actual[target], actual[source])
        for i in range(len(expected[target])):
            expected[target][i] = expected[source][i]
        np.testing.assert_array_equal(actual, expected)


@ti.kernel
def mix(a: Array, b: Array, c: Array):
    for i, j in a:
        a[i, j] = b[i, j] + 2 * c[i, j]
        c[i, j] += b[ti.max(i - 1, 0), j] + 1


@ti.kernel
def tally(bins: Array, keys: Array):
    for i, j in keys:
        bins[keys[i, j] % bins.shape[0], j] += i


def random_window(rng, shape, side):
    """A function that takes a view of `shape`, with any steps, from a square array."""
    slices = []
    for extent in shape:
        step = rng.choice([1, 1, 1, 2, -1])
        start = rng.integers(side - 2 * extent + 1) if rng.random() < 0.7 else 0
        slices.append((slice(start, start + extent * abs(step), abs(step)), np.sign(step)))
    (rows, down), (columns, across) = slices
    transposes = rng.random() < 0.3
    return lambda a: (a.T if transposes else a)[rows, columns][::down, ::across]


def test_random_views_of_one_array():
    rng = np.random.default_rng(0)
    for _ in range(60):
        shape = rng.integers(1, 12), rng.choice([1, 3, 9, 20])
        windows = [random_window(rng, shape, 48) for _ in range(3)]
        windows[2] = windows[rng.choice([0, 1, 2, 2, 2])]
        actual = rng.integers(100, size=(48, 48), dtype=np.int32)
        expected = actual.copy()
        mix(*(window(actual) for window in windows))
        a, b, c = (window(expected) for window in windows)
        with np.errstate(over="ignore"):
            for i, j in np.ndindex(shape):
                a[i, j] = b[i, j] + 2 * c[i, j]
                c[i, j] += b[max(i - 1, 0), j] + 1
        np.testing.assert_array_equal(actual, expected)


def test_scatter_into_random_views_from_several_threads():
    ti.init(cpu_max_num_threads=3, always_share=True)
    rng = np.random.default_rng(1)
    for _ in range(20):
        shape = rng.integers(1, 12), rng.choice([1, 3, 20])
        window = random_window(rng, shape, 48)
        actual = rng.integers(100, size=(48, 48), dtype=np.int32)
        expected, keys = actual.copy(), rng.integers(99, size=(2000, shape[1]), dtype=np.int32)
        tally(window(actual), keys)
        i, j = np.indices(keys.shape)
        np.add.at(window(expected), (keys % shape[0], j), i)
        np.testing.assert_array_equal(actual, expected)


def test_one_array_passed_twice():
    @ti.kernel
    def twice(a: Array, b: Array, c: Array):
        for i in range(1, b.shape[0]):
            a[i] = b[i - 1] + 1
            c[i] = b[i] * 2

    x, y, z = np.zeros((3, 40), np.int64)
    twice(x, y, z)
    assert (x[1:] == 1).all() and not z.any()
    twice(y, y, z)
    assert (y.tolist(), z.tolist()) == (list(range(40)), list(range(0, 80, 2)))


def test_windows_that_overlap_each_other():
    @ti.kernel
    def count(windows: Array):
        for i, j in windows:
            windows[i, j] += 1

    cells = np.zeros(50, np.int32)
    count(np.lib.stride_tricks.sliding_window_view(cells, 10, writeable=True))
    np.testing.assert_array_equal(cells, np.convolve(np.ones(41), np.ones(10)))


def test_a_view_of_a_field_that_the_kernel_also_reaches():
    x = ti.field(ti.i32, 60)

    @ti.kernel
    def follow(a: Array):
        for i in range(1, 60):
            a[i] = x[i - 1] + 1

    follow(np.zeros(60, np.int32))
    follow(x.to_numpy(copy=False))
    assert x.to_numpy().tolist() == list(range(60))


def test_arrays_past_i32():
    @ti.kernel
    def mark_end(a: ti.types.ndarray(ti.u8, 1)) -> ti.i64:
        for i in range(a.shape[0] - 100, a.shape[0]):
            a[i] = ti.u8(1)
        return a.shape[0]

    @ti.kernel
    def mark_column(a: ti.types.ndarray(ti.u8, 2)):
        for i in range(a.shape[0]):
            a[i, 7] = ti.u8(2)

    size = 2**32 + 2**28
    whole = np.zeros(size, np.uint8)  # Only the pages that are written take memory.
    assert (mark_end(whole[:100]), mark_end(whole)) == (100, size)
    assert whole[-101:].tolist() == [0] + [1] * 100
    mark_column(whole.reshape(17, -1))
    assert whole.reshape(17, -1)[:, 7].tolist() == [2] * 17


def test_arrays_of_structs():
    @ti.dataclass
    class Grain:
        tag: ti.u8
        at: vec3
        mass: ti.f64

        @ti.func
        def weight(self):
            return 10 * self.mass

    @ti.kernel
    def move(grains: ti.types.ndarray(Grain, ndim=1)):
        for i in grains:
            grains[i].at += ti.cast(grains[i].weight(), ti.f32)
            grains[i].tag = ti.u8(i)

    members = [("mass", "f8"), ("at", "f4", 3), ("tag", "u1")]
    external, own = np.zeros(21, np.dtype(members, align=True)), ti.ndarray(Grain, 21)
    external["mass"] = np.arange(21)
    own.from_numpy(external)
    packed = external.astype(members)
    for grains in (external, own, packed):
        move(grains)
    for result in (external, own.to_numpy(), packed):
        assert result["tag"].tolist() == result["mass"].tolist() == list(range(21))
        assert result["at"].tolist() == [[10 * i] * 3 for i in range(21)]
    reverse = np.zeros_like(external)
    assign(reverse, external[::-1])
    assert (reverse == external[::-1]).all()
    with pytest.raises(ValueError, match="must be an array of Grain"):
        move(np.zeros(4, members[:2]))


def test_gradients():
    @ti.kernel
    def descend(a: Array):
        for i in a:
            a[i] -= a.grad[i]
            a.grad[i] = 0

    a = ti.ndarray(float, 3, needs_grad=True)
    a.grad.from_numpy([1, 2, 3])
    descend(a)
    assert (a.to_numpy().tolist(), a.grad.to_numpy().any()) == ([-1, -2, -3], False)
    with pytest.raises(ValueError, match=r"'a\.grad', but the array has no gradient"):
        descend(np.zeros(3, np.float32))


class Speaks:
    """An array that offers nothing but DLPack."""

    def __init__(self, data):
        self.data = data

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.data.__dlpack_device__()


class SpeaksTheOldWay(Speaks):
    def __dlpack__(self, stream=None):
        return self.data.__dlpack__()


@pytest.mark.parametrize("wrap", [Speaks, SpeaksTheOldWay, memoryview])
def test_other_protocols(wrap):
    whole = np.zeros((4, 6), np.int32)
    number(wrap(whole.T[::2]))
    assert whole[3].tolist() == [4, 0, 1004, 0, 2004, 0]
    x = ti.field(int, (4, 6))
    x.from_numpy(wrap(whole))
    np.testing.assert_array_equal(x.to_numpy(), whole)


def test_buffers_of_the_standard_library():
    target = array.array("d", [0] * 3)
    assign(target, b"abc")
    assert target.tolist() == [97, 98, 99]
    with pytest.raises(ValueError, match="'target', but the array is read-only"):
        assign(b"abc", target)


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
def test_to_dlpack_shares_memory(make):
    points = make(ti.types.vector(3, ti.i32), 2)
    exporter = type("Exporter", (), {"__dlpack__": lambda self, **_: points.to_dlpack()})
    view = np.from_dlpack(exporter())
    points[1] = [4, 5, 6]
    assert view.tolist() == [[0, 0, 0], [4, 5, 6]]


def test_dlpack_says_read_only():
    with pytest.raises(ValueError, match=r"'grid'.*(read-only|readonly)"):
        number(Speaks(np.frombuffer(bytes(16), np.int32).reshape(2, 2)))


@pytest.mark.parametrize("function", [np.sum, np.mean, np.linalg.norm])
def test_numpy_cannot_take_a_whole_array_in_a_kernel(function):
    field = ti.field(float, 3)

    @ti.kernel
    def of_argument(y: Array):
        y[0] = function(y)

    @ti.kernel
    def of_field(y: Array):
        y[0] = function(field)

    for kernel in (of_argument, of_field):
        with pytest.raises(ti.TaichiTypeError, match="outside the kernel"):
            kernel(np.zeros(3))


def test_plain_python_in_a_kernel_cannot_freeze_a_field():
    field = ti.field(float, 3)

    def total():
        return float(np.sum(field))

    @ti.kernel
    def frozen() -> float:
        return total()

    with pytest.raises(ti.TaichiCompilationError, match="only in Python scope"):
        frozen()


def test_mistaken_calls_on_arrays_show_a_repair():
    @ti.kernel
    def mean(y: Array):
        y[0] = np.mean([y[1], y[2]])

    @ti.kernel
    def length(y: Array):
        y[0] = len(y)

    with pytest.raises(ti.TaichiTypeError, match=r"kernel value; use a\.sum"):
        mean(np.zeros(3))
    with pytest.raises(ti.TaichiTypeError, match=r"use its shape\[0\]"):
        length(np.zeros(3))


def test_a_kernel_can_ask_for_the_element_type():
    @ti.kernel
    def describe(a: Array, scale: ti.template(dim=1)) -> int:
        is_f32 = ti.static(a.get_type().element_type == ti.f32)
        ti.static_assert(a.element_shape() in ([], [2, 3]))
        return scale * len(a.element_shape()) + is_f32

    assert describe(ti.ndarray(ti.f32, 2), 10) == 1
    assert describe(ti.Matrix.ndarray(2, 3, ti.i32, 2), 10) == 20


def test_one_pair_of_brackets():
    @ti.kernel
    def nested(y: Array):
        y[0][1][2] = 1

    @ti.kernel
    def numpy_inside(y: Array):
        y[0, 0, 0] = np.sin(y[0, 0, 1])

    with pytest.raises(ti.TaichiCompilationError, match=r"y\[i, j, k\]"):
        nested(np.zeros((3, 3, 3)))
    with pytest.raises(ti.TaichiCompilationError, match="outside the kernel"):
        numpy_inside(np.zeros((3, 3, 3)))
