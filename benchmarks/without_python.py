"""The same kernels from Python, from the C++ library, and exported as an object and as source.

Needs `./dev build liangyi`. Prints each one's best time as a multiple of Python's.
"""

import ctypes
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import liangyi as ti
from liangyi import export

ROOT = Path(__file__).parent.parent
floats = ti.types.ndarray(ti.f32, 1)


@ti.kernel
def escape(x: floats, y: floats):
    for i in x:
        re, im, count = 0.0, 0.0, 0
        while re * re + im * im < 4 and count < 200:
            re, im = re * re - im * im + x[i] - 1, 2 * re * im + 0.5
            count += 1
        y[i] = count


@ti.kernel
def smooth(x: floats, y: floats):
    for i in range(1, x.shape[0] - 1):
        y[i] = 0.25 * (x[i - 1] + 2 * x[i] + x[i + 1])


@ti.kernel
def histogram(x: floats, y: floats):
    for i in x:
        y[int(x[i] * 1000)] += 1.0


CPP = """
#include <liangyi/liangyi.h>
using namespace liangyi;
using In = Array<const float, 1>;
using Out = Array<float, 1>;
static Program program;
static const Kernel<void(View<const float, 1>, View<float, 1>)> kernels[] = {
    program.kernel("escape", [](In x, Out y) {
      parallel_for(x, [&](Int i) {
        Var re = 0.0F, im = 0.0F;
        Var count = 0;
        while_([&] { return (re * re + im * im < 4) & (count < 200); }, [&] {
          const Float next = re * re - im * im + x(i) - 1;
          im = 2 * re * im + 0.5;
          re = next;
          count += 1;
        });
        y(i) = count;
      });
    }),
    program.kernel("smooth", [](In x, Out y) {
      parallel_for(Range(1, x.extent(0) - 1),
                   [&](Int i) { y(i) = 0.25 * (x(i - 1) + 2 * x(i) + x(i + 1)); });
    }),
    program.kernel("histogram", [](In x, Out y) {
      parallel_for(x, [&](Int i) { y(cast<int>(x(i) * 1000)) += 1; });
    })};
extern "C" void call(int which, float* x, float* y, int n) { kernels[which]({x, {n}}, {y, {n}}); }
"""

C = """
#include <stdlib.h>
#include "kernels.h"
void call(int which, float* x, float* y, int n) {
  static liangyi_context* context;
  if (!context) context = liangyi_open(0);
  if ((which == 0 ? kernels_escape : which == 1 ? kernels_smooth : kernels_histogram)(
          context, liangyi_1d(x, LIANGYI_F32, n), liangyi_1d(y, LIANGYI_F32, n))) abort();
}
"""

KERNELS = [escape, smooth, histogram]


def built(folder, compiler, source, *arguments):
    folder.mkdir(exist_ok=True)
    (folder / "main.txt").write_text(source)
    command = [*compiler, folder / "main.txt", "-xnone", *arguments, "-shared", "-fPIC"]
    subprocess.run([*command, "-o", folder / "built.so"], check=True)
    call = ctypes.CDLL(folder / "built.so").call
    call.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
    return lambda which, x, y: call(which, x.ctypes.data, y.ctypes.data, len(x))


def contenders(folder):
    ways = {"Python": lambda which, x, y: KERNELS[which](x, y)}
    lib = ROOT / "build/dev/lib"
    linking = [f"-I{ROOT}/include", f"-L{lib}", "-lliangyi", f"-Wl,-rpath,{lib}"]
    ways["C++"] = built(folder / "cpp", ["c++", "-std=c++20", "-xc++"], CPP, *linking)
    for form in ("object", "c"):
        files = export.write(KERNELS, folder / form, format=form)
        sources = [path for path in files if path.suffix != ".h"]
        compiler = ["cc", "-O3", "-march=native", "-xc"]
        ways[f"--format {form}"] = built(folder / form, compiler, C, *sources, "-pthread", "-lm")
    return ways


def compare(ways):
    x = np.linspace(0, 1, 4_000_000, endpoint=False, dtype=np.float32)
    for which, kernel in enumerate(KERNELS):
        given = np.random.default_rng(0).permutation(x) if kernel is histogram else x
        results = {name: np.zeros_like(x) for name in ways}
        best = dict.fromkeys(ways, np.inf)
        for _ in range(4):
            for name, call in ways.items():
                for _ in range(1 if kernel is escape else 20):
                    start = time.perf_counter()
                    call(which, given, results[name])
                    best[name] = min(best[name], time.perf_counter() - start)
        for result in results.values():  # Fused multiplies change a few chaotic escape counts.
            assert np.isclose(result, results["Python"]).mean() > 0.995
        ratios = ", ".join(f"{name} {t / best['Python']:.2f}" for name, t in best.items())
        print(f"{kernel.__name__}: {best['Python'] * 1e3:.2f} ms; {ratios}")


if __name__ == "__main__":
    ti.init()
    with tempfile.TemporaryDirectory() as temporary:
        compare(contenders(Path(temporary)))
