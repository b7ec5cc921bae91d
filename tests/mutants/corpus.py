"""Valid kernels, and the pieces that mutations put into them."""

import math

import numpy as np

import liangyi as ti

KERNELS = [
    """
for i, j in grid:
    if 0 < i < 7 and not j % 2:
        grid[i, j] = (grid[i - 1, j] + grid[i + 1, j]) * t
    else:
        total[None] += ti.sin(grid[i, j]) ** 2
""",
    """
for p in points:
    base = int(points[p] * 4)
    for d in ti.static(ti.grouped(ti.ndrange(2, 2))):
        grid[base + d] += (points[p] - d).norm(1e-3)
    points[p].xy = ti.math.clamp(points[p].yx, 0, 1)
""",
    """
m = ti.Matrix([[t, 1], [n, 2]])
u, s, v = ti.svd(m)
m[0, :] = (u @ v.transpose())[:, 1]
w = ti.Vector([m[k, n] for k in range(2)])
points[0] = m.inverse() @ w * m.determinant()
""",
    """
k: ti.i32 = 0
while k < n:
    k += 1
    if counts[k] & 1:
        continue
    if k << 2 > 9:
        break
    counts[k] = ti.atomic_max(counts[0], k) // 3
""",
    """
@ti.func
def helper(a, b: ti.template(), c: float = 2):
    if a > c:
        return a, c
    b += 1
    return c, a
for i in range(1, n):
    x, y = helper(array[i, 0], counts[i], c=t)
    array[i, 1] = x if y > 0 else min(x, y, 3)
""",
    """
for i in bodies:
    b = Body(mass=t, at=points[i])
    b.at.x *= b.weight()
    bodies[i] = b
    print(f"{b.mass:.2f} at {b.at}", i, sep=", ")
    assert b.mass > 0, "too light"
""",
    """
@ti.real_func
def helper(a: int, b: ti.ref(float)) -> int:
    if a <= 0:
        return 1
    b *= 2
    return a * helper(a - 1, b)
level = t
counts[0] = helper(n, level)
""",
    """
top = 0.0
ti.loop_config(serialize=False, block_dim=32)
for I in ti.grouped(ti.ndrange((1, n), array.shape[1])):
    ti.atomic_max(top, array[I] * ti.random(ti.f32))
    counts[I.x] = ti.bit_cast(ti.cast(array[I], ti.f32), ti.i32)
if ti.static(len(table) > 1):
    a, b = ti.static(grid, table[1])
    a[0, 0] = ti.select(top > b, top, b)
""",
    """
parts = {"a": [t, n], "b": ti.math.vec3(t, 1, 2)}
for k, weight in ti.static(enumerate(table)):
    parts["a"][0] += weight * parts["b"].cross(ti.Vector.unit(3, k)).sum()
for i in range(n):
    builder[i, i + 1] -= parts["a"][0]
""",
]


def _split(text):
    return [piece.strip() for piece in text.strip().replace("\n", ";").split(";")]


EXPRESSIONS = _split("""
0; -1; 7; 2147483648; 1180591620717411303424; 0.5; 1e400; 1j; True; None; ...; "text"; b"bytes"; ()
[]; {}; [[]]; (n, t); [n, [t]]; {n: t}; {1}; [None]; [t, t]; ([t, t], [t]); lambda: n; f"{n:x>q}"; n
t; array; builder; grid; total; points; bodies; counts; table; Body; unplaced; owned; host; ti
unknown; grid.shape; grid.dtype; grid.snode; grid.grad; array.shape; array.grad; bodies.at
bodies[n]; points[n]; ti.f32; ti.u1; ti.math.vec2; int; len; range(n); range(3); ti.ndrange()
ti.ndrange(n, 2); ti.root; ti.u8(200); ti.f16(1); ti.cast(n, ti.u64); ti.f64(1); n > 0
ti.Vector([n, n]); ti.Vector([t] * 5); ti.Matrix([[t, t, t]]); ti.Matrix.zero(int, 3, 3)
ti.Struct(a=n); ti.Struct(); slice(n); (z := n); np.float32(2); np.ones(2); math.sqrt(t)
(k for k in table); ti.template(); ti.i; kernel; print()
""")

# In these, `_` stands for any expression.
WRAPPERS = _split("""
_[_]; _[_, _]; _[_:_]; _[::_]; _(); _(_); _(*_); _(**_); -_; ~_; not _; _ @ _; _ ** 2; _ is _
_ in _; _ if _ else _; _ or _; _ < _ < _; [*_]; [q for q in _]; f"{_}"; "%d" % _; "{}".format(_)
_.x; _.n; _.shape; _.fill(_); _.cast(_); _.dot(_); _.norm(); _.trace(); _.outer_product(_)
_.inverse(); _.to_numpy(); _.any(); ti.static(_); ti.grouped(_); ti.ndrange(_, _); range(_, _, _)
ti.cast(_, _); ti.bit_cast(_, _); ti.random(_); ti.Vector(_); ti.Matrix(_); ti.Vector([_, _], _)
ti.Matrix.rows(_); ti.Matrix.zero(_, _); ti.Matrix.diag(_, _); ti.Matrix.identity(_, _)
ti.Vector.unit(_, _); ti.math.mat2(_, _); Body(_, _); ti.Struct(_); ti.zero(_); ti.sqrt(_)
ti.floor(_, _); ti.atan2(_, _); ti.frexp(_); ti.select(_, _, _); ti.atomic_add(_, _)
ti.atomic_or(_, _); ti.svd(_); ti.eig(_); ti.sym_eig(_, _); ti.solve(_, _); ti.polar_decompose(_)
ti.math.mix(_, _, _); ti.math.clz(_); ti.math.cmul(_, _); ti.get_addr(_, _)
ti.loop_config(parallelize=_); ti.static_assert(_); ti.block_local(_)
ti.assume_in_range(_, _, _, _); ti.is_active(_, _); ti.append(_, _, _); ti.length(_, _)
ti.rescale_index(_, _, _); ti.stop_grad(_); ti.field(_, _); len(_); abs(_); max(_); float(_); sum(_)
round(_); zip(_, _); print(_, end=_)
""")

STATEMENTS = [
    "break", "continue", "return", "return _", "del n", "raise _", "import os", "yield _", "_",
    "x = _", "x, y = _", "x, *y = _", "x: _ = _", "x: _", "n = _", "_[_] = _", "_[_] += _",
    "_.x = _", "_.x |= _", "assert _, _", "if _: break", "if _: return", "while _: pass",
    "for x in _: pass", "for x, y in _: print(x, y)", "for _[0] in _: pass", "with _: pass",
    "for x in ti.static(_): continue", "for x in range(n): pass\nelse: pass",
    "try: pass\nfinally: pass", "def inner(): pass", "class Inner: pass", "match _:\n case 0: pass",
]  # fmt: skip


def surroundings():
    """The globals of every kernel."""

    @ti.dataclass
    class Body:
        mass: float
        at: ti.math.vec2

        @ti.func
        def weight(self):
            return 9.8 * self.mass

    return {
        "ti": ti,
        "np": np,
        "math": math,
        "Body": Body,
        "grid": ti.field(ti.f32, (8, 8)),
        "total": ti.field(ti.f32, ()),
        "counts": ti.field(ti.i32, 8),
        "points": ti.Vector.field(2, ti.f32, 8),
        "bodies": Body.field(shape=8),
        "unplaced": ti.field(ti.f32, 8).grad,
        "owned": ti.ndarray(ti.f32, 8),
        "host": ti.Vector([1, 2]),
        "table": (0.5, 1.5, 2.5),
        "arguments": (
            3,
            0.5,
            ti.ndarray(ti.f32, (8, 2), needs_grad=True),
            ti.linalg.SparseMatrixBuilder(8, 8, 8),
        ),
    }
