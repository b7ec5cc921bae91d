"""A plastic solid by the material point method: one SVD and 27 nodes for each particle."""

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def mpm_3d(particles: int, cells: int, sparse: bool = False) -> Program:
    dt = 0.0064 / cells
    x, v = (ti.Vector.field(3, float, particles) for _ in range(2))
    affine, strain = (ti.Matrix.field(3, 3, float, particles) for _ in range(2))
    if sparse:
        momentum, mass = ti.Vector.field(3, float), ti.field(float)
        blocks = ti.root.pointer(ti.ijk, cells // 4)
        blocks.dense(ti.ijk, 4).place(momentum, mass)
    else:
        momentum, mass = ti.Vector.field(3, float, (cells,) * 3), ti.field(float, (cells,) * 3)

    @ti.func
    def neighbourhood(p):
        corner = int(x[p] * cells - 0.5)
        f = x[p] * cells - corner
        return corner, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]

    @ti.kernel
    def clear():
        for node in ti.grouped(mass):
            momentum[node] = [0, 0, 0]
            mass[node] = 0

    @ti.kernel
    def advance():
        for p in x:
            corner, f, w = neighbourhood(p)
            eye = ti.Matrix.identity(float, 3)
            left, sigma, right = ti.svd((eye + dt * affine[p]) @ strain[p])
            for d in ti.static(range(3)):
                sigma[d, d] = ti.min(ti.max(sigma[d, d], 0.98), 1.02)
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

    def step() -> None:
        if sparse:
            blocks.deactivate_all()
        else:
            clear()
        advance()

    reach = 0.125 if sparse else 0.25
    places = inputs.uniform((particles, 3), 0.5 - reach, 0.5 + reach)
    speeds = inputs.uniform((particles, 3), -1, 1, seed=1)
    strains = np.eye(3, dtype=np.float32) + inputs.uniform((particles, 3, 3), -0.02, 0.02, seed=2)

    def reset() -> None:
        x.from_numpy(places)
        v.from_numpy(speeds)
        strain.from_numpy(strains)
        affine.fill(0)

    return Program(step, v.to_numpy, reset)
