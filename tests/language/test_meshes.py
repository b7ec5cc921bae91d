"""Meshes, whose relations are compared with brute force."""

import itertools
import json

import numpy as np
import pytest
from patched_meshes import (
    KINDS,
    block_of_tetrahedra,
    elements_of,
    grid_of_triangles,
    metadata,
    neighbours,
)

import liangyi as ti

SHAPES = {"triangles": grid_of_triangles(4), "tetrahedra": block_of_tetrahedra(3)}


@ti.kernel
def list_related(elements: ti.template(), kind: ti.template(), out: ti.types.ndarray()):
    for element in elements:
        related = getattr(element, kind)
        count = 0
        for other in related:
            out[element.id, 0, count] = other.id
            count += 1
        for k in range(related.size):
            out[element.id, 1, k] = related[k].id


def relation_of(mesh, source, target):
    elements = getattr(mesh, KINDS[source])
    out = np.full((len(elements), 2, 40), -1, np.int32)
    list_related(elements, KINDS[target], out)
    assert (out[:, 0] == out[:, 1]).all()
    return [row[row >= 0].tolist() for row in out[:, 0]]


def all_pairs(elements):
    return list(itertools.product(range(len(elements)), repeat=2))


@pytest.mark.parametrize("shape", SHAPES)
def test_every_relation_from_arrays(shape):
    points, cells = SHAPES[shape]
    cells = np.random.default_rng(1).permuted(cells, axis=1)
    mesh, elements = ti.Mesh.from_arrays(points, cells), elements_of(cells)
    assert relation_of(mesh, len(elements) - 1, 0) == cells.tolist()
    for source, target in all_pairs(elements):
        found = list(map(sorted, relation_of(mesh, source, target)))
        assert found == neighbours(elements, source, target), (source, target)
    assert (mesh.get_position_as_numpy() == points).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_every_relation_from_patches(shape, tmp_path):
    points, cells = SHAPES[shape]
    elements = elements_of(cells)
    data = metadata(points, elements, all_pairs(elements), patches=3)
    (tmp_path / "mesh.json").write_text(json.dumps(data), encoding="utf-8-sig")
    mesh = ti.MeshInstance(ti.Mesh.load_meta(tmp_path / "mesh.json"))
    for source, target in all_pairs(elements):
        assert relation_of(mesh, source, target) == neighbours(elements, source, target)
    assert (mesh.get_position_as_numpy() == points).all()


def test_faces_of_a_cell_look_outwards_from_the_opposite_corner():
    points = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], np.float32)
    mesh = ti.Mesh.from_arrays(points, [[0, 1, 2, 3]])
    corners = relation_of(mesh, 2, 0)
    for opposite, face in enumerate(relation_of(mesh, 3, 2)[0]):
        a, b, c = points[corners[face]]
        assert np.cross(b - a, c - a) @ (points[opposite] - a) < 0
    assert relation_of(mesh, 3, 3) == [[]]


@pytest.mark.parametrize("layout", [ti.Layout.SOA, ti.Layout.AOS])
def test_attributes_scatter_and_have_gradients(layout):
    points, cells = grid_of_triangles(5)
    mesh = ti.Mesh.from_arrays(points, cells)
    members = {"x": ti.math.vec3, "share": ti.f32, "valence": ti.i32}
    mesh.verts.place(members, reorder=True, needs_grad=True, layout=layout)
    mesh.verts.x.from_numpy(mesh.get_position_as_numpy())
    energy = ti.field(ti.f32, (), needs_grad=True)

    @ti.func
    def area(face):
        a, b, c = face.verts
        return (b.x - a.x).cross(c.x - a.x).norm() / 2

    @ti.kernel
    def share_out():
        ti.mesh_local(mesh.verts.share)
        for face in mesh.faces:
            for v in ti.static(face.verts):
                v.share += area(face) / 3
        for v in mesh.verts:
            v.valence = v.edges.size

    @ti.kernel
    def stretch():
        for edge in mesh.edges:
            energy[None] += (edge.verts[0].x - edge.verts[1].x).norm_sqr() / 2

    share_out()
    a, b, c = points[cells].transpose(1, 0, 2)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
    shares = np.bincount(cells.ravel(), np.repeat(areas / 3, 3))
    np.testing.assert_allclose(mesh.verts.share.to_numpy(), shares, rtol=1e-5)
    around = neighbours(elements_of(cells), 0, 0)
    assert mesh.verts.valence.to_numpy().tolist() == list(map(len, around))

    with ti.ad.Tape(energy):
        stretch()
    laplacian = [(points[v] - points[others]).sum(0) for v, others in enumerate(around)]
    np.testing.assert_allclose(mesh.verts.x.grad.to_numpy(), laplacian, atol=1e-5)
    assert mesh.verts.keys == list(members)


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_kernel_follows_the_mesh_that_it_captures(is_cached):
    ti.init(offline_cache=is_cached)

    @ti.kernel
    def corners() -> int:
        total = 0
        for v in mesh.verts:
            total += v.faces.size
        return total

    for n in 3, 4, 3:
        mesh = ti.Mesh.from_arrays(*grid_of_triangles(n))
        assert corners() == 6 * (n - 1) ** 2


def test_patches_and_the_builder():
    points, cells = SHAPES["triangles"]
    data = metadata(points, elements_of(cells), [(2, 0)], patches=3)
    builder = ti.lang.mesh._TriMesh()
    builder.faces.place({"patch": ti.i32, "last": ti.i32}, reorder=True)
    mesh = builder.build(ti.Mesh.generate_meta(data))
    vertex = ti.lang.mesh.MeshElementType.Vertex

    @ti.kernel
    def note():
        for face in mesh.faces:
            face.patch = ti.mesh_patch_idx()
            face.last = mesh.get_relation_access(
                face, vertex, mesh.get_relation_size(face, vertex) - 1
            )

    note()
    assert (mesh.faces.patch.to_numpy() == np.array(data["elements"][2]["g2r_mapping"]) // 6).all()
    assert (mesh.faces.last.to_numpy() == cells.max(axis=1)).all()
    with pytest.raises(RuntimeError, match=r"does not list the edges of its verts.*'VE'"):
        relation_of(mesh, 0, 1)


def test_a_place_past_the_end_of_a_list_is_out_of_range():
    ti.init(debug=True, offline_cache=False)
    mesh = ti.Mesh.from_arrays(*grid_of_triangles(3))

    @ti.kernel
    def total(k: int) -> int:
        found = 0
        for v in mesh.verts:
            found += v.verts[k].id
        return found

    assert total(1) == sum(row[1] for row in neighbours(elements_of(grid_of_triangles(3)[1]), 0, 0))
    with pytest.raises(ti.TaichiAssertionError, match=r"verts.verts"):
        total(2)


def test_mistakes_in_kernels():
    mesh = ti.Mesh.from_arrays(*grid_of_triangles(3))
    mesh.verts.place({"mass": ti.f32})

    @ti.kernel
    def misspelt():
        for v in mesh.verts:
            v.mas = 1

    @ti.kernel
    def no_cells():
        for v in mesh.verts:
            v.mass = v.cells.size

    @ti.kernel
    def unrolled():
        for v in mesh.verts:
            for w in ti.static(v.verts):
                w.mass = 1

    @ti.kernel
    def compared():
        for e in mesh.edges:
            if e.verts[0] != e.verts[1]:
                e.verts[0].mass = 1

    @ti.kernel
    def outside():
        ti.mesh_patch_idx()

    for kernel, words in [
        (misspelt, "did you mean 'mass'"),
        (no_cells, "has no cells, only verts, edges, faces"),
        (unrolled, "differ in length"),
        (compared, r"compare their \.id"),
        (outside, "only in a loop over a mesh"),
    ]:
        with pytest.raises(ti.TaichiCompilationError, match=f"(?s)in {kernel.__name__}.*{words}"):
            kernel()
    for name in "mass", "id", "edges", "place":
        with pytest.raises(ti.TaichiSyntaxError, match=f"'{name}'"):
            mesh.verts.place({"fine": ti.f32, name: ti.f32})
    assert mesh.verts.keys == ["mass"]


@pytest.mark.parametrize(
    ("indices", "error", "words"),
    [
        ([0, 1, 2], ValueError, r"the shape \(3,\)"),
        ([[0, 1, 2], [1, 2, 4]], ValueError, "row 1.*not among the 4 vertices"),
        ([[0, 1, -1]], ValueError, "row 0.*not among"),
        ([[0, 1, 1]], ValueError, "occurs twice"),
        ([[0.0, 1.0, 2.0]], TypeError, "integers"),
    ],
)
def test_bad_indices(indices, error, words):
    with pytest.raises(error, match=words):
        ti.Mesh.from_arrays(np.zeros((4, 3)), indices)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data.pop("elements"), "lacks 'elements'"),
        (lambda data: data["relations"][0]["offset"].clear(), "VV: 'offset' is too short"),
        (lambda data: data["relations"][0]["value"].insert(0, 999), "VV: a patch uses an element"),
        (lambda data: data["elements"][0]["l2g_mapping"].insert(0, -1), "verts: 'l2g_mapping'"),
        (lambda data: data["elements"][1].update(num=99), "edges: each must be owned"),
    ],
)
def test_damaged_metadata(damage, words):
    points, cells = grid_of_triangles(3)
    data = metadata(points, elements_of(cells), [(0, 0)], patches=2)
    damage(data)
    with pytest.raises(ValueError, match=words):
        ti.Mesh.generate_meta(data)
