"""Passing data between Python and fields."""

import functools
import operator

import numpy as np

import liangyi as ti
from liangyi.bench.apps import inputs
from liangyi.bench.apps.program import Program


def read_element() -> Program:
    x = ti.field(ti.f32, 16)
    x.from_numpy(np.arange(16, dtype=np.float32))
    read = functools.partial(operator.getitem, x, 3)
    return Program(read, lambda: np.array([read()]))


def read_component() -> Program:
    x = ti.Vector.field(3, ti.f32, 16)
    x.from_numpy(np.arange(48, dtype=np.float32).reshape(16, 3))
    return Program(lambda: x[3][1], lambda: np.array([x[3][1]]))


def from_numpy(side: int) -> Program:
    x = ti.field(ti.f32, (side, side))
    return Program(functools.partial(x.from_numpy, inputs.uniform((side, side), 0, 1)), x.to_numpy)


def to_numpy(side: int) -> Program:
    x = ti.field(ti.f32, (side, side))
    x.from_numpy(inputs.uniform((side, side), 0, 1))
    return Program(x.to_numpy, x.to_numpy)
