"""Melting spheres with soft shadows, drawn by marching rays through a distance field."""

import liangyi as ti
import liangyi.math as tm

WIDTH, HEIGHT = 720, 480
BLOBS = 6
SKY = tm.vec3(0.55, 0.68, 0.9)
SUN = tm.vec3(0.6, 0.7, -0.4).normalized()

ti.init(arch=ti.cpu)
pixels = ti.Vector.field(3, float, (WIDTH, HEIGHT))
centres = ti.Vector.field(3, float, BLOBS)


@ti.func
def nearest(p):
    """The distance to the nearest surface, and its colour."""
    distance, colour = p.y, tm.vec3(0.55)
    for k in ti.static(range(BLOBS)):
        to_blob = tm.distance(p, centres[k]) - 0.42
        share = tm.clamp(0.5 + (distance - to_blob) / 0.8, 0, 1)
        distance = tm.mix(distance, to_blob, share) - 0.4 * share * (1 - share)
        colour = tm.mix(colour, 0.45 + 0.43 * ti.cos(k + tm.vec3(0, 2.1, 4.2)), share)
    return distance, colour


@ti.func
def march(origin, direction, travelled, limit):
    """How far a ray gets, and how narrowly it misses things on the way."""
    clearance = 1.0
    for _ in range(80):
        distance, _colour = nearest(origin + travelled * direction)
        clearance = min(clearance, 6 * distance / travelled)
        travelled += distance
        if distance < 0.0005 * travelled or travelled > limit:
            break
    return travelled, tm.smoothstep(0, 1, clearance)


@ti.kernel
def paint(time: float):
    for k in centres:
        swing = ti.sin(time * tm.vec3(0.7, 1 + 0.1 * k, 0.5) + k * tm.vec3(1.1, 2.6, 2.3))
        centres[k] = tm.vec3(0, 0.85, 0) + swing * tm.vec3(1.35, 0.6, 0.7)
    for i, j in pixels:
        eye = tm.vec3(0, 2.3, -4)
        ray = tm.vec3(i - WIDTH / 2, j - HEIGHT, 1.2 * HEIGHT).normalized()
        depth, _clearance = march(eye, ray, 2.0, 20.0)
        p = eye + depth * ray
        here, colour = nearest(p)
        slopes = [nearest(p + 0.002 * ti.Vector.unit(3, axis))[0] - here for axis in range(3)]
        normal = tm.vec3(slopes).normalized(1e-9)
        _reach, sunlight = march(p + 0.01 * normal, SUN, 0.03, 4.0)
        openness = tm.clamp(nearest(p + 0.3 * normal)[0] / 0.3, 0, 1)
        light = sunlight * max(normal.dot(SUN), 0) * tm.vec3(1.3, 1.15, 0.9) + 0.4 * openness * SKY
        glint = sunlight * max(tm.reflect(ray, normal).dot(SUN), 0) ** 40
        pixels[i, j] = ti.sqrt(tm.mix(colour * light + glint, SKY, tm.smoothstep(4, 20, depth)))


def main() -> None:
    gui = ti.GUI("Blobs", (WIDTH, HEIGHT))
    while gui.running and not gui.get_event(gui.ESCAPE):
        paint(gui.frame / 30)
        gui.set_image(pixels)
        gui.show()


if __name__ == "__main__":
    main()
