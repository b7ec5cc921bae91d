"""PLY and VTK files, as other programs' readers see them."""

from xml.etree import ElementTree

import numpy as np
import pytest
from plyfile import PlyData

import liangyi as ti


@pytest.mark.parametrize("form", ["", "_ascii"])
@pytest.mark.parametrize(("face_type", "corners"), [("tri", 3), ("quad", 4)])
def test_ply_keeps_every_property_exactly(form, face_type, corners, tmp_path):
    rng = np.random.default_rng(2)
    floats = rng.normal(size=(13, 5)).astype(np.float32)
    doubles, faces = rng.normal(size=(5, 2)), rng.integers(0, 5, (2, corners))
    writer = ti.tools.PLYWriter(5, 2, face_type, comment="two\nend_header")
    writer.add_vertex_pos(*floats[3:6])
    writer.add_vertex_pos(*floats[:3])
    writer.add_vertex_normal(*floats[3:6])
    writer.add_vertex_vel(*floats[6:9])
    writer.add_vertex_color(*floats[9:12])
    writer.add_vertex_alpha(floats[12])
    writer.add_vertex_id()
    writer.add_vertex_piece(np.arange(5) - 2)
    writer.add_vertex_channel("uv", "double", doubles)
    writer.add_faces(faces.ravel())
    writer.add_face_id()
    writer.add_face_piece([7, 8])
    writer.add_face_channel("flag", "uint", np.array([1, 2**32 - 1]))
    getattr(writer, f"export_frame{form}")(12, tmp_path / "mesh.ply")

    mesh = PlyData.read(tmp_path / "mesh_000012.ply")
    assert mesh.text == bool(form)
    assert mesh.comments == ["two", "end_header"]
    vertices = mesh["vertex"].data
    names = "x y z nx ny nz vx vy vz red green blue Alpha id piece uv_1 uv_2"
    assert " ".join(vertices.dtype.names) == names
    expected = [*floats, range(5), range(-2, 3), *doubles.T]
    np.testing.assert_array_equal([vertices[name] for name in names.split()], expected)
    assert [(list(corners), *rest) for corners, *rest in mesh["face"].data] == [
        (list(faces[0]), 0, 7, 1),
        (list(faces[1]), 1, 8, 2**32 - 1),
    ]


def test_ply_of_points_from_fields(tmp_path):
    ti.init()
    height = ti.field(ti.f32, 3)
    height.fill(2)
    writer = ti.tools.PLYWriter(3)
    writer.add_vertex_pos(height, height, height)
    writer.add_vertex_rgba(*np.eye(4, 3))
    writer.export(tmp_path / "a.ply")
    (vertices,) = PlyData.read(tmp_path / "a.ply").elements
    assert vertices.data[1].tolist() == (2, 2, 2, 0, 1, 0, 0)


def test_ply_takes_sized_types_grids_and_a_channel_anew(tmp_path):
    writer = ti.tools.PLYWriter(4)
    writer.add_vertex_pos(*np.zeros((3, 4)))
    writer.add_vertex_channel("uv", "float32", np.ones((4, 3)))
    writer.add_vertex_channel("uv", "uint8", np.arange(8).reshape(2, 2, 2) + 248.5)
    writer.export(tmp_path / "a.ply")
    rows = PlyData.read(tmp_path / "a.ply")["vertex"].data.tolist()
    assert [row[3:] for row in rows] == [(248, 249), (250, 251), (252, 253), (254, 255)]


@pytest.mark.parametrize(
    ("key", "data_type", "data", "complaint"),
    [
        ("heat", "uchar", [1, 300], "holds 300, which does not fit the PLY type 'uchar'"),
        ("heat", "uint", [1, -1], "holds -1"),
        ("heat", "int", [np.nan, 0], "holds nan"),
        ("heat", "int", np.float32([0, 2**31]), "holds 2147483648"),
        ("heat", "float", [1e300, 0], r"holds 1e\+300"),
        ("heat", "float", np.ones((3, 2)), r"a row for each vertex.*\(3, 2\)"),
        ("uv_2", "float", [1, 2], "would replace the property 'uv_2'"),
    ],
)
def test_a_ply_channel_that_would_be_changed_is_refused(key, data_type, data, complaint):
    writer = ti.tools.PLYWriter(2)
    writer.add_vertex_channel("uv", "float", np.eye(2))
    with pytest.raises(ValueError, match=complaint):
        writer.add_vertex_channel(key, data_type, data)


@pytest.mark.parametrize("data", [[0.1, 1e300], [-(2**31), 7]])
def test_a_ply_channel_of_an_unknown_type_keeps_its_values(data, tmp_path):
    writer = ti.tools.PLYWriter(2)
    writer.add_vertex_pos(*np.zeros((3, 2)))
    with pytest.warns(UserWarning, match="'quad' is none of char, uchar"):
        writer.add_vertex_channel("mass", "quad", data)
    writer.export(tmp_path / "a.ply")
    assert PlyData.read(tmp_path / "a.ply")["vertex"]["mass"].tolist() == data


def test_ply_mistakes(tmp_path):
    with pytest.raises(AssertionError, match="transpose"):
        ti.tools.PLYWriter(3, 2).add_faces(np.zeros((3, 2)))
    writer = ti.tools.PLYWriter(3, 1)
    with pytest.raises(AssertionError, match="add_vertex_pos"):
        writer.export(tmp_path / "a.ply")
    with pytest.raises(AssertionError, match=r"'x' needs .* there are 3, but got the shape \(4,\)"):
        writer.add_vertex_pos(*np.ones((3, 4)))
    with pytest.raises(AssertionError, match="one word"):
        writer.add_vertex_channel("a\nelement b", "int", np.ones(3))
    with pytest.raises(AssertionError, match="need 3 indices, but got 4"):
        writer.add_faces(np.arange(4))
    writer.add_vertex_pos(*np.eye(3))
    writer.add_faces([0, 1, 3])
    with pytest.raises(AssertionError, match=r"face 0 has the vertices \[0, 1, 3\]"):
        writer.export(tmp_path / "a.ply")
    assert not list(tmp_path.iterdir())


def test_vtk_has_a_cell_for_each_element_and_its_name_stays_text(tmp_path):
    ti.init()
    field = ti.field(ti.i16, (2, 3))
    field.from_numpy(np.arange(6).reshape(2, 3))
    name = str(tmp_path / "a\"<&>'")
    ti.tools.write_vtk(field, name)
    with open(f"{name}.vtr", "rb") as file:
        head, _, data = file.read().partition(b'<AppendedData encoding="raw">\n_')
    piece = ElementTree.fromstring(head + b"</VTKFile>").find("RectilinearGrid/Piece")
    assert piece.get("Extent") == "0 2 0 3 0 1"
    assert piece.find("CellData/DataArray").get("Name") == "a\"<&>'"
    assert np.frombuffer(data, "<i2", 6, offset=8).tolist() == [0, 3, 1, 4, 2, 5]
    with pytest.raises(ValueError, match="2 or 3 axes"):
        ti.tools.write_vtk(ti.field(ti.f32, 4), name)


def test_vtk_keeps_a_name_with_a_dot(tmp_path):
    for name in "heat.vtr", "dt0.1":
        ti.tools.write_vtk(np.eye(2), tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dt0.1.vtr", "heat.vtr"]


@pytest.mark.interop
def test_vtk_does_not_take_the_entries_of_vectors_for_an_axis(tmp_path):
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOXML import vtkXMLRectilinearGridReader

    ti.init()
    wind = ti.Vector.field(3, ti.f32, (4, 2))
    wind[1, 1] = [1, 2, 3]
    ti.tools.write_vtk(wind, tmp_path / "wind")
    reader = vtkXMLRectilinearGridReader()
    reader.SetFileName(str(tmp_path / "wind.vtr"))
    reader.Update()
    cells = vtk_to_numpy(reader.GetOutput().GetCellData().GetVectors())
    assert (cells.shape, cells[5].tolist()) == ((8, 3), [1, 2, 3])


@pytest.mark.interop
@pytest.mark.parametrize(("shape", "dtype"), [((3, 4), "f4"), ((2, 3, 5), "u1"), ((1, 2, 2), "f2")])
def test_vtk_reads_our_grids(shape, dtype, tmp_path):
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOXML import vtkXMLRectilinearGridReader

    values = np.arange(np.prod(shape), dtype=dtype).reshape(shape)
    ti.tools.write_vtk(values, tmp_path / "grid")
    reader = vtkXMLRectilinearGridReader()
    reader.SetFileName(str(tmp_path / "grid.vtr"))
    reader.Update()
    grid = reader.GetOutput()
    assert grid.GetBounds()[1::2] == (*shape, 1)[:3]
    assert grid.GetNumberOfCells() == values.size
    np.testing.assert_array_equal(vtk_to_numpy(grid.GetCellData().GetScalars()), values.ravel("F"))
