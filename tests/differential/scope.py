"""What the generator knows at one point of a program."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple


class Index(NamedTuple):
    """An i32 expression that lies in `range(low, high)`."""

    text: str
    low: int
    high: int

    def plus(self, shift):
        text = f"({self.text} + {shift})" if shift else self.text
        return Index(text, self.low + shift, self.high + shift)

    def plus_index(self, other):
        text = f"({self.text} + {other.text})"
        return Index(text, self.low + other.low, self.high + other.high - 1)

    def times(self, factor, spelling=None):
        ends = sorted((self.low * factor, (self.high - 1) * factor))
        return Index(f"({self.text} * {spelling or factor})", ends[0], ends[1] + 1)


class Variable(NamedTuple):
    name: str
    dtype: str
    size: int = 0  # Of a vector.
    access: str = "any"  # Or "read", or the one operation that may update it.


class Function(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    result: str | None  # Only a function without one has effects.
    has_loop: bool = False


@dataclass(frozen=True)
class Scope:
    variables: tuple[Variable, ...] = ()
    indices: tuple[Index, ...] = ()
    # The indices that together name an iteration, from the outermost loop in.
    domain: tuple[Index, ...] = ()
    # How the enclosing outermost loop uses each array, by name. It does not use the others.
    roles: dict = field(default_factory=dict)
    # The kernel's parameters that hold extents, and its arrays of indices. A function has neither.
    sizes: dict = field(default_factory=dict)
    index_arrays: tuple = ()
    looked_up: Index | None = None  # What this iteration read from one of them.
    exits: tuple[str, ...] = ()  # The statements that may leave early.
    result: str | None = None  # The type that `return` takes.
    outermost: bool = False  # A loop that began here would be parallel.
    depth: int = 0
    passes: int = 1  # About how often the code here runs.

    def with_variable(self, variable):
        return replace(self, variables=(*self.variables, variable))

    def with_index(self, index):
        return replace(self, indices=(*self.indices, index))

    def narrowed(self, index):
        """Knowing a tighter range for one of the indices."""

        def swap(indices):
            return tuple(index if known.text == index.text else known for known in indices)

        return replace(self, indices=swap(self.indices), domain=swap(self.domain))

    def spelling(self, number, rng):
        """The number, written as a constant or in terms of a parameter."""
        if not self.sizes or rng.random() < 0.5:
            return str(number)
        name, size = min(self.sizes.items(), key=lambda item: abs(item[1] - number))
        return name if size == number else f"({name} + {number - size})"

    def nested(self, **changes):
        return replace(self, depth=self.depth + 1, **changes)
