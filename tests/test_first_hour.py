"""Mistakes of someone who comes from NumPy. Each message names a repair, and that repair runs."""

import inspect
import linecache
import textwrap
import warnings

import numpy as np
import pytest

import liangyi as ti

PRELUDE = """\
import math, random
import numpy as np
import liangyi as ti
x, y = ti.field(float, 8), ti.field(float, 8)
g, total = ti.field(float, (4, 4)), ti.field(float, ())
v, a = ti.Vector.field(3, float, 8), np.ones(8, np.float32)
"""


def kernel(body, parameters="", arguments="", result=""):
    lines = textwrap.indent(body, "    ")
    return f"@ti.kernel\ndef k({parameters}){result}:\n{lines}\nk({arguments})"


def loop(body):
    return kernel("for i in x:\n" + textwrap.indent(body, "    "))


def on_array(body):
    return kernel(body, "b: ti.types.ndarray()", "a")


def taking(parameter, argument):
    return kernel("pass", f"b: {parameter}", argument)


EACH = "for i in x: y[i] = 2 * x[i]"
ADD_UP = "s = 0.0\nfor i in x:\n    s += x[i]\ntotal[None] = s"

# The mistake, words from the last line of its message, and the program that follows them.
MISTAKES = [
    # Starting, and making data.
    ("ti.init(arch='cup')", "write ti.cpu", "ti.init(arch=ti.cpu)"),
    ("ti.init(device=ti.cpu)", "did you mean arch", "ti.init(arch=ti.cpu)"),
    ("ti.init(default_fp=np.float64)", "write ti.f64", "ti.init(default_fp=ti.f64)"),
    ("ti.reset(); ti.field(float, 3)", "call ti.init()", "ti.init(); ti.field(float, 3)"),
    ("ti.zeros(8)", "ti.field(float, shape)", "ti.field(float, 8)"),
    ("ti.linspace(0, 1, 8)", "from_numpy()", "x.from_numpy(np.linspace(0, 1, 8))"),
    ("ti.field((4, 4))", "ti.field(float, (4, 4))", "ti.field(float, (4, 4))"),
    ("ti.field(float, 4, 4)", "ti.field(float, (4, 4))", "ti.field(float, (4, 4))"),
    ("ti.field(np.float32, 8)", "write ti.f32", "ti.field(ti.f32, 8)"),
    ("ti.field('int64', 8)", "write ti.i64", "ti.field(ti.i64, 8)"),
    ("ti.ndarray(a.dtype, 8)", "write ti.f32", "ti.ndarray(ti.f32, 8)"),
    ("ti.field(float, 1e3)", "int(n)", "ti.field(float, int(1e3))"),
    ("ti.field(a)", "from_numpy(a)", "ti.field(float, a.shape).from_numpy(a)"),
    (
        "ti.Vector.field(float, 8)",
        "ti.Vector.field(3, float, shape)",
        "ti.Vector.field(3, float, 8)",
    ),
    ("ti.Vector(1, 2, 3)", "ti.Vector([1, 2, 3])", "ti.Vector([1, 2, 3])"),
    (loop("w = ti.Vector(x[i], y[i])"), "as one list", loop("w = ti.Vector([x[i], y[i]])")),
    ("v.from_numpy(np.ones((3, 8)))", "needs (8, 3)", "v.from_numpy(np.ones((8, 3)))"),
    ("x.grad[0]", "needs_grad=True", "ti.field(float, 8, needs_grad=True).grad[0]"),
    # NumPy's names.
    ("ti.pi", "use ti.math.pi", "ti.math.pi"),
    (loop("y[i] = ti.pi"), "use ti.math.pi", loop("y[i] = ti.math.pi")),
    (
        loop("y[i] = ti.where(x[i] > 0, 1, 0)"),
        "ti.select",
        loop("y[i] = ti.select(x[i] > 0, 1, 0)"),
    ),
    (loop("y[i] = ti.math.arccos(x[i])"), "use ti.acos", loop("y[i] = ti.acos(x[i])")),
    (loop("y[i] = ti.linalg.norm(v[i])"), "a.norm()", loop("y[i] = v[i].norm()")),
    (loop("y[i] = ti.random.rand()"), "ti.random()", loop("y[i] = ti.random()")),
    ("ti.sum(x)", "x.to_numpy().sum()", "x.to_numpy().sum()"),
    # A field is no NumPy array.
    ("x + y", EACH, kernel(EACH)),
    ("x *= 2", "x.to_numpy()", "x.from_numpy(x.to_numpy() * 2)"),
    ("x > 0", "x.to_numpy()", "x.to_numpy() > 0"),
    ("ti.sin(x)", "for i in x:", loop("y[i] = ti.sin(x[i])")),
    ("len(x)", "shape[0]", "x.shape[0]"),
    ("x.mean()", "x.to_numpy().mean()", "x.to_numpy().mean()"),
    ("x.reshape(2, 4)", "x.to_numpy().reshape(", "x.to_numpy().reshape(2, 4)"),
    ("g.T", "x.to_numpy().T", "g.to_numpy().T"),
    ("x.copy()", "copy_from(x)", "y.copy_from(x)"),
    ("x.numpy()", "to_numpy()", "x.to_numpy()"),
    ("sum(x)", "to_numpy()", "sum(x.to_numpy())"),
    ("x[:] = 0", "fill()", "x.fill(0)"),
    ("x[a > 0]", "for a mask", "x.to_numpy()[a > 0]"),
    ("x[-1]", "shape[0] - 1", "x[x.shape[0] - 1]"),
    ("x[8 / 2]", "divide with //", "x[8 // 2]"),
    ("g[1][2]", "x[i, j]", "g[1, 2]"),
    # A field of no axes is no number.
    ("total + 1", "total[None]", "total[None] + 1"),
    ("float(total)", "total[None]", "float(total[None])"),
    ("f'{total:.3f}'", "total[None]", "f'{total[None]:.3f}'"),
    ("total[0]", "[None]", "total[None]"),
    (kernel("total[None] = total * 2"), "total[None]", kernel("total[None] = total[None] * 2")),
    (loop("total += x[i]"), "total[None]", loop("total[None] += x[i]")),
    (loop("y[i] = x[i] / total"), "total[None]", loop("y[i] = x[i] / total[None]")),
    (taking("float", "total"), "total[None]", taking("float", "total[None]")),
    # Whole arrays in a kernel.
    (kernel("y = 2 * x"), EACH, kernel(EACH)),
    (on_array("b *= 2"), "one element at a time", on_array("for i in b: b[i] *= 2")),
    (
        kernel("y[1:] = x[:-1]"),
        "loop over the indices",
        kernel("for i in range(7): y[i + 1] = x[i]"),
    ),
    (kernel("total[None] = x.sum()"), "s += x[i]", kernel(ADD_UP)),
    (kernel("total[None] = sum(x)"), "s += x[i]", kernel(ADD_UP)),
    (kernel("total[None] = np.sum(x)"), "loop over the elements", kernel(ADD_UP)),
    (
        kernel("z = ti.field(float, 3)"),
        "ti.Vector.zero(float, n)",
        kernel("z = ti.Vector.zero(float, 3)"),
    ),
    (loop("z = np.zeros(3)"), "ti.Vector.zero(float, n)", loop("z = ti.Vector.zero(float, 3)")),
    (loop("y[i] = a[i]"), "ti.types.ndarray()", on_array("for i in x: y[i] = b[i]")),
    ("s = 0.0\n" + loop("s += x[i]"), "variable of the kernel", kernel(ADD_UP)),
    # Loops.
    (kernel("for i, w in enumerate(x): y[i] = w"), "read x[i]", loop("y[i] = x[i]")),
    (
        on_array("for i, w in enumerate(b): y[i] = w"),
        "read x[i]",
        on_array("for i in b: y[i] = b[i]"),
    ),
    (kernel("for p, q in zip(x, y): pass"), "'for i in x'", loop("p, q = x[i], y[i]")),
    (kernel("for i, w in x: pass"), "which is x[i]", loop("w = x[i]")),
    (
        kernel("for i in range(len(x)): pass"),
        "shape[0]",
        kernel("for i in range(x.shape[0]): pass"),
    ),
    (on_array("for i in range(b.size): pass"), "'for i in x'", on_array("for i in b: pass")),
    (
        kernel("for i in range(x.shape): pass"),
        "shape[0]",
        kernel("for i in range(x.shape[0]): pass"),
    ),
    (kernel("for i in np.arange(8): pass"), "write range(", kernel("for i in range(8): pass")),
    (
        kernel("for i, j in ti.ndrange(g.shape): pass"),
        "ti.ndrange(*shape)",
        kernel("for i, j in ti.ndrange(*g.shape): pass"),
    ),
    (kernel("for i in g: pass"), "an index for each axis", kernel("for i, j in g: pass")),
    (
        loop("if x[i] > 0: break"),
        "ti.loop_config(serialize=True)",
        kernel("ti.loop_config(serialize=True)\nfor i in x:\n    if x[i] > 0: break"),
    ),
    # Values in a kernel.
    (loop("y[i] = np.sin(x[i])"), "use ti.sin", loop("y[i] = ti.sin(x[i])")),
    (loop("y[i] = math.sqrt(x[i])"), "use ti.sqrt", loop("y[i] = ti.sqrt(x[i])")),
    (loop("y[i] = np.float32(x[i])"), "use ti.f32", loop("y[i] = ti.f32(x[i])")),
    (loop("y[i] = np.random.rand()"), "ti.random()", loop("y[i] = ti.random()")),
    (loop("y[i] = random.random()"), "ti.random()", loop("y[i] = ti.random()")),
    (loop("y[i] = x[i].astype(int)"), "a.cast(", loop("y[i] = x[i].cast(int)")),
    (loop("y[i] = v[i].mean()"), "a.sum() / a.n", loop("y[i] = v[i].sum() / v[i].n")),
    (loop("y[i] = v[i].T @ v[i]"), "a.dot(b)", loop("y[i] = v[i].dot(v[i])")),
    (loop("y[i] = v[i]"), "take one entry", loop("y[i] = v[i][0]")),
    (loop("y[i] = x[-1]"), "shape[0] - 1", loop("y[i] = x[x.shape[0] - 1]")),
    (loop("y[i] = x[i] ^ 2"), "'x ** 2'", loop("y[i] = x[i] ** 2")),
    (loop("y[i] = x[i] > 0 & x[i] < 1"), "with 'and'", loop("y[i] = x[i] > 0 and x[i] < 1")),
    (loop("s = 0\ns += x[i]"), "start it at 0.0", loop("s = 0.0\ns += x[i]")),
    (
        loop("if x[i] > 0: s = 1.0\nelse: s = 2.0\ny[i] = s"),
        "before the block",
        loop("s = 2.0\nif x[i] > 0: s = 1.0\ny[i] = s"),
    ),
    # Parameters and results.
    (kernel("pass", "b", "a"), "b: ti.types.ndarray()", on_array("pass")),
    (taking("np.ndarray", "a"), "write ti.types.ndarray()", on_array("pass")),
    (taking("ti.field", "x"), "write ti.template()", taking("ti.template()", "x")),
    (taking("np.float32", "1"), "write ti.f32", taking("ti.f32", "1")),
    (taking("ti.types.ndarray()", "x"), "b: ti.template()", taking("ti.template()", "x")),
    (taking("float", "a"), "ti.types.ndarray()", on_array("pass")),
    (taking("int", "1.5"), "annotate it with float", taking("float", "1.5")),
    (
        taking("ti.types.ndarray(ti.f32)", "np.ones(3)"),
        ".astype(np.float32)",
        taking("ti.types.ndarray(ti.f32)", "np.ones(3).astype(np.float32)"),
    ),
    (kernel("return x[0]"), "'-> float'", kernel("return x[0]", result=" -> float")),
    (
        kernel("return x", result=" -> np.ndarray"),
        "pass one in",
        on_array("for i in b: b[i] = x[i]"),
    ),
]


def complaint_about(program, capfd, monkeypatch):
    """The last line of its error or else of its warnings, if it has any."""
    ti.init(arch=ti.cpu, offline_cache=False)
    source, name = f"{PRELUDE}{program}\n", f"<program {abs(hash(program))}>"
    monkeypatch.setitem(linecache.cache, name, (len(source), None, source.splitlines(True), name))
    capfd.readouterr()
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            exec(compile(source, name, "exec"), {"__name__": "program"})
        except Exception as error:
            return str(error).splitlines()[-1]
    return "".join(str(each.message) for each in warned) + capfd.readouterr().err


@pytest.mark.parametrize(("mistake", "words", "repair"), MISTAKES, ids=range(len(MISTAKES)))
def test_the_message_leads_to_the_repair(mistake, words, repair, capfd, monkeypatch):
    complaint = complaint_about(mistake, capfd, monkeypatch)
    assert words in complaint, mistake
    assert "only in a kernel" not in complaint or "@ti.kernel" not in mistake
    assert "did you mean" not in complaint or "did you mean" in words
    assert complaint_about(repair, capfd, monkeypatch) == ""


@pytest.mark.parametrize("name", ["cpu", "CPU", ["amdgpu", "cpu"]])
def test_an_arch_may_be_given_by_name(name, capfd):
    ti.init(arch=name)
    assert ti.cfg.arch == ti.cpu and capfd.readouterr().err == ""


def test_python_adds_no_guess_to_a_hint(python):
    complaint = python("import liangyi as ti; ti.pi", check=False).stderr
    assert complaint.endswith("use ti.math.pi\n")
    assert "Did you mean: 'sqrt'" in python("import liangyi as ti; ti.sqrrt", check=False).stderr


def test_fields_still_lack_what_they_explain():
    ti.init(arch=ti.cpu)
    x = ti.field(float, 3)
    x.fill(2)
    assert not hasattr(x, "sum") and "sum" not in dir(x) and x and f"{x}" == "[2. 2. 2.]"
    assert (x + np.ones(3)).tolist() == [3, 3, 3] and (x * np.float64(2)).tolist() == [4, 4, 4]
    assert np.sum(x) == 6 and np.size(x) == 3 and np.reshape(x, (3, 1)).shape == (3, 1)
    records = ti.Struct.field({"size": float, "T": float}, shape=2)
    assert records.size.shape == records.T.shape == (2,) and "size" in dir(records)


@pytest.mark.parametrize(
    "owner", [ti, ti.math, ti.Matrix, ti.Field, ti.Ndarray, ti.linalg], ids=str
)
def test_help_has_words(owner):
    names = getattr(owner, "__all__", None) or [n for n in dir(owner) if not n.startswith("_")]
    functions = {name: getattr(owner, name, None) for name in names}
    assert [n for n, each in functions.items() if callable(each) and not inspect.getdoc(each)] == []
