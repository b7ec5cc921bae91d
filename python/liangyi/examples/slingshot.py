"""Aims probes between planets by gradient descent, and plots the loss.

Each probe flies until it leaves the field or time runs out. The gradient of its miss, by its first
velocity, goes back through that whole `while` loop. Click to move the target.
"""

import numpy as np

import liangyi as ti

PROBES, STEPS, DT = 24, 400, 1 / 400
PLANETS = np.array([[0.42, 0.62], [0.58, 0.42], [0.68, 0.76]])
PULL, SOFTENING = 0.012, 0.006
HISTORY = 200  # Iterations in the plot.


@ti.data_oriented
class Probes:
    """Probes that start along the left edge, and should all be at `target` when time runs out."""

    def __init__(self) -> None:
        self.target = ti.Vector.field(2, float, ())
        self.velocity = ti.Vector.field(2, float, PROBES, needs_grad=True)
        self.momentum = ti.Vector.field(2, float, PROBES)
        self.path = ti.Vector.field(2, float, (PROBES, STEPS))
        self.loss = ti.field(float, (), needs_grad=True)
        self.target[None] = 0.88, 0.55
        self.velocity.fill((0.6, 0.0))

    @ti.kernel
    def fly(self):
        for p in self.velocity:
            x = ti.Vector([0.05, 0.3 + 0.65 * p / PROBES])
            v = self.velocity[p]
            step = 0
            while step < STEPS and (x - 0.5).norm() < 1.5:
                for planet in ti.static(PLANETS.tolist()):
                    towards = ti.Vector(planet) - x
                    v += DT * PULL * towards / towards.norm(SOFTENING) ** 3
                x += DT * v
                self.path[p, step] = x
                step += 1
            for rest in range(step, STEPS):
                self.path[p, rest] = x
            self.loss[None] += (x - self.target[None]).norm_sqr() / PROBES

    @ti.kernel
    def descend(self):
        for p in self.velocity:
            slope = self.velocity.grad[p] * PROBES
            self.momentum[p] = 0.7 * self.momentum[p] + slope / (1 + 3 * slope.norm())
            self.velocity[p] -= 0.015 * self.momentum[p]

    def improve(self) -> float:
        """Takes one step, and gives the loss before it."""
        with ti.ad.Tape(self.loss):
            self.fly()
        self.descend()
        return self.loss[None]


def plot(gui: ti.GUI, losses: list[float]) -> None:
    """On a logarithmic scale from 1e-8 to 1, along the bottom of the window."""
    heights = 0.03 + 0.17 * (1 + np.log10(np.clip(losses, 1e-8, 1)) / 8)
    points = np.column_stack([0.05 + 0.9 * np.arange(len(losses)) / HISTORY, heights])
    gui.rect((0.05, 0.2), (0.95, 0.03), color=0x44506A)
    gui.lines(points[:-1], points[1:], radius=1.5, color=0xFFC857)
    gui.text(f"loss {losses[-1]:.1e}", (0.78, 0.19), color=0xFFC857)


def main() -> None:
    ti.init(arch=ti.cpu)
    probes = Probes()
    losses: list[float] = []
    gui = ti.GUI("Slingshot", (640, 640), background_color=0x10162A)
    while gui.running:
        for _ in gui.get_events():
            if gui.is_pressed(ti.GUI.LMB):
                probes.target[None] = gui.get_cursor_pos()
        losses = [*losses[1 - HISTORY :], probes.improve()]

        path = probes.path.to_numpy()[:, ::-7]
        gui.lines(path[:, :-1].reshape(-1, 2), path[:, 1:].reshape(-1, 2), color=0x5AA9E6)
        gui.circles(PLANETS, radius=14, color=0xE07A5F)
        gui.circle(probes.target[None], radius=6, color=0xFFFFFF)
        plot(gui, losses)
        gui.show()


if __name__ == "__main__":
    main()
