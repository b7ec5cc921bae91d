"""Runs one kernel as each rank of a job in turn, with no MPI, beside the same in one process."""

from types import SimpleNamespace

import numpy as np

import liangyi as ti
from liangyi.distributed._field import DistributedField, Split
from liangyi.distributed._partition import Partition

N, M = 11, 10


def start(number):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(number).integers(-9, 10, (N, M)).astype(np.float32)


def as_one_process(kernel, *arguments):
    fields = [ti.field(float, (N, M)) for _ in range(2)]
    for number, field in enumerate(fields):
        field.from_numpy(start(number))
    result = kernel(*fields, *arguments)
    return np.array([field.to_numpy() for field in fields]), result


def as_ranks(
    kernel, *arguments, ranks=(2, 3), periodic=False, checked=True, corners=True, init=None
):
    """The fields put together from their blocks, and what each rank returns."""
    partition = Partition((N, M), ranks, (1, 1), (periodic, periodic))
    whole, results = np.full((2, N, M), np.nan), []
    for rank in range(np.prod(ranks)):
        if init is not None:
            init()
        split = Split(SimpleNamespace(rank=rank, new_tag=int), partition, corners, checked)
        first, end = np.transpose(split.held)
        held = [ti.field(float, tuple(end - first), offset=tuple(first)) for _ in range(2)]
        fields = [DistributedField(each, split) for each in held]
        for number, field in enumerate(fields):
            field.from_numpy(start(number))
        results.append(kernel(*fields, *arguments))
        for array, field in zip(whole, fields, strict=True):
            array[field.owned] = field.local()
    return whole, results
