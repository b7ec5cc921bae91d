#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/cpu/compile.h"

namespace ly::driver {

/// A stage to show that is not the compiler's: the SNode trees that a kernel reaches.
constexpr std::string_view kLayoutStage = "layout";

/// Ways to watch or replace the steps of a program. Each may be empty. They are called
/// while compiling: from any thread, at the same time, and perhaps with no lock on Python.
struct Hooks {
  /// Receives each of `Options::show_stages`.
  std::function<void(const std::string& kernel, std::string_view stage, const std::string& text)>
      show;
  /// Stands in for `compile`, as a disk cache does. `key` is a digest of the variant's frontend IR,
  /// its source locations and its `CpuOptions`.
  std::function<codegen::KernelImage(const std::string& key,
                                     const std::function<codegen::KernelImage()>& compile)>
      cache;
  /// Sees each image before it is loaded.
  std::function<void(const codegen::KernelImage& image)> compiled;
  /// Learns how long a variant took from frontend IR to loaded code.
  std::function<void(const std::string& kernel, double seconds)> timed;
};

struct Options {
  Backend backend = Backend::cpu;
  int block_size = 0;  ///< Of a loop on a GPU that does not say; 0 for the device's own choice.
  std::int64_t stack_bytes = 0;  ///< Of a GPU's thread that recurses; 0 for the usual.
  /// The most that all sparse pools take of a GPU's memory: so many bytes, or if this is positive,
  /// that fraction.
  std::int64_t pool_bytes = std::int64_t{1} << 30;
  double pool_fraction = 0;
  int max_threads = 0;         ///< 0 for all that the process may use.
  bool always_share = false;   ///< See `runtime::ExecutorOptions`.
  bool deterministic = false;  ///< Likewise.
  std::uint64_t random_seed = 0;
  bool fast_math = true;
  /// A launch on a GPU waits to see whether it fails, and does not leave that to the next wait.
  bool fails_at_once = false;
  int lanes = 0;                           ///< 0 lets the compiler choose.
  std::uint64_t schedule_seed = 0;         ///< See `passes::Target`.
  std::int64_t cache_bytes = 0;            ///< Of the processor's last level; 0 to ask the system.
  std::string instruction_set = "native";  ///< See `codegen::Cpu::host_with`.
  bool verify = false;
  std::vector<std::string> show_stages;
  Hooks hooks;
};

}  // namespace ly::driver
