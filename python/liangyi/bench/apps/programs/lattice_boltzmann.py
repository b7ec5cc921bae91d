"""Periodic flow past a ball by the lattice Boltzmann method, with BGK collisions."""

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def lattice_boltzmann(side: int, axes: int) -> Program:
    directions, weights = inputs.lattice(axes)
    count, relaxation = len(weights), 1.6
    even, odd = (ti.Vector.field(count, float, (side,) * axes) for _ in range(2))
    solid = ti.field(int, (side,) * axes)

    @ti.kernel
    def stream_and_collide(old: ti.template(), new: ti.template()):
        for cell in ti.grouped(solid):
            if not solid[cell]:
                f = ti.Vector.zero(float, count)
                flow = ti.Vector.zero(float, axes)
                for q in ti.static(range(count)):
                    e = ti.Vector(directions[q])
                    source = (cell - e) % side
                    if solid[source]:
                        f[q] = old[cell][count - 1 - q]
                    else:
                        f[q] = old[source][q]
                    flow += f[q] * e
                density = f.sum()
                u = flow / density
                for q in ti.static(range(count)):
                    along = u.dot(ti.Vector(directions[q]))
                    shape = 1 + 3 * along + 4.5 * along**2 - 1.5 * u.norm_sqr()
                    new[cell][q] = f[q] + relaxation * (weights[q] * density * shape - f[q])

    def two_steps() -> None:
        stream_and_collide(even, odd)
        stream_and_collide(odd, even)

    start, obstacle = inputs.flow_past_a_ball(side, axes)
    solid.from_numpy(obstacle)
    return Program(
        two_steps, lambda: inputs.momentum_of(even.to_numpy()), lambda: even.from_numpy(start)
    )
