#pragma once

// Several kernels as one file, for the system's linker.

#include <string>
#include <vector>

#include "codegen/cpu/compile.h"

namespace ly::codegen {

struct BundledKernel {
  ir::Kernel kernel;   ///< Frontend IR.
  std::string prefix;  ///< Of the symbols of its tasks.
};

struct Bundle {
  std::vector<KernelInfo> infos;
  std::string code;
  /// What an x86 processor must have, by the names of `__builtin_cpu_supports`.
  std::vector<std::string> features;
};

/// "native", "aarch64", or LLVM's name for a 64-bit x86 or Arm processor. The system is "native",
/// "linux", "macos" or "windows".
Cpu cpu_named(const std::string& name, const std::string& system);

Bundle bundle_as_object(std::vector<BundledKernel> kernels, const Cpu& cpu, bool one_thread);
Bundle bundle_as_c(std::vector<BundledKernel> kernels, bool one_thread);

}  // namespace ly::codegen
