"""How each library is imported, started and waited for."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from liangyi.bench.errors import NotApplicable


class Adapter:
    """NumPy, and the base of libraries that run on the CPU only."""

    def __init__(self, name: str, threads: int | None) -> None:
        self.threads = threads
        self.module: Any = importlib.import_module(name)

    def start(self, arch: str, cache: str | None) -> int | None:
        """Returns the number of threads. Without `cache`, no compiled code is kept or reused."""
        if arch not in ("cpu", "x64", "arm64"):
            raise NotApplicable("its versions are written for the CPU")
        return self.threads

    def sync(self) -> None:
        """Waits for all kernels."""

    def warm_up(self) -> None:
        """Waits until all kernels that have been called have their final code."""

    def finish(self) -> None:
        """Writes what belongs in the disk cache."""


class SameSource(Adapter):
    """A library that speaks Taichi's language. `import liangyi as ti` yields it from here on."""

    def __init__(self, name: str, threads: int | None) -> None:
        super().__init__(name, threads)
        if self.module.__name__ != name:
            raise NotApplicable(f"`import {name}` gives {self.module.__name__} here")
        sys.modules["liangyi"] = self.module
        self.module.bench = sys.modules["liangyi.bench"]

    def start(self, arch: str, cache: str | None, profile: bool = False) -> int | None:
        ti = self.module
        options: dict[str, Any] = {"offline_cache": bool(cache), "kernel_profiler": profile}
        options |= {"offline_cache_file_path": cache} if cache else {}
        options |= {"cpu_max_num_threads": self.threads} if self.threads else {}
        if not hasattr(ti, arch):
            raise NotApplicable(f"it has no back end called {arch}")
        try:
            ti.init(arch=getattr(ti, arch), enable_fallback=False, **options)
        except RuntimeError as error:
            raise NotApplicable(str(error)) from None
        return ti.cfg.cpu_max_num_threads

    def sync(self) -> None:
        self.module.sync()

    def warm_up(self) -> None:
        if self.module.__name__ == "liangyi":
            self.module.wait_for_compiler(progress=False)

    def finish(self) -> None:
        self.warm_up()
        self.module.reset()


class Numba(Adapter):
    def __init__(self, name: str, threads: int | None) -> None:
        os.environ["NUMBA_NUM_THREADS"] = str(threads)
        super().__init__(name, threads)

    def start(self, arch: str, cache: str | None) -> int | None:
        self.module.get_num_threads()  # Starts the pool, as ti.init does.
        return super().start(arch, cache)


class Warp(Adapter):
    def start(self, arch: str, cache: str | None) -> int | None:
        threads = super().start(arch, cache)
        config = self.module.config
        config.enable_backward = False  # Otherwise it also compiles gradients that nobody calls.
        if cache:
            config.kernel_cache_dir = cache
        self.module.init()
        self.module.set_device("cpu")
        return threads

    def sync(self) -> None:
        self.module.synchronize()


def load(name: str, threads: int | None) -> Adapter:
    return {"numpy": Adapter, "numba": Numba, "warp": Warp}.get(name, SameSource)(name, threads)
