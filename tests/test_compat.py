"""Programs that say `import taichi`, and the parts of Taichi that Liangyi lacks."""

import functools
import importlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import liangyi as ti
from liangyi.compat import missing

RUN = ("-m", "liangyi", "run")


@pytest.fixture
def other_taichi(tmp_path):
    """An environment in which something else answers to `taichi`."""
    (tmp_path / "site/taichi").mkdir(parents=True)
    (tmp_path / "site/taichi/__init__.py").write_text("")
    return {"PYTHONPATH": str(tmp_path / "site")}


def test_run_gives_the_program_its_arguments_and_its_exit_status(python, other_taichi):
    source = """
        import sys
        import taichi as ti
        print(__name__, ti.__name__, ti.__version__, sys.argv[1:])
        sys.exit(3)
    """
    arguments = ["-m", "--help", "--", "a b", "$HOME"]
    for program in (["program.py"], ["-m", "program"]):
        done = python(source, *RUN, *program, *arguments, check=False, env=other_taichi)
        assert done.stdout == f"__main__ liangyi (1, 7, 4) {arguments}\n"
        assert done.returncode == 3


@pytest.mark.parametrize("by_code", [False, True])
def test_child_processes_follow(by_code, python, other_taichi):
    install = "if __name__ == '__main__': import liangyi.compat; liangyi.compat.install()"
    source = f"""
        {install if by_code else ""}
        import multiprocessing, subprocess, sys
        import taichi as ti

        @ti.kernel
        def square(x: int) -> int:
            return x * x

        def job(x):
            ti.init()
            return square(x)

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map_async(job, [7]).get(120), flush=True)
            subprocess.run([sys.executable, "-c", "import taichi.math as m; print(m.__name__)"])
    """
    done = python(source, *([] if by_code else RUN), "program.py", env=other_taichi)
    assert done.stdout == "[49]\nliangyi.math\n"


def test_submodules_are_the_same_objects_in_every_form_of_import(python):
    source = """
        import taichi.lang.impl
        import taichi.math as tm
        from taichi import *
        from taichi._lib import core
        from taichi._lib.core.taichi_python import DataType
        from taichi.lang import simt
        from taichi.lang.exception import TaichiIndexError
        from taichi.profiler import memory_profiler
        from taichi.tools.image import imwrite
        from taichi.ui.utils import euler_to_vec
        import liangyi

        assert taichi is liangyi and tm is liangyi.math and kernel is liangyi.kernel
        assert tm.__spec__.name == "liangyi.math"
        assert TaichiIndexError is liangyi.lang.exception.TaichiIndexError
        assert isinstance(f32, DataType) and core.cuda is cuda
        try:
            import taichi.lang.nothing
        except ModuleNotFoundError as error:
            print(error.name)
    """
    assert python(source, *RUN, "program.py").stdout == "taichi.lang.nothing\n"


def test_install_refuses_to_mix_with_taichi(python, other_taichi):
    source = "import taichi, liangyi.compat; liangyi.compat.install()"
    assert "imported already" in python(source, check=False, env=other_taichi).stderr


def test_paths_inside_taichi(tmp_path):
    from liangyi._lib import core
    from liangyi.lang import impl, misc, util

    ti.reset()
    assert impl.get_runtime().prog is None
    ti.init(arch=ti.gpu, offline_cache_file_path=tmp_path)
    assert impl.current_cfg().arch == impl.get_runtime().prog.config().arch == ti.cpu
    assert misc.get_host_arch_list() == [core.Arch[ti.cpu.name]]
    assert misc.is_extension_supported(ti.cpu, ti.extension.data64)
    assert not core.with_cuda()
    assert not core.with_vulkan()
    assert util.to_numpy_type(ti.u16) is np.uint16
    assert util.has_pytorch() == (importlib.util.find_spec("torch") is not None)
    assert id(ti.f32) in ti.types.primitive_types.type_ids
    assert impl.default_cfg().offline_cache_file_path.startswith(os.environ["XDG_CACHE_HOME"])
    assert isinstance(ti.field(int, 2), ti.lang.field.ScalarField)
    assert isinstance(ti.Vector.field(2, int, 2), ti.lang.matrix.MatrixField)
    assert isinstance(ti.ndarray(int, 2), ti.lang._ndarray.ScalarNdarray)
    assert isinstance(ti.root, importlib.import_module("liangyi.lang.snode").SNode)
    assert importlib.import_module("liangyi.lang.kernel_impl").kernel is ti.kernel

    @ti.kernel
    def nothing():
        pass

    nothing()
    assert impl.get_runtime().prog.get_total_compilation_time() > 0
    assert list(tmp_path.rglob("*.kernel"))
    core.clean_offline_cache_files(tmp_path)
    assert not list(tmp_path.rglob("*.kernel"))


def test_no_alias_hides_a_real_module():
    package = Path(ti.__file__).parent
    made_up = [
        package.joinpath(*name.split(".")[1:])
        for name, module in sys.modules.items()
        if name.startswith("liangyi.") and not hasattr(module, "__file__")
    ]
    assert package / "lang/impl" in made_up
    sources = [file for path in made_up for file in (path / "__init__.py", path.with_suffix(".py"))]
    assert [file for file in sources if file.exists()] == []


MISSING = [path for paths in missing.NAMES.values() for path in paths.split()]


@pytest.mark.parametrize("path", [*MISSING, "aot.Module", "aot.export"])
def test_using_what_is_missing_says_so(path):
    thing = functools.reduce(getattr, path.split("."), ti)
    with pytest.raises(
        NotImplementedError, match=f"ti.{path} cannot be used: .*liangyi export SCRIPT"
    ):
        thing(1, size=2)


def test_what_is_missing_can_be_named_but_not_inherited_or_used_in_a_kernel():
    def draw(module: ti.aot.Module | None = None, needs=ti.DeviceCapability.spirv_has_int8):
        return isinstance(module, ti.aot.Module)

    assert not draw()
    with pytest.raises(NotImplementedError, match=r"liangyi.export.write"):

        class Module(ti.aot.Module):
            pass

    @ti.kernel
    def wait():
        ti.aot.Module()

    ti.init()
    with pytest.raises(ti.TaichiCompilationError, match=r"ti\.aot\.Module cannot be used"):
        wait()


def test_colours():
    assert ti.rgb_to_hex((0.5, 1, 0.2)) == 0x7FFF33
    assert ti.rgb_to_hex(np.array([[2, 0], [-1, 1], [0.999, 0]])).tolist() == [0xFF00FE, 0x00FF00]
    assert ti.hex_to_rgb(0x80FF01) == (128 / 255, 1, 1 / 255)
