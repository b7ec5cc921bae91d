"""Three jets of coloured smoke in incompressible air. Drag the mouse to stir it.

The method is that of Stam, "Stable fluids", SIGGRAPH 1999.
"""

import liangyi as ti
import liangyi.math as tm

WIDTH, HEIGHT = 360, 240
ZOOM = 2

ti.init(arch=ti.cpu)
velocity, next_velocity = (ti.Vector.field(2, float, (WIDTH, HEIGHT)) for _ in range(2))
dye, next_dye = (ti.Vector.field(3, float, (ZOOM * WIDTH, ZOOM * HEIGHT)) for _ in range(2))
pressure, next_pressure, outflow = (ti.field(float, (WIDTH, HEIGHT)) for _ in range(3))


@ti.func
def at(grid: ti.Template, i, j):
    return grid[tm.clamp(i, 0, grid.shape[0] - 1), tm.clamp(j, 0, grid.shape[1] - 1)]


@ti.func
def between(grid: ti.Template, p):
    (i, j), (s, t) = ti.floor(p, int), tm.fract(p)
    below = tm.mix(at(grid, i, j), at(grid, i + 1, j), s)
    return tm.mix(below, tm.mix(at(grid, i, j + 1), at(grid, i + 1, j + 1), s), t)


@ti.func
def jet(p, k, time):
    """How much of jet `k` covers a point, and where it blows."""
    outward = tm.vdir(2.094 * k + 0.5)
    nozzle = tm.vec2(WIDTH, HEIGHT) * (0.5 + 0.42 * outward)
    aim = -tm.vdir(2.094 * k + 0.5 + 0.5 * ti.sin(time * (1 + 0.3 * k)))
    return max(1 - tm.distance(p, nozzle) / 7, 0), 4 * aim


@ti.kernel
def carry(time: float, mouse: tm.vec2, drag: tm.vec2):
    for cell in ti.grouped(velocity):
        midway = between(velocity, cell - velocity[cell] / 2)
        v = 0.999 * between(velocity, cell - midway)
        for k in ti.static(range(3)):
            cover, blast = jet(cell, k, time)
            v = tm.mix(v, blast, cover)
        next_velocity[cell] = v + drag * max(1 - tm.distance(cell, mouse) / 12, 0)
    for pixel in ti.grouped(dye):
        colour = 0.997 * between(dye, pixel - ZOOM * between(velocity, pixel / ZOOM))
        for k in ti.static(range(3)):
            ink = 0.75 + 0.7 * ti.cos(2.094 * k + tm.vec3(0.4, 1.9, 3.7))
            colour = tm.mix(colour, ink, jet(pixel / ZOOM, k, time)[0])
        next_dye[pixel] = colour
    for i, j in outflow:
        across = at(next_velocity, i + 1, j).x - at(next_velocity, i - 1, j).x
        outflow[i, j] = (across + at(next_velocity, i, j + 1).y - at(next_velocity, i, j - 1).y) / 2


@ti.kernel
def relax(old: ti.Template, new: ti.Template):
    for i, j in ti.ndrange((1, WIDTH - 1), (1, HEIGHT - 1)):  # The border is open, at pressure 0.
        around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
        new[i, j] = (around - outflow[i, j]) / 4


@ti.kernel
def project():
    for i, j in velocity:
        push_x = at(pressure, i - 1, j) - at(pressure, i + 1, j)
        push_y = at(pressure, i, j - 1) - at(pressure, i, j + 1)
        velocity[i, j] = next_velocity[i, j] + tm.vec2(push_x, push_y) / 2


def main() -> None:
    gui = ti.GUI("Smoke", dye.shape)
    mouse = tm.vec2(0)
    while gui.running and not gui.get_event(gui.ESCAPE):
        last, mouse = mouse, tm.vec2(gui.get_cursor_pos()) * tm.vec2(WIDTH, HEIGHT)
        carry(gui.frame / 30, mouse, (mouse - last) * (0.3 if gui.is_pressed(gui.LMB) else 0))
        dye.copy_from(next_dye)
        for _ in range(30):
            relax(pressure, next_pressure)
            relax(next_pressure, pressure)
        project()
        gui.set_image(dye)
        gui.show()


if __name__ == "__main__":
    main()
