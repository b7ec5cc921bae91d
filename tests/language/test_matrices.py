"""Vectors and matrices, in kernels and in Python."""

import copy
import pickle

import numpy as np
import pytest

import liangyi as ti
from liangyi.math import ivec2, ivec3, ivec4, mat2, vec2, vec3, vec4

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")

ALGEBRA = [
    (lambda a, b, u, v: a @ b, lambda a, b, u, v: a @ b),
    (lambda a, b, u, v: a @ u, lambda a, b, u, v: a @ u),
    (lambda a, b, u, v: u @ a, lambda a, b, u, v: u @ a),
    (lambda a, b, u, v: u @ v, lambda a, b, u, v: u @ v),
    (lambda a, b, u, v: a * b - 2 / a, lambda a, b, u, v: a * b - 2 / a),
    (lambda a, b, u, v: a.transpose(), lambda a, b, u, v: a.T),
    (lambda a, b, u, v: a.inverse(), lambda a, b, u, v: np.linalg.inv(a)),
    (lambda a, b, u, v: a.determinant(), lambda a, b, u, v: np.linalg.det(a)),
    (lambda a, b, u, v: a.trace(), lambda a, b, u, v: a.trace()),
    (lambda a, b, u, v: a.sum() + a.min() * a.max(), lambda a, *_: a.sum() + a.min() * a.max()),
    (lambda a, b, u, v: a.norm(), lambda a, b, u, v: np.linalg.norm(a)),
    (lambda a, b, u, v: u.dot(v), lambda a, b, u, v: u @ v),
    (lambda a, b, u, v: u.outer_product(v), lambda a, b, u, v: np.outer(u, v)),
    (lambda a, b, u, v: u.norm_sqr(), lambda a, b, u, v: u @ u),
    (lambda a, b, u, v: u.norm(0.5), lambda a, b, u, v: (u @ u + 0.5) ** 0.5),
    (lambda a, b, u, v: u.norm_inv(eps=0.5), lambda a, b, u, v: (u @ u + 0.5) ** -0.5),
    (lambda a, b, u, v: u.normalized(0.5), lambda a, b, u, v: u / ((u @ u) ** 0.5 + 0.5)),
    (lambda a, b, u, v: (u > v).any() * 1.0, lambda a, b, u, v: (u > v).any()),
    (lambda a, b, u, v: (u > v).all() * 1.0, lambda a, b, u, v: (u > v).all()),
    (lambda a, b, u, v: ti.Matrix.rows([u, v]), lambda a, b, u, v: np.stack([u, v])),
    (lambda a, b, u, v: ti.Matrix.cols([u, v]), lambda a, b, u, v: np.stack([u, v]).T),
]


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_algebra_agrees_with_numpy_in_both_scopes(n):
    ti.init(default_fp=ti.f64)
    generator = np.random.default_rng(n)
    arrays = [*generator.normal(size=(2, n, n)), *generator.normal(size=(2, n))]
    expected = [np.asarray(model(*arrays), float) for _, model in ALGEBRA]
    matrix, vector = ti.types.matrix(n, n, float), ti.types.vector(n, float)
    kinds = [
        lambda: float,
        lambda n: ti.types.vector(n, float),
        lambda *s: ti.types.matrix(*s, float),
    ]
    result_types = tuple(kinds[each.ndim](*each.shape) for each in expected)

    @ti.kernel
    def run(a: matrix, b: matrix, u: vector, v: vector) -> result_types:
        return [function(a, b, u, v) for function, _ in ALGEBRA]

    operands = [ti.Matrix(array) for array in arrays]
    for in_kernel, (function, _), wanted in zip(run(*operands), ALGEBRA, expected, strict=True):
        np.testing.assert_allclose(np.array(in_kernel), wanted, rtol=1e-11)
        np.testing.assert_allclose(np.array(function(*operands)), wanted, rtol=1e-11)


def lists(results):
    return [each.to_list() if isinstance(each, ti.Matrix) else each for each in results]


def test_cross_products():
    @ti.kernel
    def run(a: ivec3, b: ivec3) -> tuple[ivec3, int]:
        return a.cross(b), a.xy.cross(b.xy)

    a, b = ivec3(1, 2, 3), ivec3(4, 5, 7)
    assert lists(run(a, b)) == lists([a.cross(b), a.xy.cross(b.xy)]) == [[-1, 5, -3], -3]


def test_constructors():
    table = np.array([[1, 2], [3, 4]])

    @ti.kernel
    def run(k: int) -> tuple[vec4, vec3, mat2, mat2, mat2, ivec3, vec2, mat2, mat2]:
        v = vec2(k, 5)
        return (
            vec4(v, 0, 1),
            vec3(k),
            mat2([1, 2], v),
            ti.Matrix.identity(float, 2) + ti.Matrix.one(float, 2, 2),
            ti.Matrix.diag(2, k),
            ti.Vector.unit(3, k),
            ti.Vector.zero(float, 2) + ti.one(v),
            ti.Matrix(table),
            ti.Matrix([[i * 2 + j + 0.5 for j in range(2)] for i in range(2)], ti.i32),
        )

    assert lists(run(2)) == [
        [2, 5, 0, 1],
        [2, 2, 2],
        [[1, 2], [2, 5]],
        [[2, 1], [1, 2]],
        [[2, 0], [0, 2]],
        [0, 0, 1],
        [1, 1],
        [[1, 2], [3, 4]],
        [[0, 1], [2, 3]],
    ]


@pytest.mark.parametrize("home", ["local", "aos", "soa", "apart", "ndarray"])
def test_slices_swizzles_and_run_time_indices(home):
    matrix = ti.types.matrix(3, 4, int)
    if home == "ndarray":
        storage = ti.ndarray(matrix, 2)
    elif home == "apart":
        storage = matrix.field()
        for k in (3, 0, 7, 1, 2, 11, 4, 5, 6, 8, 10, 9):
            ti.root.dense(ti.i, 2).place(storage.get_scalar_field(k // 4, k % 4))
    else:
        storage = matrix.field(shape=2, layout=ti.Layout.SOA if home == "soa" else ti.Layout.AOS)
    parameter = ti.types.ndarray() if home == "ndarray" else ti.template()

    @ti.func
    def edit(m: ti.template(), i, j):
        m = [[4 * r + c for c in range(4)] for r in range(3)]
        m[i, j] += 100
        m[:2, 3] = m[2, 1:3]
        m[i, :].wx = m[0, ::2]
        m[1:, 1:][i - 1, j - 2] *= -1
        m[0, :].fill(m[i, j])

    @ti.kernel
    def run(cells: parameter, i: int, j: int) -> matrix:
        local = matrix(0)
        if ti.static(home == "local"):
            edit(local, i, j)
        else:
            edit(cells[1], i, j)
            local = cells[1]
        return local

    for i, j in [(1, 2), (2, 3)]:
        m = np.arange(12).reshape(3, 4)
        m[i, j] += 100
        m[:2, 3] = m[2, 1:3]
        m[i, [3, 0]] = m[0, ::2]
        m[i, j - 1] *= -1
        m[0, :] = m[i, j]
        assert run(storage, i, j).to_list() == m.tolist()


@pytest.mark.parametrize("n", [3, 40])
def test_run_time_index_into_a_computed_value(n):
    class Owner:
        table = ti.Vector([k * k for k in range(n)])

    @ti.kernel
    def run(k: int, scale: int) -> int:
        return (Owner.table * scale)[k] + Owner.table[k]

    assert [run(k, 2) for k in range(n)] == [3 * k * k for k in range(n)]


def test_values_are_copied():
    @ti.kernel
    def run() -> tuple[ivec4, ivec4, ivec2]:
        a = ivec4(1, 2, 3, 4)
        b = a
        a.xy = a.yx
        a = a.wzyx
        b[0], b[1] = b[1], b[0]
        b.ba = 9
        x, y = a.st
        return a, b, [y, x]

    assert lists(run()) == [[4, 3, 1, 2], [2, 1, 9, 9], [3, 4]]


def test_sizes_are_known_at_compile_time():
    @ti.kernel
    def run(m: ti.types.matrix(2, 3, int)) -> int:
        ti.static_assert((m.n, m.m, len(m), m.get_shape(), m[0, :].n) == (2, 3, 2, (2, 3), 3))
        return sum([row.max() for row in m]) + (m > 2).sum() * 100

    assert run(ti.Matrix([[1, 2, 3], [4, 5, 6]])) == 409


def test_scalar_keeps_its_value_when_its_vector_is_reassigned():
    n = 12
    lower, upper = ti.Vector.field(3, ti.f32, n), ti.Vector.field(3, ti.f32, n)
    gap = ti.field(ti.f32, n)

    @ti.func
    def climb(first, second, raised):
        point = first
        height = point[1]
        start = height
        if raised:
            start = start + 0.5
        point = second
        height = point[1]
        return height - start

    @ti.kernel
    def measure(marked: ti.i32):
        for i in gap:
            gap[i] = climb(lower[i], upper[i], i == marked)

    low = np.arange(3 * n, dtype=np.float32).reshape(n, 3)
    lower.from_numpy(low)
    upper.from_numpy(low * low + 1)
    measure(5)
    expected = low[:, 1] ** 2 + 1 - low[:, 1] - 0.5 * (np.arange(n) == 5)
    np.testing.assert_array_equal(gap.to_numpy(), expected)


def test_variable_component_of_a_vector_just_stored():
    ti.init(debug=True)
    colour = ti.Vector.field(4, ti.i32, shape=3)

    @ti.func
    def channel(c):
        return colour[2][c]

    @ti.kernel
    def paint_and_read() -> ti.i32:
        colour[2] = ti.Vector([7, 11, 13, 17])
        last = 3
        return 100 * channel(1) + colour[2][last]

    assert paint_and_read() == 100 * 11 + 17


def test_a_store_through_a_run_time_index_is_seen_by_later_reads():
    @ti.kernel
    def run(k: int) -> ivec3:
        v = ivec3(1, 2, 3)
        before = v[1]
        v[k] = 7
        return [before, v[1], v[2]]

    assert run(1).to_list() == [2, 7, 3]


def test_an_entry_that_is_missing_may_be_named_where_it_cannot_be_reached():
    @ti.func
    def last(v, n):
        result = 0
        if n == 3:
            result = v[2]
        else:
            result = v[:1] + v[1]  # A vector of one entry can be stored in a scalar.
        return result

    @ti.kernel
    def run(k: int) -> int:
        return last(ivec2(1, k), 2)

    assert run(5) == 6


def test_python_scope():
    v = ti.Vector([1, 2, 3])
    alias = v
    v[0] = 4.9
    v.zy = [5, 6]
    assert (str(alias), v[-1], v.n, v.m, len(v), list(v)) == ("[4 6 5]", 5, 3, 1, 3, [4, 6, 5])
    v += 0.5
    assert (alias.to_list(), v.to_list(), v.zzx.to_list()) == (
        [4, 6, 5],
        [4.5, 6.5, 5.5],
        [5.5, 5.5, 4.5],
    )
    assert (np.float32(2) * alias == [8, 12, 0]).to_list() == [True, True, False]
    assert {type(x) for x in (vec3(1)[0], vec3(1).y, vec3(1).sum(), *vec3(1))} == {np.float32}
    assert list(mat2(1, 2, 3, 4)) == [[1, 2], [3, 4]]
    assert ti.Matrix.identity(int, 2).cast(float).to_list() == [[1, 0], [0, 1]]
    for duplicate in (pickle.loads(pickle.dumps(v)), copy.deepcopy(v)):
        duplicate[0] = 0
        assert (duplicate.to_list(), v[0]) == ([0, 6.5, 5.5], 4.5)


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda: ti.Vector(1), ti.TaichiTypeError),
        (lambda: ti.Vector(["a"]), ti.TaichiTypeError),
        (lambda: mat2(1)[0], AssertionError),
        (lambda: vec2(1).z, ti.TaichiSyntaxError),
        (lambda: vec2(1).size, AttributeError),
        (lambda: setattr(vec3(1), "xy", [1, 2, 3]), ti.TaichiRuntimeError),
        (lambda: vec3(), ti.TaichiSyntaxError),
        (lambda: vec3(1, 2), ti.TaichiCompilationError),
        (lambda: vec3(1).dot(vec2(1)), ti.TaichiCompilationError),
        (lambda: ti.f32(1.0), SyntaxError),
    ],
)
def test_mistakes_in_python_scope(mistake, error):
    with pytest.raises(error):
        mistake()


def test_elements_are_live_views():
    points = ti.Vector.field(3, ti.u8, 2)
    frames = ti.Matrix.field(2, 2, float, ())
    view = points[1]
    before = view + 0
    points[1][0] = 200
    points[1].zy = [3, 2]
    frames[None][:, 1] = [5, 6]
    frames[None][1, 0] += 0.5
    assert (before.to_list(), (view * 2).to_list()) == ([0, 0, 0], [400, 4, 6])
    assert frames.to_numpy().tolist() == [[0, 5], [0.5, 6]]


def test_generic_code_can_ask_what_a_kernel_value_is():
    @ti.func
    def half_of_first(value):
        ti.static_assert(isinstance(value, ti.lang.expr.Expr) and not value.is_struct())
        if ti.static(value.is_tensor()):
            return ti.cast(value[0] / 2, value.element_type())
        return ti.cast(value / 2, value.element_type())

    @ti.kernel
    def halves(n: ti.u8, x: float) -> vec4:
        scalars = vec2(half_of_first(n), half_of_first(x))
        return vec4(scalars, half_of_first(ivec2(n)), half_of_first(vec2(x)))

    assert halves(5, 5).to_list() == [2, 2.5, 2, 2.5]


def test_types_take_numpy_arrays_in_a_kernel():
    triple, square = np.array([0.1, 2.5, 4]), np.array([[1, 2], [3, 4]])
    wide, Holder = ti.types.vector(3, ti.f64), ti.types.struct(p=ti.math.vec3)

    @ti.kernel
    def make(x: ti.f32) -> tuple[wide, ti.math.ivec4, ti.math.mat2, ti.math.mat2, ti.f32]:
        rows = ti.math.mat2([square[1], [x, x]]) + ti.Matrix([square[0], square[0]])
        return (
            wide(triple),
            ti.math.ivec4(triple, x),
            ti.math.mat2(square),
            rows,
            Holder(triple).p.y,
        )

    *values, member = make(7)
    expected = [[0.1, 2.5, 4], [0, 2, 4, 7], [[1, 2], [3, 4]], [[4, 6], [8, 9]]]
    assert ([value.to_list() for value in values], member) == (expected, 2.5)


def test_in_python_a_matrix_type_warns_of_surplus_entries():
    with pytest.warns(UserWarning, match="first 2 of 3 entries"):
        assert ti.types.matrix(1, 2, ti.u8)([1, 0, 1]).to_list() == [[1, 0]]
