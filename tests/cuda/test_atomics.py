"""How few atomics a scatter makes on CUDA, as the stand-in driver counts them."""

import numpy as np
import pytest

import liangyi as ti

pytestmark = pytest.mark.only_on("cuda")


@pytest.fixture
def atomics(gpu, cuda_stand_in):
    def count(kernel):
        before = cuda_stand_in["atomics"]
        kernel(), ti.sync()
        return cuda_stand_in["atomics"] - before

    return count


@pytest.mark.parametrize("dtype", [ti.f32, ti.i32])
@pytest.mark.parametrize("longest", [1, 2, 5, 40])
def test_neighbours_that_collide_add_once(atomics, dtype, longest):
    lengths = np.random.default_rng(longest).integers(1, longest + 1, 1000)
    cells = np.repeat(np.arange(1000) * 7 % 2000, lengths)[:1000].astype(np.int32)
    cell, grid = ti.field(int, 1000), ti.Vector.field(2, dtype, 2000)
    cell.from_numpy(cells)

    @ti.kernel
    def scatter():
        for p in cell:
            if p % 37 != 5:
                grid[cell[p]] += ti.Vector([1, p])

    p = np.flatnonzero(np.arange(1000) % 37 != 5)
    starts_run = (np.diff(p) > 1) | (np.diff(cells[p]) != 0) | (p[1:] % 32 == 0)
    assert atomics(scatter) == 2 * (1 + starts_run.sum())
    expected = [np.bincount(cells[p], weights, 2000) for weights in (None, p)]
    assert np.array_equal(grid.to_numpy().T, expected)


def test_a_histogram_is_kept_in_shared_memory(atomics, cuda_stand_in):
    values, bins = ti.field(int, 20_000), ti.field(int, 16, offset=-8)
    data = np.random.default_rng(0).integers(-8, 8, 20_000)
    values.from_numpy(data)

    @ti.kernel
    def count():
        for i in values:
            bins[values[i]] += 1

    assert atomics(count) == 16 * cuda_stand_in["last blocks"] < 200
    assert np.array_equal(bins.to_numpy(), np.bincount(data + 8))
    values[77] = 8
    with pytest.raises(ti.TaichiAssertionError, match=r"index \[8\] is out of bounds for 'bins'"):
        atomics(count)


def test_a_node_of_four_numbers_takes_one_atomic_on_sm_90(cuda_stand_in, assembler, python):
    program = """
        import numpy as np
        import liangyi as ti
        ti.init(ti.cuda, enable_fallback=False, print_kernel_asm=True)
        x = ti.Vector.field(3, ti.i32, 50)
        velocity, mass = ti.Vector.field(3, ti.f32), ti.field(ti.f32)
        ti.root.dense(ti.ijk, 16).place(velocity, mass)

        @ti.kernel
        def scatter():
            for p in x:
                base = ti.math.clamp(x[p], 0, 13)
                for offset in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                    velocity[base + offset] += offset * (p + 1.0)
                    mass[base + offset] += 2

        x.from_numpy(np.arange(150).reshape(50, 3) // 12)
        scatter()
        assert mass.to_numpy().sum() == 2 * 27 * 50
        assert (velocity.to_numpy().sum((0, 1, 2)) == 27 * 50 * 51 / 2).all()
    """
    printed = python(program, env={"STAND_IN_CAPABILITY": "90"}).stdout
    assert printed.count("red.global") == printed.count("red.global.add.v4.f32") == 27
    assembler.check([printed[printed.index(".version") :]], ["sm_90"])
