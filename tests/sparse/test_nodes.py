"""Pointer, bitmasked and dynamic nodes."""

import numpy as np
import pytest

import liangyi as ti
from liangyi import _core
from liangyi._base import programs

Array = ti.types.ndarray()


@pytest.fixture(autouse=True)
def _crowded_threads(monkeypatch):
    monkeypatch.setenv("LIANGYI_ALWAYS_SHARE", "1")
    ti.init(arch=ti.cpu, cpu_max_num_threads=4)


@ti.kernel
def count(cells: ti.template()) -> ti.i32:
    total = 0
    for _ in ti.grouped(cells):
        total += 1
    return total


def blocks_of(node):
    """How many blocks of the first pool are active, and how many have memory."""
    return _core.pool_usage(programs.current(), node._tree)[0][2:4]


def blocked(dtype=ti.i32, blocks=4, size=8, kind="pointer", axes=ti.i):
    x = ti.field(dtype)
    node = getattr(ti.root, kind)(axes, blocks)
    node.dense(axes, size).place(x)
    return x, node


def test_deactivate_all_when_levels_use_different_axes():
    mass = ti.field(ti.i32)
    rows = ti.root.pointer(ti.i, 5)
    rows.bitmasked(ti.j, 6).place(mass)
    mass[1, 4] = 3
    mass[4, 0] = 8
    assert count(mass) == 2
    rows.deactivate_all()
    assert count(mass) == 0

    mass[1, 2] = 5
    expected = np.zeros((5, 6), dtype=np.int32)
    expected[1, 2] = 5
    assert count(mass) == 1
    np.testing.assert_array_equal(mass.to_numpy(), expected)


@pytest.mark.parametrize(("kind", "afterwards"), [("pointer", 0), ("bitmasked", 7)])
def test_node_operations_and_accesses_keep_their_order(kind, afterwards):
    x, node = blocked(kind=kind)

    @ti.kernel
    def story() -> ti.types.vector(6, ti.i32):
        before = ti.is_active(node, 1)
        x[9] = 7
        during = ti.is_active(node, [1])
        held = x[9]
        ti.deactivate(node, 1)
        after, left = ti.is_active(node, ti.Vector([1])), x[9]
        ti.activate(node, 1)
        return [before, during, held, after, left, x[9]]

    assert list(story()) == [0, 1, 7, 0, afterwards, afterwards]
    assert (count(x), count(node)) == (8, 1)


def test_many_threads_activate_each_block_once():
    x = ti.Vector.field(2, ti.f32)
    top = ti.root.pointer(ti.ij, 3)
    top.pointer(ti.ij, 5).dense(ti.ij, (2, 3)).place(x)
    points = np.random.default_rng(0).integers(0, (30, 40), (50_000, 2), dtype=np.int32)

    @ti.kernel
    def scatter(points: Array):
        for k in range(points.shape[0]):
            x[points[k, 0], points[k, 1]] += ti.Vector([1.0, 2.0])

    expected = np.zeros((30, 45))
    np.add.at(expected, tuple(points.T), 1)
    for _ in range(20):
        top.deactivate_all()
        scatter(points)
        np.testing.assert_array_equal(x.to_numpy(), expected[..., None] * [1, 2])
        assert (count(top), count(x.parent(2))) == (9, 15 * 14)


def test_extremes_scatter_into_a_pool():
    x, _ = blocked(blocks=50)

    @ti.kernel
    def largest():
        for k in range(20_000):
            ti.atomic_max(x[k % 300], k)

    largest()
    np.testing.assert_array_equal(
        x.to_numpy()[:300], [k + (19_999 - k) // 300 * 300 for k in range(300)]
    )


@pytest.mark.parametrize("size", [1, 8])
@pytest.mark.parametrize("kind", ["pointer", "bitmasked"])
def test_blocks_that_a_loop_activates_are_not_visited(kind, size):
    x, node = blocked(blocks=16, size=size, kind=kind)

    @ti.kernel
    def grow():
        for i in x:
            x[i + size] = 1
        for i in x:
            x[i + size] = 1

    x[0] = 1
    grow()
    assert count(node) == 3


def test_a_loop_may_deactivate_its_own_cells():
    x = ti.field(ti.i32)
    leaf = ti.root.pointer(ti.i, 40).bitmasked(ti.i, 25)
    leaf.place(x)

    @ti.kernel
    def thin():
        for i in range(1000):
            x[i] = i
        for i in x:
            if x[i] % 3:
                ti.deactivate(leaf, i)
        for b in leaf.parent():
            if b >= 20:
                ti.deactivate(leaf.parent(), b)

    thin()
    assert count(x) == len(range(0, 500, 3))
    assert blocks_of(leaf) == (20, 40)


def test_a_serial_loop_visits_active_cells_in_order():
    x, _ = blocked(size=2)
    x[7] = x[2] = 1

    @ti.kernel
    def digits() -> ti.i32:
        number = 0
        ti.loop_config(serialize=True)
        for i in x:
            if i == 7:
                break
            number = 10 * number + i
        return number

    assert digits() == 236


def test_stencils_may_step_over_the_edge():
    x, node = blocked(blocks=3, size=4, axes=ti.ij)

    @ti.kernel
    def wander() -> ti.i32:
        total = 0
        for i, j in ti.ndrange((-40, 40), (-40, 40)):
            total += x[i * 1000, j]
        for i, j in x:
            total += x[i - 1, j + 1] + x[i + 5, j - 9]
        return total

    x[0, 0] = x[11, 11] = 0
    assert wander() == 0
    assert count(node) == 2


def test_fill_reaches_only_active_cells_but_copy_from_reaches_all():
    x, node = blocked(ti.f64, blocks=3, size=2)
    x[2] = 1
    x.fill(0.1)
    assert x.to_numpy(np.float32).tolist() == np.float32([0, 0, 0.1, 0.1, 0, 0]).tolist()
    source = ti.field(ti.i32, 6)
    source.fill(4)
    x.copy_from(source)
    assert x.to_numpy().tolist() == [4] * 6
    ti.deactivate_all_snodes()
    assert count(node) == 0
    with pytest.raises(ValueError, match="sparse"):
        x.to_numpy(copy=False)
    with pytest.raises(AssertionError, match="out of range"):
        x[6] = 1


@pytest.mark.parametrize("kind", ["pointer", "bitmasked"])
def test_from_numpy_stores_all_and_activates_only_what_it_must(kind):
    cells = ti.Struct.field({"n": ti.i32, "v": ti.math.vec2})
    node = getattr(ti.root, kind)(ti.i, 5)
    node.dense(ti.i, 2).place(cells, offset=-4)
    cells[-4].n = cells[0].n = 7
    node.deactivate_all()  # A bitmasked cell keeps its 7.
    cells[2].v = [8, 9]
    given = {"n": np.zeros(10, np.int32), "v": np.zeros((10, 2), np.float32)}
    given["n"][5], given["v"][1, 1] = 3, np.nan
    cells.from_numpy(given)
    np.testing.assert_equal(cells.to_numpy(), given)
    assert (cells[-4].n, cells[0].n, count(node)) == (0, 0, 3)


def test_from_numpy_lengthens_lists():
    x = ti.field(ti.i32)
    ti.root.dense(ti.i, 2).dynamic(ti.j, 40, 8).place(x)
    given = np.zeros((2, 40), np.int32)
    given[0, :3], given[1, 20] = (1, 0, 2), 5
    x.from_numpy(given)
    np.testing.assert_array_equal(x.to_numpy(), given)
    assert count(x) == 3 + 21


@pytest.mark.parametrize(("kind", "visited"), [("dense", range(-8, 8)), ("pointer", range(-4, 0))])
def test_a_loop_over_the_node_of_a_field_has_its_offset(kind, visited):
    x = ti.field(ti.i32)
    getattr(ti.root, kind)(ti.i, 4).dense(ti.i, 4).place(x, offset=-8)
    x[-3] = 0

    @ti.kernel
    def number(node: ti.template()):
        for i in node:
            x[i] += 100 + i

    number(x.snode)
    number(x.parent(0))
    assert x.to_numpy().tolist() == [2 * (100 + i) * (i in visited) for i in range(-8, 8)]


def test_elements_of_vectors_and_structs_are_live_views():
    cells = ti.sparse.grid({"v": ti.math.vec2, "n": ti.i8}, shape=(4, 5))
    cells[1, 2].v[1] = 3
    cells[3, 4] = {"v": [1, 2], "n": -5}
    assert (cells[1, 2].v.to_list(), cells[3, 4].n, cells[0, 0].n) == ([0, 3], -5, 0)
    assert ti.sparse.usage(cells) == 2 / 20


def test_no_activate_leaves_cells_inactive():
    x = ti.field(ti.i32)
    top = ti.root.pointer(ti.i, 2)
    leaf = top.bitmasked(ti.i, 4)
    leaf.place(x)

    @ti.kernel
    def write():
        ti.no_activate(top, leaf)
        for i in range(8):
            x[i] = 9

    x[0] = 1
    write()
    assert (count(x), [x[i] for i in range(8)]) == (1, [9] * 4 + [0] * 4)


def test_rescale_index_and_addresses():
    x, node = blocked(blocks=(4, 2), size=(8, 3), axes=ti.ij)
    assert ti.rescale_index(x, node, [17, 4]).to_list() == [2, 1]

    @ti.kernel
    def look() -> ti.types.vector(3, ti.i32):
        x[17, 4] = 1
        index = ti.rescale_index(node, x, ti.Vector([2, 1]))
        return [index[0], index[1], ti.i32(ti.get_addr(x, [18, 5]) - ti.get_addr(x, [17, 4]))]

    assert list(look()) == [16, 3, 16]


@pytest.mark.parametrize(("lists", "longest", "chunk"), [(7, 5000, 4), (40_000, 1 << 20, 32)])
def test_threads_append_to_lists(lists, longest, chunk):
    items = ti.Struct.field({"key": ti.i32, "pair": ti.math.ivec2})
    node = ti.root.dense(ti.i, lists).dynamic(ti.j, longest, chunk)
    node.place(items)
    sums = np.zeros((7, 2), np.int32)

    @ti.kernel
    def refill(n: ti.i32, sums: Array):
        for i in range(7):
            items[i].deactivate()
        for k in range(n):
            items[k % 7].append(ti.Struct(key=k, pair=ti.Vector([k, -k])))
        for i, j in items:
            sums[i, 0] += items[i, j].key
        for i in range(7):
            for j in range(items[i].length()):
                sums[i, 1] += items[i, j].pair[1]

    for n in (21_000, 50, 0, 3000):
        sums[:] = 0
        refill(n, sums)
        expected = [sum(range(i, n, 7)) for i in range(7)]
        np.testing.assert_array_equal(sums, np.outer(expected, [1, -1]))
        assert (count(node), items.key[0, n // 7 + 1]) == (n, 0)


def test_a_store_lengthens_a_list():
    x = ti.field(ti.i32)
    ti.root.dynamic(ti.i, 100, 8).place(x)

    @ti.kernel
    def push() -> ti.types.vector(2, ti.i32):
        return [x.append(4), ti.length(x.parent(), [])]

    x[40] = 1
    assert list(push()) == [41, 42]
    assert (count(x), x.to_numpy().sum()) == (42, 5)


def test_overfilling_a_list_is_an_error_that_corrupts_nothing():
    x = ti.field(ti.i32, name="bins")
    ti.root.dense(ti.i, 2).dynamic(ti.j, 10).place(x)

    @ti.kernel
    def overfill():
        for _ in range(5000):
            x[0].append(1)

    @ti.kernel
    def overshoot(j: ti.i32):
        x[0, j] = 5

    with pytest.raises(AssertionError, match=r"dynamic\(j, 10\) above 'bins'.*length of 10"):
        overfill(), ti.sync()
    with pytest.raises(AssertionError, match=r"index \[0, 10\] .* 'x' of shape \(2, 10\)"):
        overshoot(10), ti.sync()
    assert x.to_numpy().tolist() == [[1] * 10, [0] * 10]


def test_an_exhausted_pool_is_an_error_that_corrupts_nothing():
    x, node = blocked(blocks=3, size=1 << 20)

    @ti.kernel
    def churn():
        ti.loop_config(serialize=True)
        for _ in range(100):
            x[5] = 1
            ti.deactivate(node, 0)

    x[1 << 20] = 8
    with pytest.raises(AssertionError, match=r"pointer\(i, 3\).*blocks of its pool"):
        churn(), ti.sync()
    x[6] = 2
    assert (x[5], x[6], x[1 << 20], x[2 << 20], count(node)) == (0, 2, 8, 0, 2)


def test_rounds_of_activating_and_clearing_do_not_grow():
    x, node = blocked(blocks=100_000)

    @ti.kernel
    def activate(start: ti.i32):
        for k in range(10):
            x[8 * (start + k)] += 1

    @ti.kernel
    def release():
        for b in node:
            ti.deactivate(node, b)

    for round_number in range(10_000):
        activate(10 * round_number)
        release() if round_number % 100 else node.deactivate_all()
    assert blocks_of(node) == (0, 10)


def test_memory_follows_the_active_blocks(python):
    output = python("""
        import numpy as np
        import liangyi as ti

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096

        ti.init(arch=ti.cpu)
        x = ti.field(ti.f32, name="x")
        ti.root.pointer(ti.ij, 2048).dense(ti.ij, 32).place(x)
        blocks = np.random.default_rng(0).choice(2048**2, 4194, replace=False).astype(np.int32)

        @ti.kernel
        def fill(blocks: ti.types.ndarray()):
            for k in blocks:
                x[blocks[k] // 2048 * 32, blocks[k] % 2048 * 32] = 1
            for i, j in x:
                x[i, j] = 2

        fill(blocks[:2])
        before = resident()
        fill(blocks)
        print(resident() - before)
        ti.profiler.print_memory_profiler_info()
    """).stdout
    payload, table = 4194 * 32 * 32 * 4, 2048**2 * 4
    assert 0.8 * payload < int(output.splitlines()[-3]) < 2 * payload + table
    assert "pointer(ij, (2048, 2048)) above 'x'" in output
    assert "4,194 blocks" in output


def test_pools_take_address_space_as_they_grow(python):
    python("""
        import resource
        import pytest
        import liangyi as ti

        def address_space():
            return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()

        def sparse():
            x = ti.field(ti.i32)
            top = ti.root.pointer(ti.ijk, 32)
            top.pointer(ti.ijk, 8).bitmasked(ti.ijk, 2).dense(ti.ijk, 4).place(x)
            return x, top

        @ti.kernel
        def deposit(x: ti.template(), blocks: ti.i32) -> ti.i32:
            for k in range(3 * blocks):
                b = k % blocks
                x[b // 65536 * 8, b // 256 % 256 * 8, b % 256 * 8] += 1
            total = 0
            for I in ti.grouped(x):
                total += x[I]
            return total

        ti.init(arch=ti.cpu, cpu_max_num_threads=2)
        limit = address_space() + (600 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, -1))
        x, top = sparse()
        assert deposit(x, 5000) == 15_000
        others = [sparse()[0] for _ in range(5)]
        for other in others:
            other[1, 2, 3] = 5
        assert deposit(x, 30_000) == 15_000 + 90_000  # 60 MB.
        with pytest.raises(AssertionError, match="blocks of its pool.*ulimit -v"):
            deposit(x, 1_000_000)
        resource.setrlimit(resource.RLIMIT_AS, (limit + (200 << 20), -1))  # Python needs some too.
        top.deactivate_all()
        assert deposit(x, 1000) == 3000
        assert [other[1, 2, 3] for other in others] == [5] * 5
    """)


def test_a_destroyed_tree_is_refused():
    builder = ti.FieldsBuilder()
    x = ti.field(ti.i32)
    node = builder.pointer(ti.i, 4)
    node.place(x)
    tree = builder.finalize()
    x[1] = 1
    builder.deactivate_all()
    assert count(x) == 0
    tree.destroy()
    for use in (node.deactivate_all, lambda: count(node), lambda: x[1]):
        with pytest.raises(Exception, match="freed"):
            use()


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: ti.root.dense(ti.i, 2).dynamic(ti.i, 4), "must come after"),
        (lambda: ti.root.dynamic(ti.ij, 4), "one axis"),
        (lambda: ti.root.dynamic(ti.i, 4).dense(ti.j, 2), "only fields"),
        (lambda: ti.root.dynamic(ti.i, 4, 0), "chunk_size"),
        (lambda: ti.root.pointer(ti.i, 1 << 20).dense(ti.i, 1 << 20), "32-bit"),
    ],
)
def test_bad_trees_are_refused(build, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        build()


def test_operations_on_the_wrong_node_are_refused():
    x, node = blocked()
    items = ti.field(ti.i32)
    ti.root.dynamic(ti.i, 4).place(items)

    @ti.kernel
    def attempt(which: ti.template()):
        if ti.static(which == 0):
            ti.is_active(x.parent(), 0)
        elif ti.static(which == 1):
            ti.append(node, [], 1)
        elif ti.static(which == 2):
            ti.activate(x, 0)
        else:
            items.append([1, 2])

    complaints = ["pointer or bitmasked", "a dynamic node", r"its parent\(\)", "append got 2"]
    for which, complaint in enumerate(complaints):
        with pytest.raises(ti.TaichiTypeError, match=complaint):
            attempt(which)
