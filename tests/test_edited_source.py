"""A kernel is the function that Python compiled, whatever its file has come to hold."""

import importlib.util

import pytest

import liangyi as ti

FACTORY = """\
import liangyi as ti

def make():
    @ti.kernel
    def answer() -> int:
        return {}
    return answer
"""


def imported(path, text):
    path.write_text(text)
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("model", path))
    exec(compile(text, str(path), "exec"), vars(module))
    return module


@pytest.fixture(autouse=True)
def _program():
    ti.init(offline_cache=False)


@pytest.mark.parametrize("edit", [FACTORY.format(2), "\n" + FACTORY.format(1), "def (", None])
def test_text_that_has_been_seen_outlives_an_edit(tmp_path, edit):
    path = tmp_path / "model.py"
    module = imported(path, FACTORY.format(1))
    early = module.make()
    path.unlink() if edit is None else path.write_text(edit)
    assert (early(), module.make()()) == (1, 1)


def test_text_that_is_lost_is_an_error(tmp_path):
    path = tmp_path / "model.py"
    module = imported(path, FACTORY.format(1))
    path.write_text(FACTORY.format(2))
    with pytest.raises(ti.TaichiSyntaxError, match=r"model\.py has been edited.*'answer'"):
        module.make()()


def test_an_edit_elsewhere_in_the_file_is_harmless(tmp_path):
    path = tmp_path / "model.py"
    module = imported(path, FACTORY.format(1))
    path.write_text(FACTORY.format(1) + "print('more')\n")
    assert module.make()() == 1


def test_each_import_of_a_file_keeps_its_own_text(tmp_path):
    modules = []
    for number in (1, 2, 3):  # Of one size, and perhaps within one tick of the file's clock.
        modules.append(imported(tmp_path / "model.py", FACTORY.format(number)))
        assert modules[-1].make()() == number
    assert [module.make()() for module in modules] == [1, 2, 3]


def test_the_main_script_may_be_edited_before_its_first_kernel(python):
    done = python(
        """
        import pathlib
        import liangyi as ti
        ti.init()
        script = pathlib.Path(__file__)
        script.write_text(script.read_text().replace("return 1", "return 22"))

        @ti.kernel
        def answer() -> int:
            return 1

        print(answer())
        """
    )
    assert done.stdout == "1\n"
