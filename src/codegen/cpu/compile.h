#pragma once

#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/kernel.h"
#include "runtime/compiled_kernel.h"
#include "support/grid_abi.h"
#include "support/machine.h"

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

MachineModel model_for(const Cpu& cpu);

/// Thrown by a compilation that was asked to stop.
struct Cancelled : std::exception {
  const char* what() const noexcept override { return "the compilation was cancelled"; }
};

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
  // For the profiler.
  bool maps_code = false;     ///< An object file gets the table that code_map.h reads.
  bool counts_lanes = false;  ///< See passes/work/count_lanes.h.

  bool verify = false;  ///< Verify the IR after every pass, and LLVM's module.
  /// Stages to show: "frontend", "shallow", "schedule", "deep", "llvm", "asm", "c", or the name of
  /// a pass.
  std::vector<std::string> show_stages;
  std::function<void(std::string_view stage, const std::string& text)> show;
  /// Is asked after each pass and each function of machine code, unless it is empty.
  std::function<bool()> is_cancelled;
};

/// Consecutive tasks that LLVM takes together.
struct Part {
  std::size_t first_task = 0;
  std::size_t end_task = 0;
  std::int64_t microseconds = 0;  ///< A rough estimate of LLVM's time.
};

/// A compiled kernel as plain data, which can be stored.
struct KernelImage {
  KernelInfo info;
  std::vector<ir::LoopReport> loops;  ///< Each parallel loop, then each serial wavefront.
  std::string object;                 ///< A relocatable object file, or a device's code.
  GridInfo grid{};                    ///< Empty for the CPU.
  /// If there are any, each has an object file of its own, and `object` is left to the driver.
  std::vector<Part> parts{};
};

// Calls share no state, so they may overlap.

/// Compiles frontend IR.
KernelImage compile_for_cpu(ir::Kernel kernel, const CpuOptions& options);

/// The first half of that: leaves deep IR, and gives an image without code.
KernelImage lower_for_cpu(ir::Kernel& kernel, const CpuOptions& options);
/// All tasks of deep IR, in parts that are worth a thread each.
std::vector<Part> parts_of(const ir::Kernel& kernel);
/// The second half, for some of the tasks: gives an object file.
std::string compile_part(const ir::Kernel& kernel, const Part& part, const CpuOptions& options);

/// Makes an image that was compiled for the host executable.
runtime::CompiledKernel load(const KernelImage& image);
/// The same for a part. The result has only that part's entries, and no `info`. The one that is
/// given names the code for `perf` and `gdb`.
runtime::CompiledKernel load(const std::string& file, const Part& part, const KernelInfo& info);

}  // namespace ly::codegen
