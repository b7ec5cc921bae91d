"""Random statements, as lines of source text."""

import itertools
from dataclasses import replace

from .accesses import HAZARDS, updates_for
from .expressions import Expressions
from .scalars import is_float
from .scope import Index, Variable

SYMBOLS = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}
MOST_PASSES = 1500  # Keeps the reference quick.


def indented(lines):
    return ["    " + line for line in lines or ["pass"]]


class Statements:
    """Each kind of statement gives its lines, or its lines and the scope that follows them."""

    def __init__(self, expressions: Expressions):
        self.expressions = expressions
        self.rng = expressions.rng
        self._numbers = itertools.count()
        # Programs differ in what they favour, since bugs hide in dense runs of one construct.
        self._taste = [self.rng.choice((0.2, 1, 1, 1, 3)) for _ in range(20)]

    def name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def block(self, scope, count):
        """Ends by writing out what it computed, so that little of it is dead."""
        lines = []
        for _ in range(count):
            more, scope = self.statement(scope)
            lines += more
        return lines + (self.write(scope) if self.rng.random() < 0.6 else []), scope

    def body(self, scope):
        return indented(self.block(scope, self.rng.randint(1, 3))[0])

    def statement(self, scope):
        nests = max(3 - scope.depth, 0) / 2
        loops = nests if scope.passes * 3 < MOST_PASSES else 0
        counts = any(role.kind == "counter" for role in scope.roles.values())
        weights = {
            self.declare: 4,
            self.assign: 5,
            self.write: 6,
            self.fetch_and_update: 5 if counts else 0.3,
            self.call: 1 if scope.sizes else 0,
            self.branch: 3 * nests,
            self.guard: 1.5 * nests,
            self.checked_index: 0.8 * nests,
            self.reduction: 0.7 * loops if scope.sizes else 0,
            self.short_loop: 1.5 * loops,
            self.array_loop: 0.7 * loops if scope.sizes else 0,
            self.while_loop: loops,
            self.leave: 1.2 if scope.exits else 0,
            self.show: 0.05 if scope.sizes and scope.passes < 100 else 0,
        }
        favoured = [w * taste for w, taste in zip(weights.values(), self._taste, strict=False)]
        made = self.rng.choices(list(weights), favoured)[0](scope)
        return made if isinstance(made, tuple) else (made, scope)

    def declare(self, scope):
        make = self.expressions
        dtype = "u1" if self.rng.random() < 0.1 else make.dtype()
        size = self.rng.choice((2, 3, 4, 5)) if dtype != "u1" and self.rng.random() < 0.2 else 0
        value = make.vector(dtype, size, scope) if size else make.of(dtype, scope)
        variable = Variable(self.name("v"), dtype, size)
        return [f"{variable.name} = {value}"], scope.with_variable(variable)

    def assign(self, scope):
        variables = [v for v in scope.variables if v.access != "read"]
        if not variables:
            return self.declare(scope)
        variable = self.rng.choice(variables)
        shared = variable.access != "any"
        operation = variable.access if shared else None
        if not shared and variable.dtype != "u1":
            operation = self.rng.choice((None, None, "add", "sub", "max"))
        return self.modify(variable.name, variable.dtype, variable.size, operation, shared, scope)

    def modify(self, target, dtype, size, operation, small, scope):
        """Stores to `target` or updates it. With `small`, floats get small whole numbers."""
        make, small = self.expressions, small and is_float(dtype)
        if size and not small and self.rng.random() < 0.5:
            value = make.vector(dtype, size, scope)
        else:
            target += make.component(size, scope) if self.rng.random() < 0.8 else ""
            value = make.small(dtype, scope) if small else make.of(dtype, scope)
        if operation is None:
            return [f"{target} = {value}"]
        if operation in SYMBOLS:
            return [f"{target} {SYMBOLS[operation]}= {value}"]
        return [f"ti.atomic_{operation}({target}, {value})"]

    def writable(self, scope):
        return [role for role in scope.roles.values() if role.kind != "read"]

    def write(self, scope):
        roles = [role for role in self.writable(scope) if role.kind != "counter"]
        if not roles:
            return []
        role = self.rng.choice(roles + [role for role in roles if role.kind in HAZARDS])
        array, operation = role.array, role.operation
        target = self.expressions.element(role, scope, writes=True)
        if role.kind == "parity":
            scope = replace(scope, roles=scope.roles | {array.name: replace(role, kind="shifted")})
        if array.opaque:
            return [f"{target} = {self.unpredictable(array.dtype, scope)}"]
        if operation is None and updates_for(array) and self.rng.random() < 0.3:
            operation = self.rng.choice(updates_for(array))
        small = array.values == "small"
        lines = self.modify(target, array.dtype, sum(array.element), operation, small, scope)
        if role.kind == "parity" and scope.domain:
            total = " + ".join(index.text for index in scope.domain)
            lines = [f"if ({total}) % 2 == {self.rng.choice(('0', '0', 'cur'))}:", *indented(lines)]
        return lines

    def unpredictable(self, dtype, scope):
        name = self.rng.choice(("random", "random", "sin", "cos", "tan", "exp", "log", "atan2"))
        if name == "random":
            return f"ti.random(ti.{dtype})"
        args = [self.expressions.of(dtype, scope, 1) for _ in range(2 if name == "atan2" else 1)]
        # A zero would show its sign, which min and max leave open.
        return f"ti.{name}({', '.join(f'ti.abs({arg})' for arg in args)})"

    def fetch_and_update(self, scope):
        """As a slot counter does."""
        roles = [r for r in self.writable(scope) if r.kind not in ("accumulate", "parity")]
        roles = [role for role in roles if role.array.dtype == "i32" and not role.array.element]
        roles = [role for role in roles if role.kind == "counter"] or roles
        if not roles:
            return self.write(scope)
        role, name = self.rng.choice(roles), self.name("slot")
        operation = self.rng.choice(("add", "add", "add", "max", "xor"))
        value = self.rng.choice(("1", self.expressions.of("i32", scope, 1)))
        target = self.expressions.element(role, scope, writes=True)
        slot = Index(name, -(2**31), 2**31)
        scope = replace(scope.with_index(slot), looked_up=slot)
        return [f"{name} = ti.atomic_{operation}({target}, {value})", *self.write(scope)], scope

    def call(self, scope):
        call = self.expressions.call(scope, 1, has_result=False)
        return [call[0]] if call else self.write(scope)

    def branch(self, scope):
        lines = [f"if {self.expressions.condition(scope)}:", *self.body(scope.nested())]
        if self.rng.random() < 0.2:
            lines += [f"elif {self.expressions.condition(scope, 1)}:", *self.body(scope.nested())]
        if self.rng.random() < 0.5:
            lines += ["else:", *self.body(scope.nested())]
        return lines

    def guard(self, scope):
        """Keeps away from the boundary, so that neighbours need no clamp."""
        wide = [index for index in scope.domain if index.high - index.low > 2]
        if not wide:
            return self.branch(scope)
        tests, inner = [], scope.nested()
        for index in self.rng.sample(wide, self.rng.randint(1, len(wide))):
            low = index.low + self.rng.choice((0, 1, 1, 2))
            high = max(index.high - self.rng.choice((0, 1, 1, 2)), low + 1)
            x, end = index.text, scope.spelling(high, self.rng)
            forms = (f"{low - 1} < {x} < {end}", f"{x} >= {low} and {x} + 1 <= {end}")
            tests.append(self.rng.choice(forms))
            inner = inner.narrowed(Index(x, low, high))
        lines = [f"if {' and '.join(tests)}:", *self.body(inner)]
        return lines + (["else:", *self.body(scope.nested())] if self.rng.random() < 0.3 else [])

    def checked_index(self, scope):
        """Lanes that fail the check would reach far outside the arrays."""
        extents = [extent for role in scope.roles.values() for extent in role.array.shape]
        index = Index(self.name("k"), 0, self.rng.choice(extents or [4]))
        inner = replace(scope.nested(), indices=(*scope.indices[:2], *[index] * 6))
        return [
            f"{index.text} = {self.expressions.of('i32', scope, 1)}",
            f"if 0 <= {index.text} < {index.high}:",
            *self.body(inner),
        ]

    def reduction(self, scope):
        """An inner loop that carries nothing but totals, and so may take the lanes."""
        make, lines, updates = self.expressions, [], []
        if not (axis := self.next_axis(scope)):
            return self.short_loop(scope)
        header, inner = axis
        for _ in range(self.rng.randint(1, 2)):
            total = Variable(self.name("v"), make.dtype())
            lines.append(f"{total.name} = {make.of(total.dtype, scope, 0)}")
            scope = scope.with_variable(total)
            forms = ["{0} += {1}", "{0} -= {1}", "{0} = ti.min({1}, {0})", "{0} = ti.max({0}, {1})"]
            forms += [] if is_float(total.dtype) else ["{0} *= {1}", "{0} ^= {1}"]
            updates.append(
                self.rng.choice(forms).format(total.name, make.of(total.dtype, inner, 1))
            )
        updates += self.write(inner) if self.rng.random() < 0.4 else []
        return [*lines, header, *indented(updates), *self.write(scope)], scope

    def in_loop(self, scope, passes):
        exits = ("break", "continue", *(word for word in scope.exits if word == "return"))
        return scope.nested(exits=exits, passes=scope.passes * max(passes, 1))

    def short_loop(self, scope):
        make, name = self.expressions, self.name("k")
        kind = make.pick(constant=3, varying=4, stepped=1, unrolled=1)
        low = self.rng.choice((0, 0, 1, -1))
        high = low + self.rng.randint(1, 5)
        inner = self.in_loop(scope, 3).with_index(Index(name, low, high))
        header = f"range({low}, {high})"
        if kind == "unrolled":
            # Its index is a Python number, which has other arithmetic until it is copied.
            count, exits = self.name("u"), tuple(set(scope.exits) & {"return"})
            head = [f"for {count} in ti.static(range({low}, {low + 2})):", f"    {name} = {count}"]
            inner = self.in_loop(scope, 2).with_index(Index(name, low, low + 2))
            return head + self.body(replace(inner, exits=exits))
        if kind != "constant":
            begin = self.rng.choice((str(low), f"{low} + {make.bounded(scope, 3).text}"))
            end = f"{low} + {make.bounded(scope, high - low + 1).text}"
            header = f"range({begin}, {end}{', 2' if kind == 'stepped' else ''})"
        return [f"for {name} in {header}:", *self.body(inner)]

    def next_axis(self, scope):
        """The header of a loop along an axis of the arrays, and the scope of its body."""
        sizes = list(scope.sizes.values())
        size = sizes[len(scope.domain) % len(sizes)]
        if scope.passes * size > MOST_PASSES:
            return None
        index = Index(self.name("j"), self.rng.choice((0, 0, 1)) if size > 1 else 0, size)
        inner = replace(self.in_loop(scope, size).with_index(index), domain=(*scope.domain, index))
        return f"for {index.text} in range({index.low}, {scope.spelling(size, self.rng)}):", inner

    def array_loop(self, scope):
        axis = self.next_axis(scope)
        return [axis[0], *self.body(axis[1])] if axis else self.short_loop(scope)

    def while_loop(self, scope):
        make, name = self.expressions, self.name("w")
        limit = self.rng.randint(2, 6)
        counted = scope.with_variable(Variable(name, "i32", access="read"))
        inner = self.in_loop(counted, 3).with_index(Index(name, 1, limit + 1))
        test = f"{name} < {self.rng.choice((limit, make.bounded(counted, limit + 1).text))}"
        head = [f"while {test} and {make.condition(counted, 1)}:", f"    {name} += 1"]
        if self.rng.random() < 0.5:
            head = ["while True:", f"    if not {test}:", "        break", f"    {name} += 1"]
        return [f"{name} = 0", *head, *self.body(inner)], counted

    def leave(self, scope):
        word = self.rng.choice(scope.exits)
        if word == "return" and scope.result:
            word += " " + self.expressions.of(scope.result, scope, 1)
        before = self.statement(scope.nested())[0] if self.rng.random() < 0.4 else []
        return [f"if {self.expressions.condition(scope, 1)}:", *indented([*before, word])]

    def show(self, scope):
        return [f"print({self.expressions.of('i32', scope, 1)})"]
