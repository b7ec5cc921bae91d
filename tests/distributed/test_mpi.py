"""Jobs under a real mpirun, on this host alone."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import checkpoint_checks
import pytest

import liangyi as ti
from liangyi import distributed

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


MPICH = Path(__file__).parents[2] / "build/mpich"  # Where ./dev test --long puts it.
HERE = Path(__file__).parent


@pytest.fixture(params=["Open MPI", pytest.param("MPICH", marks=pytest.mark.long)])
def mpirun(request):
    if request.param == "Open MPI":
        launcher, environment = ["mpirun", "--oversubscribe", "--bind-to", "none"], ENVIRONMENT
    elif MPICH.exists():
        launcher = [MPICH / "bin/mpiexec.gforker"]
        environment = {
            "LD_LIBRARY_PATH": str(MPICH / "lib"),
            "MPI4PY_LIBMPI": str(MPICH / "lib/libmpi.so.12"),
            "UCX_TLS": "self,sysv,posix",
            "FI_PROVIDER": "shm",
        }
    else:
        pytest.skip("needs MPICH in build/mpich")

    def run(ranks, *arguments):
        return subprocess.run(
            [*launcher, "-n", str(ranks), sys.executable, *map(str, arguments)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=600,
        )

    run.library = request.param
    return run


def test_each_number_of_ranks_passes_the_checks_and_resumes_from_another(mpirun, tmp_path):
    ti.init(fast_math=False)
    cores = ti.cfg.cpu_max_num_threads
    earlier = tmp_path / "first"
    checkpoint_checks.save_checkpoint(distributed.Grid, earlier)
    for ranks in (4, 2, 1):
        own = tmp_path / f"of {ranks}"
        done = mpirun(ranks, HERE / "rank_checks.py", earlier, own)
        assert done.returncode == 0, done.stderr
        assert done.stdout == f"{ranks} ranks with {ranks * max(cores // ranks, 1)} threads\n"
        earlier = own


@pytest.mark.parametrize("count", [2, pytest.param(20, marks=pytest.mark.long)])
def test_random_programs(mpirun, count, tmp_path):
    for ranks in (1, 2, 3, 4):
        done = mpirun(ranks, HERE / "random_programs.py", 1000, 1000 + count, tmp_path)
        assert done.returncode == 0, done.stderr


def test_ranks_on_gpus(mpirun, gpu, tmp_path):
    script = """
        import sys
        sys.path.insert(0, sys.argv[1])
        import rank_checks, liangyi as ti
        ti.init(fast_math=False)
        rank_checks.check_on_a_gpu(rank_checks.distributed.Grid, sys.argv[2])
        print(ti.cfg.arch.name)
    """
    done = mpirun(2, "-c", textwrap.dedent(script), HERE, tmp_path / "state")
    assert (done.returncode, done.stdout.count(gpu)) == (0, 2), done.stderr


def run_two(mpirun, tmp_path, source):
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
        ("x.to_numpy()", "came to to_numpy of field 1"),
    ],
)
def test_a_mistake_on_one_rank_ends_the_job(mpirun, tmp_path, mistake, message):
    done = run_two(
        mpirun, tmp_path, f"if grid.rank == 1:\n    {mistake}\ngrid.exchange(x)\nprint('on')"
    )
    assert done.returncode != 0
    assert message in done.stderr
    assert "on" not in done.stdout


def test_a_slow_rank_a_child_a_communicator_and_finalize_are_no_mistakes(mpirun, tmp_path):
    done = run_two(
        mpirun,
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
            print(slept, backwards.cells, total, MPI.get_vendor()[0])
        MPI.Finalize()
        """,
    )
    assert (done.returncode, done.stdout) == (0, f"True <cells [4:8]> 2 {mpirun.library}\n"), (
        done.stderr
    )


@pytest.mark.parametrize(
    "ending",
    ["", "x.to_numpy()", "add(1, x)\nshift(x, y)\nprint('on' * grid.rank)\ngrid.barrier()"],
)
def test_an_argument_that_comes_to_differ_ends_the_job(mpirun, tmp_path, ending):
    source = """
        y = grid.field(float)

        @ti.kernel
        def add(end: int, to: ti.template()):
            for i in range(end):
                to[i] += 1

        @ti.kernel
        def shift(a: ti.template(), b: ti.template()):
            for i in range(1, 8):
                b[i] = a[i - 1]

        add(8, x), shift(x, y)
        add(7 + grid.rank, x)
    """
    done = run_two(mpirun, tmp_path, textwrap.dedent(source) + ending)
    assert done.returncode != 0
    assert "in the kernel add, the argument 'end' is 7 on rank 0 and 8 on rank 1" in done.stderr
    assert "on" not in done.stdout


def test_a_total_of_ordinary_fields_is_not_counted_for_each_rank(mpirun, tmp_path):
    source = """
        plain = ti.field(int, 16)

        @ti.kernel
        def total() -> int:
            s = 0
            for i in plain:
                s += plain[i]
            return s

        plain.fill(grid.rank + 2)
        assert grid.all_reduce(total()) == 80
        plain.fill(1)
        assert grid.all_reduce(total(), parts=True) == 32
        grid.all_reduce(total())
    """
    done = run_two(mpirun, tmp_path, source)
    assert done.returncode != 0
    assert "TaichiRuntimeError: all_reduce cannot tell" in done.stderr
    assert "AssertionError" not in done.stderr
