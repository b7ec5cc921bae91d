"""Geometry, solvers and checkpoints in f32, on each back end and whatever the default types."""

import numpy as np
import pytest

import liangyi as ti
from liangyi import geometry, linalg


def check_geometry():
    rng = np.random.default_rng(0)
    radii = np.linalg.norm(np.mgrid[-4:5, -4:5, -4:5] / 3, axis=0).astype("f4")
    heights = ti.field(ti.f32, radii.shape)
    heights.from_numpy(radii)
    mesh = geometry.TriangleMesh(*geometry.marching_cubes(heights, 1, 1 / 3, -4 / 3))
    points = rng.uniform(-1.2, 1.2, (40, 3)).astype("f4")
    x, out = ti.Vector.field(3, ti.f32, 40), ti.Vector.field(5, ti.f32, 40)
    x.from_numpy(points)
    grid = geometry.PointGrid(x, 0.8, period=(None, None, 10))
    grid.reorder()
    tree, points = geometry.Bvh(x, x), x.to_numpy()

    @ti.kernel
    def ask():
        for i in x:
            for _ in grid.neighbours(x[i]):
                out[i][0] += 1
            for _ in tree.near(x[i], 0.8):
                out[i][1] += 1
        for i in x:
            out[i][2] = mesh.signed_distance(x[i])
            out[i][3] = mesh.ray(x[i] * 0, x[i]).distance
            out[i][4] = geometry.sample(heights, 3 * x[i] + 4, cubic=True)

    ask()
    got, lengths = out.to_numpy().T, np.linalg.norm(points, axis=1)
    counts = (np.linalg.norm(points[:, None] - points, axis=2) <= 0.8).sum(1)
    np.testing.assert_array_equal(got[:2], [counts, counts])
    np.testing.assert_allclose(
        [got[2] + 1, got[3] * lengths, got[4]], [lengths, [1] * 40, lengths], 0, 0.05
    )


def check_solvers():
    A = linalg.BlockMatrix(9, 2, np.arange(8)[:, None] + [0, 1], ti.f32)
    b, x = ti.Vector.field(2, ti.f32, 9), ti.Vector.field(2, ti.f32, 9)
    b.fill(1)

    @ti.kernel
    def assemble():
        for e, i, j in ti.ndrange(8, 2, 2):
            A[e + i, e + j] += ti.Matrix([[2, 1], [1, 3]], ti.f32) * ti.select(i == j, 2, -1)

    assemble()
    for solve in linalg.cg, linalg.gmres:
        x.fill(0)
        solve(A, b, x, "block_jacobi")
        np.testing.assert_allclose(A.to_scipy() @ x.to_numpy().ravel(), 1, 1e-4)
    waves = np.outer(*[np.cos(np.pi * (np.arange(22) + 0.5) / 22)] * 2).astype("f4")
    pressure = np.zeros_like(waves)
    linalg.Poisson(np.zeros(waves.shape, int), 1 / 22, dtype=ti.f32).solve(waves, pressure)
    np.testing.assert_allclose(pressure, waves / (-2 * np.pi**2), 0, 1e-4)


def check_checkpoints(path):
    def containers():
        wind, age = ti.Vector.field(2, ti.f32), ti.field(ti.types.quant.int(7, compute=ti.i32))
        word = ti.BitpackedFields(32)
        word.place(age)
        ti.root.pointer(ti.i, 4).bitmasked(ti.i, 4).place(wind, word)
        return {
            "wind": wind,
            "age": age,
            "total": ti.field(ti.f32, ()),
            "array": ti.ndarray(ti.i32, 3),
        }

    saved, loaded = containers(), containers()
    saved["wind"][9], saved["age"][2], saved["total"][None], saved["array"][1] = [1, 2], -3, 4, 5
    loaded["age"][14] = 6
    ti.checkpoint.save(path, **saved)
    ti.checkpoint.load(path, **loaded)
    for name, container in loaded.items():
        np.testing.assert_array_equal(container.to_numpy(), saved[name].to_numpy())
    loaded["age"].fill(1)
    assert np.flatnonzero(loaded["age"].to_numpy()).tolist() == [2, 9]


@pytest.mark.only_on("cuda")
def test_on_cuda(gpu, tmp_path):
    check_geometry()
    check_solvers()
    check_checkpoints(tmp_path / "state")


@pytest.mark.long  # Software drivers take most of a minute to compile it.
@pytest.mark.only_on("vulkan", "opengl")
def test_in_shaders(gpu, tmp_path):
    check_geometry()
    check_solvers()
    check_checkpoints(tmp_path / "state")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        {"default_fp": ti.f64, "default_ip": ti.i64},
        {"short_circuit_operators": False, "fast_math": False},
    ],
)
def test_other_options_change_nothing_and_lose_no_precision(options, tmp_path, capfd):
    ti.init(**options)
    check_geometry()
    check_solvers()
    check_checkpoints(tmp_path / "state")
    assert "precision" not in capfd.readouterr().err
