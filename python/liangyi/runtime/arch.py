"""The architectures that a program may ask for, and what each can do."""

from __future__ import annotations

import enum
import os


class Arch(enum.Enum):
    """A kind of device. Kernels run on the host's CPU only."""

    x64 = 0
    arm64 = 1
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


x64 = x86_64 = Arch.x64
arm64 = Arch.arm64
cuda = Arch.cuda
metal = Arch.metal
opengl = Arch.opengl
dx11 = Arch.dx11
dx12 = Arch.dx12
amdgpu = Arch.amdgpu
vulkan = Arch.vulkan
gles = Arch.gles
extension = Extension

cpu = x64 if os.uname().machine == "x86_64" else arm64
gpu = [cuda, metal, vulkan, opengl, dx11, dx12, gles, amdgpu]


def is_arch_supported(arch: Arch) -> bool:
    """Whether kernels can run on `arch` here."""
    return arch is cpu


def is_extension_supported(arch: Arch, feature: Extension) -> bool:
    """Whether programs for `arch` may use `feature`."""
    return arch is cpu and feature in (Extension.data64, Extension.assertion)
