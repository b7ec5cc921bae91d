"""Quantised types. Within a type's range, the expected numbers are those of Taichi 1.7.4."""

import numpy as np
import pytest

import liangyi as ti

quant = ti.types.quant


@pytest.fixture(autouse=True)
def _crowded_threads(monkeypatch):
    monkeypatch.setenv("LIANGYI_ALWAYS_SHARE", "1")
    ti.init(arch=ti.cpu, cpu_max_num_threads=4)


def packed(*types, bits=32, node=None, shared=False):
    fields = [ti.field(each) for each in types]
    pack = ti.BitpackedFields(bits)
    pack.place(*fields, shared_exponent=shared)
    (node or ti.root.dense(ti.i, 1)).place(pack)
    return fields


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_integers_wrap_and_leave_their_neighbours(bits):
    wide = quant.int(bits - 8, compute=ti.i64)
    a, b, c = packed(quant.int(5), quant.int(3, signed=False), wide, bits=bits)
    c[0] = -(2 ** (bits - 9))
    a[0], b[0] = 17, 13
    assert (a[0], b[0], c[0]) == (-15, 5, -(2 ** (bits - 9)))
    assert (b.dtype.name, a.parent(2).shape) == ("u32", (1,))


def test_floats_and_fixed_point_round_as_taichi_does():
    fields = packed(
        quant.float(5, 9), quant.fixed(8, max_value=2.0), quant.float(4, 5, signed=False)
    )
    for value, expected in {
        0.1: [0.10009765625, 0.09375, 0.099609375],
        -0.3: [-0.2998046875, -0.296875, 0.0],
        1.9999: [2.0, 1.984375, 2.0],
        1e-4: [9.989738464355469e-05, 0.0, 0.0],
        2e-5: [0.0, 0.0, 0.0],
        100.7: [100.75, 1.984375, 100.0],
        0.0234375: [0.0234375, 0.03125, 0.0234375],
    }.items():
        for each in fields:
            each[0] = value
        assert [each[0] for each in fields] == expected
    fields[2][0] = 1e9
    assert fields[2][0] == 504  # The largest, where Taichi's result is undefined.


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("bits", [2, 8, 30, 31, 32])
def test_fixed_point_stops_at_the_ends_of_its_range(bits, signed):
    (x,) = packed(quant.fixed(bits, signed, max_value=3.0), node=ti.root.dense(ti.i, 7))
    given = np.float32([3, -3, 3.1, -7, 1e30, -np.inf, np.nan])
    top, bottom = 3 - 3 / 2 ** (bits - signed), -3 * signed
    expected = [top, bottom] * 3 + [0]

    @ti.kernel
    def store(values: ti.types.ndarray()):
        for i in values:
            x[i] = values[i]

    @ti.kernel
    def add(amount: ti.f32):
        for _ in range(2):
            x[6] += amount

    store(given)
    np.testing.assert_allclose(x.to_numpy(), expected, rtol=1e-6)
    x.fill(0)
    x.from_numpy(given)
    x[0] = 3.0
    np.testing.assert_allclose(x.to_numpy(), expected, rtol=1e-6)
    for amount, end in (1.5, top), (-5, bottom), (1e30, top):
        add(amount)
        assert x[6] == pytest.approx(end)


def test_a_shared_exponent_follows_the_new_vector():
    (v,) = packed(ti.types.vector(3, quant.float(6, 8)), shared=True)

    @ti.kernel
    def store(value: ti.math.vec3):
        v[0] = value

    for value, expected in {
        (0.1, -0.2, 7.3): [0.125, -0.1875, 7.3125],
        (100.3, -1, 0): [100.0, -1.0, 0.0],
        (1e-3, 2e-3, -3e-3): [0.001007080078125, 0.00201416015625, -0.00299072265625],
        (1.999, 0.5, 0.013): [2.0, 0.5, 0.0],  # Taichi clips the first to 1.984375.
        (0, 0, 0): [0, 0, 0],
    }.items():
        store(value)
        assert v[0].to_list() == expected
    v[0] = [1, 0.26, 0]
    v[0][2] = 16
    assert v.to_numpy().tolist() == [[1, 0.25, 16]]


def test_a_kernel_reads_back_what_was_rounded():
    (x,) = packed(quant.fixed(4, max_value=8))

    @ti.kernel
    def there_and_back(value: ti.f32) -> ti.f32:
        x[0] = value
        return x[0]

    assert there_and_back(2.4) == 2


def test_threads_update_the_members_of_one_word():
    a, b, c = packed(
        quant.int(7, False), quant.fixed(20, scale=0.5), quant.int(5), node=ti.root.dense(ti.i, 3)
    )

    @ti.kernel
    def crowd():
        for k in range(30_000):
            a[k % 3] += 1
            b[k % 3] -= 0.5
            c[k % 3] = -3

    crowd()
    assert [f.to_numpy().tolist() for f in (a, b, c)] == [[10_000 % 128] * 3, [-5000] * 3, [-3] * 3]


@pytest.mark.parametrize("kind", ["dense", "pointer"])
def test_quant_array(kind):
    x = ti.field(quant.int(2, signed=False))
    node = getattr(ti.root, kind)(ti.ij, (9, 5)).quant_array(ti.ij, (2, 8), max_num_bits=32)
    node.place(x, offset=(-3, 1))

    @ti.kernel
    def paint():
        for i, j in ti.ndrange((-3, 15), (1, 41)):
            x[i, j] = i + j
        ti.loop_config(bit_vectorize=True)
        for i, j in x:
            x[i, j] += i

    paint()
    i, j = np.mgrid[-3:15, 1:41]
    np.testing.assert_array_equal(x.to_numpy(), (2 * i + j) % 4)
    assert x[14, 40] == 0


def test_packs_in_sparse_blocks_and_lists():
    (x,) = packed(quant.int(9), node=ti.root.pointer(ti.i, 4).dense(ti.i, 8))
    a, b = packed(quant.int(9), quant.fixed(8), node=ti.root.dynamic(ti.i, 50))

    @ti.kernel
    def work():
        for i in x:
            x[i] = -i
        a.append([300, 0.5])

    x[20] = 1
    work()
    assert x.to_numpy().tolist() == [-i if 16 <= i < 24 else 0 for i in range(32)]
    assert (a[0], b[0]) == (300 - 512, 0.5)


@pytest.mark.parametrize(
    ("build", "error", "complaint"),
    [
        (lambda: packed(quant.int(20), quant.int(20)), RuntimeError, "need 40 bits"),
        (lambda: packed(ti.i32), RuntimeError, "only fields of a ti.types.quant"),
        (lambda: packed(quant.int(3), bits=12), RuntimeError, "8, 16, 32 or 64"),
        (lambda: packed(quant.float(9, 9)), RuntimeError, "exponent"),
        (lambda: packed(quant.float(5, 9, compute=ti.f64)), RuntimeError, "f32"),
        (lambda: packed(quant.float(5, 9), shared=True), ti.TaichiSyntaxError, "two or more"),
        (lambda: packed(quant.float(5, 9), quant.float(4, 9), shared=True), RuntimeError, "equal"),
        (lambda: ti.field(quant.int(3), shape=4), RuntimeError, "takes no shape"),
        (lambda: ti.ndarray(quant.int(3), shape=4), ti.TaichiTypeError, "quantised"),
        (
            lambda: ti.root.quant_array(ti.i, 9, 32).place(ti.field(quant.int(4))),
            RuntimeError,
            "36",
        ),
        (lambda: ti.root.quant_array(ti.i, 1, 32).place(ti.field(ti.i32)), RuntimeError, "exactly"),
    ],
)
def test_mistakes(build, error, complaint):
    with pytest.raises(error, match=complaint):
        build()
