"""Edits the syntax tree of a valid kernel at random. The result is still valid Python."""

import ast
import copy
import random

from mutants import corpus

# `skip` is always true: the whole kernel is compiled, and none of it, which may be wild, runs.
HEAD = """
@ti.kernel
def kernel(skip: bool, n: int, t: float, array: ti.types.ndarray(),
           builder: ti.types.sparse_matrix_builder()):
    if skip:
        return
"""
OPERATORS = [kind for kind in ast.operator.__subclasses__() if kind is not ast.Pow]


def program(body):
    """A module's text, from statements of which the definitions stay outside the kernel."""
    (kernel,) = ast.parse(HEAD).body
    helpers = [each for each in body if _is_helper(each)]
    kernel.body += [each for each in body if each not in helpers]
    return ast.unparse(ast.fix_missing_locations(ast.Module([*helpers, kernel], [])))


def mutant(seed):
    rng = random.Random(seed)
    while True:
        tree = ast.parse(rng.choice(corpus.KERNELS))
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            rng.choices([_edit_expression, _edit_block], [3, 1])[0](tree, rng)
        try:
            source = program(tree.body)
            compile(source, "mutant", "exec")
        except SyntaxError:
            continue
        if not _stalls_python(tree):
            return source


def _is_helper(statement):
    return bool(getattr(statement, "decorator_list", None))


def _expression_places(tree):
    """Each expression that is read, as its parent, the parent's field and a position there."""
    # Python itself evaluates the decorators and annotations of a definition.
    statements = [each for top in tree.body for each in (top.body if _is_helper(top) else [top])]
    for parent in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(parent, ast.JoinedStr | ast.FormattedValue):
            continue
        for field, value in ast.iter_fields(parent):
            for k, child in enumerate(value if isinstance(value, list) else [value]):
                if isinstance(child, ast.expr) and not isinstance(
                    getattr(child, "ctx", None), ast.Store | ast.Del
                ):
                    yield parent, field, k, child


def _any_expression(tree, rng):
    if rng.random() < 0.3:
        return copy.deepcopy(rng.choice(list(_expression_places(tree)))[-1])
    return ast.parse(rng.choice(corpus.EXPRESSIONS), mode="eval").body


def _filled(template, tree, rng, first=None):
    given = [first] if first else []

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node):
            if node.id != "_":
                return node
            return given.pop() if given else _any_expression(tree, rng)

    return Filler().visit(ast.parse(template).body[0])


def _edit_expression(tree, rng):
    parent, field, k, old = rng.choice(list(_expression_places(tree)))
    roll = rng.random()
    if roll < 0.3 and isinstance(old, ast.BinOp):
        new = ast.BinOp(old.left, rng.choice(OPERATORS)(), old.right)
    elif roll < 0.3 and isinstance(old, ast.Call):
        new = ast.Call(old.func, rng.choice([old.args[1:], old.args[::-1], old.args * 2]), [])
    elif roll < 0.6:
        new = _any_expression(tree, rng)
    else:
        new = _filled(rng.choice(corpus.WRAPPERS), tree, rng, rng.choice([old, None])).value
    if isinstance(getattr(parent, field), list):
        getattr(parent, field)[k] = new
    else:
        setattr(parent, field, new)


def _edit_block(tree, rng):
    blocks = [getattr(node, field, None) for node in ast.walk(tree) for field in ("body", "orelse")]
    blocks = [block for block in blocks if isinstance(block, list) and block]
    block, roll = rng.choice(blocks), rng.random()
    if roll < 0.15 and len(block) > 1 and block is not tree.body:
        block.remove(rng.choice(block))
        return
    statement = copy.deepcopy(rng.choice(rng.choice(blocks)))
    if roll > 0.4 or _is_helper(statement):
        statement = _filled(rng.choice(corpus.STATEMENTS), tree, rng)
    block.insert(rng.randint(0, len(block)), statement)


def _stalls_python(tree):
    """Whether Python itself might be asked for `2 ** 2147483648`, or for a list that long."""
    return any(
        isinstance(node, ast.BinOp)
        and isinstance(node.op, ast.Pow | ast.Mult | ast.LShift)
        and any(big in ast.unparse(node) for big in ("2147483648", "1180591620717411303424"))
        for node in ast.walk(tree)
    )
