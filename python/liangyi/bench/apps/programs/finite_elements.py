"""Explicit steps of a neo-Hookean cube that is cut into tetrahedra."""

import itertools

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def _mesh(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Each of side³ unit cubes becomes six tetrahedra around its diagonal."""
    nodes = np.indices((side + 1,) * 3, np.float32).reshape(3, -1).T
    strides = np.array([(side + 1) ** 2, side + 1, 1])
    origins = np.indices((side,) * 3).reshape(3, -1).T @ strides
    walks = np.array([np.cumsum([0, *order]) for order in itertools.permutations(strides)])
    return np.ascontiguousarray(nodes), (origins[:, None, None] + walks).reshape(-1, 4)


def finite_elements(side: int) -> Program:
    dt, shear, bulk = 0.01, 40.0, 60.0
    rest, tetrahedra = _mesh(side)
    x, v, force = (ti.Vector.field(3, float, len(rest)) for _ in range(3))
    corners = ti.Vector.field(4, int, len(tetrahedra))
    inverse_rest = ti.Matrix.field(3, 3, float, len(tetrahedra))

    @ti.kernel
    def step():
        for n in x:
            force[n] = [0, -0.1, 0]
        for e in corners:
            c = corners[e]
            edges = ti.Matrix.cols([x[c[k]] - x[c[3]] for k in ti.static(range(3))])
            f = edges @ inverse_rest[e]
            dual = f.inverse().transpose()
            stress = shear * (f - dual) + bulk * ti.log(ti.max(f.determinant(), 0.01)) * dual
            pulls = -stress @ inverse_rest[e].transpose() / 6
            for k in ti.static(range(3)):
                pull = ti.Vector([pulls[0, k], pulls[1, k], pulls[2, k]])
                force[c[k]] += pull
                force[c[3]] -= pull
        for n in x:
            v[n] += dt * force[n]
            x[n] += dt * v[n]

    corners.from_numpy(tetrahedra.astype(np.int32))
    edges = rest[tetrahedra[:, :3]] - rest[tetrahedra[:, 3:]]
    inverse_rest.from_numpy(np.ascontiguousarray(np.linalg.inv(edges.transpose(0, 2, 1))))
    start = rest + inputs.uniform(rest.shape, -0.1, 0.1)

    def reset() -> None:
        x.from_numpy(start)
        v.fill(0)

    return Program(step, v.to_numpy, reset)
