"""A second run takes its translations from the disk cache, and never a stale one."""

import dataclasses
import importlib
import itertools
import random
import runpy
import sys
import textwrap
import warnings

import pytest

import liangyi as ti
from liangyi import _core
from liangyi._base import programs
from liangyi._translate import kernel as kernel_module


@dataclasses.dataclass
class Run:
    result: object
    translated: int
    compiled: int


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a program's text anew, in this process, with a cache that lasts for the test.

    Every function, class and field is then another object, as in another process.
    """
    translations, folders = [], itertools.count()
    translate = kernel_module.translate_kernel
    monkeypatch.setattr(
        kernel_module, "translate_kernel", lambda *x: translations.append(1) or translate(*x)
    )

    def run(text, helper="", **options):
        folder = tmp_path / f"run{next(folders)}"
        folder.mkdir()
        prelude = "import dataclasses, enum, math\nimport numpy as np\nimport liangyi as ti\n"
        (folder / "main.py").write_text(prelude + textwrap.dedent(text))
        (folder / "helper.py").write_text(prelude + textwrap.dedent(helper))
        ti.init(offline_cache_file_path=str(tmp_path / "cache"), **options)
        translations.clear()
        with monkeypatch.context() as patch, warnings.catch_warnings(record=True) as run.warnings:
            warnings.simplefilter("always")
            patch.syspath_prepend(folder)
            importlib.invalidate_caches()
            try:
                names = runpy.run_path(str(folder / "main.py"), run_name="program")
            finally:
                sys.modules.pop("helper", None)
        return Run(names["result"], len(translations), _core.tier_counts(programs.current())[1])

    return run


# Each choice in braces changes the result, and reaches the kernel in another way.
HELPER = """
    RATE = {module_constant}
    TABLE = {{"a": {table_entry}, "b": 2}}

    def weight(k, scale={plain_default}):
        return k * scale + RATE {plain_operator} 3

    @ti.func
    def imported(x):
        return x * RATE {callee_operator} 5
"""
MAIN = """
    import helper
    from helper import weight
    {comment}
    GAIN = {global_value}
    OFFSETS = [(1, 2), (3, {nested_entry})]
    WEIGHTS = np.array([1, {array_entry}], np.{array_type})
    VECTOR = ti.Vector([1, {vector_entry}])
    Pair = ti.types.vector(2, ti.{alias_type})
    {shadow}

    class Mode(enum.Enum):
        FAST = {enum_value}
        SLOW = 9

    @ti.dataclass
    class Body:
        mass: ti.{member_type}
        speed: float

        @ti.func
        def energy(self):
            return self.mass * self.speed {method_operator} 2

    def make(bias):
        @ti.func
        def biased(x, times={func_default}):
            {inner_comment}
            y: ti.{local_type} = x / 4
            return y * times + bias
        return biased

    biased = make({cell_value})

    @ti.func
    def rounded(x: ti.{parameter_type}):
        return x

    class Base:
        LIMIT = {class_constant}

        @ti.func
        def hook(self, x):
            return x + {base_method}

    class Marker:
        pass

    @ti.data_oriented
    class Model({bases}):
        def __init__(self):
            self.size = {attribute}
            self.mode = Mode.{mode}
            self.x = ti.field(ti.{field_type}, {field_shape}, offset={field_offset})
            self.y = {second_field}
            self.bodies = Body.field(shape=2)
            self.parts = ti.Vector.field(2, float, 1, layout=ti.Layout.{layout})
            self.part = self.parts.get_scalar_field({component})
            self.extra = {extra}

        @property
        def area(self):
            return self.size {property_operator} 7

        @property
        @ti.func
        def first(self):
            return self.x[1] {kernel_property} 2

        @property
        def drawn(self):
            return ti.cast(self.size, ti.f32) {value_property} 5

        def __getitem__(self, k):
            return k {item_operator} self.size

        {override}

        @ti.kernel
        def step(self, out: ti.types.ndarray(), n: ti.{argument_type}, k: ti.template()):
            for i in self.x:
                self.x[i] = i + 0.5
            self.y[1] += 1
            self.bodies[0] = Body(2.5, 3)
            self.parts[0] = [4, 6]
            values = [
                GAIN * 3, OFFSETS[1][1], WEIGHTS[1] * 0.5, VECTOR.sum(), Pair(1.5, 2).sum(),
                abs(-3), self.mode.value, self.bodies[0].energy(), biased(3), rounded(2.5),
                self.LIMIT, self.hook(1), isinstance(self, Marker), self.area, self.first, self[3],
                self.x.shape[0], self.x[1], self.part[0], n, k, helper.imported(2),
                helper.TABLE["a"], ti.static(weight(2)), ti.{function}(0.5), math.{constant},
                self.drawn, self.extra is None, 1 / 3, len("{text}"),
            ]
            for j, value in ti.static(enumerate(values)):
                out[j] = value
            for i in self.x:
                out[31] += i

    out = np.zeros(32, np.{out_type})
    Model().step(out, 2.5 if "{argument_type}" == "f32" else 2, {template})
    result = out.tolist()
"""
CHOICES = {
    "module_constant": (2, 3), "table_entry": (1, 4), "plain_default": (2, 5),
    "plain_operator": "+-", "callee_operator": "+-", "global_value": (1, 2, 0.5, -0.5),
    "nested_entry": (4, 5), "array_entry": (3.5, 7.5), "array_type": ("float64", "int32"),
    "vector_entry": (2, 3), "alias_type": ("f32", "i32"), "enum_value": (1, 2),
    "shadow": ("", "abs = ti.cos"), "member_type": ("f32", "i32"), "method_operator": "*/",
    "func_default": (2, 3), "local_type": ("f32", "i32"), "cell_value": (1, 2),
    "parameter_type": ("f32", "i32"), "class_constant": (1, 2), "base_method": (1, 2),
    "bases": ("Base", "Base, Marker"), "attribute": (2, 3), "mode": ("FAST", "SLOW"),
    "field_type": ("f32", "i32"), "field_shape": (4, 5), "field_offset": (0, -1),
    "second_field": ("ti.field(float, 4)", "self.x"), "layout": ("AOS", "SOA"), "component": (0, 1),
    "extra": ("None", "Marker()"), "property_operator": "+*", "kernel_property": "+*",
    "value_property": "+*", "item_operator": "+*", "argument_type": ("f32", "i32"),
    "template": (1, 2, 1.5), "override": ("", "hook = staticmethod(rounded)"),
    "function": ("sin", "cos"), "constant": ("pi", "e"), "text": ("a", "a # b"),
    "out_type": ("float64", "float16"), "default_fp": (ti.f32, ti.f64),
    "comment": ("", "# One.\n    # Two."), "inner_comment": ("", "# One.\n\n            # Two."),
}  # fmt: skip
USUAL = {name: choices[0] for name, choices in CHOICES.items()}


def run_edited(run, choices, **options):
    texts = (text.format(**choices) for text in (MAIN, HELPER))
    return run(*texts, default_fp=choices["default_fp"], log_level="error", **options)


def test_a_second_run_translates_and_compiles_nothing(run):
    first, second = run_edited(run, USUAL), run_edited(run, USUAL)
    assert (first.translated, second.translated, second.compiled) == (1, 0, 0)
    assert second.result == first.result


def test_each_edit_is_noticed(run):
    for name, choices in CHOICES.items():
        usual = run_edited(run, USUAL, cpu_tier="interpreted")
        for choice in choices[1:]:
            edited = USUAL | {name: choice}
            found = run_edited(run, edited, cpu_tier="interpreted")
            expected = run_edited(run, edited, cpu_tier="interpreted", offline_cache=False)
            assert found.result == expected.result, name
            assert (found.result == usual.result) == name.endswith(("comment", "layout")), name
            assert found.translated == (not name.endswith("comment")), name


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 20))]
)
def test_random_edits(run, seed):
    rng, choices, found = random.Random(seed), dict(USUAL), 0
    for _ in range(12):
        names = rng.sample(sorted(CHOICES), 3)  # Few, so that earlier texts come back.
        for _ in range(8):
            name = rng.choice(names)
            choices[name] = rng.choice(CHOICES[name])
            cached = run_edited(run, choices, cpu_tier="interpreted")
            fresh = run_edited(run, choices, cpu_tier="interpreted", offline_cache=False)
            assert cached.result == fresh.result, choices
            found += cached.translated == 0
    assert found > 20


FAILING = """{}
    x = ti.field(int, 4)

    @ti.func
    def put(i):{}
        x[i] = 1

    @ti.kernel
    def fill(n: int):
        for k in ti.static(range(40)):
            put(n)

    try:
        fill(9)
    except ti.TaichiAssertionError as error:
        result = str(error)
"""


def test_errors_and_warnings_follow_lines_that_have_moved(run):
    first = run(FAILING.format("", ""))
    assert "line 9, in put" in first.result
    assert [each.lineno for each in run.warnings] == [13]
    moved = run(FAILING.format("\n    # One.\n", "\n        # Two."))
    assert (moved.translated, moved.compiled) == (0, 0)
    assert 'run1/main.py", line 12, in put' in moved.result
    assert [(each.category, each.lineno) for each in run.warnings] == [(SyntaxWarning, 16)]


def test_machine_code_outlives_an_edit_that_needs_translating(run):
    run(FAILING.format("", ""))
    edited = run(FAILING.format("\n", "  # At the end of a line."))
    assert (edited.translated, edited.compiled) == (1, 0)
    assert "line 10, in put" in edited.result


UNFOLLOWED = {
    "the clock": ("import time", "ti.static(time.perf_counter_ns() % 10**9)"),
    "NumPy's generator": ("", "ti.static(np.random.randint(10**9))"),
    "an imported generator": ("from random import randrange", "ti.static(randrange(10**9))"),
    "a plain function's generator": (
        "def draw():\n    return np.random.randint(10**9)",
        "ti.static(draw())",
    ),
    "an import inside a function": (
        "def draw():\n    import random\n    return random.randrange(10**9)",
        "ti.static(draw())",
    ),
    "a file": (
        "def draw():\n    return open('/dev/urandom', 'rb').read(3)[0] + 1000 * id(draw) % 10**8",
        "ti.static(draw())",
    ),
    "a computed name": (
        "import random\nclass A: pass\na = A()\na.xy = random.randrange(10**9)\n"
        "def draw():\n    return getattr(a, 'x' + chr(121))",
        "ti.static(draw())",
    ),
    "a constructor": (
        "import random\nclass A:\n    def __init__(self):\n"
        "        self.x = random.randrange(10**9)",
        "ti.static(A().x)",
    ),
    "a struct's property": (
        "import random\nN = random.randrange(10**9)\n@ti.dataclass\nclass S:\n    x: int\n"
        "    @property\n    def n(self):\n        return N",
        "S(1).n",
    ),
    "an enum's property": (
        "import random\nN = random.randrange(10**9)\nclass E(enum.Enum):\n    A = 1\n"
        "    @property\n    def n(self):\n        return N\ne = E.A",
        "e.n",
    ),
    "an object's text": (
        "import random\nN = random.randrange(10**9)\nclass A:\n    def __repr__(self):\n"
        "        return str(N)\na = A()",
        "ti.static(int(str(a)))",
    ),
}


@pytest.mark.parametrize(("before", "value"), UNFOLLOWED.values(), ids=UNFOLLOWED)
def test_what_no_step_follows_is_translated_in_each_run(run, before, value):
    text = f"{before}\n@ti.kernel\ndef get() -> int:\n    return {value}\nresult = get()"
    assert [run(text).translated for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(
    "statement", ["seen.append(1)", "ti.static(note())", "ti.static(count())", "ti.static_print(1)"]
)
def test_effects_of_translating_happen_in_each_run(run, statement, capsys):
    text = f"""
        seen, calls = [], 0

        def note():
            seen.append(1)

        def count():
            global calls
            calls = 1

        @ti.kernel
        def act():
            {statement}

        act()
        result = len(seen) + calls
    """
    assert [run(text).result + len(capsys.readouterr().out.split()) for _ in range(2)] == [1, 1]


def test_a_stored_translation_goes_on_following_what_it_captured(run):
    text = """
        dt, x = 1.0, ti.field(float, 2)

        @ti.kernel
        def step() -> float:
            x[0] += dt
            return x[0]

        result = [step()]
        for dt in (2.0, 3.0, 4.0):
            result.append(step())
        x = ti.field(float, 2)
        result += [step(), step._specializations]
    """
    first, second = run(text), run(text)
    assert first.result == second.result == [1, 3, 6, 10, 4, 2]
    assert (first.translated, second.translated) == (2, 0)


def test_sparse_fields_gradients_and_dataclass_arguments(run):
    text = """
        x, items = ti.field(float), ti.Vector.field(2, int)
        block = ti.root.{kind}(ti.i, 4)
        block.dense(ti.i, 2).place(x)
        ti.root.dynamic(ti.i, 16).place(items)
        a, b = (ti.field(float, 2, needs_grad=True) for _ in range(2))
        loss = ti.field(float, (), needs_grad=True)

        @dataclasses.dataclass
        class State:
            values: ti.types.ndarray()
            gain: ti.{gain}

        @ti.kernel
        def scatter(state: State) -> int:
            for i in state.values:
                x[3 * i] = state.values[i] * state.gain
            for i in x:
                items.append(ti.Vector([i, ti.is_active(block, i // 2)]))
            return items.length()

        @ti.kernel
        def energy():
            for i in a:
                ti.stop_grad({stopped})
                loss[None] += 2 * a[i] + 3 * b[i]

        with ti.ad.Tape(loss):
            energy()
        count = scatter(State(np.ones(2, np.{values}), 2))
        result = count, x[3], a.grad[0], b.grad[0]
    """
    usual = {"kind": "pointer", "gain": "f32", "stopped": "a", "values": "float32"}
    first, second = (run(text.format(**usual)) for _ in range(2))
    assert first.result == second.result == (4, 2, 0, 3)
    assert (second.translated, second.compiled) == (0, 0)
    for change in ({"kind": "bitmasked"}, {"gain": "i32"}, {"values": "int8"}):
        edited = run(text.format(**usual | change))
        assert (edited.result, edited.translated) == (first.result, 1)
    assert run(text.format(**usual | {"stopped": "b"})).result == (4, 2, 2, 0)


def test_another_process_translates_nothing(python, tmp_path):
    (tmp_path / "helper.py").write_text(
        "import liangyi as ti\n" + textwrap.dedent(HELPER.format(**USUAL))
    )
    program = "import enum, math, sys\nimport numpy as np\nimport liangyi as ti\nti.init()\n"
    program += (
        "if sys.argv[1:]:\n    sys.modules['liangyi._translate.kernel'].translate_kernel = None\n"
    )
    program += textwrap.dedent(MAIN.format(**USUAL)) + "print(result)"
    env = {"TI_OFFLINE_CACHE_FILE_PATH": str(tmp_path / "cache")}
    first = python(program, env=env | {"PYTHONHASHSEED": "1"})
    second = python(program, "program.py", "again", env=env | {"PYTHONHASHSEED": "2"})
    assert second.stdout == first.stdout


def test_an_enum_with_methods_of_its_own(run):
    text = """
        class Shown(enum.IntEnum):
            def __repr__(self):
                return self.__class__.__name__ + self.name

            def __format__(self, spec):
                return self.name

        class Level(Shown):
            LOW = 1
            HIGH = {}

        @ti.kernel
        def rank() -> int:
            return ti.static(3 < Level.HIGH) + 10 * Level.LOW

        result = rank()
    """
    runs = [run(text.format(high)) for high in (4, 4, 2)]
    assert [(each.result, each.translated) for each in runs] == [(11, 1), (11, 0), (10, 1)]


EXTENSIONS = """
    PHASE, GAIN = {phase}, {gain}

    @ti.dataclass
    class Base:
        a: float

        @ti.func
        def size(self):
            return self.a * {base_factor}

        {decorator}
        def __add__(self, other):
            return self.a {operator} other * GAIN

    @ti.dataclass
    class Derived(Base):
        b: float

        @ti.func
        def size(self):
            return super().size() + self.b

    @ti.kernel
    def inherits() -> float:
        return Derived(2, 3).size()

    @ti.kernel
    def adds() -> float:
        return Base(2) + 3

    @ti.kernel
    def turns(x: float) -> float:
        return (PHASE * x).imag

    @ti.kernel
    def samples(image: ti.types.texture(1)) -> float:
        return image.sample_lod(ti.Vector([0.125]), 0).x

    image = ti.Texture(ti.Format.{format}, 2, filter="{filter}", wrap="{wrap}")
    image.from_numpy(np.array([1, 5], np.uint8))
    result = inherits(), adds(), turns(2), samples(image)
"""


@pytest.mark.parametrize("decorator", ["@ti.func", ""])
def test_struct_operators_complex_numbers_and_textures_are_never_stale(run, decorator):
    usual = {"phase": "2j", "gain": 1, "base_factor": 2, "operator": "+", "decorator": decorator}
    usual |= {"format": "r32f", "filter": "linear", "wrap": "repeat"}
    assert run(EXTENSIONS.format(**usual)).result == (7, 5, 4, 2)
    assert run(EXTENSIONS.format(**usual)).translated <= 2
    for change, expected in [
        ({"base_factor": 3, "operator": "-", "phase": "3j", "filter": "nearest"}, (9, -1, 6, 1)),
        ({"gain": 2, "wrap": "clamp"}, (7, 8, 4, 1)),
        ({"format": "r8"}, (7, 5, 4, 2 / 255)),
    ]:
        assert run(EXTENSIONS.format(**usual | change)).result == pytest.approx(expected)
