"""`ti.init`, `ti.reset`, `ti.sync` and `ti.fuse`."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from liangyi import _core
from liangyi._base import primitives, programs
from liangyi._base.numpy_habits import for_wrong_type
from liangyi._base.primitives import DataType, PrimitiveLike, f16, f32, f64, i32, i64
from liangyi.runtime import inspection, log
from liangyi.runtime.arch import BACKENDS, Arch, cpu, gpu, problem_with
from liangyi.runtime.config import Config, read_options, variable_for

LANGUAGE_VERSION = (1, 7, 4)

_config = Config()


def config() -> Config:
    """The options in force; the defaults before `init`."""
    return _config


def running_config() -> Config | None:
    """`ti.cfg`, which is None while no program runs."""
    return None if programs.active() is None else _config


def init(
    arch: Arch | str | Sequence[Arch | str] | None = None,
    default_fp: PrimitiveLike | None = None,
    default_ip: PrimitiveLike | None = None,
    enable_fallback: bool = True,
    require_version: str | None = None,
    **options: object,
) -> None:
    """Starts a program, after ending the present one as `reset` does.

    Args:
        arch: Where kernels run, or a list in order of preference. The CPU is the last resort.
        default_fp: What `float` and a float literal mean: f32 unless given.
        default_ip: What `int` and an integer literal mean: i32 unless given.
        enable_fallback: False rules out the CPU, and lets a software driver count as a GPU.
        require_version: The oldest language level, such as "1.7", that the program works with.
        **options: `debug`, `fast_math`, `cpu_max_num_threads`, `random_seed`, `print_ir` and more.
    """
    # Everything is checked first, so that a mistake leaves the present program alive.
    if require_version is not None:
        _require_version(require_version)
    new, notes = read_options(options)
    new.default_fp = _default_type("default_fp", default_fp, (f32, f64, f16), notes)
    new.default_ip = _default_type("default_ip", default_ip, (i32, i64), notes)
    new.arch = _choose_arch(arch, enable_fallback, notes)
    native = _native_options(new)

    reset()
    _adopt(new)
    for note in notes:
        log.warn(note)
    programs.start(native)
    program = programs.current()
    program.count_fusing_blocks(int(new.fuse_launches))
    if new.kernel_profiler:
        _core.start_profiling(program)
    inspection.announce(program, new)
    new.cpu_max_num_threads = program.threads
    log.debug(f"running on {new.arch.name} with {program.threads} threads")


def reset() -> None:
    """Frees all fields and arrays and restores the default options. Kernels compile anew."""
    programs.stop()
    inspection.compile_times.clear()
    _adopt(Config())


def sync() -> None:
    """Waits for all kernels. On the CPU each has finished when its call returns, unless fused.

    If a kernel from before an earlier `sync` has been interpreted again, it also waits for the
    compiler, so that the later rounds of a timing loop run machine code.
    """
    if (program := programs.active()) is not None:
        program.materialize()
        _core.synchronize(program)


@contextlib.contextmanager
def fuse() -> Iterator[None]:
    """Lets the kernels called in the block wait, and then run together while their data are cached.

    They run when the block ends, or as soon as anything could tell. The results are the same bits.
    """
    program = programs.current()
    program.count_fusing_blocks(1)
    is_interrupted = False
    try:
        yield
    except KeyboardInterrupt:
        is_interrupted = True  # The user will not wait. What is queued runs if it is looked at.
        raise
    finally:
        # An outer block, or the option, keeps the chain going.
        if program.count_fusing_blocks(-1) == 0 and not is_interrupted:
            program.start_deferred_launches()


def _adopt(new: Config) -> None:
    global _config
    _config = new
    log.set_logging_level(new.log_level)
    primitives.set_default_types(new.default_fp, new.default_ip)
    new.default_up = primitives.default_unsigned()


def _native_options(new: Config) -> _core.ProgramOptions:
    native = _core.ProgramOptions()
    native.backend = BACKENDS[new.arch]
    if new.default_gpu_block_dim != Config.default_gpu_block_dim:  # Else the device chooses.
        native.block_size = min(max(new.default_gpu_block_dim, 0), 2**31 - 1)
    stack_bytes = new.cuda_stack_limit if new.arch is Arch.cuda else new.cpu_stack_limit
    native.stack_bytes = min(max(stack_bytes, 0), 2**40)
    native.fails_at_once = new.debug or new.check_out_of_bound or new.check_nan
    native.pool_bytes = int(min(max(0.0, new.device_memory_GB), 2**20) * 2**30)
    native.pool_fraction = new.device_memory_fraction
    native.max_threads = min(max(new.cpu_max_num_threads, 0), 2**31 - 1)
    native.always_share = new.always_share
    if new.deterministic and new.arch is not cpu:
        raise ValueError(f"deterministic=True needs arch=ti.cpu, but the arch is {new.arch.name}")
    for name in ("check_races", "interpret"):
        if getattr(new, name) and new.arch in gpu:
            raise ValueError(f"{name}=True needs arch=ti.cpu, but the arch is {new.arch.name}")
    native.deterministic = new.deterministic
    native.random_seed = new.random_seed % 2**64
    native.fast_math = new.fast_math
    native.cache_bytes = min(max(new.cpu_cache_bytes, 0), 2**60)
    if new.cpu_instruction_set != Config.cpu_instruction_set:
        if new.arch is not cpu:
            raise ValueError(
                f"cpu_instruction_set needs arch=ti.cpu, but the arch is {new.arch.name}"
            )
        native.limit_instruction_set(new.cpu_instruction_set)
    _core.set_tier(native, _core.CpuTier[new.cpu_tier])
    native.lanes = new.lanes
    native.schedule_seed = new.schedule_seed % 2**64
    native.verify = new.verify
    # A cached kernel passes through no stage that could be shown.
    if not inspection.attach(native, new) and new.offline_cache:
        _core.use_disk_cache(native, disk_cache(new))
    return native


def disk_cache(options: Config) -> _core.DiskCache:
    """The store of compiled kernels that `options` describe."""
    if "\0" in options.offline_cache_file_path:
        raise ValueError("offline_cache_file_path has a null character in it")
    policy = options.offline_cache_cleaning_policy
    limit = options.offline_cache_max_size_of_files if policy in ("lru", "fifo") else 2**62
    return _core.DiskCache(
        os.fsencode(os.path.abspath(options.offline_cache_file_path)),
        max_bytes=min(max(limit, 0), 2**62),
        trim_fraction=options.offline_cache_cleaning_factor,
        renew_on_use=policy == "lru",
    )


def _require_version(required: str) -> None:
    if not isinstance(required, str):
        raise TypeError(f"require_version takes a string such as '1.7', not {required!r}")
    parts = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?", required)
    if parts is None:
        raise ValueError(f"require_version takes a version such as '1.7', not {required!r}")
    version = tuple(int(part) for part in parts.groups("0"))
    if version[0] != LANGUAGE_VERSION[0] or version > LANGUAGE_VERSION:
        have = ".".join(map(str, LANGUAGE_VERSION))
        raise RuntimeError(f"the program needs Taichi {required}, but Liangyi implements {have}")


def _default_type(
    name: str, given: Any, choices: tuple[DataType, ...], notes: list[str]
) -> DataType:
    variable, text = variable_for(name)
    if given is not None:
        if not any(given is choice for choice in choices):
            raise AssertionError(
                f"{name} must be one of {choices}, not {given!r}{for_wrong_type(given)}"
            )
        if text:
            notes.append(f"{variable} is ignored, because ti.init was given {name}")
        return given
    if text and text not in ("32", "64"):
        raise ValueError(f"{variable} must be 32 or 64, not {text!r}")
    return choices[1] if text == "64" else choices[0]


def _named_by(entry: Any) -> Sequence[Any]:
    """A string stands for what `ti` has under that name."""
    if not isinstance(entry, str):
        return [entry]
    known = {"cpu": [cpu], "gpu": gpu} | {name: [each] for name, each in Arch.__members__.items()}
    if entry.lower() not in known:
        raise ValueError(f"there is no arch {entry!r}; write ti.cpu, ti.gpu, ti.cuda or the like")
    return known[entry.lower()]


def _choose_arch(wanted: Any, enable_fallback: bool, notes: list[str]) -> Arch:
    variable, text = variable_for("arch")
    if text:
        if text != "cpu" and text not in Arch.__members__:
            raise RuntimeError(
                f"{variable} must be one of {', '.join(Arch.__members__)}, not {text!r}"
            )
        wanted = cpu if text == "cpu" else Arch[text]
    if wanted is None:
        return cpu

    given = wanted if isinstance(wanted, (list, tuple)) else [wanted]
    candidates = [each for entry in given for each in _named_by(entry)]
    names = [each.name if isinstance(each, Arch) else repr(each) for each in candidates]
    for allow_software in (False,) if enable_fallback else (False, True):
        reasons: dict[str, list[str]] = {}
        for candidate, name in zip(candidates, names, strict=True):
            reason = problem_with(candidate, allow_software)
            if reason is None:
                return candidate
            reasons.setdefault(reason, []).append(name)
    problem = f"no architecture that was asked for is available ({', '.join(names)})"
    why = "".join(f"\n  {', '.join(group)}: {reason}" for reason, group in reasons.items())
    if not enable_fallback:
        raise RuntimeError(f"{problem}, and enable_fallback=False rules out the CPU{why}")
    notes.append(f"{problem}; running on the CPU (`liangyi doctor` says why)")
    return cpu
