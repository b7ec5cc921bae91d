"""A truss bends under a rolling load, by a sparse solver. Needs the extra "linalg"."""

from typing import Annotated, Any

import numpy as np

import liangyi as ti
import liangyi.math as tm

SPANS, LEVELS = 36, 4
JOINTS = (SPANS + 1) * LEVELS

ti.init(arch=ti.cpu, default_fp=ti.f64)

# The deck is straight, and the lowest chord is an arch.
along, level = np.divmod(np.arange(JOINTS), LEVELS)
x = along / SPANS
rest = np.stack([0.06 + 0.88 * x, 0.45 - level / (LEVELS - 1) * (0.05 + 0.9 * (x - 0.5) ** 2)], 1)
is_neighbour = (abs(along - along[:, None]) <= 1) & (abs(level - level[:, None]) <= 1)
ends = np.argwhere(np.triu(is_neighbour, 1))


@ti.kernel
def assemble(
    stiffness: Annotated[Any, ti.types.sparse_matrix_builder()],
    joints: ti.types.NDArray[tm.vec2, 1],
    bars: ti.types.NDArray[tm.ivec2, 1],
):
    for b in bars:
        span = joints[bars[b][1]] - joints[bars[b][0]]
        block = span.outer_product(span) / span.norm() ** 3
        for p, q, r, s in ti.static(ti.ndrange(2, 2, 2, 2)):
            stiffness[2 * bars[b][p] + r, 2 * bars[b][q] + s] += (-1) ** (p + q) * block[r, s]
    for side, axis in ti.ndrange(2, 2):  # The feet of the arch are pinned.
        unknown = 2 * (side * SPANS * LEVELS + LEVELS - 1) + axis
        stiffness[unknown, unknown] += 1e9


def main() -> None:
    builder = ti.linalg.SparseMatrixBuilder(2 * JOINTS, 2 * JOINTS, 16 * len(ends) + 4, ti.f64)
    assemble(builder, rest, ends)
    solver = ti.linalg.SparseSolver(ti.f64, "LLT")
    solver.compute(builder.build())

    gui = ti.GUI("Bridge", (720, 480), background_color=0x141A28)
    stretch_to_window = np.array([1, 1.5])
    while gui.running and not gui.get_event(gui.ESCAPE):
        wheel = 0.5 - 0.48 * np.cos(gui.frame / 60)
        shares = np.maximum(1 - abs(x - wheel) * SPANS, 0) * (level == 0)
        moved = solver.solve(np.outer(shares, [0, -0.012]).ravel()).reshape(JOINTS, 2)

        span = np.diff(rest[ends], axis=1)[:, 0]
        strain = (np.diff(moved[ends], axis=1)[:, 0] * span).sum(1) / (span**2).sum(1)
        hue = np.where(strain > 0, [[0.1], [0.5], [1.0]], [[1.0], [0.3], [0.1]])
        shown = (rest + moved) * stretch_to_window
        colours = ti.rgb_to_hex(1 - 0.7 * np.exp(-400 * abs(strain) * hue))
        gui.lines(shown[ends[:, 0]], shown[ends[:, 1]], 1.4, colours)
        gui.circle(shares @ shown + [0, 0.04], 0xF0C060, 18)
        gui.show()


if __name__ == "__main__":
    main()
