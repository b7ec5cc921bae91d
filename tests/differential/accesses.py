"""How a loop uses an array, which decides what the compiler can prove about its iterations."""

import random
from dataclasses import dataclass, field
from functools import partial

from .case import Array
from .scalars import is_float
from .scope import Index

# Whatever the order of the iterations, these give one answer.
INDEPENDENT = ("read", "own", "accumulate")
HAZARDS = ("shifted", "frames", "parity", "indirect", "counter", "write_only", "free")


def updates_for(array):
    """The atomic operations that give `array` the same value in any order."""
    if array.dtype == "u1":
        return ()
    if is_float(array.dtype):
        return ("add", "add", "sub", "min", "max") if array.values == "small" else ("min", "max")
    return ("add", "add", "add", "sub", "mul", "min", "max", "and", "or", "xor")


@dataclass
class Role:
    """`kind` is one of:

    read        only read, anywhere
    own         read and written at an element that depends one to one on the iteration
    accumulate  only updated by `operation`, anywhere
    shifted     as `own`, but also at neighbouring elements
    frames      written in one row and read in another, which may be the same at run time
    parity      written, and read at neighbours, only under a test of the indices' parity
    indirect    read and written where an array of indices says, which may have repeats
    counter     only counted up at one element, which hands out slots
    write_only  stored and added to, anywhere
    free        anything
    """

    array: Array
    kind: str
    operation: str | None = None
    homes: dict = field(default_factory=dict)  # The iteration's element, for each domain.

    @property
    def readable(self):
        unread = ("accumulate", "write_only", "counter", "parity")
        return self.kind not in unread and not self.array.opaque


class Subscripts:
    """Makes indices that stay inside an array."""

    def __init__(self, rng: random.Random, integer):
        self.rng = rng
        self.integer = integer  # Makes any i32 expression for a scope.

    def of(self, role, scope, writes):
        shape, rng = role.array.shape, self.rng
        if not shape:
            return "None"
        if role.kind == "counter":
            return ", ".join("0" for _ in shape)
        anywhere = role.kind in ("read", "accumulate", "write_only", "free")
        if anywhere and rng.random() < 0.45:
            indices = [self.anywhere(scope, extent) for extent in shape]
        elif role.kind == "frames" and len(shape) > 1:
            row = Index("cur" if writes else "nxt", 0, 2)
            indices = [row, *self.shifted(self.home(role, scope, shape[1:]), not writes, scope)]
        else:
            moves = anywhere or role.kind == "shifted"
            indices = self.shifted(self.home(role, scope, shape), moves, scope)
        # An iteration's own element is always spelled the same way.
        fit = partial(self.fitted, rng=rng if anywhere else random.Random(role.array.name))
        texts = list(map(fit, indices, shape))
        if rng.random() < 0.03:
            texts[-1] = f"ti.cast({texts[-1]}, ti.{rng.choice(('i64', 'u32', 'u64', 'u16'))})"
        return ", ".join(texts)

    def shifted(self, indices, moves, scope):
        rng = self.rng
        if not moves or rng.random() < 0.3:
            return indices
        axis = rng.randrange(len(indices))
        if scope.sizes and rng.random() < 0.3:
            # By a distance that only a test at launch can know.
            known = [Index(name, size, size + 1) for name, size in scope.sizes.items()]
            indices[axis] = indices[axis].plus_index(rng.choice([*known, *scope.indices[:2]]))
        else:
            indices[axis] = indices[axis].plus(rng.choice((-1, 1) * 4 + (-2, 2, 3, -4, 8, -9)))
        return indices

    def home(self, role, scope, shape):
        key = tuple(index.text for index in scope.domain)
        if key not in role.homes:
            role.homes[key] = self.rng.getrandbits(32)
        # The same choices each time, made from what is known of the indices here.
        rng = random.Random(role.homes[key])
        domain = list(scope.domain)
        if len(domain) > len(shape) == 1:
            flat = self.flattened(domain, scope, rng)
            domain = [flat] if flat.high <= shape[0] else domain
        elif rng.random() < 0.1:
            domain.reverse()
        domain = domain[: len(shape)]
        pairs = list(zip(domain, shape, strict=False))
        indices = [self.spread(*pair, rng) for pair in pairs]
        if role.kind in ("shifted", "parity", "frames"):
            # With a margin, neighbours need no clamp.
            indices = [index.plus(int(index.high + 2 <= extent)) for index, extent in pairs]
        if role.kind == "indirect" and indices and scope.looked_up:
            indices[0] = scope.looked_up
        for extent in shape[len(indices) :]:
            fixed = rng.randrange(extent)
            indices.append(Index(str(fixed), fixed, fixed + 1))
        return indices

    @staticmethod
    def flattened(domain, scope, rng):
        outer, inner = domain[:2]
        row = max(inner.high - rng.choice((0, 0, 0, 0, 1)), 1)  # Now and then rows overlap.
        return outer.times(row, scope.spelling(row, rng)).plus_index(inner)

    @staticmethod
    def spread(index, extent, rng):
        choices = [index] * 6 + [index.plus(1), index.times(-1).plus(extent - 1)]
        choices += [index.times(factor).plus(rng.randrange(factor)) for factor in (2, 3, 4)]
        choice = rng.choice(choices)
        return choice if choice.low >= 0 and choice.high <= extent else index

    def through_array(self, index, scope, rng):
        array = rng.choice(scope.index_arrays)
        (extent,) = array.shape
        return Index(f"{array.name}[{self.fitted(index, extent, rng)}]", 0, extent)

    def anywhere(self, scope, extent):
        rng = self.rng
        kinds = {
            "constant": 2,
            "known": 4,
            "sum": 1,
            "divided": 1,
            "masked": 1,
            "array": 2,
            "data": 3,
        }
        (kind,) = rng.choices(list(kinds), list(kinds.values()))
        if kind == "data":
            return Index(self.integer(scope), -(2**31), 2**31)
        if kind == "constant" or not scope.indices:
            fixed = rng.randrange(extent)
            return Index(str(fixed), fixed, fixed + 1)
        x, y = rng.choice(scope.indices), rng.choice(scope.indices)
        if kind == "sum":
            return x.plus_index(y.times(rng.choice((1, 1, -1, 2))))
        if kind == "masked":
            mask = rng.choice((1, 3, 6, 7, 15))
            return Index(f"({x.text} & {mask})", 0, mask + 1)
        if kind == "divided":
            by = rng.choice((2, 3, 4))
            return Index(f"({x.text} // {by})", x.low // by, (x.high - 1) // by + 1)
        return self.through_array(x, scope, rng) if kind == "array" and scope.index_arrays else x

    def fitted(self, index, extent, rng=None):
        if index.low >= 0 and index.high <= extent:
            return index.text
        if (rng or self.rng).random() < 0.6:
            return f"{index.text} % {extent}"
        text = f"ti.max({index.text}, 0)" if index.low < 0 else index.text
        return f"ti.min({text}, {extent - 1})" if index.high > extent else text
