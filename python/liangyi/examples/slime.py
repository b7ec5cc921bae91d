"""A slime mould: cells that follow one another's scent weave a network."""

import liangyi as ti
import liangyi.math as tm

WIDTH, HEIGHT = 720, 480
CELLS = 150_000
REACH, SPREAD, TURN = 12.0, 0.5, 0.4

ti.init(arch=ti.cpu)
position = ti.Vector.field(2, float, CELLS)
heading = ti.field(float, CELLS)
scent, fresh = (ti.field(float, (WIDTH, HEIGHT)) for _ in range(2))
pixels = ti.Vector.field(3, float, (WIDTH, HEIGHT))


@ti.func
def square_at(p):
    return ti.floor(p, int) % [WIDTH, HEIGHT]


@ti.kernel
def start():
    for c in position:
        heading[c] = 2 * tm.pi * ti.random()
        position[c] = ti.Vector([WIDTH * ti.random(), HEIGHT * ti.random()])


@ti.kernel
def crawl():
    for c in position:
        left, ahead, right = [
            scent[square_at(position[c] + REACH * tm.vdir(heading[c] + side * SPREAD))]
            for side in (1, 0, -1)
        ]
        if ahead < max(left, right):
            heading[c] += TURN * tm.sign(left - right)
        heading[c] = (heading[c] + 0.5 * (ti.random() - 0.5)) % (2 * tm.pi)
        position[c] = (position[c] + 1.5 * tm.vdir(heading[c])) % [WIDTH, HEIGHT]
        fresh[square_at(position[c])] += 1
    for i, j in scent:
        around = fresh[(i - 1) % WIDTH, j] + fresh[(i + 1) % WIDTH, j]
        around += fresh[i, (j - 1) % HEIGHT] + fresh[i, (j + 1) % HEIGHT]
        scent[i, j] = min(0.88 * (0.6 * fresh[i, j] + 0.1 * around), 12)
    for i, j in scent:
        fresh[i, j] = scent[i, j]
        pixels[i, j] = (scent[i, j] / 12) ** tm.vec3(1.6, 0.8, 1.1) * tm.vec3(1, 1, 0.6) + 0.03


def main() -> None:
    start()
    gui = ti.GUI("Slime mould", (WIDTH, HEIGHT))
    while gui.running and not gui.get_event(gui.ESCAPE):
        crawl()
        gui.set_image(pixels)
        gui.show()


if __name__ == "__main__":
    main()
