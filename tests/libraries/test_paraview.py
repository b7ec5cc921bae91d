"""Grids, particles, meshes and series, as VTK's own readers see them."""

from xml.etree import ElementTree

import numpy as np
import pytest

import liangyi as ti
from liangyi.tools import VtkSeries, write_vtk, write_vtk_mesh, write_vtk_points


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    ti.init()
    monkeypatch.chdir(tmp_path)


def opened(path):
    from vtkmodules import vtkIOXML

    is_grid = path.endswith(".vtr")
    reader = (
        vtkIOXML.vtkXMLRectilinearGridReader if is_grid else vtkIOXML.vtkXMLUnstructuredGridReader
    )()
    errors = []
    reader.AddObserver("ErrorEvent", lambda *_: errors.append(path))
    reader.SetFileName(path)
    reader.Update()
    assert errors == []
    return reader.GetOutput()


def numbers(array):
    from vtkmodules.util.numpy_support import vtk_to_numpy

    return vtk_to_numpy(array)


@pytest.mark.interop
@pytest.mark.parametrize("at_points", [False, True])
def test_several_fields_on_a_grid(at_points):
    members = {"heat": ti.f64, "wind": ti.math.vec2, "stress": ti.math.mat2}
    cells = ti.Struct.field(members, shape=(4, 3), offset=(-1, 0))
    cells[2, 1] = {"heat": 0.1, "wind": [1, 2], "stress": [[1, 2], [3, 4]]}
    name = 'é "<&>" <AppendedData'
    write_vtk({"air": cells, name: np.eye(4, 3, dtype=bool)}, "a", (0.5, 2), (10, 0), at_points)
    grid = opened("a.vtr")
    assert grid.GetBounds()[:4] == ((9.5, 11, 0, 4) if at_points else (9.5, 11.5, 0, 6))
    data = grid.GetPointData() if at_points else grid.GetCellData()
    assert numbers(data.GetArray("air.heat"))[7] == 0.1
    assert numbers(data.GetVectors())[7].tolist() == [1, 2, 0]
    assert numbers(data.GetTensors())[7].tolist() == [1, 2, 0, 3, 4, 0, 0, 0, 0]
    assert np.flatnonzero(numbers(data.GetArray(name))).tolist() == [0, 5, 10]


@pytest.mark.interop
@pytest.mark.parametrize("count", [0, 5])
def test_particles(count):
    places, spins = (
        np.random.default_rng(0).random((count, 2)),
        np.arange(9 * count).reshape(-1, 3, 3),
    )
    write_vtk_points(places, "a.vtu", {"spin": spins, "mass": places[:, 1]})
    cloud = opened("a.vtu")
    assert cloud.GetNumberOfPoints() == cloud.GetNumberOfCells() == count
    if count:
        np.testing.assert_array_equal(
            numbers(cloud.GetPoints().GetData()), np.pad(places, [(0, 0), (0, 1)])
        )
        np.testing.assert_array_equal(
            numbers(cloud.GetPointData().GetTensors()), spins.reshape(-1, 9)
        )
        np.testing.assert_array_equal(numbers(cloud.GetPointData().GetScalars()), places[:, 1])


@pytest.mark.interop
@pytest.mark.parametrize(
    ("width", "given", "kind"),
    [
        (2, None, "Line"),
        (3, None, "Triangle"),
        (4, "tetra", "Tetra"),
        (4, "quad", "Quad"),
        (8, None, "Hexahedron"),
    ],
)
def test_meshes(width, given, kind):
    rng = np.random.default_rng(width)
    vertices, cells = ti.Vector.field(3, float, 9), ti.Vector.field(width, int, 2)
    cells.from_numpy(rng.integers(0, 9, (2, width)))
    vertices[8] = [1, 2, 3]
    write_vtk_mesh(vertices, cells, "a", {"at": vertices}, {"part": np.array([7, 8], "u2")}, given)
    mesh = opened("a.vtu")
    assert mesh.GetCell(1).GetClassName() == f"vtk{kind}" and mesh.GetPoint(8) == (1, 2, 3)
    assert [mesh.GetCell(1).GetPointId(k) for k in range(width)] == cells[1].to_list()
    assert numbers(mesh.GetCellData().GetArray("part")).tolist() == [7, 8]


@pytest.mark.interop
def test_a_resumed_run_continues_its_series():
    def frames():
        listed = ElementTree.parse("out/a&b.pvd").iterfind("Collection/DataSet")
        grids = {float(each.get("timestep")): opened(f"out/{each.get('file')}") for each in listed}
        return {
            time: numbers(grid.GetCellData().GetArray("a&b"))[0] for time, grid in grids.items()
        }

    series = VtkSeries("out/a&b")
    for step in range(4):
        series.add_grid(step / 3, np.full((2, 2), step))
    assert frames() == {0: 0, 1 / 3: 1, 2 / 3: 2, 1: 3}
    VtkSeries("out/a&b.pvd").add_mesh(2 / 3, np.eye(3), [[0, 1, 2]], cell_data={"a&b": [9]})
    assert frames() == {0: 0, 1 / 3: 1, 2 / 3: 9}


def test_a_frame_of_several_parts():
    series = VtkSeries("a")
    for time in 0, 1, 0:
        series.add_grid(time, np.eye(2))
        series.add_points(time, np.eye(3))
    listed = [each.attrib for each in ElementTree.parse("a.pvd").iter("DataSet")]
    assert listed == [
        {"timestep": "0.0", "part": "0", "file": "a_000000.vtr"},
        {"timestep": "0.0", "part": "1", "file": "a_000001.vtu"},
    ]


def test_mistakes_write_nothing(tmp_path):
    points = np.zeros((4, 3))
    for call, complaint in [
        (lambda: write_vtk({"a": np.eye(2), "b": np.eye(3)}, "a"), r"'b' has the shape \(3, 3\)"),
        (lambda: write_vtk({}, "a"), "2 or 3 axes"),
        (lambda: write_vtk(np.eye(2), "a", spacing=0), "spacing"),
        (lambda: write_vtk_points(points, "a", {"m": np.ones(3)}), r"the points have \(4,\)"),
        (lambda: write_vtk_mesh(points, [[0, 1, 2, 3]], "a"), r"\['quad', 'tetra'\]"),
        (lambda: write_vtk_mesh(points, [[0, 1, 4]], "a"), r"cell 0 is \[0, 1, 4\]"),
        (lambda: VtkSeries("a").add_points(np.nan, points), "time nan"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            call()
    assert list(tmp_path.iterdir()) == []
