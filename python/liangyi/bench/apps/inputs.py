"""The constants and first states that the versions of an application share."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

DIFFUSE, MIRROR, GLASS = range(3)
SPHERES = [  # Centre, radius, colour, material.
    ((0, -100.5, 0), 100, (0.6, 0.6, 0.5), DIFFUSE),
    ((0, 0, 0), 0.5, (0.8, 0.3, 0.3), DIFFUSE),
    ((1.05, 0, 0), 0.5, (0.9, 0.8, 0.5), MIRROR),
    ((-1.05, 0, 0), 0.5, (1, 1, 1), GLASS),
    ((0.4, -0.35, -0.8), 0.15, (0.2, 0.4, 0.9), DIFFUSE),
    ((-0.4, -0.35, -0.8), 0.15, (0.9, 0.9, 0.9), MIRROR),
]
TILE = 32
JULIA_C = (-0.8, 0.15296844)  # The real and imaginary parts of c in z² + c.


def uniform(shape: int | tuple[int, ...], low: float, high: float, seed: int = 0) -> np.ndarray:
    values = np.random.default_rng(seed).random(shape, dtype=np.float32)
    values *= high - low
    values += low
    return values


def random_bytes(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


def tile_means(image: np.ndarray) -> np.ndarray:
    """Each library has its own random numbers, so only averages of a noisy image can agree."""
    tiles = len(image) // TILE
    return image.reshape(tiles, TILE, tiles, TILE, 3).mean(axis=(1, 3), dtype=np.float64)


def binomial_weights() -> np.ndarray:
    row = np.array([1, 4, 6, 4, 1], np.float32) / 16
    return np.outer(row, row)


def jittered_block(particles: int) -> tuple[np.ndarray, int]:
    """Points about 1 apart, and how many cells of width 2 along an axis hold them with a margin."""
    side = int(np.ceil(particles ** (1 / 3)))
    lattice = np.indices((side,) * 3).reshape(3, -1).T[:particles]
    points = lattice.astype(np.float32) + 3.5 + uniform((particles, 3), -0.2, 0.2)
    return points, side // 2 + 4


class Lattice(NamedTuple):
    """The velocities of D2Q9 or D3Q19. Reversing their order gives the opposite ones."""

    directions: list[tuple[int, ...]]
    weights: list[float]


def lattice(axes: int) -> Lattice:
    by_length = {2: (4 / 9, 1 / 9, 1 / 36), 3: (1 / 3, 1 / 18, 1 / 36)}[axes]
    directions = [e for e in itertools.product((-1, 0, 1), repeat=axes) if np.dot(e, e) < 3]
    return Lattice(directions, [by_length[np.dot(e, e)] for e in directions])


def flow_past_a_ball(side: int, axes: int) -> tuple[np.ndarray, np.ndarray]:
    """The populations of a sheared flow, and which cells are solid."""
    directions, weights = (np.array(each, np.float32) for each in lattice(axes))
    place = (np.indices((side,) * axes, np.float32) + 0.5) / side
    solid = ((place - 0.5) ** 2).sum(axis=0) < 0.125**2
    speed = np.where(solid, 0, 0.06 + 0.02 * np.sin(2 * np.pi * place[1])).astype(np.float32)
    return weights * (1 + 3 * speed[..., None] * directions[:, 0]), solid.astype(np.int32)


def momentum_of(populations: np.ndarray) -> np.ndarray:
    return populations @ np.array(lattice(populations.ndim - 1).directions, np.float32)


def bordered_noise(side: int) -> np.ndarray:
    """A right-hand side that is zero on the boundary."""
    return np.pad(uniform((side - 2, side - 2), -1, 1), 1)


def singular_values_and_product(u: np.ndarray, sigma: np.ndarray, v: np.ndarray) -> np.ndarray:
    """What all valid decompositions of a matrix share, whatever their signs and order."""
    product = (u * sigma[:, None, :]) @ v.transpose(0, 2, 1)
    return np.hstack([np.sort(np.abs(sigma)), product.reshape(-1, 9)])
