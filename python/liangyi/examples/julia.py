"""A Julia set, drawn by each point's distance from it, as its parameter travels.

The orbit of a point under z² + c is followed together with its derivative, and the two give an
estimate of the distance. Thin filaments then stay sharp with one sample a pixel. See Peitgen and
Saupe, "The Science of Fractal Images", 1988.
"""

import cmath

import liangyi as ti
import liangyi.math as tm

SIZE = (720, 480)
PIXEL = 2.3 / SIZE[1]  # Its width in the complex plane.
FAR, PATIENCE = 100.0, 400  # The radius at which an orbit has escaped, and how long it may take.
INK, GLOW, NIGHT = tm.vec3(1, 0.96, 0.85), tm.vec3(0.95, 0.45, 0.15), tm.vec3(0.03, 0.06, 0.18)

ti.init(arch=ti.cpu)
image = tm.vec3.field(shape=SIZE)


@ti.func
def distance_to_set(start, c):
    """About |z| log |z| / |z'| once the orbit is far out, and 0 if it never gets there."""
    z, stretch, distance = start, 1.0, 0.0  # `stretch` is |z'|.
    for _ in range(PATIENCE):
        radius = z.norm()
        if radius > FAR:
            distance = radius * ti.log(radius) / stretch
            break
        stretch *= 2 * radius
        z = tm.cmul(z, z) + c
    return distance


@ti.kernel
def draw(c: tm.vec2):
    for pixel in ti.grouped(image):
        pixels_away = distance_to_set((pixel - tm.vec2(SIZE) / 2) * PIXEL, c) / PIXEL
        halo = tm.mix(NIGHT, GLOW, 1 / (1 + pixels_away / 3))
        image[pixel] = tm.mix(INK, halo, tm.smoothstep(0, 0.3, pixels_away))


def parameter(angle: float) -> complex:
    """A point just outside the Mandelbrot set's cardioid, where Julia sets are most intricate."""
    multiplier = cmath.rect(1.02, angle)
    return multiplier / 2 - multiplier**2 / 4


def main() -> None:
    gui = ti.GUI("Julia set", SIZE)
    while gui.running and not gui.get_event(gui.ESCAPE):
        c = parameter(2.95 - 0.001 * gui.frame)
        draw(tm.vec2(c.real, c.imag))
        gui.set_image(image)
        gui.show()


if __name__ == "__main__":
    main()
