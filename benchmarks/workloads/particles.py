"""Material-point steps, which scatter to a grid and gather from it."""

import runpy
from pathlib import Path

import numpy as np

import liangyi as ti

from . import Workload

DEMO = Path(__file__).parents[2] / "python" / "liangyi" / "examples" / "fluid.py"


def fluid_2d():
    """The demo: 32,768 particles on a 128 by 128 grid."""
    fluid = runpy.run_path(str(DEMO))["Fluid"]()
    return Workload(fluid.step, fluid.velocity.to_numpy, tolerance=1e-3)


def solid_3d(particles=32768, cells=32, dt=1e-4):
    """A plastic solid: one SVD and 27 unrolled nodes for each particle."""
    x, v = (ti.Vector.field(3, float, particles) for _ in range(2))
    affine, strain = (ti.Matrix.field(3, 3, float, particles) for _ in range(2))
    momentum = ti.Vector.field(3, float, (cells,) * 3)
    mass = ti.field(float, (cells,) * 3)

    @ti.func
    def neighbourhood(p):
        corner = int(x[p] * cells - 0.5)
        f = x[p] * cells - corner
        return corner, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]

    @ti.kernel
    def step():
        for node in ti.grouped(mass):
            momentum[node] = [0, 0, 0]
            mass[node] = 0
        for p in x:
            corner, f, w = neighbourhood(p)
            eye = ti.Matrix.identity(float, 3)
            left, sigma, right = ti.svd((eye + dt * affine[p]) @ strain[p])
            for d in ti.static(range(3)):
                sigma[d, d] = ti.min(ti.max(sigma[d, d], 0.9), 1.1)
            deformation = left @ sigma @ right.transpose()
            strain[p] = deformation
            volume = sigma.determinant()
            stress = 800 * (deformation - left @ right.transpose()) @ deformation.transpose()
            stress += eye * 300 * volume * (volume - 1)
            spread = affine[p] - 4 * dt * cells**2 * stress
            for offset in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = w[offset[0]].x * w[offset[1]].y * w[offset[2]].z
                momentum[corner + offset] += weight * (v[p] + spread @ (offset - f) / cells)
                mass[corner + offset] += weight
        for node in ti.grouped(mass):
            if mass[node] > 0:
                speed = momentum[node] / mass[node] - ti.Vector([0, 9.8 * dt, 0])
                leaving = ((node < 3) & (speed < 0)) | ((node > cells - 3) & (speed > 0))
                momentum[node] = ti.select(leaving, 0, speed)
        for p in x:
            corner, f, w = neighbourhood(p)
            speed = ti.Vector.zero(float, 3)
            gradient = ti.Matrix.zero(float, 3, 3)
            for offset in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                share = w[offset[0]].x * w[offset[1]].y * w[offset[2]].z * momentum[corner + offset]
                speed += share
                gradient += 4 * cells * share.outer_product(offset - f)
            v[p] = speed
            affine[p] = gradient
            x[p] += dt * speed

    random = np.random.default_rng(0)
    x.from_numpy(random.uniform(0.25, 0.75, (particles, 3)).astype(np.float32))
    v.from_numpy(random.uniform(-1, 1, (particles, 3)).astype(np.float32))
    strain.from_numpy(np.tile(np.eye(3, dtype=np.float32), (particles, 1, 1)))
    return Workload(step, v.to_numpy, tolerance=1e-3)
