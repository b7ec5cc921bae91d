"""Neighbours, rays and closest points, beside Warp, SciPy and Embree.

    python benchmarks/geometry.py [--scale 1] [--rounds 3]

It needs `pip install warp-lang embreex scipy`. All run on one thread, as Warp and Embree's binding
must, and take turns. A time is the least processor time of the rounds, for building and querying.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import warp as wp
from embreex import mesh_construction, rtcore_scene
from scipy.spatial import cKDTree

import liangyi as ti

Vectors = ti.types.ndarray(dtype=ti.math.vec3)
Numbers = ti.types.ndarray()
wp.set_module_options({"enable_backward": False, "fast_math": True})


@ti.kernel
def count_neighbours(grid: ti.template(), points: Vectors, counts: Numbers):
    for slot in counts:
        count = 0
        for _ in grid.neighbours(points[grid.order[slot]]):
            count += 1
        counts[grid.order[slot]] = count


@ti.kernel
def add_density(grid: ti.template(), points: Vectors, densities: Numbers):
    for slot in densities:
        point, total = points[grid.order[slot]], 0.0
        for j in grid.neighbours(point):
            total += (1 - (point - points[j]).norm_sqr() * grid.radius**-2) ** 3
        densities[grid.order[slot]] = total


@ti.kernel
def cast_rays(mesh: ti.template(), origins: Vectors, directions: Vectors, distances: Numbers):
    for i in origins:
        distances[i] = ti.min(mesh.ray(origins[i], directions[i]).distance, 100)


@ti.kernel
def find_closest(mesh: ti.template(), places: Vectors, distances: Numbers):
    for i in places:
        distances[i] = mesh.closest(places[i]).distance


@wp.kernel
def warp_count(grid: wp.uint64, x: wp.array(dtype=wp.vec3), r: float, out: wp.array(dtype=float)):
    i = wp.hash_grid_point_id(grid, wp.tid())
    point = x[i]
    count = float(0)
    for j in wp.hash_grid_query(grid, point, r):
        if wp.length_sq(point - x[j]) <= r * r:
            count += 1.0
    out[i] = count


@wp.kernel
def warp_density(grid: wp.uint64, x: wp.array(dtype=wp.vec3), r: float, out: wp.array(dtype=float)):
    i = wp.hash_grid_point_id(grid, wp.tid())
    point = x[i]
    total = float(0)
    for j in wp.hash_grid_query(grid, point, r):
        nearness = 1.0 - wp.length_sq(point - x[j]) * (1.0 / (r * r))
        if nearness >= 0.0:
            total += nearness * nearness * nearness
    out[i] = total


@wp.kernel
def warp_rays(
    mesh: wp.uint64,
    origins: wp.array(dtype=wp.vec3),
    directions: wp.array(dtype=wp.vec3),
    out: wp.array(dtype=float),
):
    hit = wp.mesh_query_ray(mesh, origins[wp.tid()], directions[wp.tid()], 100.0)
    out[wp.tid()] = wp.where(hit.result, hit.t, 100.0)


@wp.kernel
def warp_closest(mesh: wp.uint64, places: wp.array(dtype=wp.vec3), out: wp.array(dtype=float)):
    place = places[wp.tid()]
    found = wp.mesh_query_point_no_sign(mesh, place, 100.0)
    out[wp.tid()] = wp.length(wp.mesh_eval_position(mesh, found.face, found.u, found.v) - place)


def race(title: str, rounds: int, **entrants: Callable[[], np.ndarray]) -> None:
    """Rounding may decide a ray at an edge or a point at the radius, so 1 in 10,000 may differ."""
    times, results = dict.fromkeys(entrants, np.inf), {}
    for _ in range(rounds):
        for name, run in entrants.items():
            start = time.process_time()
            results[name] = run()
            times[name] = min(times[name], time.process_time() - start)
    ours, expected = times.pop("Liangyi"), results.pop("Liangyi")
    for name, result in results.items():
        assert np.isclose(result, expected, 1e-4, 1e-5).mean() > 0.9999, f"{title}: {name} differs"
    ratios = ", ".join(f"{name} {seconds / ours:.2f}" for name, seconds in times.items())
    print(f"{title}: {1000 * ours:.0f} ms; {ratios}", flush=True)


def on_warp(kernel: wp.Kernel, count: int, *arguments: object) -> np.ndarray:
    out = wp.empty(count, device="cpu")
    wp.launch(kernel, count, [*arguments, out], device="cpu")
    return out.numpy()


def on_liangyi(kernel: Callable[..., None], count: int, *arguments: object) -> np.ndarray:
    out = np.empty(count, np.float32)
    kernel(*arguments, out)
    return out


def vectors(array: np.ndarray) -> wp.array:
    return wp.array(array, dtype=wp.vec3, device="cpu", copy=False)


def neighbours(count: int, rounds: int) -> None:
    points = np.random.default_rng(0).random((count, 3), np.float32)
    radius = (30 / count / (4 / 3 * np.pi)) ** (1 / 3)
    grid = ti.geometry.PointGrid(points, radius)
    hashed = wp.HashGrid(*[int(1 / radius) + 2] * 3, device="cpu")

    def ours(kernel: Callable[..., None]) -> np.ndarray:
        grid.build(points)
        return on_liangyi(kernel, count, grid, points)

    def warps(kernel: wp.Kernel) -> np.ndarray:
        hashed.build(vectors(points), radius)
        return on_warp(kernel, count, hashed.id, vectors(points), radius)

    def scipys() -> np.ndarray:
        pairs = cKDTree(points, balanced_tree=False).query_pairs(radius, output_type="ndarray")
        return np.bincount(pairs.ravel(), minlength=count) + 1

    counters = {"Liangyi": lambda: ours(count_neighbours), "Warp": lambda: warps(warp_count)}
    race("Counting 30 neighbours each", rounds, **counters, SciPy=scipys)
    race("A density", rounds, Liangyi=lambda: ours(add_density), Warp=lambda: warps(warp_density))
    points[:] = points[grid.order.to_numpy()]
    race(
        "The same, reordered",
        rounds,
        Liangyi=lambda: ours(add_density),
        Warp=lambda: warps(warp_density),
    )


def bumpy_ring(around: int = 316, across: int = 158) -> tuple[np.ndarray, np.ndarray]:
    u, v = np.indices((around, across)) * (2 * np.pi / np.array([around, across]))[:, None, None]
    tube = 0.3 + 0.04 * np.sin(7 * u) * np.sin(5 * v)
    wide = 1 + tube * np.cos(v)
    vertices = np.stack([wide * np.cos(u), wide * np.sin(u), tube * np.sin(v)], -1)
    a = np.arange(around * across).reshape(around, across)
    b, c, d = np.roll(a, -1, 0), np.roll(a, -1, (0, 1)), np.roll(a, -1, 1)
    faces = np.stack([a, b, c, a, c, d], -1)
    return vertices.reshape(-1, 3).astype(np.float32), faces.reshape(-1, 3).astype(np.int32)


def meshes(count: int, rounds: int) -> None:
    vertices, faces = bumpy_ring()
    mesh, rng = ti.geometry.TriangleMesh(vertices, faces), np.random.default_rng(1)

    def ours(kernel: Callable[..., None], *arrays: np.ndarray) -> np.ndarray:
        mesh.rebuild()
        return on_liangyi(kernel, len(arrays[0]), mesh, *arrays)

    def warps(kernel: wp.Kernel, *arrays: np.ndarray) -> np.ndarray:
        own = wp.Mesh(vectors(vertices), wp.array(faces.ravel(), dtype=int, device="cpu"))
        return on_warp(kernel, len(arrays[0]), own.id, *map(vectors, arrays))

    def embrees(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        scene = rtcore_scene.EmbreeScene()
        mesh_construction.TriangleMesh(scene, vertices, faces)
        return np.minimum(scene.run(origins, directions, query="DISTANCE"), 100)

    def race_rays(title: str, *rays: np.ndarray) -> None:
        rays = tuple(np.ascontiguousarray(each, np.float32) for each in rays)
        peers = {"Warp": lambda: warps(warp_rays, *rays), "Embree": lambda: embrees(*rays)}
        race(title, rounds, Liangyi=lambda: ours(cast_rays, *rays), **peers)

    def race_points(title: str, places: np.ndarray) -> None:
        places = np.ascontiguousarray(places, np.float32)
        peers = {"Warp": lambda: warps(warp_closest, places)}
        race(title, rounds, Liangyi=lambda: ours(find_closest, places), **peers)

    box, side = np.array([1.5, 1.5, 0.5]), round(count**0.5)
    eye, targets = np.array([0, -2.5, 2]), np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j, :1]
    targets = targets.reshape(3, -1).T * box
    race_rays("A camera's rays", np.broadcast_to(eye, targets.shape), targets - eye)
    race_rays("Random rays", rng.uniform(-box, box, (count, 3)), rng.normal(size=(count, 3)))
    side = round((count / 4) ** (1 / 3)) * 1j
    race_points(
        "Closest to a lattice", np.mgrid[-1:1:side, -1:1:side, -1:1:side].reshape(3, -1).T * box
    )
    race_points("Closest to random points", rng.uniform(-box, box, (count // 4, 3)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of a million points and rays")
    parser.add_argument("--rounds", type=int, default=3, help="the first also compiles")
    options = parser.parse_args()
    wp.init()
    ti.init(cpu_max_num_threads=1)
    print("Each ratio is the peer's time over Liangyi's.")
    neighbours(int(1e6 * options.scale), options.rounds)
    meshes(int(1e6 * options.scale), options.rounds)


if __name__ == "__main__":
    main()
