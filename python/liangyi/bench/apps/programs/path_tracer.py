"""Diffuse, mirror and glass spheres under a sky."""

import math

import liangyi as ti
from liangyi.bench.apps.inputs import DIFFUSE, GLASS, SPHERES, tile_means
from liangyi.bench.apps.program import Program


def path_tracer(side: int, samples: int) -> Program:
    vec3 = ti.math.vec3
    image = ti.Vector.field(3, float, (side, side))
    Sphere = ti.types.struct(centre=vec3, radius=float, colour=vec3, material=int)
    spheres = Sphere.field(shape=len(SPHERES))
    for k, sphere in enumerate(SPHERES):
        spheres[k] = Sphere(vec3(sphere[0]), sphere[1], vec3(sphere[2]), sphere[3])

    @ti.func
    def nearest(origin, ray):
        best = 1e9
        which = -1
        for k in range(spheres.shape[0]):
            to_origin = origin - spheres[k].centre
            along = to_origin.dot(ray)
            inside = along * along - to_origin.norm_sqr() + spheres[k].radius ** 2
            if inside > 0:
                t = -along - ti.sqrt(inside)
                if t < 1e-3:
                    t = -along + ti.sqrt(inside)
                if 1e-3 < t < best:
                    best, which = t, k
        return best, which

    @ti.func
    def random_direction():
        z = 2 * ti.random() - 1
        angle = 2 * math.pi * ti.random()
        return vec3(ti.sqrt(1 - z * z) * ti.math.vec2(ti.cos(angle), ti.sin(angle)), z)

    @ti.func
    def bounce(ray, normal, material):
        result = ti.math.reflect(ray, normal)
        if material == DIFFUSE:
            result = (normal + 0.999 * random_direction()).normalized()
        elif material == GLASS:
            facing = normal if ray.dot(normal) < 0 else -normal
            ratio = 1 / 1.5 if ray.dot(normal) < 0 else 1.5
            bent = ti.math.refract(ray, facing, ratio)
            if bent.norm_sqr() > 0 and ti.random() > 0.04 + 0.96 * (1 + ray.dot(facing)) ** 5:
                result = bent.normalized()
        return result

    @ti.kernel
    def render():
        for i, j in image:
            total = vec3(0)
            for _sample in range(samples):
                origin = vec3(0, 0.3, -3)
                aim = vec3((i + ti.random()) / side - 0.5, (j + ti.random()) / side - 0.6, 1)
                ray = aim.normalized()
                carried = vec3(1)
                for _depth in range(10):
                    t, k = nearest(origin, ray)
                    if k < 0:
                        total += carried * ti.math.mix(
                            vec3(1), vec3(0.5, 0.7, 1), ray.y * 0.5 + 0.5
                        )
                        break
                    hit = spheres[k]
                    origin += t * ray
                    ray = bounce(ray, (origin - hit.centre).normalized(), hit.material)
                    carried *= hit.colour
            image[i, j] = total / samples

    image.fill(0)
    return Program(render, lambda: tile_means(image.to_numpy()))
