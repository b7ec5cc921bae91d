"""Dense fields and particles split over MPI ranks. Without a launcher there is one rank.

Import it before `ti.init`, so that the ranks on a host divide its cores.
"""

from liangyi.checkpoint import CheckpointError
from liangyi.checkpoint import read as read_checkpoint
from liangyi.distributed._cells import Cells
from liangyi.distributed._field import DistributedField
from liangyi.distributed._grid import Grid
from liangyi.distributed._halo import Exchange
from liangyi.distributed._job import world as _world
from liangyi.distributed._particles import ParticleField, Particles

__all__ = [
    "Cells",
    "CheckpointError",
    "DistributedField",
    "Exchange",
    "Grid",
    "ParticleField",
    "Particles",
    "rank",
    "read_checkpoint",
    "size",
]

rank: int = _world.rank
"""The number of this process in the job."""
size: int = _world.size
"""How many processes the job has."""
