"""Evaluates a case by walking its syntax tree, one iteration after another.

A value is a `Scalar` or, for a vector, a list of them.
"""

import ast
import itertools
from dataclasses import dataclass
from functools import lru_cache, partial, reduce

import numpy as np

from . import scalars
from .case import DTYPES, ROW_MAJOR_KINDS
from .memory import Memory, Place
from .scalars import Scalar, UndefinedError

ORDERED_ITERATIONS = 512  # A parallel loop this short runs in order, whatever the threads.
MOST_STATEMENTS = 40_000

OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floor_div",
    ast.Mod: "mod", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl",
    ast.RShift: "shr", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq",
    ast.NotEq: "ne", ast.USub: "neg", ast.Invert: "invert", ast.Pow: "pow",
}  # fmt: skip
ATOMIC_OPERATORS = ("add", "sub", "and", "or", "xor")


@dataclass
class Outcome:
    arrays: dict[str, np.ndarray]
    result: int | float | None
    printed: str
    order_matters: bool = False  # Among the iterations of some parallel loop.
    needs_one_thread: bool = False
    divides_by_zero: bool = False  # The call must then raise, and the rest does not count.
    strays: frozenset[str] = frozenset()  # Whether any "read" or "write" is out of range.


class _Break(Exception):
    pass


class _Continue(Exception):
    pass


class _Return(Exception):
    pass


def evaluate(case, tree=None):
    """Raises UndefinedError if the answer is not fixed. Notes each value's type on its node."""
    evaluator = _Evaluator(case, tree or ast.parse(case.source))
    result = evaluator.call(evaluator.functions["main"], [])
    arrays = {}
    for array in case.arrays:
        place = evaluator.globals[array.name]
        size = int(np.prod(array.shape + array.element))
        cells = np.array(place.cells[place.first : place.first + size], DTYPES[array.dtype])
        arrays[array.name] = cells.reshape(array.shape + array.element)
    printed = "".join(evaluator.printed)
    longest = evaluator.longest_ordered_loop
    order = longest > 0, longest > ORDERED_ITERATIONS
    faults = evaluator.divides_by_zero, frozenset(evaluator.memory.strays)
    return Outcome(arrays, result and result.value, printed, *order, *faults)


def _each(function, *values):
    if list not in map(type, values):
        return function(*values)
    size = next(len(value) for value in values if isinstance(value, list))
    spread = (value if isinstance(value, list) else [value] * size for value in values)
    return [function(*parts) for parts in zip(*spread, strict=True)]


def _select(condition, x, y):
    return scalars.cast(x if condition.value else y, scalars.promote(x.dtype, y.dtype))


@lru_cache(maxsize=1000)
def _literal(dtype, node):
    return scalars.make(dtype, ast.literal_eval(node))


@lru_cache(maxsize=1000, typed=True)
def _constant(number):
    return scalars.make("f32" if isinstance(number, float) else "i32", number)


def _callee(node):
    """The last name in `ti.f(...)`, `v.f(...)` or `f(...)`."""
    if not isinstance(node, ast.Call):
        return None
    return node.func.attr if isinstance(node.func, ast.Attribute) else node.func.id


def _is_loop_config(statement):
    return isinstance(statement, ast.Expr) and _callee(statement.value) == "loop_config"


class _Evaluator:
    def __init__(self, case, tree):
        self.fast_math = case.fast_math and not case.rounds_as_written
        self.divides_by_zero = False
        self.arrays = {array.name: array for array in case.arrays}
        self.functions = {function.name: function for function in tree.body}
        self.outermost = self.functions["main"].body
        self.memory = Memory(case.may_stray)
        self.printed = []
        self.longest_ordered_loop = 0
        self.statements = 0
        self.globals = {  # Nothing writes a parameter, so its reads need no watching.
            name: Place(dtype, [scalars.make(dtype, value).value], shared=False)
            for name, dtype, value in case.scalars
        }
        for array in case.arrays:
            if array.inside:
                cells, first = self.globals[array.inside[0]].cells, array.inside[1]
            else:
                data = array.initial()
                cells, first = (
                    (data.view("u1") if array.dtype == "u1" else data).ravel().tolist(),
                    0,
                )
            self.globals[array.name] = Place(array.dtype, cells, first, array.shape, array.element)
        self.names = self.globals

    def call(self, function, args):
        caller, self.names = self.names, dict(self.globals)
        try:
            for parameter, value in zip(function.args.args, args, strict=True):
                self.declare(parameter.arg, self.annotated(value, parameter.annotation))
            self.block(function.body)
        except _Return as returned:
            return self.annotated(returned.args[0], function.returns)
        finally:
            self.names = caller
        if function.returns:
            raise UndefinedError("no value is returned")
        return None

    @staticmethod
    def annotated(value, annotation):
        return scalars.cast(value, annotation.attr) if annotation else value

    def declare(self, name, value):
        parts, element = (value, (len(value),)) if isinstance(value, list) else ([value], ())
        cells, shared = [part.value for part in parts], self.memory.iteration is None
        self.names[name] = Place(parts[0].dtype, cells, 0, (), element, shared)

    # Statements

    def block(self, body, bindings=()):
        self.names = dict(outer := self.names)
        try:
            for name, value in bindings:
                self.declare(name, value)
            for statement in body:
                self.statements += 1
                if self.statements > MOST_STATEMENTS:
                    raise UndefinedError("the program runs for too long")
                getattr(self, "run_" + type(statement).__name__)(statement)
        finally:
            self.names = outer

    def run_Pass(self, node):
        pass

    def run_Break(self, node):
        raise _Break

    def run_Continue(self, node):
        raise _Continue

    def run_Return(self, node):
        raise _Return(node.value and self.value(node.value))

    def run_Expr(self, node):
        name = _callee(node.value)
        if name == "print":
            self.printed.append(" ".join(map(str, self.integers(node.value.args))) + "\n")
            self.memory.order_matters = True
        elif name.startswith("atomic_"):
            self.atomic(node.value, result_is_used=False)
        elif name != "loop_config":
            self.value(node.value)

    def run_Assign(self, node):
        (target,) = node.targets
        if isinstance(target, ast.Name) and target.id not in self.names:
            self.declare(target.id, self.value(node.value))
        elif not self.is_opaque(target):
            self.memory.store(self.place(target), self.value(node.value))
        else:
            # What it reads and where it writes still count.
            for argument in node.value.args if _callee(node.value) != "random" else ():
                self.value(argument)
            self.memory.store(self.place(target), Scalar("i32", 0))

    def is_opaque(self, target):
        name = getattr(getattr(target, "value", None), "id", None)
        return name in self.arrays and self.arrays[name].opaque

    def run_AugAssign(self, node):
        op, place, value = OPERATORS[type(node.op)], self.place(node.target), self.value(node.value)
        commutes = op in ("mul", "shl") and getattr(value, "dtype", None) == place.dtype
        if op in ATOMIC_OPERATORS or commutes:
            self.memory.update(op, place, value, result_is_used=False)
        else:
            self.memory.store(place, self.binary(op, self.memory.load(place), value))
        if self.fast_math:
            _each(self.checked, self.memory.load(place._replace(shared=False)))

    def run_If(self, node):
        self.block(node.body if self.value(node.test).value else node.orelse)

    def run_pass(self, body, bindings=()):
        """Says whether the loop goes on."""
        try:
            self.block(body, bindings)
        except _Continue:
            pass
        except _Break:
            return False
        return True

    def run_While(self, node):
        while self.value(node.test).value and self.run_pass(node.body):
            pass

    def run_For(self, node):
        grouped = _callee(node.iter) == "grouped"
        domain = node.iter.args[0] if grouped or _callee(node.iter) == "static" else node.iter
        names = [target.id for target in getattr(node.target, "elts", [node.target])]
        parallel, count = self.is_parallel(node), 0
        if parallel:
            self.memory.begin_loop()
        for count, point in enumerate(itertools.product(*self.ranges(domain)), 1):
            if parallel:
                self.memory.iteration = count
            index = [Scalar("i32", i) for i in point]
            if not self.run_pass(node.body, zip(names, [index] if grouped else index, strict=True)):
                break
        if not parallel:
            return
        self.memory.iteration = None
        if self.memory.order_matters:
            self.longest_ordered_loop = max(self.longest_ordered_loop, count)
            if isinstance(domain, ast.Name) and self.arrays[domain.id].kind not in ROW_MAJOR_KINDS:
                raise UndefinedError("the order of the elements is not promised")

    def is_parallel(self, loop):
        if loop not in self.outermost:
            return False
        position = self.outermost.index(loop)
        return position == 0 or not _is_loop_config(self.outermost[position - 1])

    def ranges(self, domain):
        if isinstance(domain, ast.Name):
            return [range(extent) for extent in self.names[domain.id].shape]
        if _callee(domain) == "range":
            ranges = [range(*self.integers(domain.args))]
        else:
            ranges = [range(*self.integers(getattr(axis, "elts", [axis]))) for axis in domain.args]
        if any(len(axis) > MOST_STATEMENTS for axis in ranges):
            raise UndefinedError("the program runs for too long")
        return ranges

    # Expressions

    def integers(self, nodes):
        integers = []
        for node in nodes:
            value = self.value(node)
            integers += [x.value for x in value] if type(value) is list else [value.value]
        return integers

    def place(self, node):
        if isinstance(node, ast.Name):
            return self.names[node.id]
        if isinstance(node.slice, ast.Constant) and node.slice.value is None:
            return self.place(node.value)
        return self.place(node.value).at(self.integers(getattr(node.slice, "elts", [node.slice])))

    def value(self, node):
        value = _VALUE_METHODS[type(node)](self, node)
        node.dtype = getattr(value, "dtype", None)
        if self.fast_math and value is not None and node.dtype != "i32":
            _each(self.checked, value)
        return value

    @staticmethod
    def checked(x):
        if not scalars.is_exact(x):
            raise UndefinedError("fast maths may round differently")

    def value_Constant(self, node):
        return _constant(node.value)

    def value_Name(self, node):
        return self.memory.load(self.names[node.id])

    def value_Subscript(self, node):
        if isinstance(node.value, ast.Attribute):  # a.shape[k]
            return Scalar("i32", self.place(node.value.value).shape[node.slice.value])
        return self.memory.load(self.place(node))

    def value_UnaryOp(self, node):
        x = self.value(node.operand)
        if isinstance(node.op, ast.Not):
            return Scalar("u1", int(not x.value))
        return _each(partial(scalars.unary, OPERATORS[type(node.op)]), x)

    def binary(self, op, x, y):
        if not type(x) is type(y) is Scalar:
            return _each(partial(self.binary, op), x, y)
        result = scalars.binary(op, x, y)
        if op in scalars.DIVISIONS and y.value == 0 and not scalars.is_float(result.dtype):
            self.divides_by_zero = True
        return result

    def value_BinOp(self, node):
        return self.binary(OPERATORS[type(node.op)], self.value(node.left), self.value(node.right))

    def value_Compare(self, node):
        values = [self.value(operand) for operand in (node.left, *node.comparators)]
        pairs = zip(node.ops, itertools.pairwise(values), strict=True)
        tests = (self.binary(OPERATORS[type(op)], *pair) for op, pair in pairs)
        return reduce(partial(self.binary, "and"), tests)

    def value_BoolOp(self, node):
        for operand in node.values:
            value = self.value(operand)
            if bool(value.value) == isinstance(node.op, ast.Or):
                break
        return value

    def value_IfExp(self, node):
        return self.value(node.body if self.value(node.test).value else node.orelse)

    def atomic(self, node, result_is_used):
        op, (target, value) = _callee(node).removeprefix("atomic_"), node.args
        return self.memory.update(op, self.place(target), self.value(value), result_is_used)

    def value_Call(self, node):
        name = _callee(node)
        if name in DTYPES:
            return _literal(name, node.args[0])
        if name == "cast":
            return _each(lambda x: scalars.cast(x, node.args[1].attr), self.value(node.args[0]))
        if name == "Vector":
            parts = [self.value(part) for part in node.args[0].elts]
            dtype = reduce(scalars.promote, (part.dtype for part in parts))
            return [scalars.cast(part, dtype) for part in parts]
        if name == "sum":
            return reduce(partial(scalars.binary, "add"), self.value(node.func.value))
        if name.startswith("atomic_"):
            return self.atomic(node, result_is_used=True)
        args = [self.value(argument) for argument in node.args]
        if name in self.functions:
            return self.call(self.functions[name], args)
        if name == "select":
            return _each(_select, *args)
        return _each(partial(scalars.unary if len(args) == 1 else self.binary, name), *args)


_VALUE_METHODS = {
    getattr(ast, name.removeprefix("value_")): method
    for name, method in vars(_Evaluator).items()
    if name.startswith("value_")
}
