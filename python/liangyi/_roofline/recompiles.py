"""Says why a kernel was compiled again and again."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from liangyi.runtime.inspection import Translated

MANY = 5


@dataclass
class Recompiles:
    """The translations of one kernel."""

    times: int = 0
    for_captures: int = 0
    templates: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    numbers: set[str] = field(default_factory=set)  # The templates that were given some.

    def add(self, translated: Translated) -> None:
        self.times += 1
        self.for_captures += translated.is_for_captures
        for name, value in translated.templates.items():
            is_number = isinstance(value, int | float)
            is_plain = is_number or isinstance(value, str | tuple)
            self.templates[name].add(repr(value) if is_plain else str(id(value)))
            if is_number:
                self.numbers.add(name)

    def cause_and_repair(self) -> tuple[str, str]:
        """The first goes on from "compiled 20 times"."""
        name = max(self.templates, key=lambda each: len(self.templates[each]), default="")
        values = len(self.templates.get(name, ()))
        if 2 * self.for_captures >= self.times:
            return (
                "because ti.static, a format or plain Python needs a captured value that changes",
                "Pass that value as an argument, and use it outside ti.static.",
            )
        if 2 * values <= self.times:
            return (
                "once for each type and number of axes of its arrays",
                "Give the arrays one type and one number of axes.",
            )
        cause = f"once for each value of the template argument `{name}`"
        if name in self.numbers:
            return (
                cause,
                f"Annotate `{name}` with a type, such as `float`, and not `ti.template()`.",
            )
        if name == "self":
            return cause, "Make one object and reuse it, or pass its data as `ti.types.ndarray()`."
        return cause, f"Reuse a few objects for `{name}`, or pass arrays as `ti.types.ndarray()`."
