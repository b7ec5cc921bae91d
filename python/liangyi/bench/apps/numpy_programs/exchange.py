"""What NumPy needs to copy as many bytes."""

import functools

import numpy as np

from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def from_numpy(side: int) -> Program:
    source = inputs.uniform((side, side), 0, 1)
    target = np.zeros_like(source)
    return Program(functools.partial(np.copyto, target, source), target.copy)


def to_numpy(side: int) -> Program:
    source = inputs.uniform((side, side), 0, 1)
    return Program(source.copy, source.copy)
