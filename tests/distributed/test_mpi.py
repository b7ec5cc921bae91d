"""Jobs under a real mpirun, on this host alone."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import rank_checks

import liangyi as ti

pytestmark = pytest.mark.mpi

# Open MPI: shared memory only, more ranks than cores, and no busy waiting.
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,openib,ofi",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


def mpirun(ranks, *arguments):
    command = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)]
    return subprocess.run(
        [*command, sys.executable, *arguments],
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_one_two_and_four_ranks_each_resume_from_another_number(tmp_path):
    ti.init()
    cores = ti.cfg.cpu_max_num_threads
    earlier = tmp_path / "first"
    rank_checks.save_checkpoint(earlier)
    for ranks in (4, 2, 1):
        own = tmp_path / f"of {ranks}"
        done = mpirun(ranks, Path(__file__).with_name("rank_checks.py"), earlier, own)
        assert done.returncode == 0, done.stderr
        assert done.stdout == f"{ranks} ranks with {ranks * max(cores // ranks, 1)} threads\n"
        earlier = own


def test_ranks_on_gpus(gpu, tmp_path):
    script = """
        import sys
        sys.path.insert(0, sys.argv[1])
        import rank_checks, liangyi as ti
        rank_checks.check_on_a_gpu(sys.argv[2])
        print(ti.cfg.arch.name)
    """
    done = mpirun(2, "-c", textwrap.dedent(script), Path(__file__).parent, tmp_path / "state")
    assert (done.returncode, done.stdout.count(gpu)) == (0, 2), done.stderr


def run_two(tmp_path, source):
    start = """
        import sys
        import liangyi as ti
        from liangyi import distributed

        ti.init()
        grid = distributed.Grid(8)
        x = grid.field(float)
    """
    script = tmp_path / "job.py"
    script.write_text(textwrap.dedent(start) + textwrap.dedent(source))
    return mpirun(2, script)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("raise KeyError('the cause')", "KeyError: 'the cause'"),
        ("sys.exit(0)", "rank 1 came to the end of the program where rank 0 came to an exchange"),
        ("x.to_numpy()", "came to to_numpy of a distributed field"),
    ],
)
def test_a_mistake_on_one_rank_ends_the_job(tmp_path, mistake, message):
    done = run_two(tmp_path, f"if grid.rank == 1:\n    {mistake}\ngrid.exchange(x)\nprint('on')")
    assert done.returncode != 0
    assert message in done.stderr
    assert "on" not in done.stdout


def test_a_slow_rank_a_child_a_communicator_and_finalize_are_no_mistakes(tmp_path):
    done = run_two(
        tmp_path,
        """
        import subprocess, time
        from mpi4py import MPI

        if grid.rank == 1:
            child = "from liangyi import distributed; assert distributed.size == 1"
            subprocess.run([sys.executable, "-c", child], check=True)
            time.sleep(1)
        wall, busy = time.perf_counter(), time.process_time()
        grid.barrier()
        slept = time.perf_counter() - wall > 2 * (time.process_time() - busy)
        backwards = distributed.Grid(8, comm=MPI.COMM_WORLD.Split(0, -grid.rank))
        total = backwards.all_reduce(1)
        if grid.rank == 0:
            print(slept, backwards.cells, total)
        MPI.Finalize()
        """,
    )
    assert (done.returncode, done.stdout) == (0, "True <cells [4:8]> 2\n"), done.stderr
