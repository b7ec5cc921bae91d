"""Fields and ndarrays from Python: declaring, laying out, indexing, transferring and freeing."""

import copy
import gc
import itertools
import os
from fractions import Fraction

import numpy as np
import pytest

import liangyi as ti
from liangyi._base.errors import TaichiIndexError
from liangyi._base.primitives import ALL_TYPES

vec3 = ti.types.vector(3, ti.f32)


@pytest.fixture(autouse=True)
def _program():
    ti.init(cpu_max_num_threads=2)


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def view_strides(field):
    view = field.to_numpy(copy=False)
    return tuple(stride // view.itemsize for stride in view.strides)


def resident_megabytes():
    gc.collect()
    with open("/proc/self/statm") as stats:
        return int(stats.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_elements_of_every_type(dtype):
    x = ti.field(dtype, (2, 3))
    if dtype.is_real:
        values = [np.finfo(dtype.numpy).max.item(), -0.5]
    elif dtype is ti.u1:
        values = [1, 0]
    else:
        values = [np.iinfo(dtype.numpy).max, np.iinfo(dtype.numpy).min]
    x[1, 2], x[0, 1] = values
    assert [x[1, 2], x[0, 1], x[0, 0]] == [*values, 0]
    assert type(x[1, 2]) is (float if dtype.is_real else int)
    array = x.to_numpy()
    assert array.dtype == dtype.numpy
    assert array.tolist() == [[0, values[1], 0], [0, 0, values[0]]]


def test_keys():
    x, point = ti.field(ti.i32, (3, 4)), ti.field(ti.f64, ())
    x[np.int64(1), np.uint8(2)] = 7
    assert x[1, 2] == x[[1, 2]] == x[ti.Vector([1, 2])] == x[np.array([1, 2])] == 7
    x[0, 0], x[0, 1], point[None] = np.float32(2.5), np.array(3.5), Fraction(1, 2)
    assert (x[0, 0], x[0, 1], point[None]) == (2, 3, 0.5)
    point[None] = 0.1
    assert point[()] == 0.1
    assert point.to_numpy().shape == ()


@pytest.mark.parametrize(
    ("key", "error", "words"),
    [
        (1, AssertionError, "takes 2 indices, but got 1"),
        ((1, 2, 3), AssertionError, "takes 2 indices, but got 3"),
        ((1, 2.0), TypeError, "integer, not a float"),
        ((slice(None), 0), TypeError, "slice its to_numpy"),
        ((3, 0), AssertionError, r"\(3, 0\) is out of range .* \(0..2, 0..3\)"),
        ((0, -1), AssertionError, "out of range"),
        ((0, 2**70), AssertionError, "out of range"),
    ],
)
def test_bad_keys(key, error, words):
    x = ti.field(ti.i32, (3, 4))
    with pytest.raises(error, match=words):
        x[key]
    with pytest.raises(error, match=words):
        x[key] = 1
    assert not x.to_numpy().any()


def test_bad_values_change_nothing():
    x, v = ti.field(ti.i32, 2), ti.Vector.field(3, ti.i32, 2)
    s = ti.Struct.field({"a": ti.i32, "b": ti.i32}, shape=2)
    for target, value in [(x, 1.5), (x, "1"), (x, None), (v, 1), (v, [1, 2]), (v, [1, 2, 3.5])]:
        with pytest.raises(TypeError, match="cannot take"):
            target[0] = value
    with pytest.raises(TypeError):
        s[0] = {"a": 1, "b": 2.5}
    with pytest.raises(KeyError):
        s[0] = {"a": 1}
    assert not any(field.to_numpy().any() for field in (x, v, s.a))
    with pytest.warns(UserWarning, match="first 3 of 4"):
        v[0] = [1, 2, 3, 4]
    assert v.to_numpy().tolist() == [[1, 2, 3], [0, 0, 0]]


def test_offsets():
    x = ti.field(ti.i32, (2, 3), offset=(-1, 10))
    x.from_numpy(counting(2, 3))
    assert (x.shape, x[-1, 10], x[0, 12]) == ((2, 3), 0, 5)
    with pytest.raises(AssertionError, match=r"-1..0, 10..12"):
        x[0, 0]


@pytest.mark.parametrize("layout", [ti.Layout.AOS, ti.Layout.SOA])
def test_elements_are_live_views(layout):
    v = ti.Vector.field(3, ti.f32, 4, layout=layout)
    m = ti.Matrix.field(2, 2, ti.i32, 4, layout=layout)
    s = ti.Struct.field({"mass": ti.f32, "at": vec3}, shape=4, layout=layout)
    saved = v[1]
    v[1] = [1, 2, 3]
    v[1].y = 5
    m[2][1, 0] = 9
    s[3].mass = 2
    s[3].at[2] = 4
    s[0] = s[3]
    assert saved.to_list() == [1, 5, 3]
    assert m.to_numpy()[2].tolist() == [[0, 0], [9, 0]]
    assert s[0].to_dict() == {"mass": 2, "at": [0, 0, 4]}


def test_components_of_different_types():
    v = ti.Vector.field(2, [ti.i32, ti.f32], 3)
    v[1] = [7, 2.5]
    assert (v.dtype, v[1].to_list()) == (ti.i32, [7, 2.5])
    assert v.get_scalar_field(1).to_numpy().tolist() == [0, 2.5, 0]


def test_layouts_have_the_strides_that_they_promise():
    assert view_strides(ti.field(ti.f32, (4, 5))) == (5, 1)
    assert view_strides(ti.field(ti.f32, (4, 5, 6), order="kij")) == (5, 1, 20)
    assert view_strides(ti.Matrix.field(2, 3, ti.f32, 4)) == (6, 3, 1)
    assert view_strides(ti.Vector.field(3, ti.f32, 16, layout=ti.Layout.SOA)) == (1, 16)

    small, large, nested = ti.field(ti.u8), ti.field(ti.f64), ti.field(ti.i32)
    ti.root.dense(ti.i, 4).place(small, large)
    ti.root.dense(ti.i, 4).dense(ti.i, 8).place(nested)
    assert (view_strides(small), view_strides(large), view_strides(nested)) == ((16,), (2,), (1,))


def test_large_arrays_do_not_share_cache_sets():
    planes = ti.Vector.field(4, ti.f32, (256, 256), layout=ti.Layout.SOA).to_numpy(copy=False)
    fields = [ti.field(ti.f32, (256, 256)).to_numpy(copy=False) for _ in range(4)]
    for arrays in ([planes[..., k] for k in range(4)], fields):
        assert len({array.ctypes.data % 4096 for array in arrays}) == 4
        assert all(array.ctypes.data % 64 == 0 for array in arrays)


def test_nodes():
    x, point = ti.field(ti.f32), ti.field(ti.f32)
    outer = ti.root.dense(ti.j, 4)
    inner = outer.dense(ti.i, 8)
    assert inner.place(x) is inner
    ti.root.place(point)
    assert (x.shape, outer.shape, point.shape, ti.root.shape) == ((8, 4), (4,), (), ())
    assert (x.parent(), x.parent(2), x.parent(0)) == (inner, outer, x.snode)
    assert x.parent(3) is point.parent(2) is ti.root
    assert x.parent(4) is None
    assert view_strides(x) == (1, 8)


@pytest.mark.parametrize("seed", range(40))
def test_random_trees_keep_their_fields_apart(seed):
    rng = np.random.default_rng(seed)
    nodes, fields = [ti.root], []
    for _ in range(6):
        axes = rng.permutation(3)[: rng.integers(1, 3)].tolist()
        parent = nodes[rng.integers(len(nodes))]
        nodes.append(parent.dense(ti.axes(*axes), rng.integers(1, 4, len(axes))))
    for _ in range(5):
        dtype = ALL_TYPES[rng.integers(1, len(ALL_TYPES))]
        field = ti.Vector.field(2, dtype) if rng.random() < 0.5 else ti.field(dtype)
        node = nodes[rng.integers(len(nodes))]
        first = rng.integers(-3, 3, len(node.shape))
        node.place(field, offset=first)
        fields.append((field, first))

    contents = [rng.integers(0, 100, field.to_numpy().shape) for field, _ in fields]
    for (field, _), data in zip(fields, contents, strict=True):
        field.from_numpy(data)
    for (field, first), data in zip(fields, contents, strict=True):
        np.testing.assert_array_equal(field.to_numpy(), data)
        for index in itertools.islice(np.ndindex(field.shape), 0, None, 3):
            np.testing.assert_array_equal(field[tuple(first + index)], data[index])


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: ti.field(ti.f32, (2, 0)), RuntimeError, "positive"),
        (lambda: ti.field(ti.f32, (1,) * 13), RuntimeError, "at most 12"),
        (lambda: ti.field(np.float32, 4), ValueError, "a type such as"),
        (lambda: ti.field(ti.f32, 4.0), TypeError, "integer"),
        (lambda: ti.field(ti.f32, offset=1), ti.TaichiSyntaxError, "along with a shape"),
        (lambda: ti.field(ti.f32, (2, 2), offset=1), ti.TaichiSyntaxError, "each axis"),
        (lambda: ti.field(ti.f32, (2, 2), order="ii"), ti.TaichiSyntaxError, "each of 'ij' once"),
        (lambda: ti.field(ti.i32, 2, needs_grad=True), ti.TaichiRuntimeError, "real numbers"),
        (lambda: ti.field(ti.f64, (2**20, 2**20)), MemoryError, "8192.0 GiB"),
        (lambda: ti.field(ti.f64, (2**40, 2**40)), MemoryError, "2.63 cells"),
        (lambda: ti.ndarray(ti.u8, 2**50), MemoryError, f"{2**50} bytes"),
        (lambda: ti.ndarray(ti.f32, (2, 0)), ti.TaichiRuntimeError, "positive"),
        (lambda: ti.ndarray(ti.f32, 2.0), ti.TaichiRuntimeError, "integer"),
        (lambda: ti.root.dense(ti.ij, (1, 2, 3)), RuntimeError, "2 axes"),
        (lambda: ti.root.dense(4, ti.i), TypeError, "axes such as"),
        (lambda: ti.root.place(3), ValueError, "only fields"),
        (lambda: ti.root.place(ti.field(ti.f32, 2)), RuntimeError, "placed already"),
        (lambda: ti.field(ti.f32).shape, AttributeError, "not placed"),
        (lambda: list(ti.field(ti.f32, 2)), NotImplementedError, "to_numpy"),
    ],
)
def test_a_bad_declaration_spoils_nothing(make, error, words):
    before = ti.field(ti.i32, 2)
    with pytest.raises(error, match=words):
        make()
    gc.collect()
    before[1] = 3
    assert before.to_numpy().tolist() == [0, 3]


def test_unplaced_fields_are_named_until_they_are_placed():
    ready = ti.field(ti.f32, 2)
    late = ti.field(ti.f32, needs_grad=True, name="late")
    with pytest.raises(RuntimeError, match=r"'late' \(the field made at .*test_fields.py:\d+"):
        ready[0]
    ti.root.dense(ti.i, 2).place(late)
    with pytest.raises(RuntimeError, match=r"'late\.grad'"):
        ready[0]
    ti.root.lazy_grad()
    late.grad[1] = 2
    assert (late.grad[1], late[1], ready.grad.shape) == (2, 0, (2,))
    assert ti.field(ti.i32, 2).grad is None


def test_components_must_have_one_shape():
    v = ti.Vector.field(2, ti.f32)
    ti.root.dense(ti.i, 2).place(v.get_scalar_field(0))
    ti.root.dense(ti.i, 3).place(v.get_scalar_field(1))
    with pytest.raises(RuntimeError, match=r"different shapes, \(2,\) and \(3,\)"):
        ti.sync()


def test_an_allocated_tree_cannot_grow():
    node = ti.root.dense(ti.i, 2)
    ti.sync()
    with pytest.raises(ti.TaichiRuntimeError, match="cannot grow"):
        node.place(ti.field(ti.f32))


def test_fields_builder():
    builder, x = ti.FieldsBuilder(), ti.field(ti.i32)
    builder.dense(ti.i, 3).place(x)
    with pytest.raises(ti.TaichiRuntimeError, match="not finalized"):
        x[0]
    tree = builder.finalize()
    for again in (builder.finalize, lambda: builder.dense(ti.i, 1)):
        with pytest.raises(ti.TaichiRuntimeError, match="has been allocated"):
            again()
    x.fill(4)
    view = x.to_numpy(copy=False)
    tree.destroy()
    assert view.tolist() == [4, 4, 4]
    for use in (lambda: x[0], x.to_numpy, tree.destroy, lambda: tree.id):
        with pytest.raises(ti.TaichiRuntimeError, match="destroy"):
            use()


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
def test_use_after_reset(make):
    x = make(vec3, 4)
    x.fill(2)
    element, view = x[1], np.asarray(x)
    ti.init()
    for use in (lambda: x[0], x.to_numpy, lambda: x.fill(1), lambda: element[0]):
        with pytest.raises(ti.TaichiRuntimeError, match=r"freed by a later ti\.init"):
            use()
    assert (view == 2).all()


def test_nothing_before_init():
    ti.reset()
    for make in (lambda: ti.field(ti.f32), lambda: ti.ndarray(ti.f32, 1), ti.FieldsBuilder):
        with pytest.raises(ti.TaichiRuntimeError, match=r"ti\.init"):
            make()


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
def test_dropping_frees_memory(make):
    before = resident_megabytes()
    for _ in range(20):
        x = make(vec3, 1_000_000)
        x.fill(1)
    assert 10 < resident_megabytes() - before < 60


def test_any_number_of_fields():
    fields = []
    for k in range(3000):
        fields.append(ti.field(ti.i32, 2))
        fields[-1][1] = k  # Each is then a tree of its own.
    assert [field[1] for field in fields] == list(range(3000))


def test_more_elements_than_i32_counts():
    x = ti.field(ti.u8, 2**31 + 10)
    x[2**31 + 9] = 5
    assert x.to_numpy(copy=False)[-2:].tolist() == [0, 5]


def test_exported_shapes():
    vectors, column = ti.Vector.field(3, ti.f32, 4), ti.Matrix.field(3, 1, ti.f32, 4)
    assert vectors.to_numpy().shape == column.to_numpy().shape == (4, 3)
    assert vectors.to_numpy(keep_dims=True).shape == (4, 3, 1)
    assert ti.Matrix.field(1, 3, ti.f32, 4).to_numpy().shape == (4, 1, 3)
    assert ti.Matrix.ndarray(3, 1, ti.f32, 4).to_numpy().shape == (4, 3, 1)
    vectors.from_numpy(counting(4, 3, 1))
    assert vectors.to_numpy(dtype=np.int8).tolist() == counting(4, 3).tolist()
    assert vectors.to_numpy(dtype=np.int8).dtype == np.int8


@pytest.mark.parametrize("source", ALL_TYPES, ids=str)
def test_conversions_agree_with_numpy(source):
    data = (np.linspace(0, 120, 1200) * (np.arange(1200) % 7 != 0)).astype(source.numpy)
    for target in ALL_TYPES:
        x = ti.field(target, 1200)
        x.from_numpy(data)
        np.testing.assert_array_equal(x.to_numpy(), data.astype(target.numpy))


def test_conversions_keep_64_bit_integers():
    x = ti.field(ti.u64, 2)
    x.from_numpy(np.array([2**63 - 1, -1]))
    assert x.to_numpy().tolist() == [2**63 - 1, 2**64 - 1]


SOURCES = {
    "plain": lambda a: a,
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "spaced": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "swapped": lambda a: a.astype(">f8"),
    "long double": lambda a: a.astype(np.longdouble),
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("shape", [(6, 4), (333, 260)])
def test_any_source_into_any_layout(source, shape):
    data = counting(*shape, 3)
    blocked, apart = vec3.field(), vec3.field()
    ti.root.dense(ti.ij, (shape[0] // 3, shape[1] // 4)).dense(ti.ij, (3, 4)).place(blocked)
    for k in (2, 0, 1):
        ti.root.dense(ti.ij, shape).place(apart.get_scalar_field(k))
    plain = [vec3.field(shape=shape, **o) for o in ({}, {"order": "ji"}, {"layout": ti.Layout.SOA})]
    for x in (*plain, blocked, apart, ti.ndarray(vec3, shape)):
        x.from_numpy(SOURCES[source](data))
        np.testing.assert_array_equal(x.to_numpy(), data)
        assert x.to_numpy().flags.c_contiguous
        assert x[5, 3].to_list() == data[5, 3].tolist()
    with pytest.raises(ValueError, match="only be copied"):
        apart.to_numpy(copy=False)


def test_loading_a_view_of_the_field_itself():
    x, pair = ti.field(ti.f32, (300, 300)), ti.Struct.field({"a": int, "b": int}, shape=2)
    x.from_numpy(counting(300, 300))
    x.from_numpy(x.to_numpy(copy=False).T)
    np.testing.assert_array_equal(x.to_numpy(), counting(300, 300).T)
    pair.from_numpy({"a": [1, 2], "b": [3, 4]})
    views = pair.to_numpy(copy=False)
    pair.from_numpy({"a": views["b"], "b": views["a"]})
    assert pair[0].to_dict() == {"a": 3, "b": 1}


def test_mismatches_write_nothing():
    inner = ti.types.struct(at=vec3)
    s = ti.Struct.field({"mass": ti.f32, "inner": inner}, shape=4)
    with pytest.raises(ValueError, match=r"'inner.at' has the shape \(4, 2\).* needs \(4, 3\)"):
        s.from_numpy({"mass": np.ones(4), "inner": {"at": np.ones((4, 2))}})
    with pytest.raises(KeyError, match=r"'inner.at', of the shape \(4, 3\)"):
        s.from_numpy({"mass": np.ones(4), "inner": {}})
    with pytest.raises(TypeError, match="array of numbers"):
        s.mass.from_numpy(np.array(list("abcd")))
    with pytest.raises(AssertionError, match=r"\(4,\)"):
        s.inner.at.from_numpy(np.ones(4))
    assert not s.mass.to_numpy().any()
    s.from_numpy({"mass": np.ones(4), "inner": {"at": counting(4, 3)}, "surplus": None})
    assert s.to_numpy()["inner"]["at"].tolist() == counting(4, 3).tolist()


def test_fill():
    x, m = ti.field(ti.f64, 3), ti.Matrix.field(2, 2, ti.i32, 70_000)
    s = ti.Struct.field({"a": ti.i32, "b": vec3}, shape=2)
    x.fill(0.1)
    m.fill(ti.Matrix([[1, 2], [3, 4]]))
    s.fill(2.5)
    assert x.to_numpy().tolist() == [0.1] * 3
    assert (m.to_numpy() == [[1, 2], [3, 4]]).all()
    assert s[1].to_dict() == {"a": 2, "b": [2.5] * 3}
    with pytest.raises(AssertionError, match="cannot be filled"):
        m.fill([1, 2])


def test_copy_from():
    source, target = ti.field(ti.f32, (4, 6), offset=(1, 1)), ti.field(ti.i32)
    ti.root.dense(ti.ij, 2).dense(ti.ij, (2, 3)).place(target)
    source.from_numpy(counting(4, 6) + 0.5)
    target.copy_from(source)
    source.copy_from(target)
    np.testing.assert_array_equal(source.to_numpy(), counting(4, 6))
    with pytest.raises(ValueError, match=r"\(6, 4\)"):
        target.copy_from(ti.field(ti.f32, (6, 4)))
    with pytest.raises(TypeError, match="takes a field"):
        target.copy_from(counting(4, 6))


@pytest.mark.parametrize("options", [{}, {"order": "ji"}, {"layout": ti.Layout.SOA}], ids=str)
@pytest.mark.parametrize("export", [lambda x: x.to_numpy(copy=False), np.asarray, np.from_dlpack])
def test_views_share_memory(options, export):
    x = vec3.field(shape=(4, 5), **options)
    view = export(x)
    x[3, 1] = [1, 2, 3]
    assert view[3, 1].tolist() == [1, 2, 3]
    assert view.sum() == 6
    copied = np.array(x)
    x.fill(0)
    assert (view.sum(), copied.sum()) == (0, 6)


def test_ndarrays():
    a = ti.Vector.ndarray(3, ti.f32, (2, 4))
    assert (a.shape, a.element_shape, a.dtype, a.n, a.grad) == ((2, 4), (3,), ti.f32, 3, None)
    a[1, 2].x = 5
    twin = copy.deepcopy(a)
    a.fill(1)
    assert (twin.to_numpy().sum(), type(twin)) == (5, ti.VectorNdarray)
    assert ti.ndarray(float, (), needs_grad=True).get_type().needs_grad
    with pytest.raises(TaichiIndexError):
        a[0]
    with pytest.raises(ValueError, match="needs"):
        a.from_numpy(counting(2, 4))
    assert a.to_numpy(np.int8, keep_dims=True).shape == (2, 4, 3, 1)
    with pytest.raises(AssertionError, match="cannot copy from the shape"):
        a.copy_from(ti.ndarray(vec3, 8))


def test_the_ndarray_classes_construct_ndarrays():
    made = [
        ti.ScalarNdarray(dtype=ti.u8, arr_shape=(2,)),
        ti.VectorNdarray(n=3, dtype=float, shape=2),
        ti.MatrixNdarray(n=3, m=4, dtype=ti.i64, shape=(2,)),
    ]
    for a, shape, dtype in zip(made, [(2,), (2, 3), (2, 3, 4)], ["u1", "f4", "i8"], strict=True):
        a.from_numpy(counting(*shape))
        np.testing.assert_array_equal(a.to_numpy(), counting(*shape, dtype=dtype), strict=True)


def test_a_shallow_copy_shares_the_memory():
    for container in (ti.field(int, 2), ti.ndarray(int, 2)):
        copy.copy(container)[1] = 7
        assert container[1] == 7


def test_a_struct_field_has_taichis_keyword_and_name():
    s = ti.Struct.field({"a": int}, shape=2, name="grains")
    for k, load in enumerate([s.from_numpy, s.from_torch, s.from_paddle], 1):
        load(array_dict={"a": np.array([0, k])})
        assert s[1].a == k
    assert s.name == "grains"


def test_a_vector_can_be_anything_that_takes_an_index():
    class Squares:
        def __getitem__(self, k):
            return k * k

    @ti.kernel
    def last(v: vec3) -> float:
        return v.z

    x = vec3.field(shape=())
    x[None] = Squares()
    assert (x[None].to_list(), last(Squares())) == ([0, 1, 4], 4)
    for wrong in (1.0, np.float32(1), "xyz", {1, 2, 3}, dict.fromkeys("xyz", 1)):
        with pytest.raises(ti.TaichiRuntimeTypeError, match="must be vector"):
            last(wrong)


def test_ndarrays_of_structs_lie_as_numpy_has_them():
    inner = ti.types.struct(flag=ti.u8, weight=ti.f64, tag=ti.i8)
    a = ti.ndarray(ti.types.struct(id=ti.i16, inner=inner, last=ti.u8, at=vec3), 3)
    inner_dtype = np.dtype([("flag", "u1"), ("weight", "f8"), ("tag", "i1")], align=True)
    members = [("id", "i2"), ("inner", inner_dtype), ("last", "u1"), ("at", "f4", 3)]
    a[2] = {"id": 1, "inner": {"flag": 2, "weight": 3.5, "tag": 4}, "last": 5, "at": [6, 7, 8]}
    view = a.to_numpy(copy=False)
    assert view.dtype == np.dtype(members, align=True)
    assert (view["inner"][2].tolist(), view["last"][2]) == ((2, 3.5, 4), 5)
    assert view["at"][2].tolist() == [6, 7, 8]
    packed = np.zeros(3, members)
    packed["inner"]["weight"] = [1, 2, 3]
    a.from_numpy(packed)
    assert (a[1].inner.weight, a[2].last) == (2, 0)
