"""`ti.checkpoint`: a resumed run has the bits of an unbroken one, and a failure loses nothing."""

import collections
import dataclasses
import enum
import json
import os
import pickle
import random
import tracemalloc
import types
import zipfile

import numpy as np
import pytest

import liangyi as ti
from liangyi.checkpoint import CheckpointError, _cells, _reader, load, read, save


@pytest.fixture
def path(tmp_path):
    ti.init()
    return tmp_path / "state.npz"


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(_reader, "PIECE_BYTES", 40)
    monkeypatch.setattr(_cells, "_MOST_CELLS", 7)


def dense_containers():
    tiled, mixed = ti.Vector.field(2, ti.f32), ti.Vector.field(2, [ti.i8, ti.f64], (6, 10))
    ti.root.dense(ti.ij, (3, 2)).dense(ti.ij, (2, 5)).place(tiled, offset=(-1, 4))
    return {
        "tiled": tiled,
        "mixed": mixed,
        "columns": ti.Matrix.field(2, 3, ti.f16, (4, 5), order="ji", layout=ti.Layout.SOA),
        "one": ti.field(ti.u64, ()),
        "flags": ti.field(ti.u1, 50),
        "grains": ti.Struct.field({"at": ti.math.vec2, "kind": ti.u8}, shape=9),
        "array": ti.Vector.ndarray(3, ti.f64, (2, 3)),
        "records": ti.ndarray(ti.types.struct(a=ti.i16, b=ti.f32), 5),
    }


def leaves(containers):
    parts = [containers["mixed"].get_scalar_field(k) for k in range(2)]
    return parts + [
        x for name, each in containers.items() if name != "mixed" for x in each._leaves()
    ]


def test_dense_layouts_keep_every_bit_and_numpy_opens_them(path, small_pieces):
    rng, saved, loaded = np.random.default_rng(0), dense_containers(), dense_containers()
    for leaf in leaves(saved):
        like = leaf.to_numpy()
        noise = rng.integers(0, 2 if like.dtype == bool else 256, like.nbytes, np.uint8)
        leaf.from_numpy(noise.view(like.dtype).reshape(like.shape))
    save(path, **saved)
    assert load(path, **loaded) == {}
    for before, after in zip(leaves(saved), leaves(loaded), strict=True):
        assert before.to_numpy().tobytes() == after.to_numpy().tobytes()
    with np.load(path) as opened:
        np.testing.assert_array_equal(opened["columns"], saved["columns"].to_numpy())
        np.testing.assert_array_equal(opened["grains.at"], saved["grains"].at.to_numpy())
        assert json.loads(opened["liangyi.json"])["format"] == 3
    flat = ti.Vector.field(2, ti.f32, (6, 10), offset=(-1, 4))
    load(path, tiled=flat)
    np.testing.assert_array_equal(flat.to_numpy(), saved["tiled"].to_numpy())


def test_plain_values_come_back_with_their_types(path):
    values = {
        "path": [1, -(10**30), 0.1, -0.0, float("inf"), None, True, "é\0\ud800", 1 + 2j],
        "../a/b@c": np.arange(6, dtype=">i2").reshape(2, 3).astype("i2").T,
        "nested": {1: (np.float32(0.1), {"array": np.zeros(0), "more": np.ones(())}), "set": {4}},
        "queue": collections.deque([1], 3),
    }
    save(path, **values, gravity=ti.Vector([0.0, -9.8]))
    got = load(path)
    assert got.pop("gravity").to_list() == [0, -9.8]
    assert repr(got) == repr(values)
    assert not any("/" in name for name in zipfile.ZipFile(path).namelist())
    with pytest.raises(TypeError, match="cannot hold the object in 'odd'"):
        save(path, odd=[object()])


def test_numbers_beside_fields_and_functions(path):
    def make(number):
        state = {"time": number, "report": print}
        return types.SimpleNamespace(state=state, pair=(number, ti.field(int, 2), [number, abs]))

    first, second = make(1), make(2)
    first.pair[1][0] = 3
    save(path, run=first)
    assert load(path, run=second) == {}
    assert second.state == {"time": 1, "report": print}
    assert (second.pair[0], second.pair[1][0], second.pair[2]) == (1, 3, [1, abs])


class Phase(enum.Enum):
    FILLING, DRAINING = range(2)


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    gain: float


@ti.data_oriented
class Simulation:
    """Its sums depend on the order of its blocks, which come and go at random."""

    unsaved_attributes = ("note",)

    def __init__(self, gain):
        self.mass, self.wind = ti.field(ti.f32), ti.Vector.field(2, ti.f32)
        self.listed, self.coarse = ti.field(ti.f32), ti.field(ti.f32)
        self.blocks = ti.root.bitmasked(ti.i, 2).pointer(ti.ij, (6, 10))
        self.flags = self.blocks.bitmasked(ti.ij, 4)
        self.flags.place(self.mass, self.wind, offset=(0, 0))
        self.blocks.place(self.coarse)
        self.blocks.dynamic(ti.k, 300).place(self.listed)
        self.sum = ti.field(ti.types.quant.fixed(32, max_value=64))
        self.pair = ti.Vector.field(2, ti.types.quant.float(5, 9))
        word = ti.BitpackedFields(64)
        word.place(self.sum)
        word.place(self.pair, shared_exponent=True)
        ti.root.dense(ti.i, 8).place(word)
        self.buffers = [ti.field(ti.f32, 8), ti.field(ti.f32, 8)]
        self.time, self.phase, self.settings = np.float32(0), Phase.FILLING, Settings(gain)
        self.generators = np.random.default_rng(1), np.random.RandomState(2)
        self.python_random, self.history = random.Random(3), []
        self.itself, self.log, self.note = self, print, gain

    @ti.kernel
    def advance(self, kick: float) -> float:
        for _ in range(60):
            i, j = int(ti.random() * 48), int(ti.random() * 40)
            self.mass[i, j] += ti.random() * kick * self.settings.gain
            self.listed[i // 4, j // 4].append(ti.random())
        for i, j in self.blocks:
            self.coarse[i, j] += 1
            if ti.random() < 0.2:
                ti.deactivate(self.blocks, [i, j])
        total = 0.0
        for i, j in self.mass:
            total += self.mass[i, j] + self.wind[i, j].y
            self.wind[i, j] += [1, self.mass[i, j]]
            if ti.random() < 0.3:
                ti.deactivate(self.flags, [i, j])
        for i, j, k in self.listed:
            total += self.listed[i, j, k] * self.coarse[i, j]
        for i in self.sum:
            self.sum[i] += ti.random() * (1 if self.time < 2 else 1e-6)
            self.pair[i][i % 2] += ti.random() * 10.0 ** (2 - i)
            self.buffers[1][i] = self.buffers[0][i] / 2 + total + self.pair[i].sum()
        return total

    def step(self):
        kick = sum(each.random() for each in (*self.generators, self.python_random))
        self.history.append(self.advance(kick + self.phase.value))
        self.buffers.reverse()
        self.time += np.float32(0.7)
        self.phase, self.latest = Phase.DRAINING, kick


def test_a_resumed_run_has_the_bits_of_an_unbroken_one(tmp_path, small_pieces):
    def run(steps, gain=2.0):
        ti.init(deterministic=True)
        simulation = Simulation(gain)
        for _ in range(steps):
            simulation.step()
        return simulation

    def finish(simulation, name):
        for _ in range(6):
            simulation.step()
        simulation.note = None
        save(tmp_path / name, sim=simulation)
        return (tmp_path / name).read_bytes()

    expected = finish(run(5), "unbroken")
    saving = run(5)
    save(tmp_path / "middle", sim=saving, step=5)
    arrays = read(tmp_path / "middle")
    assert finish(saving, "saving") == expected
    for steps in 0, 9:
        resumed = run(steps, gain=3.0)
        assert load(tmp_path / "middle", sim=resumed) == {"step": 5}
        assert (resumed.phase, resumed.note) == (Phase.DRAINING, 3.0)
        assert finish(resumed, "resumed") == expected
    again = run(5)
    for name in "coarse", "listed", "sum", "pair":
        np.testing.assert_array_equal(arrays[f"sim.{name}"], getattr(again, name).to_numpy())


def test_cells_under_an_inactive_flag_and_fields_that_are_not_loaded(path):
    x, other, items = ti.field(ti.i32), ti.field(ti.i32), ti.field(ti.i32)
    alive = ti.field(ti.types.quant.int(1, signed=False))
    flags = ti.root.bitmasked(ti.j, 2)
    blocks = flags.pointer(ti.ij, (10**4, 2))
    blocks.dense(ti.ij, 2).place(x, other, offset=(-8, 8))
    ti.root.dynamic(ti.i, 99).place(items)
    ti.root.pointer(ti.i, 4).quant_array(ti.i, 32, 32).place(alive)

    @ti.kernel
    def hide():
        ti.deactivate(flags, 1)

    @ti.kernel
    def count() -> int:
        total = 100 * items.length()
        for _i, _j in x:
            total += 1
        return total

    x[-8, 8], x[5, 15], items[2], alive[70] = 1, 2, 3, 1
    hide()
    save(path, x=x, items=items, alive=alive)
    assert path.stat().st_size < 8000
    x[5, 15], x[900, 8], other[-8, 9], items[50], alive[71], alive[3] = 7, 7, 7, 7, 1, 1
    load(path, x=x, items=items, alive=alive)
    assert (count(), x[5, 15], x[900, 8], other[-8, 9], items[50]) == (304, 2, 0, 7, 0)
    assert np.flatnonzero(alive.to_numpy()).tolist() == [70]


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(k, marks=pytest.mark.long) for k in range(3, 40))]
)
def test_random_sparse_layouts(seed, path, small_pieces):
    rng = np.random.default_rng(seed)
    node, nodes, x = ti.root, [], ti.field(ti.i32)
    for kind in rng.choice(["dense", "pointer", "bitmasked"], rng.integers(1, 5)):
        axes = rng.choice(3, rng.integers(1, 4), replace=False)
        node = getattr(node, kind)(ti.axes(*sorted(axes)), rng.integers(1, 4, len(axes)))
        nodes += [node] * (kind != "dense")
    node = node.dynamic(ti.l, 20) if rng.random() < 0.4 else node
    offset = rng.integers(-3, 3, len(node.shape)) * (node._kind.name != "dynamic")
    node.place(x, offset=tuple(offset))

    @ti.kernel
    def disturb():
        for _ in range(12):
            cell = ti.Vector([int(ti.random() * extent) for extent in x.shape])
            x[cell + ti.Vector(offset.tolist())] = ti.random(ti.i32) | 1
        for each in ti.static(nodes):
            for cell in ti.grouped(each):
                if ti.random() < 0.2:
                    ti.deactivate(each, cell)

    @ti.kernel
    def digest() -> int:
        total = 0
        for each in ti.static([x, *nodes]):
            for cell in ti.grouped(each):
                total += (cell * 7 + 1).norm_sqr()
        return total

    def future():
        states = []
        for _ in range(4):
            states.append((digest(), x.to_numpy().tolist()))
            disturb()
        return states

    future()
    save(path, x=x)
    expected = future()
    load(path, x=x)
    assert future() == expected


def test_the_libraries_objects_resume(path):
    @ti.data_oriented
    class Scene:
        def __init__(self, seed):
            rng = np.random.default_rng(seed)
            self.x = ti.Vector.field(3, float, 60)
            self.x.from_numpy(rng.random((60, 3)))
            self.grid = ti.geometry.PointGrid(self.x, 0.3)
            self.mesh = ti.geometry.TriangleMesh(self.x, rng.integers(0, 60, (90, 3)))
            self.poisson = ti.linalg.Poisson(rng.integers(0, 3, (12, 12)))

        @ti.kernel
        def probe(self) -> float:
            total = self.mesh.signed_distance(ti.math.vec3(0.5)) + ti.random()
            for j in self.grid.neighbours(ti.math.vec3(0.5)):
                total += j
            return total

        def answers(self):
            x = np.zeros((12, 12), "f4")
            self.poisson.solve(np.ones((12, 12), "f4"), x)
            return self.probe(), x.tolist()

    first, second = Scene(0), Scene(1)
    save(path, scene=first)
    expected = first.answers()
    assert second.answers()[1] != expected[1]
    load(path, scene=second)
    assert second.answers() == expected
    vars(first).update(pickle.loads(pickle.dumps(vars(second))))
    assert first.answers()[1] == expected[1]


def test_a_file_that_does_not_match_names_the_difference_and_changes_nothing(path):
    def sparse(blocks):
        field = ti.field(ti.f32)
        ti.root.pointer(ti.i, blocks).dense(ti.i, 8 // blocks).place(field)
        return field

    def packed(bits):
        pair, word = (
            [ti.field(ti.types.quant.float(5, bits)) for _ in range(2)],
            ti.BitpackedFields(32),
        )
        word.place(*pair, shared_exponent=True)
        ti.root.dense(ti.i, 8).place(word)
        return pair

    class Holder:
        def __init__(self, **attributes):
            vars(self).update(attributes)

    a, b, pair = ti.field(ti.f32, 8), ti.field(ti.f32, 8), packed(9)
    holder = Holder(a=a, step=1)
    save(path, holder=holder, b=b, s=sparse(2), p=pair[0], q=pair[1], more=Holder(x=a, y=b))
    a.fill(7)
    holder.step = 2
    for others, complaint in [
        ({"c": b}, "no array 'c'"),
        ({"b": ti.field(ti.f64, 8)}, r"'b' as float32 of the shape \(8,\), but .* float64"),
        ({"b": ti.Vector.field(2, ti.f32, 8)}, r"but .* \(8, 2\)"),
        ({"b": ti.field(ti.f32, 8, offset=1)}, r"'b' at the offset \[0\], but .* \[1\]"),
        ({"s": b}, r"'s' as pointer \(2,\), but the field is dense"),
        ({"s": sparse(4)}, r"but the field is pointer \(4,\)"),
        ({"p": packed(10)[0]}, "'p' as signed real of 9 bits .* 10 bits"),
        ({"p": pair[0]}, "'p' without the fields that share its exponent"),
        ({"more": Holder(x=a)}, "'more.y', which 'more' lacks"),
        ({"b": a}, "two fields for 'holder.a' and 'b'"),
    ]:
        with pytest.raises(CheckpointError, match=complaint):
            load(path, holder=holder, **others)
    intact, member = path.read_bytes(), zipfile.ZipFile(path).getinfo("b.npy")
    at = intact.index(b"\n", member.header_offset + 100) + 9
    for damaged, complaint in [
        (intact[:at] + b"\1" + intact[at + 1 :], "a block of 'b'"),
        (intact[:-30], "cut short"),
        (b"", "not a checkpoint"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(CheckpointError, match=complaint):
            load(path, holder=holder, b=b)
    np.savez(path, b=np.array([print], object))
    with pytest.raises(CheckpointError, match="not a checkpoint"):
        load(path, b=b)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("liangyi.json", '{"format": 4}')
    with pytest.raises(CheckpointError, match="format 4, but this Liangyi reads 1 to 3"):
        load(path, b=b)
    assert (a.to_numpy() == 7).all() and holder.step == 2
    with pytest.raises(TypeError, match=r"'h\.m'; convert it, or name it in"):
        save(path, h=Holder(m=ti.linalg.SparseMatrix(2)))


@pytest.mark.parametrize("order", ["ij", "ji"])
def test_there_is_no_second_copy(order, path):
    x = ti.field(ti.f32, (4096, 4096), order=order)
    x[4095, 7] = 1
    tracemalloc.start()
    try:
        save(path, x=x)
        x[4095, 7] = 0
        load(path, x=x)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
    assert x[4095, 7] == 1


def test_a_kill_and_a_full_disk_leave_the_last_checkpoint(python, tmp_path):
    source = """
        import atexit, os, resource, signal, sys
        import liangyi as ti

        ti.init()
        x = ti.field(int, 1 << 21)
        x.fill(int(sys.argv[1]))
        if sys.argv[1] == "2":
            resource.setrlimit(resource.RLIMIT_FSIZE, (5 << 20, 5 << 20))
        if sys.argv[1] == "3":
            os.posix_fadvise = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        if sys.argv[1] == "4":
            atexit.register(ti.checkpoint.save, "state", x=x)
        else:
            ti.checkpoint.save("state", x=x)
    """

    def run(value):
        done = python(source, "program.py", str(value), check=False)
        return (
            done,
            np.unique(read(tmp_path / "state")["x"]).tolist(),
            len(list(tmp_path.glob(".*"))),
        )

    assert run(1)[1:] == ([1], 0)
    os.link(tmp_path / "state", tmp_path / "backup")
    done, *state = run(2)
    assert "File too large" in done.stderr and state == [[1], 0]
    assert run(3)[1:] == ([1], 1)
    assert run(4)[1:] == ([4], 0)
    assert read(tmp_path / "backup")["x"][0] == 1
