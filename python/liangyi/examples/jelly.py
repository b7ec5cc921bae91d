"""A soft beam swings under its weight, by finite elements with long implicit steps."""

import itertools

import numpy as np

import liangyi as ti
import liangyi.math as tm

CUBES, SIDE, STEP = (24, 5, 5), 1 / 32, 1 / 60
SHEAR, LAME = 400.0, 1200.0
VOLUME, MASS = SIDE**3 / 6, SIDE**3

ti.init(arch=ti.cpu)
numbers = np.arange(np.prod(np.add(CUBES, 1))).reshape(np.add(CUBES, 1))
strides = np.array(numbers.strides) // numbers.itemsize
paths = [np.cumsum([0, *order]) for order in itertools.permutations(strides)]
corners = (numbers[:-1, :-1, :-1].reshape(-1, 1, 1) + paths).reshape(-1, 4)  # Six to a cube.

rest, x, v, b = (ti.Vector.field(3, float, numbers.size) for _ in range(4))
tetrahedra = ti.Vector.field(4, int, len(corners))
tetrahedra.from_numpy(corners)
rest.from_numpy(np.argwhere(numbers >= 0) * SIDE)
x.copy_from(rest)
A = ti.linalg.BlockMatrix(numbers.size, 3, corners)


@ti.func
def edges(places: ti.Template, nodes):
    return ti.Matrix.cols([places[nodes[k]] - places[nodes[0]] for k in range(1, 4)])


@ti.kernel
def assemble():
    """(M + h² K) v = M v + h f, with each element's rotation taken out. The left end is held."""
    for i in x:
        A[i, i] += MASS * tm.eye(3)
        b[i] = MASS * (v[i] + STEP * tm.vec3(0, -9.8, 0))
    for e in tetrahedra:
        nodes = tetrahedra[e]
        inverse = edges(rest, nodes).inverse()
        turn, stretch = ti.polar_decompose(edges(x, nodes) @ inverse)
        strain = stretch - tm.eye(3)
        stress = turn @ (2 * SHEAR * strain + LAME * strain.trace() * tm.eye(3))
        slopes = ti.Matrix([[-1, -1, -1], [1, 0, 0], [0, 1, 0], [0, 0, 1]]) @ inverse
        for m in ti.static(range(4)):
            b[nodes[m]] -= STEP * VOLUME * stress @ slopes[m, :]
            for n in ti.static(range(4)):
                p, q = turn @ slopes[m, :], turn @ slopes[n, :]
                block = LAME * p.outer_product(q) + SHEAR * (
                    q.outer_product(p) + p.dot(q) * tm.eye(3)
                )
                if rest[nodes[m]].x > 0 and rest[nodes[n]].x > 0:
                    A[nodes[m], nodes[n]] += STEP**2 * VOLUME * block
    for i in x:
        if rest[i].x == 0:
            b[i] = 0


@ti.kernel
def move():
    for i in x:
        x[i] += STEP * v[i]


def main() -> None:
    gui = ti.GUI("Jelly", 640, background_color=0x181424)
    ends = np.unique(corners[:, [0, 1, 1, 2, 2, 3]].reshape(-1, 2), axis=0)
    while gui.running and not gui.get_event(gui.ESCAPE):
        A.clear()
        assemble()
        report = ti.linalg.cg(A, b, v, "block_jacobi", rtol=1e-3)
        move()
        points = x.to_numpy()
        lengths = np.linalg.norm(points[ends[:, 0]] - points[ends[:, 1]], axis=1)
        strain = np.tanh(12 * (lengths / SIDE - 1))
        shown = points[:, :2] + points[:, 2:] * [0.4, 0.3] + [0.1, 0.68]
        colours = ti.rgb_to_hex([0.6 + 0.4 * strain, 0.7 - 0.3 * abs(strain), 0.6 - 0.4 * strain])
        gui.lines(shown[ends[:, 0]], shown[ends[:, 1]], 0.8, colours)
        gui.text(f"{report.iterations} iterations", (0.02, 0.98))
        gui.show()


if __name__ == "__main__":
    main()
