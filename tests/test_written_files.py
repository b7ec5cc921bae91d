"""Writing over a file changes its contents, and nothing else about it."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import liangyi as ti
from liangyi import export
from liangyi._base import files
from liangyi.bench import storage
from liangyi.cli import probe
from liangyi.distributed import Grid

OLD = b"Written by liangyi export"  # An export replaces no other file.


def record(path):
    if path.suffix == ".mp4" and not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    with ti.tools.Recorder(path) as recorder:
        recorder.add(np.eye(2))


def write_ply(path):
    writer = ti.tools.PLYWriter(3)
    writer.add_vertex_pos(*np.eye(3))
    writer.export(path)


def write_export(path):
    @ti.kernel
    def one() -> ti.i32:
        return 1

    export.write(one, path.parent, name=path.stem, format="c")


WRITERS = {
    "a.png": lambda path: ti.tools.imwrite(np.eye(2), path),
    "a.tif": lambda path: ti.tools.imwrite(np.eye(2), path, bits=16),
    "a.gif": record,
    "a.mp4": record,
    "a.ply": write_ply,
    "a.vtr": lambda path: ti.tools.write_vtk(np.eye(2), path),
    "a.mtx": lambda path: ti.linalg.SparseMatrix(2).mmwrite(path),
    "a.h": write_export,
    "a.checkpoint": lambda path: Grid((4,)).save(path, step=1),
    "results.json": lambda path: storage.write_json(path, {}),
    "profile.html": lambda path: probe.save("--html", str(path), "<p>"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_writer_keeps_permissions_and_links(name, tmp_path):
    ti.init()
    real, link = tmp_path / "real", tmp_path / name
    real.write_bytes(OLD)
    real.chmod(0o640)
    link.symlink_to(real)
    WRITERS[name](link)
    assert real.read_bytes() != OLD
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o640)
    assert not list(tmp_path.glob(".*"))


def test_a_draft_is_private_and_a_new_file_follows_the_umask(tmp_path):
    (tmp_path / "plain").touch()
    files.write_bytes(tmp_path / "new", b"")
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "plain").stat().st_mode
    with files.replacing(tmp_path / "new") as draft:
        assert os.stat(draft).st_mode & 0o077 == 0


def test_the_owner_stays_and_the_time_moves_on(tmp_path):
    path = tmp_path / "a"
    path.touch()
    owner = (123, 456) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    os.utime(path, (0, 0))
    files.write_bytes(path, b"new")
    assert (path.stat().st_uid, path.stat().st_gid) == owner
    assert path.stat().st_mtime > 0


def test_a_second_name_and_a_pipe_get_the_contents(tmp_path):
    (tmp_path / "a").touch()
    os.link(tmp_path / "a", tmp_path / "b")
    files.write_bytes(tmp_path / "a", b"new")
    assert (tmp_path / "b").read_bytes() == b"new"
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit((tmp_path / "pipe").read_bytes)
        files.write_bytes(tmp_path / "pipe", b"new")
    assert reading.result() == b"new"
    assert sorted(os.listdir(tmp_path)) == ["a", "b", "pipe"]
