#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "driver/options.h"
#include "driver/tiers.h"
#include "driver/variant.h"
#include "runtime/executor.h"
#include "support/os/fork.h"

namespace ly::runtime {
class Accelerator;
class GridExecutable;
}  // namespace ly::runtime

namespace ly::driver {

class PointwiseChain;
struct Recorder;
class Waiter;

/// The part of a program that compiles and runs code, from any thread. Kernels share it, so a
/// launch that is under way outlives the closing of its program.
class Engine {
 public:
  explicit Engine(Options options);
  ~Engine();

  const Options& options() const { return options_; }
  runtime::Executor& executor() { return executor_; }
  int threads() const { return executor_.threads(); }
  Tiers& tiers() { return tiers_; }
  /// Null on the CPU.
  runtime::Accelerator* accelerator() const { return accelerator_; }

  /// Compiles and loads frontend IR, unless an equal kernel has been. Only one that `is_watched`
  /// is told to the hooks `compiled` and `timed`.
  std::shared_ptr<runtime::Executable> executable_for(ir::Kernel kernel, Fallbacks fallbacks,
                                                      Waiter& waiter, bool is_watched,
                                                      Probing probing = Probing::none);
  /// Whether that can be asked for any `Probing`.
  bool can_probe() const { return options_.backend == Backend::cpu && !options_.hooks.show; }
  /// The same for a GPU.
  std::shared_ptr<runtime::GridExecutable> grid_executable_for(ir::Kernel kernel, Waiter& waiter,
                                                               bool is_watched);
  /// How many distinct kernels have been loaded.
  std::size_t executable_count();

  /// Records every launch from now on. Not while launches run.
  const std::shared_ptr<Recorder>& start_recording();
  void stop_recording() { recorder_.reset(); }
  /// Null unless recording.
  const std::shared_ptr<Recorder>& recorder() const { return recorder_; }

  /// Launches may be put off while more blocks have begun than ended. Returns how many more.
  int count_fusing_blocks(int change) { return fusing_blocks_ += change; }
  bool is_fusing() const { return fusing_blocks_.load(std::memory_order_relaxed) > 0; }

  /// On a GPU, where launches are then put off.
  PointwiseChain& chain() { return *chain_; }
  /// Starts all that has been put off, without waiting for a GPU.
  void start_deferred_launches();

  /// The value of `kSeedSlot` for the next launch.
  std::uint64_t next_seed();
  /// All that decides the seeds to come: `ti.init`'s seed, and how many launches there have been.
  std::pair<std::uint64_t, std::uint64_t> random_state() const { return {seed_, launches_}; }
  void set_random_state(std::pair<std::uint64_t, std::uint64_t> state) {
    std::tie(seed_, launches_) = state;
  }

 private:
  template <class Loaded>
  using ByKey = std::unordered_map<std::string, std::shared_ptr<Loaded>>;

  /// What is `known` for a kernel and a target, or else what `load` makes of the image that the
  /// disk cache or `compile` gives.
  template <class Loaded, class Compile, class Load>
  std::shared_ptr<Loaded> find_or_make(ByKey<Loaded>& known, const ir::Kernel& kernel,
                                       const std::string& target, bool is_watched,
                                       const Compile& compile, const Load& load);

  Options options_;
  runtime::Accelerator* accelerator_;
  runtime::Executor executor_;
  Tiers tiers_{options_, executor_.threads()};
  std::shared_ptr<Recorder> recorder_;
  std::atomic<std::uint64_t> seed_ = options_.random_seed;
  std::atomic<std::uint64_t> launches_ = 0;
  std::atomic<int> fusing_blocks_ = 0;
  ForkSafeMutex mutex_;
  ByKey<runtime::Executable> executables_;
  ByKey<runtime::GridExecutable> grid_executables_;
  std::unique_ptr<PointwiseChain> chain_;
};

}  // namespace ly::driver
