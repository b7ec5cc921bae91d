#pragma once

#include <array>
#include <string>

#include "probe/device/gpu.h"

namespace ly::probe {

/// The entries of `probe_ptx`, in the order of `Shader`. Each takes the addresses a, b and c, and
/// then the members of `ShaderArguments`.
constexpr std::array<const char*, kShaderCount> kPtxEntries = {
    "probe_count", "probe_fma_f32", "probe_fma_f64", "probe_read",
    "probe_write", "probe_copy",    "probe_update",  "probe_multiply"};

/// The kernels that gpu.h describes, for CUDA's driver to compile.
std::string probe_ptx();

}  // namespace ly::probe
