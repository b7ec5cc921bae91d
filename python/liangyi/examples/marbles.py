"""Glass, metal and clay marbles, by a path tracer that sharpens with every frame."""

import liangyi as ti
import liangyi.math as tm

WIDTH, HEIGHT = 720, 480
CLAY, METAL, GLASS = range(3)
LAMP = tm.vec3(-0.6, 0.7, -0.3).normalized()

Marble = ti.types.struct(centre=tm.vec3, radius=float, colour=tm.vec3, material=int)

ti.init(arch=ti.cpu)
marbles = Marble.field(shape=14)
total = ti.Vector.field(3, float, (WIDTH, HEIGHT))
pixels = ti.Vector.field(3, float, (WIDTH, HEIGHT))


@ti.kernel
def arrange():
    for k in marbles:  # Along a sunflower's spiral, with the largest in the middle.
        radius = 0.2 + 0.5 / (1 + 0.6 * k)
        spot = 0.62 * ti.sqrt(k + min(k, 1) * 2.5) * tm.vdir(2.4 * k)
        colour = 0.55 + 0.42 * ti.cos(0.9 * k + tm.vec3(0, 2.1, 4.2))
        marbles[k] = Marble(tm.vec3(spot.x, radius, spot.y), radius, colour, (k + GLASS) % 3)


@ti.func
def first_hit(origin, ray):
    """How far the ray goes, and which marble it meets; -1 is the floor."""
    reach, hit = -origin.y / ray.y if ray.y < 0 else tm.inf, -1
    for k in range(marbles.shape[0]):
        offset = marbles[k].centre - origin
        middle = offset.dot(ray)
        half_chord = ti.sqrt(middle**2 - offset.norm_sqr() + marbles[k].radius ** 2)
        t = middle - half_chord if middle - half_chord > 1e-3 else middle + half_chord
        if 1e-3 < t < reach:  # False for a miss, whose t is NaN.
            reach, hit = t, k
    return reach, hit


@ti.func
def through_glass(ray, normal):
    is_entering = ray.dot(normal) < 0
    facing = normal if is_entering else -normal
    bent = tm.refract(ray, facing, 1 / 1.5 if is_entering else 1.5)
    reflects = bent.norm_sqr() == 0 or ti.random() < 0.04 + 0.96 * (1 + ray.dot(facing)) ** 5
    return tm.reflect(ray, facing) if reflects else bent


@ti.kernel
def trace(samples: int):
    for i, j in pixels:
        p = tm.vec3(0, 2.6, -5.5)
        spot = tm.vec2(i + ti.random() - WIDTH / 2, j + ti.random() - HEIGHT / 2) / HEIGHT
        ray = tm.vec3(spot.x, 0.9 * spot.y - 0.6, 0.44 * spot.y + 1.25).normalized()
        filtered = tm.vec3(1)
        for _ in range(8):
            reach, hit = first_hit(p, ray)
            if reach > 1000:
                lamp = tm.vec3(3.6, 3.2, 2.6) * tm.smoothstep(0.8, 0.92, ray.dot(LAMP))
                total[i, j] += filtered * (tm.vec3(0.3, 0.36, 0.48) + lamp)
                break
            p += reach * ray
            normal, material = tm.vec3(0, 1, 0), CLAY
            colour = tm.vec3(0.45 + 0.3 * ((ti.floor(p.x) + ti.floor(p.z)) % 2))
            if hit >= 0:
                normal = (p - marbles[hit].centre).normalized()
                colour, material = marbles[hit].colour, marbles[hit].material
            if material == GLASS:
                ray, colour = through_glass(ray, normal), tm.mix(colour, 1, 0.85)
            elif material == METAL:
                ray = tm.reflect(ray, normal)
            else:
                ray = normal + 0.999 * tm.vec3(ti.randn(), ti.randn(), ti.randn()).normalized()
            ray = ray.normalized()
            filtered *= colour
        pixels[i, j] = ti.sqrt(total[i, j] / samples)


def main() -> None:
    arrange()
    gui = ti.GUI("Marbles", (WIDTH, HEIGHT))
    while gui.running and not gui.get_event(gui.ESCAPE):
        trace(gui.frame + 1)
        gui.set_image(pixels)
        gui.show()


if __name__ == "__main__":
    main()
