"""A weakly compressible fluid by MLS-MPM (Hu et al. 2018)."""

import warp as wp

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program

wp.set_module_options({"fast_math": True})

BULK_MODULUS, GRAVITY, WALL = 200.0, 9.8, 3


@wp.func
def weights_around(gap: float):
    """Of the nearest node, `gap` cells away, and of its neighbour on each side."""
    below, above = gap - 0.5, gap + 0.5
    return wp.vec3(0.5 * below * below, 0.75 - gap * gap, 0.5 * above * above)


@wp.func
def between_walls(speed: float, node: int, cells: int):
    if node < WALL:
        return wp.max(speed, 0.0)
    if node > cells - WALL:
        return wp.min(speed, 0.0)
    return speed


@wp.kernel
def deposit(
    position: wp.array(dtype=wp.vec2),
    velocity: wp.array(dtype=wp.vec2),
    slope: wp.array(dtype=wp.mat22),
    dilation: wp.array(dtype=float),
    motion: wp.array2d(dtype=wp.vec2),
    mass: wp.array2d(dtype=float),
    dt: float,
):
    p = wp.tid()
    n = float(mass.shape[0])
    row, column = int(position[p][0] * n + 0.5), int(position[p][1] * n + 0.5)
    gap = position[p] * n - wp.vec2(float(row), float(column))
    wx, wy = weights_around(gap[0]), weights_around(gap[1])
    impulse = 4.0 * dt * n * n * BULK_MODULUS * (dilation[p] - 1.0)
    per_cell = (slope[p] - wp.mat22(impulse, 0.0, 0.0, impulse)) / n
    for i in range(3):
        for j in range(3):
            weight = wx[i] * wy[j]
            carried = velocity[p] + per_cell @ (wp.vec2(float(i - 1), float(j - 1)) - gap)
            wp.atomic_add(mass, row + i - 1, column + j - 1, weight)
            wp.atomic_add(motion, row + i - 1, column + j - 1, weight * carried)


@wp.kernel
def fall_in_box(motion: wp.array2d(dtype=wp.vec2), mass: wp.array2d(dtype=float), dt: float):
    i, j = wp.tid()
    cells = mass.shape[0]
    if mass[i, j] > 0.0:
        free = motion[i, j] / mass[i, j] - wp.vec2(0.0, GRAVITY * dt)
        motion[i, j] = wp.vec2(between_walls(free[0], i, cells), between_walls(free[1], j, cells))


@wp.kernel
def follow_grid(
    position: wp.array(dtype=wp.vec2),
    velocity: wp.array(dtype=wp.vec2),
    slope: wp.array(dtype=wp.mat22),
    dilation: wp.array(dtype=float),
    motion: wp.array2d(dtype=wp.vec2),
    dt: float,
):
    p = wp.tid()
    n = float(motion.shape[0])
    row, column = int(position[p][0] * n + 0.5), int(position[p][1] * n + 0.5)
    gap = position[p] * n - wp.vec2(float(row), float(column))
    wx, wy = weights_around(gap[0]), weights_around(gap[1])
    mean = wp.vec2(0.0)
    moment = wp.mat22(0.0)
    for i in range(3):
        for j in range(3):
            weighted = wx[i] * wy[j] * motion[row + i - 1, column + j - 1]
            mean += weighted
            moment += wp.outer(weighted, wp.vec2(float(i - 1), float(j - 1)) - gap)
    fitted = 4.0 * n * moment
    velocity[p] = mean
    slope[p] = fitted
    position[p] = position[p] + dt * mean
    dilation[p] = dilation[p] + dt * wp.trace(fitted) * dilation[p]


def mpm_2d(particles: int, cells: int) -> Program:
    dt = 0.025 / cells
    position, velocity = (wp.zeros(particles, dtype=wp.vec2) for _ in range(2))
    slope, dilation = wp.zeros(particles, dtype=wp.mat22), wp.zeros(particles, dtype=float)
    motion, mass = wp.zeros((cells, cells), dtype=wp.vec2), wp.zeros((cells, cells), dtype=float)

    def step() -> None:
        motion.zero_()
        mass.zero_()
        wp.launch(deposit, particles, [position, velocity, slope, dilation, motion, mass, dt])
        wp.launch(fall_in_box, mass.shape, [motion, mass, dt])
        wp.launch(follow_grid, particles, [position, velocity, slope, dilation, motion, dt])

    places = inputs.uniform((particles, 2), 0.2, 0.8)
    speeds = inputs.uniform((particles, 2), -1, 1, seed=1)

    def reset() -> None:
        position.assign(places)
        velocity.assign(speeds)
        slope.zero_()
        dilation.fill_(1.0)

    return Program(step, velocity.numpy, reset)
