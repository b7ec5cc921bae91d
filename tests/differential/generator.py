"""Makes a whole case from a seed: its data, its functions and its outermost loops."""

import math
import random
from dataclasses import replace

from . import dependences, idioms, rounding
from .accesses import HAZARDS, INDEPENDENT, Role, updates_for
from .case import ARGUMENT_KINDS, DTYPES, FIELD_KINDS, Array, Case
from .expressions import Expressions
from .scalars import is_float
from .scope import Function, Index, Scope, Variable
from .statements import Statements, indented

# Around the widths of vectors, and on both sides of the length up to which loops run in order.
SHORT = (1, 2, 3, 3, 4, 5, 7, 8, 9)
MEDIUM = (7, 8, 13, 15, 16, 17, 24, 31, 32, 33, 37, 48, 65, 70)
LONG = (255, 512, 513, 700, 1100, 1601)


def generate(seed):
    """Of twelve seeds, two give a large program, five a close study of one array, four an idiom,
    and one the arithmetic that fast maths must leave alone."""
    if seed % 12 == 7:
        return rounding.generate(seed)
    if seed % 6 == 0:
        return _Generator(random.Random(seed)).case()
    return (dependences if seed % 2 else idioms).generate(seed)


class _Generator:
    def __init__(self, rng):
        self.rng = rng
        self.fast_math = rng.random() < 0.3
        numbers = [dtype for dtype in DTYPES if dtype != "u1"]
        self.dtypes = ["i32", *rng.choices(("i32", "f32"), k=2)]
        self.dtypes += rng.sample(numbers, rng.randint(0, 3))
        self.rank = rng.choice((1, 1, 1, 2, 2, 3))
        extents = {
            1: (3 * MEDIUM + LONG + SHORT[:4], SHORT + MEDIUM[:6], SHORT),
            2: (SHORT + MEDIUM[:8], SHORT + MEDIUM, SHORT),
            3: (SHORT, SHORT, SHORT + MEDIUM[:6]),
        }[self.rank]
        self.sizes = {
            name: rng.choice(choices) for name, choices in zip("nmp", extents, strict=True)
        }
        self.shape = tuple(self.sizes.values())[: self.rank]
        self.index_arrays = [
            Array(values, "i32", self.shape[:1], rng.choice(("numpy", "field")), values=values)
            for values in ("shuffled", "repeating")
        ]
        self.arrays = []
        for k in range(rng.randint(3, 6)):
            self.arrays.append(self.array(f"a{k}", fits=k < 2))
        self.expressions = Expressions(rng, self.dtypes, self.fast_math)
        self.statements = Statements(self.expressions)

    def array(self, name, fits):
        """With `fits`, it has an element for each iteration."""
        rng, shape = self.rng, self.shape
        whole = [a for a in self.arrays if a.kind == "numpy" and len(a.shape + a.element) == 1]
        whole = [a for a in whole if a.shape > (3,) and not a.inside and not a.opaque]
        if whole and not fits and rng.random() < 0.1:
            base, offset = rng.choice(whole), rng.choice((0, 0, 1, 3))
            return replace(
                base, name=name, shape=(base.shape[0] - offset,), inside=(base.name, offset)
            )
        shapes = [shape, shape, tuple(extent + 2 for extent in shape)]
        if not fits:
            shapes += [
                (),
                (rng.randint(1, 9),),
                (2, *shape),
                (math.prod(shape) * rng.randint(1, 4),),
            ]
            shapes += [shape[::-1], tuple(self.sizes.values())[: self.rank + 1]]
        shape = rng.choice(shapes)
        kind = rng.choice(("numpy",) * 4 + ("field",) * 4 + ARGUMENT_KINDS + FIELD_KINDS)
        dtype = "u1" if rng.random() < 0.04 else rng.choice(self.dtypes)
        array = Array(name, dtype, shape, kind if shape else "field")
        if dtype in ("f32", "f64") and shape == self.shape and not fits and not self.fast_math:
            return replace(array, opaque=True)
        if is_float(dtype) and (self.fast_math or rng.random() < 0.5):
            array = replace(array, values="small")
        return (
            replace(array, element=(rng.choice((2, 2, 3, 3, 4, 4, 5, 9)),))
            if rng.random() < 0.25
            else array
        )

    def case(self):
        rng = self.rng
        cur, nxt = rng.randrange(2), rng.randrange(2)
        scalars = [(name, "i32", size) for name, size in self.sizes.items()]
        scalars += [("cur", "i32", cur), ("nxt", "i32", nxt)]
        scalars += [("given", rng.choice(self.dtypes), rng.randint(0, 9))]
        lines = [line for _ in range(rng.choice((0, 0, 1, 2))) for line in self.function()]
        scope = Scope(
            variables=(Variable("given", scalars[-1][1], access="read"),),
            indices=(Index("cur", 0, 2), Index("nxt", 0, 2)),
            sizes=self.sizes,
            index_arrays=tuple(self.index_arrays),
            result=rng.choice((None, self.expressions.dtype())),
        )
        annotation = f" -> ti.{scope.result}" if scope.result else ""
        lines += ["@ti.kernel", f"def main(){annotation}:", *indented(self.kernel_body(scope))]
        arrays = (*self.arrays, *self.index_arrays)
        return Case("\n".join(lines) + "\n", arrays, tuple(scalars), self.fast_math)

    def function(self):
        rng, make = self.rng, self.expressions
        dtypes = tuple(make.dtype() for _ in range(rng.randint(1, 3)))
        result = make.dtype() if rng.random() < 0.8 else None
        function = Function(self.statements.name("g"), dtypes, result)
        is_real = rng.random() < 0.3
        access = "read" if is_real else "any"
        parameters = tuple(Variable(self.statements.name("x"), t, access=access) for t in dtypes)
        fields = [a for a in self.arrays if not a.is_argument and not a.opaque][-1:]
        scope = Scope(
            variables=parameters,
            roles={a.name: Role(a, "read" if result else "free") for a in fields},
            exits=("return",),
            result=result,
            depth=1,
            passes=300,
        )
        body, scope = self.statements.block(scope, rng.randint(1, 3))
        if is_real and dtypes[0] == "i32":
            first, *rest = (parameter.name for parameter in parameters)
            again = f"{function.name}({', '.join([f'{first} % 4 - 1', *rest])})"
            if result:
                again = f"return {again} + {make.of(result, scope, 0)}"
            body += [f"if {first} % 4 > 0:", f"    {again}"]
        body += [f"return {make.of(result, scope)}"] if result else self.statements.write(scope)
        signs = ["for ", *(f"{callee.name}(" for callee in make.functions if callee.has_loop)]
        has_loop = any(sign in line for sign in signs for line in body)
        make.functions.append(function._replace(has_loop=has_loop))
        signature = ", ".join(f"{parameter.name}: ti.{parameter.dtype}" for parameter in parameters)
        head = f"def {function.name}({signature}){f' -> ti.{result}' if result else ''}:"
        return ["@ti.real_func" if is_real else "@ti.func", head, *indented(body)]

    def kernel_body(self, scope):
        rng, lines = self.rng, []
        everything = {a.name: Role(a, "free") for a in self.arrays if not a.opaque}
        # At this depth no statement is a loop.
        serial = replace(scope, roles=everything, exits=("return",), outermost=True, depth=3)
        for _ in range(rng.choice((1, 1, 1, 2, 3))):
            for _ in range(rng.choice((0, 1, 2))):
                more, serial = rng.choice((self.statements.statement, self.statements.declare))(
                    serial
                )
                lines += more
            lines += self.outermost_loop(serial)
        lines += self.statements.block(serial, rng.choice((0, 0, 1)))[0]
        if scope.result:
            lines.append(f"return {self.expressions.of(scope.result, serial)}")
        return lines

    def roles(self, hazards):
        rng, roles = self.rng, {}
        for array in self.arrays:
            fits = len(array.shape) == self.rank and all(map(int.__ge__, array.shape, self.shape))
            kind = rng.choice((*INDEPENDENT, "own") if fits else ("read", "read", "accumulate"))
            if array.opaque or not roles:
                kind = "own"
            if kind == "accumulate" and not updates_for(array):
                kind = "read"
            operation = rng.choice(updates_for(array)) if kind == "accumulate" else None
            roles[array.name] = Role(array, kind, operation)
        for kind in rng.choices(HAZARDS, k=hazards):
            arrays = [array for array in self.arrays if not array.opaque]
            if kind == "frames":
                arrays = [array for array in arrays if array.shape == (2, *self.shape)]
            if kind == "counter":
                arrays = [array for array in arrays if array.dtype == "i32" and not array.element]
            if arrays:
                array = rng.choice(arrays)
                roles[array.name] = Role(array, kind)
        return roles

    def shared(self, variable):
        """How a parallel loop may use a variable from outside it."""
        if variable.access == "read" or variable.dtype == "u1" or self.rng.random() < 0.4:
            return variable._replace(access="read")
        if self.rng.random() < 0.08:
            return variable
        stand_in = Array("", variable.dtype, (), values="small" if self.fast_math else "any")
        return variable._replace(access=self.rng.choice(updates_for(stand_in)))

    def outermost_loop(self, outer):
        rng = self.rng
        kind = self.expressions.pick(parallel=12, serialised=1, guarded=1)
        roles = self.roles(hazards=rng.choice((0, 1, 1, 1, 1, 2)))
        scope = replace(outer, roles=roles, outermost=False, depth=0)
        if kind == "parallel":
            variables = tuple(map(self.shared, outer.variables))
            scope = replace(scope, variables=variables, exits=("continue",))
        else:
            scope = replace(scope, exits=("continue", "break", "return"))
        lines = self.nest(scope, over_arrays=kind == "parallel")
        if kind == "serialised":
            return ["ti.loop_config(serialize=True)", *lines]
        return ["if cur <= nxt:", *indented(lines)] if kind == "guarded" else lines

    def nest(self, scope, over_arrays):
        """Loops over the whole shape, as one loop or as a loop with serial ones inside it."""
        rng, statements = self.rng, self.statements
        done = len(scope.domain)
        if done == self.rank:
            # Long loops get short bodies, which keeps the reference quick.
            is_long = scope.passes > 250
            count = rng.choice((0, 1, 2) if is_long else (0, 1, 1, 2, 3, 5))
            lines, scope = statements.block(replace(scope, depth=2 if is_long else 0), count)
            return lines + statements.write(scope)
        before = []
        if done and rng.random() < 0.5:
            before, scope = statements.declare(scope)
        extents = self.shape[done : rng.choice((done + 1, self.rank, self.rank))]
        header, indices = self.header(scope, extents, over_arrays and not done)
        inner = replace(
            scope,
            indices=(*scope.indices, *indices),
            domain=(*scope.domain, *indices),
            exits=(*scope.exits, "break") if done else scope.exits,
            passes=scope.passes * math.prod(extents),
        )
        first = []
        if not done and any(role.kind == "indirect" for role in scope.roles.values()):
            entry = self.expressions.subscripts.through_array(indices[0], scope, rng)
            inner = replace(inner, looked_up=entry._replace(text=statements.name("entry")))
            first = [f"{inner.looked_up.text} = {entry.text}"]
        lines = [*before, header, *indented(first + self.nest(inner, over_arrays))]
        return lines + (statements.write(scope) if before else [])

    def header(self, scope, extents, over_arrays):
        rng, name = self.rng, self.statements.name
        if len(extents) == 1 and rng.random() < 0.06:
            return self.far_header(*extents)
        grouped = rng.random() < 0.2
        vector = name("I")
        names = [f"{vector}[{k}]" if grouped else name("i") for k in range(len(extents))]
        matching = [array.name for array in self.arrays if array.shape == extents]
        if over_arrays and matching and rng.random() < 0.4:
            indices, domain = map(Index, names, [0] * len(names), extents), rng.choice(matching)
        else:
            lows = [rng.choices((0, 1, -2), (12, 3, 1))[0] for _ in extents]
            highs = [max(extent - rng.choice((0, 0, 0, 1)), 1) for extent in extents]
            indices = map(
                Index, names, lows, [max(h, b + 1) for b, h in zip(lows, highs, strict=True)]
            )
            axes = [
                f"({low}, {scope.spelling(high, rng)})"
                for low, high in zip(lows, highs, strict=True)
            ]
            single = len(axes) == 1 and not grouped and rng.random() < 0.9
            domain = f"range{axes[0]}" if single else f"ti.ndrange({', '.join(axes)})"
        if grouped:
            return f"for {vector} in ti.grouped({domain}):", tuple(indices)
        return f"for {', '.join(names)} in {domain}:", tuple(indices)

    def far_header(self, extent):
        """A loop at an end of the range of i32, or one that is empty for some arguments."""
        counter = self.statements.name("i")
        first = self.rng.choice((2**31 - 1 - extent, -(2**31) + 1, 0))
        end = first + extent if first else f"{extent} * (cur - nxt)"
        index = Index(f"({counter} - {first})", 0, extent)
        return f"for {counter} in range({first}, {end}):", (index,)
