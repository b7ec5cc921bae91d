"""What makes loops over sparse and quantised fields fast, checked in the IR that they become."""

import numpy as np

import liangyi as ti


def two_grids():
    x, y = ti.field(ti.f32), ti.field(ti.f32)
    blocks = ti.root.pointer(ti.ij, 16)
    blocks.dense(ti.ij, 8).place(x)
    blocks.dense(ti.ij, 8).place(y)
    x[20, 23] = 1
    x[20, 24] = 2
    return x, y


def loops_around(compiled, fragment):
    """For each line of the last task that has `fragment`, how many loops it is in."""
    depths, open_loops = [], []
    for line in "\n".join(compiled.lines()).rpartition("range_for")[2].splitlines():
        indent = len(line) - len(line.lstrip())
        open_loops = [outer for outer in open_loops if outer < indent]
        if fragment in line:
            depths.append(len(open_loops))
        if line.split(" = ")[-1].split()[:1] in (["for"], ["while"]):
            open_loops.append(indent)
    return depths


def test_a_stencil_finds_each_neighbouring_block_once_a_block(compiled):
    x, y = two_grids()

    @ti.kernel
    def blur():
        for i, j in x:
            y[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]

    blur()
    assert compiled.loop.lanes == 8
    assert not compiled.remarks("gather", "scatter", "per_lane")
    assert set(loops_around(compiled, "@cells")) == {1}
    assert set(loops_around(compiled, "vread")) == {2}
    assert not loops_around(compiled, "call")
    assert y.to_numpy()[20, 22:26].tolist() == [1, 2, 1, 2]


def test_red_black_smoothing_in_place_keeps_its_lanes(compiled):
    x, _ = two_grids()

    @ti.kernel
    def smooth(phase: ti.i32):
        for i, j in x:
            if (i + j) % 2 == phase:
                x[i, j] = x[i, j - 1] + x[i, j + 1]

    smooth(0)
    assert (compiled.loop.lanes, compiled.loop.tier.name) == (8, "independent")
    assert x.to_numpy()[20, 22:26].tolist() == [1, 1, 1, 0]


def test_a_scatter_goes_to_private_copies(compiled):
    x, y = two_grids()

    @ti.kernel
    def spread():
        for i, j in x:
            y[i, j - 1] += x[i, j]
            y[i + 1, j] += x[i, j]

    spread()
    assert compiled.remarks("private_copy")
    assert not compiled.remarks("atomic", "per_lane")
    np.testing.assert_array_equal(y.to_numpy()[20:22, 22:25], [[1, 2, 0], [0, 1, 2]])


def test_members_of_a_cell_of_its_own_share_one_plain_store(compiled):
    a, b = ti.field(ti.types.quant.int(20)), ti.field(ti.types.quant.fixed(12))
    pack = ti.BitpackedFields(32)
    pack.place(a, b)
    ti.root.dense(ti.i, 64).place(pack)

    @ti.kernel
    def step():
        for i in a:
            a[i] += i
            b[i] = 0.5

    step()
    assert compiled.ops().count("vwrite") == 1
    assert "compare_exchange" not in compiled.ops()
    assert (a[63], b[63]) == (63, 0.5)
