#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/kernel.h"
#include "runtime/compiled_kernel.h"
#include "support/grid_abi.h"

namespace ly::codegen {

/// The processor to compile for, by LLVM's names.
struct Cpu {
  std::string triple;
  std::string name;
  std::string features;                               ///< Such as "+avx2,+fma".
  std::int64_t cache_bytes = std::int64_t{32} << 20;  ///< Of the last level.

  static const Cpu& host();
  /// The host, held to "sse4", "avx2" or "avx512", or as it is for "native". All machines then get
  /// the same code. Throws if the host lacks that instruction set.
  static Cpu host_with(std::string_view instruction_set);
};

/// Those of the names that `Cpu::host_with` takes for a limit, which this processor has.
std::vector<std::string> host_instruction_sets();

struct CpuOptions {
  Cpu cpu = Cpu::host();
  // These five are those of `passes::Target`.
  int lanes = 0;
  std::uint64_t schedule_seed = 0;
  bool one_thread = false;
  Fallbacks fallbacks{};
  bool deterministic = false;
  /// The path of a C compiler that makes the object file in LLVM's place, from scalar code.
  std::string c_compiler;

  bool verify = false;  ///< Verify the IR after every pass, and LLVM's module.
  /// Stages to show: "frontend", "shallow", "schedule", "deep", "llvm", "asm", "c", or the name of
  /// a pass.
  std::vector<std::string> show_stages;
  std::function<void(std::string_view stage, const std::string& text)> show;
};

/// A compiled kernel as plain data, which can be stored.
struct KernelImage {
  KernelInfo info;
  std::vector<ir::LoopReport> loops;  ///< One for each parallel loop.
  std::string object;                 ///< A relocatable object file, or a device's code.
  GridInfo grid{};                    ///< Empty for the CPU.
};

/// Compiles frontend IR. Calls share no state, so they may overlap.
KernelImage compile_for_cpu(ir::Kernel kernel, const CpuOptions& options);

/// Makes an image that was compiled for the host executable.
runtime::CompiledKernel load(const KernelImage& image);

}  // namespace ly::codegen
