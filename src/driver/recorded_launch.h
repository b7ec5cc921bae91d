#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "driver/kernel.h"
#include "driver/launch_samples.h"
#include "driver/recorder.h"
#include "runtime/clock.h"
#include "support/function_ref.h"

namespace ly::driver {

/// One launch that a `Recorder` watches. Where the work of a launch cannot be known from an earlier
/// one, it runs a variant that counts as it goes. A kernel that counting slows is only sampled.
class RecordedLaunch {
 public:
  /// Finds or compiles the variant that has a key.
  using Compile = FunctionRef<const Kernel::Variant&(const VariantKey&)>;

  RecordedLaunch(std::shared_ptr<Recorder> recorder, Kernel& kernel)
      : owned_(std::move(recorder)), recorder_(*owned_), kernel_(kernel) {}

  /// Gives the variant to launch in place of that of `key`, and starts timing.
  const Kernel::Variant& begin(const VariantKey& key, std::span<const std::uint64_t> slots,
                               Compile compile);
  /// Gives one with fallbacks in mid-launch, and leaves out the time that goes to compiling it.
  const Kernel::Variant& turn_to(const VariantKey& key, Compile compile);
  LaunchSamples& samples() { return samples_; }
  /// `host_arrays` has a bit for each of `Signature::arrays`, of which the last share one.
  void end(const std::byte* results, std::uint64_t host_arrays);
  /// In place of that, if the launch failed or was interrupted. Its time and samples still count.
  void end_early();

 private:
  void expect(const Kernel::Variant& variant, Compile compile);
  /// Notes the time since `start` as the profiler's own, if it is long.
  void note_own_work(runtime::Clock::time_point start);
  void record(runtime::Clock::time_point end, std::uint64_t host_arrays);
  void add_event(const LaunchTotals& totals, runtime::Clock::time_point end,
                 const SourceLocation& call, bool could_fuse);
  void learn(const Kernel::Variant& plain);
  bool must_count();
  std::vector<std::uint64_t> values_of(const std::vector<int>& slots) const;
  void add_work(LaunchTotals& totals, std::uint64_t host_arrays) const;

  std::shared_ptr<Recorder> owned_;  ///< Another thread may end the profile meanwhile.
  Recorder& recorder_;
  Kernel& kernel_;
  LaunchSamples samples_;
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
