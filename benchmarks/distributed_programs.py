"""Three simulations that are the same on one process and on many, but for where fields are made.

Each takes `distributed.Grid` or `OneProcess`, and gives its grid, its step and its result.
"""

import numpy as np

import liangyi as ti


class OneProcess:
    """Makes ordinary fields where a grid or a set of particles would make distributed ones."""

    def __init__(self, shape, **_):
        self.shape = shape

    def field(self, dtype, position=False, **options):
        return ti.field(dtype, self.shape, **options)

    def particles(self, count, **_):
        return OneProcess(count)


def heat(Grid, n):
    """Insulated walls. Every step gives the largest change, as a solver would need."""
    grid = Grid((n, n))
    fields = [grid.field(ti.f32), grid.field(ti.f32)]
    fields[0].from_numpy(np.random.default_rng(1).random((n, n), np.float32))

    @ti.kernel
    def diffuse(old: ti.template(), new: ti.template()) -> ti.f32:
        change = ti.f32(0)
        for i, j in ti.ndrange((1, n - 1), (1, n - 1)):
            near = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
            new[i, j] = old[i, j] + 0.2 * (near - 4 * old[i, j])
            ti.atomic_max(change, abs(new[i, j] - old[i, j]))
        for k in range(1, n - 1):
            new[0, k], new[n - 1, k] = new[1, k], new[n - 2, k]
            new[k, 0], new[k, n - 1] = new[k, 1], new[k, n - 2]
        return change

    def step():
        change = diffuse(*fields)
        fields.reverse()
        return change

    return grid, step, lambda: fields[0].to_numpy()


VELOCITIES = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
WEIGHTS = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
OPPOSITE = [VELOCITIES.index((-x, -y)) for x, y in VELOCITIES]


def lattice_boltzmann(Grid, n):
    """D2Q9 flow round a disc in a periodic box."""
    grid = Grid((n, n), periodic=True)
    cell = ti.types.vector(9, ti.f32)
    fields = [grid.field(cell, layout=ti.Layout.SOA) for _ in range(2)]
    solid = grid.field(ti.i32)

    @ti.kernel
    def start(f: ti.template()):
        for i, j in f:
            solid[i, j] = (i - n // 2) ** 2 + (j - n // 2) ** 2 < (n // 6) ** 2
            f[i, j] = WEIGHTS

    @ti.kernel
    def stream_and_collide(old: ti.template(), new: ti.template()):
        for i, j in new:
            came = cell(0)
            density, flow = 0.0, ti.math.vec2(2e-4, 5e-5)
            for q in ti.static(range(9)):
                e = ti.Vector(VELOCITIES[q])
                p, r = (i - e.x) % n, (j - e.y) % n
                came[q] = ti.select(solid[p, r], old[i, j][OPPOSITE[q]], old[p, r][q])
                density += came[q]
                flow += came[q] * e
            flow /= density
            for q in ti.static(range(9)):
                along = flow.dot(ti.Vector(VELOCITIES[q]))
                shape = 1 + 3 * along + 4.5 * along**2 - 1.5 * flow.dot(flow)
                new[i, j][q] = came[q] + 1.4 * (WEIGHTS[q] * density * shape - came[q])

    def step():
        stream_and_collide(*fields)
        fields.reverse()

    start(fields[0])
    return grid, step, lambda: fields[0].to_numpy()


def dam_break(Grid, n, per_cell=8):
    """A column of water in a 3-D tank, by the material-point method."""
    dx, dt, stiffness, walls = 1 / n, 0.0064 / n, 400.0, 3
    corner, sides = (0.125, 0.125, 0.125), (0.75, 0.5, 0.3)
    count = int(per_cell * n**3 * np.prod(sides))
    volume = dx**3 / per_cell

    grid = Grid((n, n, n))
    momentum, mass = grid.field(ti.math.vec3), grid.field(ti.f32)
    particles = grid.particles(count, cell_size=dx)
    x, v = particles.field(ti.math.vec3, position=True), particles.field(ti.math.vec3)
    affine, swelling = particles.field(ti.math.mat3), particles.field(ti.f32)

    @ti.func
    def nearby(position):
        base = int(position / dx - 0.5)
        f = position / dx - base
        return base, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]

    @ti.kernel
    def pour():
        for p in range(count):
            x[p] = ti.Vector(corner) + ti.Vector([ti.random() * side for side in sides])
            v[p] = [8 * (0.5 - x[p].y), 0, 0]  # It sloshes, so that water crosses every cut.
            swelling[p] = 1

    @ti.kernel
    def step():
        for at in ti.grouped(mass):
            momentum[at], mass[at] = 0, 0
        for p in x:
            base, f, w = nearby(x[p])
            stress = -dt * 4 * stiffness * volume * (swelling[p] - 1) / dx**2
            push = ti.Matrix.identity(float, 3) * stress + volume * affine[p]
            for k in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = w[k.x].x * w[k.y].y * w[k.z].z
                momentum[base + k] += weight * (volume * v[p] + push @ ((k - f) * dx))
                mass[base + k] += weight * volume
        for at in ti.grouped(mass):
            speed = momentum[at] / mass[at] if mass[at] > 0 else momentum[at]
            speed.y -= dt * 9.8
            is_stopped = (at < walls) & (speed < 0) | (at > n - walls) & (speed > 0)
            momentum[at] = ti.select(is_stopped, 0, speed)
        for p in x:
            base, f, w = nearby(x[p])
            speed, gradient = ti.math.vec3(0), ti.math.mat3(0)
            for k in ti.static(ti.grouped(ti.ndrange(3, 3, 3))):
                weight = w[k.x].x * w[k.y].y * w[k.z].z
                speed += weight * momentum[base + k]
                gradient += 4 / dx * weight * momentum[base + k].outer_product(k - f)
            v[p], affine[p] = speed, gradient
            x[p] += dt * speed
            swelling[p] *= 1 + dt * gradient.trace()

    pour()
    return grid, step, x.to_numpy
