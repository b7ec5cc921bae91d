#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "driver/kernel.h"
#include "driver/recorder.h"
#include "runtime/clock.h"
#include "support/function_ref.h"

namespace ly::driver {

/// One launch that a `Recorder` watches. Where the work of a launch cannot be known from an earlier
/// one, it runs a variant that counts as it goes. A kernel that counting slows is only sampled.
class RecordedLaunch {
 public:
  RecordedLaunch(Recorder& recorder, Kernel& kernel) : recorder_(recorder), kernel_(kernel) {}

  /// Gives the variant to launch, `plain` or what `compile` makes of another key, and starts
  /// timing.
  const Kernel::Variant& begin(const Kernel::Variant& plain, std::span<const std::uint64_t> slots,
                               FunctionRef<const Kernel::Variant&(const VariantKey&)> compile);
  /// Leaves out time that went to compiling.
  void excuse(runtime::Nanoseconds time) { excused_ += time; }
  /// `host_arrays` has a bit for each of `Signature::arrays`, of which the last share one.
  void end(const std::byte* results, std::uint64_t host_arrays);

 private:
  void learn(const Kernel::Variant& plain);
  bool must_count();
  std::vector<std::uint64_t> values_of(const std::vector<int>& slots) const;
  void add_work(LaunchTotals& totals, std::uint64_t host_arrays) const;

  Recorder& recorder_;
  Kernel& kernel_;
  const void* executable_ = nullptr;
  int tasks_ = 0;
  Recorder::Known* known_ = nullptr;
  std::vector<std::uint64_t> slots_;  ///< A copy, since a GPU may overwrite them.

  bool counts_ = false;
  bool counting_is_slow_ = false;
  bool is_borrowed_ = false;  ///< `work_` is that of another launch, which may have differed.
  std::shared_ptr<const passes::LaunchWork> work_;

  runtime::Clock::time_point start_;
  runtime::Nanoseconds excused_{};
};

}  // namespace ly::driver
