"""A job whose ranks are threads that take turns, on a stand-in for mpi4py's communicator."""

import collections
import functools
import pickle
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from liangyi import distributed
from liangyi._base import programs

OPERATIONS = SimpleNamespace(
    SUM=np.add,
    PROD=np.multiply,
    MIN=np.minimum,
    MAX=np.maximum,
    BAND=np.bitwise_and,
    BOR=np.bitwise_or,
    BXOR=np.bitwise_xor,
)


class Aborted(BaseException):
    """Another rank has failed."""


class TruncationError(RuntimeError):
    def Get_error_class(self):
        return 15


class Request:
    def __init__(self, comm, attempt=lambda: True):
        self.comm, self.attempt, self.is_done = comm, attempt, False

    def Test(self):
        if not self.is_done and self.attempt():
            self.is_done, self.comm.job.idle_turns = True, 0
        return self.is_done

    def wait(self):
        pass

    @staticmethod
    def Testall(requests):
        comm = requests[0].comm
        while [each for each in requests if not each.Test()]:
            if not comm.job.pass_turn(comm.rank):
                return False
        return True


class Communicator:
    def __init__(self, job, rank):
        self.job, self.rank = job, rank
        self.counts = collections.Counter()

    def Get_size(self):
        return self.job.size

    def Get_rank(self):
        return self.rank

    def Dup(self):
        return self

    def numbered(self, *channel):
        self.counts[channel] += 1
        return (*channel, self.counts[channel])

    def Isend(self, buffer, to, tag):
        self.job.mail[self.numbered(self.rank, to, tag)] = buffer.copy()
        self.job.idle_turns = 0
        return Request(self)

    def Irecv(self, buffer, source, tag):
        key = self.numbered(source, self.rank, tag)

        def attempt():
            if key not in self.job.mail:
                return False
            if len(self.job.mail[key]) > len(buffer):
                raise TruncationError
            data = self.job.mail.pop(key)
            buffer[: len(data)] = data
            return True

        return Request(self, attempt)

    def isend(self, value, to, tag):
        self.job.notices[to].append(pickle.dumps(value))
        return Request(self)

    def improbe(self, tag):
        self.job.pass_turn(self.rank)
        if not self.job.notices[self.rank]:
            return None
        data = self.job.notices[self.rank].popleft()
        return SimpleNamespace(recv=lambda: pickle.loads(data))

    def collective(self, kind, mine, finish):
        given = self.job.collectives[kind, self.numbered("collective")]
        given[self.rank] = np.array(mine)
        self.job.idle_turns = 0

        def attempt():
            if len(given) == self.job.size:
                finish([given[rank] for rank in range(self.job.size)])
            return len(given) == self.job.size

        return Request(self, attempt)

    def Iallgather(self, mine, result):
        return self.collective(
            "gather", mine, lambda all: np.concatenate(all, out=np.asarray(result))
        )

    def Iallgatherv(self, mine, result):
        return self.Iallgather(mine, result[0])

    def Iallreduce(self, mine, result, op):
        return self.collective("reduce", mine, lambda all: op.reduce(all, out=result))

    def Ibcast(self, buffer, root):
        return self.collective("broadcast", buffer, lambda all: np.copyto(buffer, all[root]))


class Job:
    def __init__(self, size):
        self.size = size
        self.mail = {}
        self.notices = [collections.deque() for _ in range(size)]
        self.collectives = collections.defaultdict(dict)
        self.turns = [threading.Semaphore(0) for _ in range(size)]
        self.outcomes = {}
        self.errors = []
        self.idle_turns = 0

    def pass_turn(self, rank):
        """Says whether any rank is getting anywhere. Each has its own random numbers."""
        state = programs.current().random_state
        self.wake_next(rank)
        self.turns[rank].acquire()
        programs.current().random_state = state
        self.idle_turns += 1
        if self.idle_turns > 2 * self.size and self.errors:
            raise Aborted
        return self.idle_turns <= 2 * self.size

    def wake_next(self, rank):
        others = [(rank + step) % self.size for step in range(1, self.size + 1)]
        for other in [each for each in others if each not in self.outcomes][:1]:
            self.turns[other].release()

    def run_rank(self, rank, function, state):
        self.turns[rank].acquire()
        programs.current().random_state = state
        comm, outcome = Communicator(self, rank), None
        try:
            outcome = function(functools.partial(distributed.Grid, comm=comm))
            distributed.Grid(self.size, comm=comm)  # As at the end of a job, journals are compared.
        except Aborted:
            pass
        except BaseException as error:
            self.errors.append(error)
        self.outcomes[rank] = outcome
        self.wake_next(rank)


def run_job(size, function):
    """Calls `function(Grid)` as each rank, and gives the results. It raises the first error."""
    job, state = Job(size), programs.current().random_state
    threads = [
        threading.Thread(target=job.run_rank, args=(rank, function, state), daemon=True)
        for rank in range(size)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "mpi4py", SimpleNamespace(MPI=OPERATIONS))
        patch.setattr("liangyi.distributed._job._teams", [])
        patch.setattr("liangyi.distributed._job._communicators", [])
        for thread in threads:
            thread.start()
        job.turns[0].release()
        for thread in threads:
            thread.join(120)
            assert not thread.is_alive(), "the job hangs"
    if job.errors:
        raise job.errors[0]
    return [job.outcomes[rank] for rank in range(size)]
