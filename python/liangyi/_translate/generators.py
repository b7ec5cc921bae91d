"""A `for` over a `ti.func` that yields. It is inlined, with the loop's body at each `yield`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any, NoReturn

from liangyi._base.errors import TaichiSyntaxError
from liangyi._base.primitives import u1
from liangyi._translate.frame import Flow, Frame, Loop, visits
from liangyi._translate.source import Source, statements_within
from liangyi._translate.targets import bind_alias
from liangyi._translate.translation import Translation
from liangyi._translate.variables import pass_by_value


class GeneratorFrame(Frame):
    """A call whose arguments are bound, and whose body waits for a `for` loop."""

    def __init__(self, translation: Translation, source: Source) -> None:
        super().__init__(translation, source)
        self._consume: Callable[[object], None] | None = None
        self._is_used = False
        self._is_stopped: Any = None  # A variable, if the loop can be left.

    def feed(self, consumer: Frame, loop: ast.For) -> None:
        """Translates `loop`, which goes over this call."""
        if self._is_used:
            raise TaichiSyntaxError(f"a call of '{self.source.name}' can be looped over only once")
        self._is_used = True
        self._consume = lambda value: self._run_body(consumer, loop, value)
        translation, emitter = self.translation, self.emitter
        has_return = ast.Return in map(type, statements_within(self.source.tree))
        translation.serial_depth += 1
        translation.call_depth += 1
        is_relayed = isinstance(consumer, GeneratorFrame) and consumer._is_stopped is not None
        if has_return or is_relayed or has_own(ast.Break, loop.body):
            self._is_stopped = emitter.declare(emitter.typed(u1.scalar, False))
            emitter.begin_while()  # It runs once, and is there to be left.
            self.depth += 1
            self.run()
            emitter.break_loop()
            emitter.end_loop()
        else:
            self.run()
        self._consume = None  # A cycle, which would keep fields alive.
        translation.call_depth -= 1
        translation.serial_depth -= 1

    def yield_(self, value: object) -> None:
        assert self._consume is not None
        self._consume(pass_by_value(self.emitter, value))

    def return_(self, value: object) -> None:
        if value is not None:
            raise TaichiSyntaxError("a function that yields cannot return a value")
        self.has_left_early = True
        self._stop()
        self._leave_loop()

    def fall_off_end(self) -> None:
        pass

    def after_loop(self) -> None:
        if self._is_stopped is not None:
            self.emitter.begin_if(self._is_stopped)
            self._leave_loop()
            self.emitter.end_if()

    def __iter__(self) -> NoReturn:
        raise TaichiSyntaxError(
            f"'{self.source.name}' yields when the kernel runs, so only a plain 'for' can take it"
        )

    def _run_body(self, consumer: Frame, loop: ast.For, value: object) -> None:
        can_be_left = has_own(ast.Break, loop.body) or has_own(ast.Continue, loop.body)
        if can_be_left:
            self.emitter.begin_while()  # Both `break` and `continue` leave this one.
        outer = consumer.enter_block()
        bind_alias(consumer, loop.target, value)
        consumer.depth += 1
        consumer.loops.append(Loop(False, consumer.depth, self._stop))
        self.translation.frames.append(consumer)
        try:
            consumer.execute(loop.body)
        except Exception as error:
            raise BodyError(consumer, error) from None
        finally:
            self.translation.frames.pop()
        consumer.loops.pop()
        consumer.depth -= 1
        consumer.leave_block(outer)
        self.emitter.locate(self.location)
        if can_be_left:
            self.emitter.break_loop()
            self.emitter.end_loop()
            self.after_loop()

    def _leave_loop(self) -> None:
        innermost = next((each for each in reversed(self.loops) if not each.is_unrolled), None)
        if innermost is not None and innermost.stop_generator is not None:
            innermost.stop_generator()
        self.emitter.break_loop()

    def _stop(self) -> None:
        self.emitter.store(self._is_stopped, self.emitter.typed(u1.scalar, True))


class BodyError(BaseException):
    """Carries a mistake in a loop's body past the generator, which is not to be blamed for it."""

    def __init__(self, consumer: Frame, error: Exception) -> None:
        self.consumer, self.error = consumer, error


def translate_loop(frame: Frame, loop: ast.For, generator: GeneratorFrame) -> None:
    try:
        frame.check(loop.iter, generator.feed, frame, loop)
    except BodyError as carried:
        if carried.consumer is not frame:
            raise
        raise carried.error from None
    frame.emitter.locate(frame.location)
    frame.after_loop()


@visits(ast.Yield)
def _yield(frame: Frame, node: ast.Yield) -> Flow | None:
    if not isinstance(frame, GeneratorFrame):
        raise TaichiSyntaxError("only a @ti.func can yield")
    statements = (each for each in statements_within(frame.source.tree) if type(each) is ast.Expr)
    if node.value is None or not any(each.value is node for each in statements):
        raise TaichiSyntaxError("'yield' takes a value, and must be a statement of its own")
    frame.yield_(frame.evaluate(node.value))
    return None


def has_own(kind: type, statements: list[ast.stmt]) -> bool:
    """Whether a `break` or a `continue` belongs to the loop that has this body."""
    return any(
        isinstance(each, kind)
        or (isinstance(each, ast.If) and has_own(kind, each.body + each.orelse))
        or (isinstance(each, ast.With) and has_own(kind, each.body))
        for each in statements
    )
