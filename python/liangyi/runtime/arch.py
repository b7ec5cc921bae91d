"""The architectures that a program may ask for, and what each can do."""

from __future__ import annotations

import enum
import os

from liangyi import _core


class Arch(enum.Enum):
    """A kind of device, or a way to compile for one."""

    x64 = 0
    arm64 = 1
    cc = 2
    cuda = 3
    metal = 4
    opengl = 5
    dx11 = 6
    dx12 = 7
    amdgpu = 9
    vulkan = 10
    gles = 11

    def __int__(self) -> int:
        return self.value


class Extension(enum.Enum):
    """A feature that only some architectures have."""

    sparse = 0
    quant = 1
    mesh = 2
    quant_basic = 3
    data64 = 4
    adstack = 5
    bls = 6
    assertion = 7
    extfunc = 8


x64 = Arch.x64
"""An x86-64 processor. `ti.cpu` is whichever processor this machine has."""
x86_64 = x64
"""Another name for `ti.x64`."""
arm64 = Arch.arm64
"""A 64-bit Arm processor. `ti.cpu` is whichever processor this machine has."""
cc = Arch.cc
"""The CPU, through C source and the system's C compiler."""
cuda = Arch.cuda
"""An NVIDIA GPU, through its CUDA driver."""
metal = Arch.metal
"""An Apple GPU, through Metal."""
opengl = Arch.opengl
"""A GPU, through OpenGL's compute shaders."""
dx11 = Arch.dx11
"""Taichi's Direct3D 11, for which Liangyi has no back end."""
dx12 = Arch.dx12
"""Taichi's Direct3D 12, for which Liangyi has no back end."""
amdgpu = Arch.amdgpu
"""Taichi's AMDGPU, for which Liangyi has no back end."""
vulkan = Arch.vulkan
"""A GPU, through Vulkan."""
gles = Arch.gles
"""Taichi's OpenGL ES, for which Liangyi has no back end."""
extension = Extension
"""The features that only some architectures have, such as `ti.extension.sparse`."""

cpu: Arch = x64 if os.uname().machine == "x86_64" else arm64
"""This machine's processor."""
gpu = [cuda, metal, vulkan, opengl, dx11, dx12, gles, amdgpu]
"""Every kind of GPU. `ti.init` takes the first that works here."""

BACKENDS = {
    cpu: _core.Backend.cpu,
    cc: _core.Backend.cc,
    cuda: _core.Backend.cuda,
    metal: _core.Backend.metal,
    vulkan: _core.Backend.vulkan,
    opengl: _core.Backend.opengl,
}


def problem_with(arch: object, allow_software: bool = False) -> str | None:
    """Why kernels cannot run on `arch` here, or None if they can. It opens the device."""
    if not isinstance(arch, Arch):
        return "it is not an architecture"
    if arch not in BACKENDS:
        return "Liangyi has no such back end" if arch in gpu else "this machine's CPU is another"
    if arch not in gpu:
        return (_core.c_compiler_problem() or None) if arch is cc else None
    if os.environ.get(switch := f"TI_ENABLE_{arch.name.upper()}") == "0":
        return f"{switch}=0 turns it off"
    try:
        device = _core.list_devices(BACKENDS[arch])[0]
        is_wanted = allow_software or os.environ.get("LIANGYI_SOFTWARE_GPU", "0") not in ("", "0")
        if device.is_software and not is_wanted:
            return (
                "its driver runs on the CPU, and more slowly than ti.cpu; enable_fallback=False "
                "or LIANGYI_SOFTWARE_GPU=1 uses it"
            )
        _core.open_device(BACKENDS[arch])
    except (RuntimeError, MemoryError) as error:
        return str(error)
    return None


def is_arch_supported(arch: Arch) -> bool:
    """Whether `ti.init` would run kernels on `arch` here."""
    return problem_with(arch) is None


def is_extension_supported(arch: Arch, feature: Extension) -> bool:
    """Whether programs for `arch` may use `feature`."""
    if arch not in BACKENDS:
        return False
    if arch in gpu and feature is Extension.data64:
        if problem_with(arch, allow_software=True):
            return False
        device = _core.list_devices(BACKENDS[arch])[0]
        return bool(device.has_f64)
    if feature is Extension.bls:
        return arch in gpu
    return feature is not Extension.extfunc
