"""A Julia set whose parameter circles the Mandelbrot set."""

import liangyi as ti
import liangyi.math as tm

WIDTH, HEIGHT = 720, 480
MAX_STEPS = 200

ti.init(arch=ti.cpu)
pixels = ti.Vector.field(3, float, (WIDTH, HEIGHT))


@ti.func
def shade(z, c):
    steps = 0
    while z.norm_sqr() < 256 and steps < MAX_STEPS:
        z = tm.cmul(z, z) + c
        steps += 1
    colour = tm.vec3(0)
    if steps < MAX_STEPS:
        depth = ti.sqrt(max(steps + 3 - tm.log2(tm.log2(z.norm_sqr())), 0))  # Without bands.
        colour = 0.5 + 0.5 * ti.cos(0.75 * depth + tm.vec3(1.6, 2.1, 2.7))
    return colour


@ti.kernel
def paint(time: float):
    c = 0.7885 * tm.vdir(2.93 + time)
    for i, j in pixels:
        colour = tm.vec3(0)
        for sample in range(4):
            offset = tm.vec2(sample % 2, sample // 2) / 2
            colour += shade(2.3 * (tm.vec2(i - WIDTH / 2, j - HEIGHT / 2) + offset) / HEIGHT, c)
        pixels[i, j] = colour / 4


def main() -> None:
    gui = ti.GUI("Julia set", (WIDTH, HEIGHT))
    while gui.running and not gui.get_event(gui.ESCAPE):
        paint(0.002 * gui.frame)
        gui.set_image(pixels)
        gui.show()


if __name__ == "__main__":
    main()
