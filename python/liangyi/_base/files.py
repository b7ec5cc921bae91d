"""Writes over a file so that a failure leaves it whole, and success changes only its contents."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterator

if sys.platform != "win32":
    import fcntl

Path = str | os.PathLike[str]

_ACCESS_LIST = "system.posix_acl_access"


def cache_folder() -> str:
    """Ours, in the place where this system's programs keep what they can make again."""
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    if sys.platform == "win32":
        usual = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual), "liangyi")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[str]:
    """Gives a file to write, with the suffix of `path`, whose contents go there on success."""
    draft = begin_draft(path)
    try:
        yield draft
        publish(draft, path)
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as draft, open(draft, "wb") as file:
        file.write(content)


def begin_draft(path: Path, prefix: str = ".partial-") -> str:
    """Makes an empty file for `publish`. If `path` exists, only its writer can read that."""
    folder = os.path.dirname(os.path.realpath(path))
    exists = os.path.exists(path)
    if exists and (os.path.isdir(path) or not os.access(path, os.W_OK)):
        problem = errno.EISDIR if os.path.isdir(path) else errno.EACCES
        raise OSError(problem, os.strerror(problem), os.fspath(path))
    if exists and not (os.path.isfile(path) and os.access(folder, os.W_OK)):
        folder = tempfile.gettempdir()
    draft = os.path.join(folder, f"{prefix}{secrets.token_hex(6)}{os.path.splitext(path)[1]}")
    try:
        os.close(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600 if exists else 0o666))
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    return draft


def publish(draft: str, path: Path) -> None:
    """Renames a draft to `path`, or copies it there if a new file cannot stand in for the old."""
    target = os.path.realpath(path)
    if not os.path.exists(path) or _made_alike(draft, target):
        os.replace(draft, target)
        return
    with open(draft, "rb") as source, open(path, "wb") as file:
        shutil.copyfileobj(source, file)
    os.remove(draft)


@contextlib.contextmanager
def lasting_draft(target: str) -> Iterator[str]:
    """A draft for `publish_at_once`. It also removes those that killed processes left behind."""
    folder, name = os.path.split(target)
    if os.path.isfile(target) and not os.access(folder, os.W_OK):
        raise OSError(errno.EACCES, "Only a writable folder lets a file be replaced safely", folder)
    prefix = f".partial-{zlib.crc32(os.fsencode(name)):08x}-"
    with contextlib.suppress(OSError):
        for other in (each for each in os.listdir(folder) if each.startswith(prefix)):
            with contextlib.suppress(OSError), _locked(os.path.join(folder, other), waits=False):
                os.remove(os.path.join(folder, other))
    draft = begin_draft(target, prefix)
    try:
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):  # Where there are no locks, nothing is removed.
                held.enter_context(_locked(draft, waits=True))
            yield draft
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


@contextlib.contextmanager
def _locked(path: str, *, waits: bool) -> Iterator[None]:
    if sys.platform == "win32":
        raise OSError(errno.ENOLCK, "A file that is held open could not be renamed", path)
    with open(path, "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        yield


def publish_at_once(draft: str, target: str) -> None:
    """As `publish`, but never writes over the old contents, which a hard link therefore keeps."""
    if os.path.exists(target) and not os.path.isfile(target):
        return publish(draft, target)
    if os.path.exists(target) and not _made_alike(draft, target):
        shutil.copymode(target, draft)
    os.replace(draft, target)
    with contextlib.suppress(OSError):  # Not every file system can sync a folder.
        folder = os.open(os.path.dirname(target), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _made_alike(draft: str, target: str) -> bool:
    """Gives the draft the owner and permissions of a plain file that has no other name."""
    if os.path.dirname(draft) != os.path.dirname(target):
        return False
    old = os.stat(target)
    if not stat.S_ISREG(old.st_mode) or old.st_nlink > 1:
        return False
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.removexattr(draft, _ACCESS_LIST)  # It may have inherited the folder's.
    try:
        if sys.platform != "win32":
            os.chown(draft, old.st_uid, old.st_gid)
        shutil.copystat(target, draft)
        os.utime(draft)
    except OSError:
        return False
    return True
