"""Joins the MPI job, if a launcher started this process, and sees that the job ends cleanly."""

from __future__ import annotations

import atexit
import collections
import contextlib
import os
import sys
import time
import traceback
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn

from liangyi import _core
from liangyi._translate.kernel import Definition
from liangyi.distributed import _ledger
from liangyi.distributed._team import Team
from liangyi.runtime.config import Config

# Open MPI, MPICH and its kin, and Slurm's PMIx each set one.
_LAUNCHER_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_RANK", "PMIX_RANK", "MV2_COMM_WORLD_SIZE")
# A rank's children inherit those, and are no ranks.
_RANK_PROCESS = "LIANGYI_RANK_PROCESS"

_teams: list[Team] = []
_communicators: list[tuple[Any, Team]] = []


def team_of(comm: Any) -> Team:
    """The team of a communicator of mpi4py, or of the whole job for None."""
    if comm is None:
        return world
    if not hasattr(comm, "Dup"):
        raise TypeError(f"comm takes a communicator of mpi4py, not {comm!r}")
    for known, team in _communicators:
        if known is comm:
            return team
    _teams.append(Team(comm))
    _communicators.append((comm, _teams[-1]))
    return _teams[-1]


def share_of_cores(mine: Collection[int], everyones: Sequence[Collection[int]], limit: int) -> int:
    """Threads for a rank that may run on the cores `mine`, of which a quota allows `limit`."""
    users = collections.Counter(core for cores in everyones for core in cores)
    share = int(sum(Fraction(1, users[core]) for core in mine))
    return max(1, min(share, limit // len(everyones)) if limit < len(mine) else share)


def share_of_caches(mine: Mapping[str, int], everyones: Sequence[Collection[str]]) -> int:
    """Bytes for a rank whose cores have these caches. They decide which stores bypass them."""
    return sum(size // sum(name in each for each in everyones) for name, size in mine.items())


def _last_caches(cores: Collection[int]) -> dict[str, int]:
    """The size of each, by the cores that share it. It is empty if the system does not say."""
    found = {}
    with contextlib.suppress(OSError, ValueError):
        for core in cores:
            levels = Path(f"/sys/devices/system/cpu/cpu{core}/cache").glob("index*")
            last = max(levels, key=lambda each: int((each / "level").read_text()))
            kilobytes = int((last / "size").read_text().strip().removesuffix("K"))
            found[(last / "shared_cpu_list").read_text()] = 1024 * kilobytes
    return found


def _is_rank() -> bool:
    if os.environ.get(_RANK_PROCESS, str(os.getpid())) != str(os.getpid()):
        return False
    return "mpi4py.MPI" in sys.modules or any(name in os.environ for name in _LAUNCHER_VARIABLES)


def _join() -> tuple[Team, int | None]:
    if not _is_rank():
        return Team(None), None
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise ImportError(
            "an MPI launcher started this process, but mpi4py cannot be imported; install it with "
            "pip install 'liangyi[mpi]'"
        ) from error
    if not MPI.Is_initialized():
        MPI.Init_thread()
    launched = int(os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ.get("PMI_SIZE") or 1)
    if MPI.COMM_WORLD.Get_size() == 1:
        if launched > 1:
            raise ImportError(
                f"the launcher started {launched} ranks, but each finds itself alone; mpi4py uses "
                "another MPI library than the one that this launcher belongs to"
            )
        return Team(None), None

    os.environ[_RANK_PROCESS] = str(os.getpid())
    _teams.append(Team(MPI.COMM_WORLD))
    _communicators.append((MPI.COMM_WORLD, _teams[0]))
    Definition.watch_results = _ledger.plain_results.extend
    _end_job_on_exception()
    atexit.register(_leave)
    # Deleting this is the first thing that MPI.Finalize does, should the program call it.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: _leave()), 0)

    host = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
    cores = os.sched_getaffinity(0)
    everyones = host.allgather((cores, _last_caches(cores)))
    threads = share_of_cores(cores, [each for each, _ in everyones], _core.usable_cpus())
    caches = [each for _, each in everyones]
    Config.cpu_cache_bytes = share_of_caches(caches[host.Get_rank()], caches)
    host.Free()
    Config.cpu_max_num_threads = threads
    return _teams[0], threads


def _end_job_on_exception() -> None:
    usual = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if not _is_rank():
            return usual(kind, error, trace)
        try:
            if usual is not sys.__excepthook__:
                usual(kind, error, trace)
        finally:
            _abort("".join(traceback.format_exception(kind, error, trace)))

    sys.excepthook = hook


def _abort(reason: str) -> NoReturn:
    from mpi4py import MPI

    try:
        sys.stdout.flush()
        sys.stderr.write(f"Rank {world.rank} ends the job.\n{reason.rstrip()}\n")
        sys.stderr.flush()
        time.sleep(0.25)  # MPICH's launchers drop what they have not passed on when a job aborts.
    finally:
        if not MPI.Is_finalized():
            MPI.COMM_WORLD.Abort(1)
        os._exit(1)


def _leave() -> None:
    teams = _teams.copy() if _is_rank() else []
    _teams.clear()
    try:
        for team in teams:
            team.announce_end()
        for team in teams:
            team.await_end()
    except RuntimeError as error:
        _abort(str(error))


world, threads_for_rank = _join()
