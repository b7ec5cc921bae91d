"""Random expressions of a given type, as source text. None has a side effect."""

import random

from .accesses import HAZARDS, Subscripts
from .scalars import BITS, is_float, make, promote
from .scope import Index

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class Expressions:
    def __init__(self, rng: random.Random, dtypes, fast_math):
        self.rng = rng
        self.dtypes = dtypes
        self.fast_math = fast_math  # Floats must then stay small whole numbers.
        self.functions = []
        self.subscripts = Subscripts(rng, lambda scope: self.of("i32", scope, 1))
        self._subscript_depth = 0

    def pick(self, **weights):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def dtype(self):
        return self.rng.choice(self.dtypes)

    def of(self, dtype, scope, depth=2):
        if dtype == "u1":
            return self.condition(scope, depth)
        if depth <= 0 or self.rng.random() < 0.15:
            return self.leaf(dtype, scope)
        kind = self.pick(arithmetic=12, cast=2, select=2, call=2, mixed=1, vector=1)
        if kind == "cast":
            source = self.rng.choice([*self.dtypes, "u1"])
            return self.converted(self.of(source, scope, depth - 1), source, dtype)
        if kind == "select":
            test = self.condition(scope, depth - 1)
            x, y = self.of(dtype, scope, depth - 1), self.of(dtype, scope, depth - 1)
            return self.rng.choice((f"ti.select({test}, {x}, {y})", f"({x} if {test} else {y})"))
        if kind == "call" and (call := self.call(scope, depth - 1, has_result=True)):
            return self.converted(*call, dtype)
        if kind == "mixed" and not (self.fast_math and is_float(dtype)):
            lower = self.rng.choice(
                [t for t in (dtype, *self.dtypes) if promote(t, dtype) == dtype]
            )
            pair = [self.of(dtype, scope, depth - 1), self.of(lower, scope, depth - 1)]
            self.rng.shuffle(pair)
            return f"({pair[0]} {self.rng.choice('+-*')} {pair[1]})"
        if kind == "vector":
            return f"{self.vector(dtype, self.rng.randint(2, 4), scope, depth - 1)}.sum()"
        x = self.of(dtype, scope, depth - 1)
        y = self.literal(dtype) if self.rng.random() < 0.3 else self.of(dtype, scope, depth - 1)
        return self.rng.choice(self.patterns(dtype)).format(x=x, y=y)

    def call(self, scope, depth, has_result):
        """Its text and its type, if any function will do."""
        functions = [f for f in self.functions if bool(f.result) == has_result]
        functions = [f for f in functions if not (scope.outermost and f.has_loop)]
        if not functions:
            return None
        function = self.rng.choice(functions)
        args = ", ".join(self.of(dtype, scope, depth) for dtype in function.parameters)
        return f"{function.name}({args})", function.result

    def patterns(self, dtype):
        common = ["({x} + {y})", "({x} - {y})"] * 3
        common += ["ti.min({x}, {y})", "ti.max({x}, {y})", "(-{x})", "ti.abs({x})"]
        if is_float(dtype) and self.fast_math:
            return [*common, f"({{x}} * ti.{dtype}(-2.0))"]
        common += ["({x} * {y})"] * 3
        if is_float(dtype):
            # The sign of a zero from min or max is open, so no division may show it.
            divisions = [f"({{x}} {op} ti.abs({{y}}))" for op in ("/", "/", "//", "%")]
            functions = [f"ti.{name}({{x}})" for name in ("sqrt", "floor", "ceil", "round")]
            return common + divisions + functions
        count = f"({{y}} & {BITS[dtype] - 1})"
        divisions = ["({x} // {y})", "({x} % {y})", "ti.raw_div({x}, {y})", "ti.raw_mod({x}, {y})"]
        if (chance := self.rng.random()) < 0.5:  # Lanes that skip it hold a zero.
            divisions = [f"({division} if {{y}} != 0 else {{x}})" for division in divisions]
        elif chance < 0.95:
            odd = f"({{y}} | ti.{dtype}(1))"
            divisions = [division.replace("{y}", odd) for division in divisions]
        return [
            *common,
            *divisions,
            *(f"({{x}} {op} {{y}})" for op in "&|^"),
            "(~{x})",
            *("ti.math.popcnt({x})", "ti.math.clz({x})", "({x} ** 3)"),
            *(f"({{x}} << {count})", f"({{x}} >> {count})", f"ti.bit_shr({{x}}, {count})"),
        ]

    def literal(self, dtype):
        rng = self.rng
        if is_float(dtype):
            fractions = () if self.fast_math else (0.5, -0.25, 0.1, 1e3)
            return f"ti.{dtype}({rng.choice((0.0, 1.0, -1.0, 2.0, 3.0, 7.0, *fractions))})"
        edge = 1 << (BITS[dtype] - 1)
        value = rng.choice((0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 13, 100, -1, -3, edge, edge - 1))
        return f"ti.{dtype}({make(dtype, value).value})"

    def converted(self, text, source, dtype):
        if source == dtype:
            return text
        if dtype == "u1":
            return f"({text} != 0)"
        if is_float(source) and not is_float(dtype):
            if len(text) < 20 and self.rng.random() < 0.3:
                # Lanes that fail the test hold values that have no conversion.
                return f"(ti.cast({text}, ti.{dtype}) if 0 <= {text} < 100 else ti.{dtype}(1))"
            text = f"ti.min(ti.max({text}, {0 if dtype[0] == 'u' else -100}), 100)"
        elif is_float(dtype) and self.fast_math and not is_float(source) and source != "u1":
            text = f"({text} & 7)"
        return f"ti.cast({text}, ti.{dtype})"

    def small(self, dtype, scope):
        """A whole number below 4, of which floats can hold long sums exactly."""
        return f"ti.cast({self.of('i32', scope, 1)} & 3, ti.{dtype})"

    def leaf(self, dtype, scope):
        kind = self.pick(variable=5, load=4, index=2, literal=1)
        variables = [v for v in scope.variables if v.access in ("any", "read")]
        if kind == "variable" and self.rng.random() < len(variables) / 4:
            # The latest are the most likely to vary.
            variable = self.prefer(variables[-5:] if self.rng.random() < 0.7 else variables, dtype)
            text = variable.name + self.component(variable.size, scope)
            return self.converted(text, variable.dtype, dtype)
        roles = {role.array: role for role in scope.roles.values() if role.readable}
        if kind in ("variable", "load") and roles and self._subscript_depth < 2:
            array = self.prefer(list(roles), dtype)
            risky = [array for array, role in roles.items() if role.kind in HAZARDS]
            array = self.rng.choice(risky) if risky and self.rng.random() < 0.3 else array
            text = self.element(roles[array], scope) + self.component(sum(array.element), scope)
            return self.converted(text, array.dtype, dtype)
        if kind != "literal" and scope.indices:
            return self.converted(self.rng.choice(scope.indices).text, "i32", dtype)
        return self.literal(dtype)

    def prefer(self, things, dtype):
        matching = [thing for thing in things if thing.dtype == dtype]
        return self.rng.choice(matching if matching and self.rng.random() < 0.7 else things)

    def element(self, role, scope, writes=False):
        self._subscript_depth += 1
        text = f"{role.array.name}[{self.subscripts.of(role, scope, writes)}]"
        self._subscript_depth -= 1
        return text

    def component(self, size, scope):
        if not size:
            return ""
        if self._subscript_depth > 1 or self.rng.random() < 0.65:
            return f"[{self.rng.randrange(size)}]"
        self._subscript_depth += 1
        index = self.subscripts.fitted(self.subscripts.anywhere(scope, size), size)
        self._subscript_depth -= 1
        return f"[{index}]"

    def vector(self, dtype, size, scope, depth=1):
        whole = [
            v.name
            for v in scope.variables
            if (v.dtype, v.size) == (dtype, size) and v.access in ("any", "read")
        ]
        for role in scope.roles.values():
            if role.readable and (role.array.dtype, role.array.element) == (dtype, (size,)):
                whole.append(self.element(role, scope))
        if not whole or self.rng.random() < 0.2:
            return (
                f"ti.Vector([{', '.join(self.of(dtype, scope, depth - 1) for _ in range(size))}])"
            )
        if depth <= 0 or dtype == "u1":
            return self.rng.choice(whole)
        other = self.rng.choice((self.vector(dtype, size, scope, 0), self.of(dtype, scope, 0)))
        return f"({self.rng.choice(whole)} {self.rng.choice('+-')} {other})"

    def condition(self, scope, depth=2):
        kind = self.pick(compare=6, index=2, residue=2, uniform=1, logic=3 if depth > 0 else 0)
        rng = self.rng
        if kind == "logic":
            x, y = self.condition(scope, depth - 1), self.condition(scope, depth - 1)
            return rng.choice((f"({x} and {y})", f"({x} or {y})", f"(not {x})", f"({x} ^ {y})"))
        if kind == "uniform" and any(index.text == "cur" for index in scope.indices):
            return f"(cur {rng.choice(COMPARISONS)} nxt)"
        if kind == "index" and scope.indices:
            index = rng.choice(scope.indices)
            return f"({index.text} {rng.choice(COMPARISONS)} {rng.randint(index.low, index.high)})"
        if kind == "residue":
            value = self.of("i32", scope, min(depth - 1, 1))
            return f"({value} % {rng.choice((2, 2, 3, 5, 17))} {rng.choice(('==', '!='))} 0)"
        flags = [v.name for v in scope.variables if v.dtype == "u1" and not v.size]
        if flags and rng.random() < 0.3:
            return rng.choice(flags)
        dtype = self.dtype()
        x, y = self.of(dtype, scope, depth - 1), self.of(dtype, scope, depth - 2)
        return f"({x} {rng.choice(COMPARISONS)} {y})"

    def bounded(self, scope, limit):
        """An index below `limit` that the compiler cannot foresee."""
        return Index(f"({self.of('i32', scope, 1)} % {limit})", 0, limit)
