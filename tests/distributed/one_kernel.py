"""Runs one kernel on the ranks of a simulated job, beside the same in one process."""

import numpy as np
from simulated import run_job

import liangyi as ti

N, M = 11, 10


def start(number):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(number).integers(-9, 10, (N, M)).astype(np.float32)


def launch(fields, kernel, arguments):
    for number, field in enumerate(fields):
        field.from_numpy(start(number))
    result = kernel(*fields, *arguments)
    return np.array([field.to_numpy() for field in fields]), result


def as_one_process(kernel, *arguments):
    return launch([ti.field(float, (N, M)) for _ in range(2)], kernel, arguments)


def as_ranks(kernel, *arguments, ranks=(2, 3), **options):
    """The fields put together from their blocks, and what each rank returns."""

    def rank(Grid):
        grid = Grid((N, M), ranks=ranks, **options)
        return launch([grid.field(float) for _ in range(2)], kernel, arguments)

    wholes, results = zip(*run_job(np.prod(ranks), rank), strict=True)
    return wholes[0], list(results)
