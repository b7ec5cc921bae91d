"""The Gray-Scott model on a periodic square."""

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def reaction_diffusion(side: int) -> Program:
    feed, kill = 0.037, 0.06
    state = ti.Vector.field(2, float, (2, side, side))

    @ti.kernel
    def step(now: int):
        for i, j in ti.ndrange(side, side):
            here = state[now, i, j]
            around = state[now, (i - 1) % side, j] + state[now, (i + 1) % side, j]
            around += state[now, i, (j - 1) % side] + state[now, i, (j + 1) % side]
            reaction = here.x * here.y**2
            change = ti.Vector([feed * (1 - here.x) - reaction, reaction - (feed + kill) * here.y])
            state[1 - now, i, j] = here + ti.Vector([0.2, 0.1]) * (around - 4 * here) + change

    def two_steps() -> None:
        step(0)
        step(1)

    start = inputs.uniform((2, side, side, 2), 0, 0.6)
    return Program(two_steps, state.to_numpy, lambda: state.from_numpy(start))
