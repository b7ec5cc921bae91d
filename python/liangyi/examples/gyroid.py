"""A mesh from marching cubes, by a path tracer that sharpens with every frame."""

import numpy as np

import liangyi as ti
import liangyi.math as tm

SIZE = 512
SUN = tm.vec3(-0.5, 0.8, -0.35).normalized()

ti.init(arch=ti.cpu)
x, y, z = places = np.mgrid[-6:6:80j, -6:6:80j, -6:6:80j].astype("f4")
sheet = abs(np.sin(x) * np.cos(y) + np.sin(y) * np.cos(z) + np.sin(z) * np.cos(x)) - 0.35
ball = np.linalg.norm(places, axis=0) - 5.8
# For a mesh of your own, use ti.geometry.read_mesh("bunny.obj").
vertices, faces = ti.geometry.marching_cubes(np.maximum(sheet, ball), 0, 2 / 79, (-1, 0, -1))
mesh = ti.geometry.TriangleMesh(vertices, faces)

total = ti.Vector.field(3, float, (SIZE, SIZE))
pixels = ti.Vector.field(3, float, (SIZE, SIZE))


@ti.kernel
def trace(samples: int):
    for i, j in pixels:
        p = tm.vec3(0, 2.2, -4)
        spot = (tm.vec2(i + ti.random(), j + ti.random()) - SIZE / 2) / SIZE
        ray = tm.vec3(spot.x, 0.95 * spot.y - 0.47, 0.3 * spot.y + 1.45).normalized()
        filtered = tm.vec3(1)
        for _ in range(5):
            reach = -p.y / ray.y if ray.y < 0 else tm.inf
            normal, colour = tm.vec3(0, 1, 0), tm.vec3(0.55)
            hit = mesh.ray(p, ray, reach)
            if hit.face >= 0:
                reach, normal = hit.distance, hit.normal
                colour = tm.mix(tm.vec3(0.9, 0.45, 0.2), tm.vec3(0.3, 0.6, 0.85), hit.point.y / 2)
            if reach > 100:
                sun = tm.vec3(5, 4.5, 3.8) * tm.smoothstep(0.82, 0.92, ray.dot(SUN))
                total[i, j] += filtered * (tm.vec3(0.4, 0.45, 0.55) + sun)
                break
            p += reach * ray + 1e-4 * normal
            ray = (
                normal + 0.999 * tm.vec3(ti.randn(), ti.randn(), ti.randn()).normalized()
            ).normalized()
            filtered *= colour
        pixels[i, j] = ti.sqrt(total[i, j] / samples)


def main() -> None:
    gui = ti.GUI("Gyroid", SIZE)
    while gui.running and not gui.get_event(gui.ESCAPE):
        trace(gui.frame + 1)
        gui.set_image(pixels)
        gui.show()


if __name__ == "__main__":
    main()
