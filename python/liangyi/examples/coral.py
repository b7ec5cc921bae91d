"""Coral grown by two chemicals that react and diffuse. Click to plant more."""

import liangyi as ti
import liangyi.math as tm

WIDTH, HEIGHT = 720, 480
DIFFUSION = tm.vec2(0.21, 0.105)

ti.init(arch=ti.cpu)
mixture, next_mixture = (ti.Vector.field(2, float, (WIDTH, HEIGHT)) for _ in range(2))
pixels = ti.Vector.field(3, float, (WIDTH, HEIGHT))


@ti.kernel
def plant(x: float, y: float):
    for i, j in ti.ndrange((1, WIDTH - 1), (1, HEIGHT - 1)):
        if tm.distance(tm.vec2(i, j), tm.vec2(x * WIDTH, y * HEIGHT)) < 4 + 6 * ti.random():
            mixture[i, j] = [0.5, 0.3]


@ti.kernel
def react(old: ti.Template, new: ti.Template):
    """The model of Gray and Scott, with rates that change from left to right."""
    for i, j in ti.ndrange((1, WIDTH - 1), (1, HEIGHT - 1)):
        feed, kill = 0.03 + 0.025 * i / WIDTH, 0.0565 + 0.0055 * i / WIDTH
        food, coral = old[i, j]
        eaten = food * coral**2
        spread = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1] - 4 * old[i, j]
        growth = tm.vec2(feed * (1 - food) - eaten, eaten - (feed + kill) * coral)
        new[i, j] = max(old[i, j] + DIFFUSION * spread + growth, 1e-9)


@ti.kernel
def paint():
    for i, j in ti.ndrange((1, WIDTH - 1), (1, HEIGHT - 1)):
        slope = mixture[i + 1, j - 1].y - mixture[i - 1, j + 1].y
        hue = tm.mix(tm.vec3(1, 0.36, 0.4), tm.vec3(1, 0.72, 0.3), j / HEIGHT)
        colour = tm.mix(tm.vec3(0.02, 0.13, 0.22), hue, tm.smoothstep(0.08, 0.32, mixture[i, j].y))
        pixels[i, j] = colour * (0.9 + 3 * slope)


def main() -> None:
    mixture.fill([1, 0])
    next_mixture.fill([1, 0])
    for k in range(7):
        plant(0.1 + 0.13 * k, 0.15 + 0.7 * (0.618 * k % 1))
    gui = ti.GUI("Coral", (WIDTH, HEIGHT))
    while gui.running and not gui.get_event(gui.ESCAPE):
        if gui.is_pressed(gui.LMB):
            plant(*gui.get_cursor_pos())
        for _ in range(16):
            react(mixture, next_mixture)
            react(next_mixture, mixture)
        paint()
        gui.set_image(pixels)
        gui.show()


if __name__ == "__main__":
    main()
