"""Queries on meshes, against brute force, and mesh files."""

import numpy as np
import pytest
import trimesh

import liangyi as ti
from liangyi.geometry import TriangleMesh, _winding, read_mesh

Array = ti.types.ndarray()


@pytest.fixture(autouse=True)
def program():
    ti.init(debug=True)


@ti.func
def row(array: ti.template(), i):
    return ti.Vector([array[i, k] for k in range(3)])


@ti.func
def note(out: ti.template(), i, hit):
    numbers = [hit.face, hit.distance, *hit.point, *hit.normal, *hit.weights]
    for k in ti.static(range(11)):
        out[i, k] = numbers[k]


@ti.kernel
def _cast(mesh: ti.template(), origins: Array, directions: Array, reach: float, out: Array):
    for i in range(out.shape[0]):
        note(out, i, mesh.ray(row(origins, i), row(directions, i), reach))


@ti.kernel
def _approach(mesh: ti.template(), places: Array, reach: float, out: Array):
    for i in range(out.shape[0]):
        note(out, i, mesh.closest(row(places, i), reach))


@ti.kernel
def _wind(mesh: ti.template(), places: Array, out: Array):
    for i in range(out.shape[0]):
        out[i, 0] = mesh.signed_distance(row(places, i))
        out[i, 1] = _winding.winding_number(mesh, row(places, i))


def ask(kernel, mesh, *arguments):
    given = [each if np.isscalar(each) else np.array(each, mesh.dtype.numpy) for each in arguments]
    out = np.zeros((len(given[0]), 11))
    kernel(mesh, *given, out)
    return out


def cast(mesh, origins, directions, reach=np.inf):
    return ask(_cast, mesh, origins, directions, reach)


def approach(mesh, places, reach=np.inf):
    return ask(_approach, mesh, places, reach)


def ball(level=3):
    shape = trimesh.creation.icosphere(level)
    return np.array(shape.vertices), np.array(shape.faces)


def soup(rng, real):
    corners = rng.uniform(-1, 1, (200, 1, 3)) + rng.normal(0, 0.2, (200, 3, 3))
    corners = np.round(corners * 1024) / 1024
    corners[:10] = corners[:10, :1]  # Points.
    corners[10:20, 2] = corners[10:20, 1]
    corners[20:30, 2] = (corners[20:30, 0] + corners[20:30, 1]) / 2
    return corners.astype(real)


def distances_to(corners, places):
    a, b, c = np.moveaxis(corners.astype(float) - places[:, None, None], 2, 0)
    with np.errstate(all="ignore"):
        normal = np.cross(b - a, c - a)
        is_over, nearest = True, np.inf
        for p, q in (a, b), (b, c), (c, a):
            share = np.nan_to_num(-(p * (q - p)).sum(2) / ((q - p) ** 2).sum(2)).clip(0, 1)
            nearest = np.minimum(nearest, np.linalg.norm(p + share[..., None] * (q - p), axis=2))
            is_over &= (np.cross(p, q) * normal).sum(2) > 0
        height = abs((a * normal).sum(2)) / np.linalg.norm(normal, axis=2)
    return np.where(is_over, np.minimum(height, nearest), nearest).min(1)


def first_hits(corners, origins, directions):
    a, b, c = np.moveaxis(corners.astype(float), 1, 0)
    columns = np.broadcast_arrays(b - a, c - a, -directions[:, None])
    u, v, t = np.moveaxis(
        np.linalg.solve(np.stack(columns, 3), (origins[:, None] - a)[..., None])[..., 0], 2, 0
    )
    return np.where((u >= 0) & (v >= 0) & (u + v <= 1) & (t >= 0), t, np.inf).min(1)


@pytest.mark.parametrize(("real", "error"), [("f4", 2e-5), ("f8", 1e-12)])
def test_a_random_soup_with_flat_triangles(real, error):
    rng = np.random.default_rng(5)
    mesh = TriangleMesh(soup(rng, real).reshape(-1, 3), np.arange(600))
    for update in mesh.refit, mesh.rebuild:
        corners = soup(rng, real)
        mesh.vertices.from_numpy(corners.reshape(-1, 3))
        update()
        places, directions = rng.uniform(-1.3, 1.3, (2, 300, 3)).astype(real).astype(float)
        directions[:60] = np.eye(3)[rng.integers(0, 3, 60)] * rng.choice([-3, 3], (60, 1))
        hits, nearest = cast(mesh, places, directions), approach(mesh, places)
        np.testing.assert_allclose(
            hits[:, 1], first_hits(corners[30:], places, directions), 0, error
        )
        np.testing.assert_allclose(nearest[:, 1], distances_to(corners, places), 0, error)
        is_hit = hits[:, 0] >= 0
        assert 50 < is_hit.sum() < 250 and (is_hit == np.isfinite(hits[:, 1])).all()
        ends = places[is_hit] + hits[is_hit, 1:2] * directions[is_hit]
        np.testing.assert_allclose(hits[is_hit, 2:5], ends, 0, error)
        for found in hits[is_hit], nearest:
            own = corners[found[:, 0].astype(int)].astype(float)
            np.testing.assert_allclose((found[:, 8:, None] * own).sum(1), found[:, 2:5], 0, error)
            normal = np.cross(own[:, 1] - own[:, 0], own[:, 2] - own[:, 0])
            normal /= np.linalg.norm(normal, axis=1, keepdims=True) + 1e-300
            np.testing.assert_allclose(found[:, 5:8], normal, 0, error)
        np.testing.assert_array_equal(
            cast(mesh, places, directions, 0.5)[:, 0] >= 0, hits[:, 1] <= 0.5
        )
        np.testing.assert_array_equal(approach(mesh, places, 0.1)[:, 0] >= 0, nearest[:, 1] <= 0.1)


def test_no_ray_slips_through_a_vertex_or_an_edge():
    vertices, faces = ball()
    vertices = (vertices + [30, -7, 0.1]).astype("f4")
    mesh = TriangleMesh(vertices, faces)
    targets = np.concatenate([vertices, vertices[faces[:, :2]].mean(1)] * 4)
    origins = [30, -7, 0.1] + np.random.default_rng(6).uniform(-0.5, 0.5, targets.shape).astype(
        "f4"
    )
    np.testing.assert_allclose(cast(mesh, origins, targets - origins)[:, 1], 1, 1e-4)

    sheet = np.indices((9, 9, 1), "f4").reshape(3, -1).T
    k = np.arange(81).reshape(9, 9)[:-1, :-1].reshape(-1, 1)
    mesh = TriangleMesh(sheet, np.concatenate([k + [0, 9, 10], k + [0, 10, 1]]))
    assert (cast(mesh, sheet + [0, 0, 2], np.tile([0, 0, -1], (81, 1)))[:, 1] == 2).all()


def test_any_units_and_any_distance():
    vertices, faces = ball(1)
    places = np.random.default_rng(7).uniform(-1.5, 1.5, (50, 3))
    mesh = TriangleMesh(vertices.astype("f4"), faces)
    signed, reach = ask(_wind, mesh, places)[:, 0], cast(mesh, places, -places)[:, 1]
    far = approach(mesh, [[1e30, 0, 0], [0, -2e38, 2e38], [0, 0, 1e4]])[:, 1]
    np.testing.assert_allclose(far, [1e30, 2e38 * 2**0.5, 1e4 - 1], 1e-6)
    for unit in 1e-25, 1e25:
        mesh.vertices.from_numpy(vertices * unit)
        mesh.refit()
        np.testing.assert_allclose(ask(_wind, mesh, places * unit)[:, 0] / unit, signed, 0, 1e-5)
        np.testing.assert_allclose(cast(mesh, places * unit, -places * unit)[:, 1], reach, 0, 1e-5)


def test_inside_with_holes_and_with_faces_the_wrong_way_round():
    vertices, faces = ball()
    rng = np.random.default_rng(8)
    places = rng.uniform(-1.3, 1.3, (400, 3))
    radii = np.linalg.norm(places, axis=1)
    holed = faces[(vertices[faces].mean(1)[:, 2] < 0.9) & (rng.random(len(faces)) > 0.05)]
    a, b, c = np.moveaxis(vertices[holed] - places[:, None, None], 2, 0)
    p, q, r = (np.linalg.norm(each, axis=2) for each in (a, b, c))
    below = p * q * r + (a * b).sum(2) * r + (b * c).sum(2) * p + (c * a).sum(2) * q
    exact = np.arctan2((a * np.cross(b, c)).sum(2), below).sum(1) / (2 * np.pi)
    mixed = np.where(rng.random((len(holed), 1)) < 0.4, holed[:, ::-1], holed)
    for triangles, sign in (holed, 1), (holed[:, ::-1], -1), (mixed, 1):
        signed, winding = ask(_wind, TriangleMesh(vertices, triangles), places)[:, :2].T
        np.testing.assert_allclose(sign * winding, exact, 0, 0.04)
        is_clear = abs(radii - 1) > 0.1
        np.testing.assert_array_equal((signed < 0)[is_clear], (radii < 1)[is_clear])


def test_gradients_reach_the_query_and_the_vertices():
    ti.init(default_fp=ti.f64)
    corners, faces = ball(1)
    rng = np.random.default_rng(9)
    vertices = ti.Vector.field(3, float, len(corners), needs_grad=True)
    places, directions = (ti.Vector.field(3, float, 30, needs_grad=True) for _ in range(2))
    loss = ti.field(float, (), needs_grad=True)
    vertices.from_numpy(corners + rng.normal(0, 0.03, corners.shape))
    places.from_numpy(rng.uniform(-1.2, 1.2, (30, 3)))
    directions.from_numpy(rng.normal(size=(30, 3)))
    mesh = TriangleMesh(vertices, faces)

    @ti.kernel
    def measure():
        for i in places:
            hit = mesh.ray(places[i], directions[i])
            if hit.face >= 0:
                loss[None] += hit.distance + hit.normal.x + hit.weights[1] * hit.point.y
            loss[None] += mesh.signed_distance(places[i]) ** 3 + mesh.closest(places[i]).point.z

    def run():
        mesh.refit()
        measure()

    assert ti.ad.gradcheck(run, loss, [vertices, places, directions])


def test_forward_mode_follows_the_vertices():
    corners, faces = ball(1)
    vertices = ti.Vector.field(3, float, len(corners), needs_dual=True)
    depth = ti.field(float, (), needs_dual=True)
    vertices.from_numpy(corners)
    mesh = TriangleMesh(vertices, faces)

    @ti.kernel
    def measure():
        depth[None] = mesh.signed_distance([0, 0, 0]) + 2 * mesh.ray([0, 0, 0], [1, 2, 3]).distance

    with ti.ad.FwdMode(depth, vertices, seed=corners.ravel().tolist()):  # The ball swells.
        mesh.refit()
        measure()
    assert depth.dual[None] == pytest.approx(depth[None], 1e-5) and depth[None] < -0.3


def test_the_signed_distance_has_its_slope_on_the_surface_too():
    box = trimesh.creation.box((2, 2, 2))
    mesh = TriangleMesh(np.array(box.vertices, "f4"), box.faces)
    places, loss = (
        ti.Vector.field(3, float, 4, needs_grad=True),
        ti.field(float, (), needs_grad=True),
    )
    places.from_numpy([[0.3, 0.1, height] for height in (0.9, 1, 1.0000002, 1.5)])

    @ti.kernel
    def measure():
        for i in places:
            loss[None] += mesh.signed_distance(places[i])

    with ti.ad.Tape(loss):
        measure()
    np.testing.assert_allclose(places.grad.to_numpy(), [[0, 0, 1]] * 4, 0, 1e-5)


def test_nothing_and_not_a_number():
    empty, mesh = TriangleMesh(np.zeros((0, 3)), []), TriangleMesh(*ball(1))
    nothing = [-1, np.inf] + [0] * 9
    assert cast(empty, [[0, 0, 0]], [[1, 0, 0]]).tolist() == [nothing]
    assert ask(_wind, empty, [[0, 0, 0]])[0, 0] == np.inf
    odd = [[np.nan, 0, 0], [0, np.inf, 0]]
    assert (
        cast(mesh, odd + [[0, 0, 0]] * 3, [[1, 0, 0]] * 2 + odd + [[0, 0, 0]]).tolist()
        == [nothing] * 5
    )
    assert approach(mesh, odd).tolist() == [nothing] * 2
    assert np.isnan(ask(_wind, mesh, odd)[:, 0]).all()
    mesh.vertices[3] = [0, np.nan, 0]
    with pytest.raises(ValueError, match="vertex 3 is"):
        mesh.refit()
    with pytest.raises(ValueError, match=r"face 1 is \[1, 2, 3\], but there are 3 vertices"):
        TriangleMesh(np.eye(3), [[0, 1, 2], [1, 2, 3]])
    with pytest.raises(ValueError, match=r"\(n, 3\), not \(1, 4\)"):
        TriangleMesh(np.eye(3), [[0, 1, 2, 0]])
    with pytest.raises(TypeError, match="integers"):
        TriangleMesh(np.eye(3), [[0, 1, 1.5]])


@pytest.mark.parametrize("name", ["a.obj", "a.STL", "a b.ply", "a.off", "a.glb"])
def test_files_give_one_closed_surface(name, tmp_path):
    trimesh.creation.box((2, 4, 6)).export(tmp_path / name)
    vertices, faces = read_mesh(tmp_path / name)
    assert (vertices.shape, vertices.dtype, faces.shape) == ((8, 3), "f4", (12, 3))
    assert trimesh.Trimesh(vertices, faces, process=False).volume == 48


SQUARE = "v 0 0 0\nv 1e-9 0 0\nv 1e-9 1e-9 0\nv 0 1e-9 0\nf 1 2 3 4\n"


@pytest.mark.parametrize(
    "content",
    [
        SQUARE.encode(),
        SQUARE.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        f"# Größe\nmtllib absent.mtl\n{SQUARE}".encode("latin-1"),
        SQUARE.replace(" ", "\t").encode(),
        SQUARE.replace("\n", " # 1 note\n").replace("f 1 2", "f 1 \\\n 2").encode(),
        SQUARE.replace("v 0 1e-9", "f -3 -2 -1\nv 0 1e-9").replace("1 2 3 4", "-4 -2 -1").encode(),
        SQUARE.replace("f 1 2 3 4", "vt 0 0\nvn 0 0 1\nf -4/1/1 -3/1/1 -2/1/1 -1/1/1").encode(),
    ],
)
def test_a_file_as_people_save_it(content, tmp_path):
    (tmp_path / "a.obj").write_bytes(content)
    vertices, faces = read_mesh(tmp_path / "a.obj", ti.f64)
    assert len(vertices) == 4
    assert trimesh.Trimesh(vertices * 1e9, faces).area == pytest.approx(1)


def test_files_that_are_no_mesh(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_mesh(tmp_path / "absent.obj")
    for name, text in (
        ("a.obj", "v 0 0 0"),
        ("b.obj", "v 0 0 0\nf 1 2 3"),
        ("c.ply", "?"),
        ("e.obj", SQUARE + "f 0 1 2"),
        ("f.obj", SQUARE + "f 1 2"),
        ("d.x", ""),
    ):
        (tmp_path / name).write_text(text)
        with pytest.raises(ValueError, match=name):
            read_mesh(tmp_path / name)
