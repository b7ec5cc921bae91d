"""A street of vortices behind a cylinder, by the lattice Boltzmann method."""

import liangyi as ti
import liangyi.math as tm

WIDTH, HEIGHT = 360, 120
ZOOM = 2
WIND = 0.1
CYLINDER, RADIUS = tm.vec2(50, 62), 9
RELAXATION = 1.88  # The nearer to 2, the thinner the fluid.
DIRECTIONS = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]  # The opposite of k is 8 - k.

ti.init(arch=ti.cpu)
flow, next_flow = (
    ti.Vector.field(9, float, (WIDTH, HEIGHT), layout=ti.Layout.SOA) for _ in range(2)
)
velocity = ti.Vector.field(2, float, (WIDTH, HEIGHT), layout=ti.Layout.SOA)
pixels = ti.Vector.field(3, float, (ZOOM * WIDTH, ZOOM * HEIGHT))


@ti.func
def equilibrium(density, v):
    along = ti.Vector([3 * (x * v.x + y * v.y) for x, y in DIRECTIONS])
    weights = ti.Vector([4 / 9 / 4 ** (x * x + y * y) for x, y in DIRECTIONS])
    return density * weights * (1 + along + along**2 / 2 - 1.5 * v.norm_sqr())


@ti.kernel
def start():
    for i, j in flow:
        gust = 0.05 * ti.exp(-tm.distance(tm.vec2(i, j), CYLINDER + [25, 0]) / 10)
        flow[i, j] = next_flow[i, j] = equilibrium(1.0, tm.vec2(WIND, gust))


@ti.kernel
def step(old: ti.Template, new: ti.Template):
    for i, j in ti.ndrange((1, WIDTH - 1), (1, HEIGHT - 1)):  # The border keeps the wind blowing.
        f = ti.Vector([old[i - x, j - y][k] for k, (x, y) in enumerate(DIRECTIONS)])
        v = f @ ti.Matrix(DIRECTIONS) / f.sum()
        relaxed = tm.mix(f, equilibrium(f.sum(), v), RELAXATION)
        is_solid = tm.distance(tm.vec2(i, j), CYLINDER) < RADIUS
        new[i, j] = ti.select(is_solid, ti.Vector([f[8 - k] for k in range(9)]), relaxed)
        velocity[i, j] = v


@ti.kernel
def paint():
    for x, y in pixels:
        i, j = tm.clamp(x // ZOOM, 3, WIDTH - 4), tm.clamp(y // ZOOM, 3, HEIGHT - 4)
        spin = velocity[i + 1, j].y - velocity[i - 1, j].y
        spin -= velocity[i, j + 1].x - velocity[i, j - 1].x
        hue = tm.vec3(1, 0.35, 0.1) if spin > 0 else tm.vec3(0.1, 0.5, 1)
        pixels[x, y] = 1 - 0.95 * ti.exp(-110 * abs(spin) * hue)
        if tm.distance((tm.vec2(x, y) - 0.5) / ZOOM, CYLINDER) < RADIUS + 0.5:
            pixels[x, y] = tm.vec3(0.25)


def main() -> None:
    start()
    gui = ti.GUI("Vortices", pixels.shape)
    while gui.running and not gui.get_event(gui.ESCAPE):
        for _ in range(12):
            step(flow, next_flow)
            step(next_flow, flow)
        paint()
        gui.set_image(pixels)
        gui.show()


if __name__ == "__main__":
    main()
