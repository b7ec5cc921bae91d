#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/cpu/compile.h"
#include "driver/code_cache.h"

namespace ly::driver {

/// A stage to show that is not the compiler's: the SNode trees that a kernel reaches.
constexpr std::string_view kLayoutStage = "layout";

/// Ways to watch the steps of a program. Each may be empty. They are called while compiling, by any
/// thread that launches, at the same time, and perhaps with no lock on Python.
struct Hooks {
  /// Receives each of `Options::show_stages`.
  std::function<void(const std::string& kernel, std::string_view stage, const std::string& text)>
      show;
  /// Sees each image before it is loaded.
  std::function<void(const codegen::KernelImage& image)> compiled;
  /// Learns how long a launch has waited for a variant's code.
  std::function<void(const std::string& kernel, double seconds)> timed;
  /// Is told of a kernel that has kept a launch waiting for long.
  std::function<void(const std::string& text)> slow;
};

/// What a CPU runs. The last two are for tests.
enum class Tier : std::uint8_t {
  automatic,  ///< The interpreter, until a task proves hot and its machine code is ready.
  compiled,
  interpreted,
  taken_over,  ///< The interpreter, from which machine code takes each loop that repeats.
};

struct Options {
  Backend backend = Backend::cpu;
  int block_size = 0;  ///< Of a loop on a GPU that does not say; 0 for the device's own choice.
  std::int64_t stack_bytes = 0;  ///< Of a thread that recurses; 0 for the usual.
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
  /// If it is `automatic`, the process must call `CompileJob::stop_all` before it exits.
  Tier tier = Tier::compiled;
  CodeCache cache;
  bool verify = false;
  std::vector<std::string> show_stages;
  Hooks hooks;
};

}  // namespace ly::driver
