"""Two galaxies pass close by, and tides draw half a million stars into tails."""

import liangyi as ti
import liangyi.math as tm

WIDTH, HEIGHT = 720, 480
STARS = 500_000
DT = 0.01

Body = ti.types.struct(position=tm.vec3, velocity=tm.vec3)

ti.init(arch=ti.cpu)
cores = Body.field(shape=2)
stars = Body.field(shape=STARS, layout=ti.Layout.SOA)
counts = ti.Vector.field(2, float, (WIDTH, HEIGHT))
pixels = ti.Vector.field(3, float, (WIDTH, HEIGHT))


@ti.func
def gravity(p):
    pull = tm.vec3(0)
    for k in ti.static(range(2)):
        offset = cores[k].position - p
        pull += offset * offset.norm_inv(0.03) ** 3
    return pull


@ti.kernel
def start():
    for k in cores:
        side = 2 * k - 1
        cores[k] = Body(side * tm.vec3(1.8, -0.4, 0), side * tm.vec3(-0.22, 0.33, 0))
    for s in stars:
        radius = -0.16 * ti.log((1 - ti.random()) * (1 - ti.random()))
        outward = tm.vdir(2 * tm.pi * ti.random())
        speed = radius / (radius**2 + 0.03) ** 0.75  # That of a circular orbit.
        tilt = tm.vdir(0.2 + 0.7 * (s % 2))
        plane = ti.Matrix([[1, 0], [0, tilt.x], [0, tilt.y]])
        stars[s].position = cores[s % 2].position + plane @ (radius * outward)
        stars[s].velocity = cores[s % 2].velocity + plane @ (speed * tm.vec2(-outward.y, outward.x))


@ti.kernel
def move(bodies: ti.Template):
    for b in bodies:
        bodies[b].velocity += DT * gravity(bodies[b].position)
    for b in bodies:
        bodies[b].position += DT * bodies[b].velocity


@ti.kernel
def paint():
    counts.fill(0)
    for s in stars:
        i, j = ti.floor(stars[s].position.xy * HEIGHT / 4.6 + [WIDTH / 2, HEIGHT / 2], int)
        if 0 <= i < WIDTH and 0 <= j < HEIGHT:
            counts[i, j][s % 2] += 1
    for i, j in pixels:
        light = counts[i, j].x * tm.vec3(0.25, 0.5, 1) + counts[i, j].y * tm.vec3(1, 0.45, 0.18)
        pixels[i, j] = ti.sqrt(light / (light + 25)) + tm.vec3(0.01, 0.01, 0.04)


def main() -> None:
    start()
    gui = ti.GUI("Galaxies", (WIDTH, HEIGHT))
    while gui.running and not gui.get_event(gui.ESCAPE):
        for _ in range(3):
            move(stars)
            move(cores)
        paint()
        gui.set_image(pixels)
        gui.show()


if __name__ == "__main__":
    main()
