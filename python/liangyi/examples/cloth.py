"""A cloth falls over a ball, in a 3-D window. Needs the extra "gui"."""

import liangyi as ti
import liangyi.math as tm

N = 64
SPACING = 1.5 / N
RADIUS = 0.3
DT = 4e-4
STIFFNESS, DAMPING = 4e5, 60.0  # For a unit of mass.
# The structural, shear and flexion springs of Provot's model (Graphics Interface, 1995).
LINKS = [(1, 0), (0, 1), (1, 1), (1, -1), (2, 0), (0, 2)]
LINKS += [(-i, -j) for i, j in LINKS]

ti.init(arch=ti.cpu)
position, velocity, force = (ti.Vector.field(3, float, (N, N)) for _ in range(3))
vertices, colours = (ti.Vector.field(3, float, N * N) for _ in range(2))
triangles = ti.field(int, 6 * (N - 1) ** 2)
ball = ti.Vector.field(3, float, 1)


@ti.kernel
def start():
    for i, j in position:
        position[i, j] = [
            (i - 0.48 * N) * SPACING,
            0.4 + 0.001 * ti.random(),
            (j - N / 2) * SPACING,
        ]
        velocity[i, j] = [0, 0, 0]
        stripes = (i // 4 % 2 + j // 4 % 2) / 2
        colours[i * N + j] = tm.mix(tm.vec3(1, 0.95, 0.88), tm.vec3(0.8, 0.1, 0.15), stripes)
    for i, j in ti.ndrange(N - 1, N - 1):
        for k, corner in ti.static(enumerate([0, 1, N, N + 1, N, 1])):
            triangles[6 * (i * (N - 1) + j) + k] = i * N + j + corner


@ti.kernel
def step():
    for i, j in position:
        total = tm.vec3(0, -9.8, 0) - 2 * velocity[i, j]
        for di, dj in ti.static(LINKS):
            if 0 <= i + di < N and 0 <= j + dj < N:
                link = position[i + di, j + dj] - position[i, j]
                stretch = link.norm() - SPACING * (di * di + dj * dj) ** 0.5
                parting = (velocity[i + di, j + dj] - velocity[i, j]).dot(link.normalized())
                tension = STIFFNESS * stretch / (di * di + dj * dj) ** 2 + DAMPING * parting
                total += tension * link.normalized()
        force[i, j] = total
    for i, j in position:
        v = velocity[i, j] + DT * force[i, j]
        if position[i, j].norm() < RADIUS:
            outward = position[i, j].normalized()
            v = 0.8 * (v - min(v.dot(outward), 0) * outward)
        velocity[i, j] = v
        position[i, j] += DT * v
        vertices[i * N + j] = position[i, j]


def main() -> None:
    window = ti.ui.Window("Cloth", (600, 600), vsync=True)
    canvas, scene, camera = window.get_canvas(), window.get_scene(), ti.ui.Camera()
    camera.position(1.0, 0.55, 1.3)
    camera.lookat(0, -0.1, 0)
    canvas.set_background_color((0.08, 0.1, 0.16))
    frame = 0
    while window.running and not window.is_pressed(ti.ui.ESCAPE):
        if frame % 240 == 0:
            start()
        frame += 1
        for _ in range(30):
            step()
        scene.set_camera(camera)
        scene.ambient_light((0.25, 0.25, 0.3))
        scene.point_light((0.5, 2, 2.5), (0.85, 0.8, 0.75))
        scene.mesh(vertices, triangles, per_vertex_color=colours, two_sided=True)
        scene.particles(ball, 0.96 * RADIUS, (0.3, 0.5, 0.8))
        canvas.scene(scene)
        window.show()


if __name__ == "__main__":
    main()
