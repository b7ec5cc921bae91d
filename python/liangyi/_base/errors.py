"""The exceptions that a program can catch. They keep Taichi's names and bases."""


class TaichiCompilationError(Exception):
    """A kernel or a function could not be compiled."""


class TaichiSyntaxError(TaichiCompilationError, SyntaxError):
    """A construct is misplaced, or is not part of the kernel language."""


class TaichiNameError(TaichiCompilationError, NameError):
    """A name is unknown or out of scope."""


class TaichiTypeError(TaichiCompilationError, TypeError):
    """A value has the wrong type or shape."""


class TaichiIndexError(TaichiCompilationError, IndexError):
    """A subscript has the wrong number of indices, or one that is out of range."""


class TaichiRuntimeError(RuntimeError):
    """The program asked for something that cannot be done now."""


class TaichiAssertionError(TaichiRuntimeError, AssertionError):
    """An `assert` or a check of debug mode failed in a kernel."""


class TaichiRuntimeTypeError(TaichiRuntimeError, TypeError):
    """A kernel was given an argument of the wrong kind."""
