"""What GLFW leaves to Xlib: the names of keys, and showing pixels without OpenGL."""

from __future__ import annotations

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_ulong, c_void_p
from typing import Any

import numpy as np

_Z_PIXMAP = 2
_IPC_CREATE = 0o1000
_IPC_REMOVE = 0


class _Segment(ctypes.Structure):
    _fields_ = (("handle", c_ulong), ("id", c_int), ("address", c_void_p), ("read_only", c_int))


_ErrorHandler = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)
_PUT = (c_void_p, c_ulong, c_void_p, c_void_p, c_int, c_int, c_int, c_int, c_uint, c_uint)
_IMAGE = (c_void_p, c_void_p, c_uint, c_int)

# Each function's result and then its parameters, by library.
_PROTOTYPES: dict[str | None, dict[str, tuple[Any, ...]]] = {
    "libX11.so.6": {
        "XCreateImage": (c_void_p, *_IMAGE, c_int, c_void_p, c_uint, c_uint, c_int, c_int),
        "XDefaultDepth": (c_int, c_void_p, c_int),
        "XDefaultGC": (c_void_p, c_void_p, c_int),
        "XDefaultScreen": (c_int, c_void_p),
        "XDefaultVisual": (c_void_p, c_void_p, c_int),
        "XFlush": (c_int, c_void_p),
        "XFree": (c_int, c_void_p),
        "XKeysymToString": (c_char_p, c_ulong),
        "XPutImage": (c_int, *_PUT),
        "XSetErrorHandler": (c_void_p, c_void_p),
        "XSync": (c_int, c_void_p, c_int),
        "XkbKeycodeToKeysym": (c_ulong, c_void_p, c_uint, c_int, c_int),
    },
    "libXext.so.6": {
        "XShmAttach": (c_int, c_void_p, POINTER(_Segment)),
        "XShmCreateImage": (c_void_p, *_IMAGE, c_void_p, POINTER(_Segment), c_uint, c_uint),
        "XShmDetach": (c_int, c_void_p, POINTER(_Segment)),
        "XShmPutImage": (c_int, *_PUT, c_int),
        "XShmQueryExtension": (c_int, c_void_p),
    },
    None: {
        "shmat": (c_void_p, c_int, c_void_p, c_int),
        "shmctl": (c_int, c_int, c_int, c_void_p),
        "shmdt": (c_int, c_void_p),
        "shmget": (c_int, c_int, c_size_t, c_int),
    },
}


@functools.cache
def _function(name: str) -> Any:
    library = next(library for library, names in _PROTOTYPES.items() if name in names)
    function = getattr(ctypes.CDLL(library), name)
    function.restype, *function.argtypes = _PROTOTYPES[library][name]
    return function


def _call(name: str, *arguments: object) -> Any:
    return _function(name)(*arguments)


def key_name(display: int, keycode: int) -> str:
    """The character that a key types without Shift, or else its name, such as "Escape"."""
    symbol = _call("XkbKeycodeToKeysym", display, keycode, 0, 0)
    if 0x20 <= symbol <= 0xFF:
        return chr(symbol).lower()
    return (_call("XKeysymToString", symbol) or b"Unknown").decode()


class Presenter:
    """Shows `rows`, of 0xAARRGGBB, in a window. They are shared with the server if it is local."""

    def __init__(self, display: int, window: int, size: tuple[int, int]) -> None:
        screen = _call("XDefaultScreen", display)
        if (depth := _call("XDefaultDepth", display, screen)) != 24:
            raise RuntimeError(f"the display has {depth}-bit colour, and ti.GUI needs 24")
        self._display, self._size = display, size
        self._target = display, window, _call("XDefaultGC", display, screen)
        self._is_server_reading = False
        layout = display, _call("XDefaultVisual", display, screen), depth, _Z_PIXMAP
        width, height = size
        self._segment = _share(display, 4 * width * height)
        if self._segment:
            address = self._segment.address
            self._image = _call("XShmCreateImage", *layout, address, self._segment, *size)
            words = ctypes.cast(address, POINTER(ctypes.c_uint32))
            self._rows = np.ctypeslib.as_array(words, (height, width))
        else:
            self._rows = np.zeros((height, width), np.uint32)
            self._image = _call("XCreateImage", *layout, 0, self._rows.ctypes.data, *size, 32, 0)

    @property
    def rows(self) -> np.ndarray:
        """Valid until `close`. The server reads them while the program computes its next frame."""
        if self._is_server_reading:
            _call("XSync", self._display, False)
            self._is_server_reading = False
        return self._rows

    def present(self, window_size: tuple[int, int]) -> None:
        """Shows the rows in the middle of the window."""
        corner = [
            (outer - inner) // 2 for outer, inner in zip(window_size, self._size, strict=True)
        ]
        arguments = *self._target, self._image, 0, 0, *corner, *self._size
        if self._segment:
            _call("XShmPutImage", *arguments, False)
            self._is_server_reading = True
        else:
            _call("XPutImage", *arguments)
        _call("XFlush", self._display)

    def close(self) -> None:
        del self._rows
        _call("XFree", self._image)
        if self._segment:
            _call("XShmDetach", self._display, self._segment)
            _call("XSync", self._display, False)
            _call("shmdt", self._segment.address)


def _share(display: int, size: int) -> _Segment | None:
    """Memory that the server has attached too, which a remote one cannot."""
    try:
        if not _call("XShmQueryExtension", display):
            return None
    except OSError:
        return None
    identifier = _call("shmget", 0, size, _IPC_CREATE | 0o600)
    if identifier < 0:
        return None
    segment = _Segment(0, identifier, _call("shmat", identifier, None, 0), True)
    is_mapped = segment.address != c_void_p(-1).value
    is_shared = is_mapped and _server_attaches(display, segment)
    _call("shmctl", identifier, _IPC_REMOVE, None)  # It goes when both have detached, or died.
    if is_mapped and not is_shared:
        _call("shmdt", segment.address)
    return segment if is_shared else None


def _server_attaches(display: int, segment: _Segment) -> bool:
    errors = []

    def note(_display: int, error: int) -> int:
        errors.append(error)
        return 0

    handler = _ErrorHandler(note)  # Xlib's own would end the process.
    _call("XSync", display, False)
    previous = _call("XSetErrorHandler", ctypes.cast(handler, c_void_p))
    try:
        _call("XShmAttach", display, segment)
        _call("XSync", display, False)
    finally:
        _call("XSetErrorHandler", previous)
    return not errors
