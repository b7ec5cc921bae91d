"""The options of `ti.init`: their defaults, and how keywords and variables set them."""

from __future__ import annotations

import numbers
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from liangyi._base.files import cache_folder
from liangyi._base.primitives import DataType, f32, i32, u32
from liangyi.runtime import log
from liangyi.runtime.arch import Arch, cpu

# Taichi's options for passes and devices that Liangyi does not have. They change nothing.
_INERT: dict[str, Any] = {
    **dict.fromkeys(
        """advanced_optimization allow_nv_shader_extension cache_loop_invariant_global_vars
        cfg_optimization cpu_block_dim_adaptive demote_dense_struct_fors demote_no_access_mesh_fors
        detect_read_only lower_access make_block_local make_cpu_multithreading_loop
        make_mesh_block_local make_thread_local mesh_localize_to_end_mapping
        optimize_mesh_reordered_mapping print_ir_dbg_info quant_opt_atomic_demotion
        quant_opt_store_fusion real_matrix_scalarize simplify_after_lower_access
        simplify_before_lower_access use_llvm verbose""".split(),  # noqa: SIM905
        True,
    ),
    **dict.fromkeys(
        """experimental_auto_mesh_local flatten_if force_scalarize_matrix gdb_trigger
        half2_vectorization mesh_localize_all_attr_mappings mesh_localize_from_end_mapping
        move_loop_invariant_outside_if print_accessor_ir print_kernel_amdgcn print_preprocessed_ir
        print_struct_llvm_ir timeline verbose_kernel_launches""".split(),  # noqa: SIM905
        False,
    ),
    "ad_stack_size": 0,
    "auto_mesh_local_default_occupacy": 4,
    "default_cpu_block_dim": 32,
    "gpu_max_reg": 0,
    "max_block_dim": 1024,
    "num_compile_threads": 4,
    "opt_level": 1,
    "saturating_grid_dim": 0,
    "vk_api_version": "",
    # Quadrants's.
    "ad_stack_experimental_enabled": False,
    "debug_dump_path": "",
    "print_non_pure": False,
    "raise_on_templated_floats": False,
    "src_ll_cache": True,
}

_RETIRED = ("dynamic_index", "packed")
_SET_APART = ("arch", "default_fp", "default_ip", "default_up")
_OUR_OWN = (
    "check_nan",
    "check_races",
    "drop_out_of_bound_writes",
    "trust_indices",
    "deterministic",
    "fuse_launches",
    "cpu_stack_limit",
    "cpu_cache_bytes",
    "cpu_instruction_set",
    "cpu_tier",
    "lanes",
    "schedule_seed",
    "always_share",
    "verify",
    "interpret",
)
_CHOICES = {
    "cpu_instruction_set": ("native", "sse4", "avx2", "avx512"),
    "cpu_tier": ("auto", "compiled", "interpreted", "taken_over"),
    "lanes": (0, 1, 2, 4, 8, 16, 32, 64),
    "offline_cache_cleaning_policy": ("lru", "fifo", "never", "version"),
}


class Config:
    """The options in force, which is what `ti.cfg` holds."""

    arch: Arch = cpu
    default_fp: DataType = f32
    default_ip: DataType = i32
    default_up: DataType = u32

    debug: bool = False
    check_out_of_bound: bool = False
    check_nan: bool = False
    check_races: bool = False
    drop_out_of_bound_writes: bool = False
    fast_math: bool = True
    short_circuit_operators: bool = True
    unrolling_limit: int = 32
    random_seed: int = 0
    cpu_max_num_threads: int = 0
    default_gpu_block_dim: int = 128
    cpu_stack_limit: int = 0
    cuda_stack_limit: int = 0
    device_memory_GB: float = 1.0
    device_memory_fraction: float = 0.0

    log_level: str = log.INFO
    print_full_traceback: bool = False
    print_ir: bool = False
    print_kernel_llvm_ir: bool = False
    print_kernel_llvm_ir_optimized: bool = False
    print_kernel_asm: bool = False
    kernel_profiler: bool = False

    offline_cache: bool = True
    offline_cache_file_path: str = ""
    offline_cache_max_size_of_files: int = 100 * 2**20
    offline_cache_cleaning_policy: str = "lru"
    offline_cache_cleaning_factor: float = 0.25

    deterministic: bool = False
    fuse_launches: bool = False
    cpu_cache_bytes: int = 0
    cpu_instruction_set: str = "native"
    cpu_tier: str = "auto"
    lanes: int = 0
    schedule_seed: int = 0
    trust_indices: bool = False
    always_share: bool = False
    verify: bool = False
    interpret: bool = False

    def __init__(self) -> None:
        vars(self).update(_INERT)
        self.offline_cache_file_path = cache_folder()


_DEFAULTS = _INERT | {
    name: getattr(Config, name) for name in Config.__annotations__ if name not in _SET_APART
}


#: Of the environment variables that set Taichi's options. The first that is set counts.
variable_prefixes = ["TI_"]


def variable_for(option: str) -> tuple[str, str]:
    """The environment variable that sets an option, and its text, which is empty if none does."""
    prefixes = ["LIANGYI_"] if option in _OUR_OWN else variable_prefixes
    for variable in (prefix + option.upper() for prefix in prefixes):
        if text := os.environ.get(variable):
            return variable, text
    return "", ""


def read_options(keywords: Mapping[str, object]) -> tuple[Config, list[str]]:
    """The options that keywords and the environment give, and warnings for the log."""
    for name in keywords:
        if name in _RETIRED:
            message = f"the option '{name}' no longer does anything; remove it from ti.init"
            warnings.warn(message, DeprecationWarning, stacklevel=3)
        elif name not in _DEFAULTS:
            raise KeyError(_describe_unknown(name))

    config = Config()
    notes = []
    for name, default in _DEFAULTS.items():
        variable, text = variable_for(name)
        if name in keywords:
            value = _converted(name, keywords[name], type(default))
            if text:
                notes.append(f"{variable} is ignored, because ti.init was given {name}")
        elif text:
            value = _parsed(variable, text, type(default))
        else:
            continue
        if name in _CHOICES and value not in _CHOICES[name]:
            raise ValueError(f"{name} must be one of {_CHOICES[name]}, not {value!r}")
        setattr(config, name, value)

    log.rank_of(config.log_level)
    config.check_out_of_bound |= config.debug
    return config, notes


def _describe_unknown(name: str) -> str:
    if name == "default_up":
        return "default_up cannot be set; it follows default_ip"
    import difflib

    usual = {"device": "arch", "backend": "arch", "dtype": "default_fp", "seed": "random_seed"}
    usual |= dict.fromkeys(("threads", "num_threads"), "cpu_max_num_threads")
    close = difflib.get_close_matches(
        usual.get(name, name), [*_DEFAULTS, *_SET_APART, *usual.values()], n=1
    )
    return f"ti.init has no option {name}" + (f"; did you mean {close[0]}?" if close else "")


def _converted(name: str, value: object, kind: type) -> Any:
    accepted: dict[type, Any] = {
        bool: (numbers.Real, np.bool_, type(None)),
        int: numbers.Integral,
        float: numbers.Real,
        str: (str, os.PathLike),
    }
    if not isinstance(value, accepted[kind]):
        raise TypeError(f"the option {name} takes a value of type {kind.__name__}, not {value!r}")
    return os.fspath(value) if kind is str else kind(value)


def _parsed(variable: str, text: str, kind: type) -> Any:
    try:
        return bool(int(text)) if kind is bool else kind(text)
    except ValueError:
        wanted = {bool: "0 or 1", int: "an integer", float: "a number"}[kind]
        raise ValueError(f"{variable} must be {wanted}, not {text!r}") from None
