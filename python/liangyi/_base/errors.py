"""The exceptions that a program can catch. They keep Taichi's names and bases."""

from liangyi._base.hooks import native_hook


@native_hook
class TaichiCompilationError(Exception):
    """A kernel or a function could not be compiled."""


@native_hook
class TaichiSyntaxError(TaichiCompilationError, SyntaxError):
    """A construct is misplaced, or is not part of the kernel language."""


@native_hook
class TaichiNameError(TaichiCompilationError, NameError):
    """A name is unknown or out of scope."""


@native_hook
class TaichiTypeError(TaichiCompilationError, TypeError):
    """A value has the wrong type or shape."""


@native_hook
class TaichiIndexError(TaichiCompilationError, IndexError):
    """A subscript has the wrong number of indices, or one that is out of range."""


@native_hook
class TaichiRuntimeError(RuntimeError):
    """The program asked for something that cannot be done now."""


@native_hook
class TaichiAssertionError(TaichiRuntimeError, AssertionError):
    """An `assert` or a check of debug mode failed in a kernel."""


@native_hook
class TaichiRuntimeTypeError(TaichiRuntimeError, TypeError):
    """A kernel was given an argument of the wrong kind."""
