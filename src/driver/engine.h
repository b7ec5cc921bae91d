#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "driver/options.h"
#include "runtime/executor.h"
#include "support/fork.h"

namespace ly::driver {

/// The part of a program that compiles and runs code, from any thread. Kernels share it, so a
/// launch that is under way outlives the closing of its program.
class Engine {
 public:
  explicit Engine(Options options);

  const Options& options() const { return options_; }
  runtime::Executor& executor() { return executor_; }

  /// Compiles and loads frontend IR, unless an equal kernel has been.
  std::shared_ptr<runtime::Executable> executable_for(ir::Kernel kernel, bool atomic_scatter);
  /// How many distinct kernels have been loaded.
  std::size_t executable_count();

  /// The value of `kSeedSlot` for the next launch.
  std::uint64_t next_seed();

 private:
  Options options_;
  runtime::Executor executor_;
  std::atomic<std::uint64_t> launches_ = 0;
  ForkSafeMutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<runtime::Executable>> executables_;
};

}  // namespace ly::driver
