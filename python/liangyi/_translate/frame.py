"""Translates one function's body: holds its names, and sends each node to its visitor.

Each expression gives a Python value or a kernel value (`Expr`). Operations on Python values alone
simply run; the others are handed to the native emitter.
"""

from __future__ import annotations

import ast
import builtins
import enum
from collections.abc import Callable
from typing import Any, TypeVar

from liangyi._base.errors import TaichiNameError, TaichiSyntaxError
from liangyi._translate.captures import ABSENT
from liangyi._translate.diagnostics import add_frame, suggestion
from liangyi._translate.mutation import CONTAINERS
from liangyi._translate.source import Located, Source
from liangyi._translate.translation import Translation
from liangyi._values.matrix import Matrix


class Flow(enum.Enum):
    """Why the rest of a block is not translated. A statement that lets it go on gives None."""

    BREAK = enum.auto()
    CONTINUE = enum.auto()
    """These two act on an unrolled loop, at compile time."""
    EXIT = enum.auto()
    """Control has left the block."""


class Loop:
    """A loop whose body is being translated."""

    __slots__ = (
        "began",
        "depth",
        "is_broken",
        "is_continued",
        "is_unrolled",
        "scopes",
        "stop_generator",
    )

    def __init__(
        self, is_unrolled: bool, depth: int, stop_generator: Callable[[], None] | None = None
    ) -> None:
        self.stop_generator = stop_generator
        """Given if the loop goes over a function that yields."""
        self.is_unrolled = is_unrolled
        self.depth = depth
        self.is_broken = False
        """Whether a `break` that runs with the kernel lies before this point."""
        # The rest is for an unrolled loop.
        self.is_continued = False
        """Likewise for a `continue`, in this iteration."""
        self.scopes: dict[type, int] = {}
        """What each of `ast.Break` and `ast.Continue` leaves."""
        self.began = 0
        """When this iteration did, by `Translation.expansions`."""

    @property
    def may_be_left(self) -> bool:
        """Whether it is unrolled, and the kernel decides if the rest of the iteration runs."""
        return self.is_unrolled and (self.is_broken or self.is_continued)


_Visitor = TypeVar("_Visitor", bound=Callable[..., Any])
_VISITORS: dict[type, Callable[[Frame, Any], Any]] = {}

_UNSUPPORTED = {
    ast.Lambda: "'lambda' is not supported in a kernel; write a @ti.func",
    ast.FunctionDef: "a function cannot be defined in a kernel; make it a @ti.func outside",
    ast.ClassDef: "a class cannot be defined in a kernel; make it a @ti.dataclass outside",
    ast.GeneratorExp: "a generator is not supported in a kernel; put it in square brackets",
    ast.YieldFrom: "'yield from' is not supported in a kernel; loop, and yield each value",
    ast.Set: "a set is not supported in a kernel; use a list",
    ast.SetComp: "a set is not supported in a kernel; use a list",
    ast.Raise: "'raise' is not supported in a kernel; use 'assert' with ti.init(debug=True)",
    ast.Global: "'global' is not supported in a kernel; keep the value in a field of shape ()",
    ast.Nonlocal: "'nonlocal' is not supported in a kernel; keep the value in a field of shape ()",
    ast.Delete: "'del' is not supported in a kernel",
    ast.ImportFrom: "'import' is not supported in a kernel",
    ast.Starred: "'*' unpacks only in a call, a list or a tuple",
}


def visits(*kinds: type) -> Callable[[_Visitor], _Visitor]:
    """Registers the function that translates these kinds of node."""

    def register(visitor: _Visitor) -> _Visitor:
        _VISITORS.update(dict.fromkeys(kinds, visitor))
        return visitor

    return register


def _unsupported(_: Frame, node: ast.AST) -> None:
    keyword = type(node).__name__.lower()
    raise TaichiSyntaxError(
        _UNSUPPORTED.get(type(node), f"'{keyword}' is not supported in a kernel")
    )


class Frame:
    """A function that is being translated. Subclasses say what `return` does."""

    def __init__(self, translation: Translation, source: Source) -> None:
        self.translation = translation
        self.emitter = translation.emitter
        self.captures = translation.captures
        self.source = source
        self.captures.unchecked.sources[source] = None
        self.names: dict[str, Any] = {}
        self.read_only: dict[str, object] = {}
        """The parameters that cannot be assigned."""
        self.loops: list[Loop] = []
        self.depth = 0
        """How many run-time `if`s and loops of this function lie around this point."""
        self.call_level = len(translation.frames)
        self.outer_depth = translation.frames[-1].control_depth if translation.frames else 0
        self.has_left_early = False
        """Whether a `return` that may or may not run lies before this point."""
        self.location = 0
        is_followed = translation.frames and (
            translation.inlining is not None or translation.debugging is not None
        )
        self._caller: int = translation.frames[-1].location if is_followed else 0
        self._shadowed: dict[str, object] = {}  # What this block's own names meant outside it.
        self._faulty_node: ast.AST | None = None

    @property
    def control_depth(self) -> int:
        """As `depth`, with the blocks around the calls that led here."""
        return self.outer_depth + self.depth

    @property
    def is_conditional(self) -> bool:
        """Whether a run-time condition, loop or exit from an unrolled loop governs this point."""
        return self.depth > 0 or any(loop.may_be_left for loop in self.loops)

    def return_(self, value: object) -> None:
        raise NotImplementedError

    def fall_off_end(self) -> None:
        """Called if control can reach the end of the body."""
        raise NotImplementedError

    def after_loop(self) -> None:
        """Called where a run-time loop of this function has ended."""

    def run(self, prepare: Callable[[], None] | None = None) -> None:
        """Translates the body. An error that leaves it learns where it arose."""
        tree = self.source.tree
        self.translation.frames.append(self)
        try:
            if prepare is not None:
                self.locate(tree)
                prepare()
            if self.execute(tree.body) is None:
                self.fall_off_end()
        except Exception as error:
            add_frame(error, self.source, self._faulty_node or tree)
            raise
        finally:
            self.translation.frames.pop()

    def evaluate(self, node: ast.AST) -> Any:
        try:
            value = _VISITORS.get(type(node), _unsupported)(self, node)
            return self.captures.use(value) if id(value) in self.captures.objects else value
        except Exception:
            self.blame(node)
            raise

    def resolve(self, node: ast.AST) -> Any:
        """As `evaluate`, for the `a` of `a.b` or `a[k]`: a captured `a` is not pinned."""
        try:
            return _VISITORS.get(type(node), _unsupported)(self, node)
        except Exception:
            self.blame(node)
            raise

    def evaluate_statically(self, node: ast.AST) -> Any:
        self.translation.static_depth += 1
        try:
            return self.evaluate(node)
        finally:
            self.translation.static_depth -= 1

    def execute(self, statements: list[ast.stmt]) -> Flow | None:
        probes = self.translation.probes
        for statement in statements:
            self.locate(statement)
            if probes is not None:
                probes.before(self, statement)
            flow = self.evaluate(statement)
            if flow is not None:
                return flow
        if probes is not None:
            probes.after(self, statements)
        return None

    def execute_block(self, statements: list[ast.stmt]) -> Flow | None:
        outer = self.enter_block()
        flow = self.execute(statements)
        self.leave_block(outer)
        return flow

    def blame(self, node: ast.AST) -> None:
        """Chooses what to underline for the error being raised. The first, innermost, call wins."""
        if self._faulty_node is None:
            self._faulty_node = node

    def check(self, node: ast.AST, action: Callable[..., object], *args: object) -> Any:
        """Calls `action`, and underlines `node` if it fails."""
        try:
            return action(*args)
        except Exception:
            self.blame(node)
            raise

    def locate(self, node: Located) -> None:
        """Makes the node's line that of the instructions which follow."""
        translation = self.translation
        key = node, self._caller, translation.allows_nan
        location = translation.locations.get(key)
        if location is None:
            location = self.emitter.add_location(self.source.file, node.lineno, self.source.name)
            translation.locations[key] = location
            if translation.inlining is not None:
                translation.inlining[location] = self.source.file, node.lineno, self._caller
        self.location = location
        self.emitter.locate(location)

    def enter_block(self) -> dict[str, object]:
        """Returns what `leave_block` takes."""
        outer, self._shadowed = self._shadowed, {}
        return outer

    def leave_block(self, outer: dict[str, object]) -> None:
        for name, earlier in self._shadowed.items():
            if earlier is ABSENT:
                del self.names[name]
            else:
                self.names[name] = earlier
        self._shadowed = outer

    def bind(self, name: str, value: object) -> None:
        """Gives a name a meaning until the end of this block."""
        if name not in self._shadowed:
            self._shadowed[name] = self.names.get(name, ABSENT)
        self.names[name] = value
        if isinstance(value, CONTAINERS):
            self.translation.origins.note(self, value)

    def is_bound_in_this_block(self, name: str) -> bool:
        return name in self._shadowed

    def look_up_outside(self, name: str) -> Any:
        """A name that is not a local: from the closure, the module or the builtins."""
        source = self.source
        if name in source.closure:
            try:
                value = self.captures.cell(source.function, source.closure[name])
            except ValueError:
                raise TaichiNameError(
                    f"'{name}' has not been assigned yet, or has been deleted"
                ) from None
        else:
            value = self.captures.global_(source.function, name)
            if value is ABSENT:
                value = getattr(builtins, name, ABSENT)
                if callable(value):
                    self.captures.unchecked.attributes[id(builtins), name] = builtins
                if value is not ABSENT and not callable(value):  # A program has put it there.
                    value = self.captures.attribute(self.captures.held_by(builtins, builtins), name)
            if value is ABSENT:
                raise TaichiNameError(self._undefined(name))
        if isinstance(value, Matrix) and not self.translation.static_depth:
            return self.emitter.value(value)
        return value

    def _undefined(self, name: str) -> str:
        text = f"name '{name}' is not defined"
        if name in self.source.code.co_varnames + self.source.code.co_cellvars:
            return (
                f"{text} here; a variable lives from its first assignment to the end of that "
                "block, so give it a value before the block"
            )
        return text + suggestion(name, [*self.names, *self.source.closure, *self.source.globals])
