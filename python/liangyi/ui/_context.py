"""OpenGL contexts, each current only while it draws, since the OpenGL back end has its own."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from typing import Any

import moderngl

from liangyi.ui import _shaders

_LIBGL = "libGL.so.1"
_LIBEGL = "libEGL.so.1"
_EGL_DRAW, _EGL_READ = 0x3059, 0x305A


class Context:
    """That of a GLFW window, or one on EGL that needs no display."""

    def __init__(self, window: Any = None) -> None:
        self._window = window
        self._programs: dict[str, moderngl.Program] = {}
        self._is_current = False
        options: dict[str, Any] = {"require": 330, "libgl": _LIBGL}
        if window is not None:
            with self.current():
                self.gl: Any = moderngl.create_context(**options)
            return
        try:
            with _foreign_context_set_aside():
                options |= {"standalone": True, "backend": "egl", "libegl": _LIBEGL}
                self.gl = moderngl.create_context(**options)
                self.gl.__exit__(None, None, None)
        except Exception as error:  # moderngl raises nothing more particular.
            raise RuntimeError(
                f"ti.ui could not start OpenGL 3.3 off screen ({error}). It needs a GPU driver or "
                "Mesa; on Debian or Ubuntu: sudo apt-get install libegl1 libgl1 libgl1-mesa-dri"
            ) from None

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        if self._is_current:
            yield
            return
        with _foreign_context_set_aside(), _glfw_context(self._window) if self._window else self.gl:
            self._is_current = True
            try:
                yield
            finally:
                self._is_current = False

    def program(self, name: str, uniforms: dict[str, Any]) -> moderngl.Program:
        """A program, compiled at first use, with those of `uniforms` set that it has."""
        if name not in self._programs:
            self._programs[name] = self.gl.program(*_shaders.sources(name))
        program: Any = self._programs[name]
        for key, value in uniforms.items():
            if (uniform := program.get(key, None)) is None:
                continue
            if isinstance(value, bytes):
                uniform.write(value)
            else:
                uniform.value = value
        return program


@functools.cache
def off_screen_context() -> Context:
    """The one that all windows share which are not on a desktop."""
    return Context()


@contextlib.contextmanager
def _glfw_context(window: Any) -> Iterator[None]:
    import glfw

    previous = glfw.get_current_context()
    glfw.make_context_current(window)
    try:
        yield
    finally:
        glfw.make_context_current(previous)


@contextlib.contextmanager
def _foreign_context_set_aside() -> Iterator[None]:
    """A thread has one context, and cannot go from EGL to GLX without releasing it."""
    try:
        egl = ctypes.CDLL(_LIBEGL, os.RTLD_NOLOAD)
    except OSError:
        egl = None
    if egl is None or not (context := _handle(egl.eglGetCurrentContext)):
        yield
        return
    display = _handle(egl.eglGetCurrentDisplay)
    surfaces = [_handle(egl.eglGetCurrentSurface, which) for which in (_EGL_DRAW, _EGL_READ)]
    egl.eglMakeCurrent(display, None, None, None)
    try:
        yield
    finally:
        egl.eglMakeCurrent(display, *surfaces, context)


def _handle(function: Any, *arguments: int) -> ctypes.c_void_p:
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))
