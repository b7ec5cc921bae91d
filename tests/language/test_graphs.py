"""Compute graphs."""

import numpy as np
import pytest

import liangyi as ti
from liangyi.graph import Arg, ArgKind, GraphBuilder

vec2 = ti.types.vector(2, ti.f32)
GAIN = Arg(ArgKind.SCALAR, "gain", ti.i32)
OFFSET = Arg(ArgKind.MATRIX, "offset", vec2)
POINTS = Arg(ArgKind.NDARRAY, "points", vec2, ndim=1)


@ti.kernel
def scale(points: ti.types.ndarray(), gain: int):
    for i in points:
        points[i] *= gain


@ti.kernel
def shift(offset: vec2, points: ti.types.ndarray(dtype=vec2, ndim=1)):
    for i in points:
        points[i] += offset


def shift_then_scale():
    builder = GraphBuilder()
    builder.dispatch(shift, OFFSET, POINTS)
    builder.dispatch(scale, POINTS, GAIN)
    return builder


def test_calls_run_in_order_on_the_values_of_each_run():
    builder = shift_then_scale()
    again = builder.create_sequential()
    builder.append(again)
    again.dispatch(shift, OFFSET, POINTS)
    builder.append(again)
    graph = builder.compile()
    again.dispatch(scale, POINTS, GAIN)

    for count, gain in (3, 10), (50, 0):
        points = ti.ndarray(vec2, count)
        assert graph.run({"points": points, "gain": gain, "offset": vec2(1, 2), "other": 0}) is None
        assert points.to_numpy().tolist() == [[gain + 2, 2 * gain + 4]] * count


def test_methods_fields_and_tapes():
    @ti.data_oriented
    class Model:
        def __init__(self):
            self.x, self.loss = (ti.field(ti.f32, (), needs_grad=True) for _ in range(2))

        @ti.kernel
        def add(self, weight: ti.f32):
            self.loss[None] += weight * self.x[None]

    model, builder = Model(), GraphBuilder()
    for name in "ab":
        builder.dispatch(model.add, Arg(ArgKind.SCALAR, name, float))
    with ti.ad.Tape(model.loss):
        builder.compile().run({"a": 2, "b": 0.5})
    assert model.x.grad[None] == 2.5


def test_a_wrong_value_is_refused_before_any_call():
    graph, points = shift_then_scale().compile(), ti.ndarray(vec2, 2)
    good = {"points": points, "gain": 2, "offset": vec2(1, 2)}
    for wrong, words in [
        ({"gain": 2.5}, "'gain'.*got 2.5"),
        ({"offset": ti.Vector([1, 2, 3])}, "'offset'"),
        ({"points": np.zeros((2, 2), np.float32)}, "copy it into a ti.ndarray"),
        ({"points": ti.ndarray(vec2, (2, 2))}, r"ndim=1.*shape \(2, 2\)"),
        ({"points": ti.ndarray(ti.f32, 2)}, "'points'.*ndarray of f32"),
    ]:
        with pytest.raises(ti.TaichiRuntimeError, match=words):
            graph.run(good | wrong)
    del good["gain"]
    with pytest.raises(RuntimeError, match=r"needs a value for .*'gain'"):
        graph.run(good)
    assert not points.to_numpy().any()


@pytest.mark.parametrize(
    "args",
    [
        [OFFSET],
        [POINTS, OFFSET],
        [Arg(ArgKind.MATRIX, "offset", ti.types.vector(3, ti.f32)), POINTS],
        [OFFSET, Arg(ArgKind.NDARRAY, "points", vec2, ndim=2)],
        [OFFSET, Arg(ArgKind.NDARRAY, "points", ti.f32, ndim=1)],
        [OFFSET, Arg(ArgKind.TEXTURE, "points", ndim=1)],
        [OFFSET, "points"],
    ],
)
def test_dispatch_checks_the_annotations(args):
    with pytest.raises(ti.TaichiCompilationError, match="shift"):
        GraphBuilder().dispatch(shift, *args)


def test_one_name_has_one_type():
    builder = shift_then_scale()
    builder.dispatch(scale, Arg(ArgKind.NDARRAY, "points", ti.f32, ndim=1), GAIN)
    with pytest.raises(RuntimeError, match="declared as both"):
        builder.compile()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (ArgKind.SCALAR, {"dtype": ti.f32, "ndim": 1}),
        (ArgKind.SCALAR, {"dtype": vec2}),
        (ArgKind.MATRIX, {"dtype": ti.f32}),
        (ArgKind.NDARRAY, {"dtype": ti.f32}),
        (ArgKind.NDARRAY, {"dtype": ti.f32, "ndim": 1, "element_shape": (2,)}),
        (ArgKind.RWTEXTURE, {"ndim": 2}),
    ],
)
def test_options_must_suit_the_kind(kind, options):
    with pytest.raises(ti.TaichiRuntimeError, match=f"{kind.name} 'a'"):
        Arg(kind, "a", **options)


def test_the_old_name_of_ndim():
    with pytest.deprecated_call():
        assert Arg(ArgKind.NDARRAY, "a", ti.f32, field_dim=2).ndim == 2
