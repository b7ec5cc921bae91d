#pragma once

#include <string_view>

#include "runtime/compiled_kernel.h"
#include "support/error.h"

namespace ly::runtime {

class Executable;
class LaunchWatcher;

/// What a launch asks of whoever makes it. Every call comes on the launching thread, and none
/// comes between `unlock` and `relock`. All but those two may throw, which ends the launch.
class Caller {
 public:
  /// Work that may take long follows, so an interpreter should let its other threads run. A short
  /// launch calls neither; otherwise the two alternate, and `relock` comes last.
  virtual void unlock() noexcept {}
  virtual void relock() noexcept {}

  /// Comes several times a second in a long parallel task. Throws to stop the launch.
  virtual void check_interrupt() {}
  /// Whether that should also come within a serial task or a single iteration. It then comes from
  /// a signal that paused generated code.
  virtual bool may_interrupt() const noexcept { return false; }
  /// The launch is about to throw, and some thread left its code at an arbitrary instruction.
  virtual void note_cut_short() noexcept {}

  /// Text from `print` instructions: at the end of the launch, and now and then in a long one.
  virtual void print(std::string_view text) = 0;

  /// The same kernel compiled with some fallbacks, which must outlive the launch.
  virtual const CompiledKernel& variant_with(Fallbacks fallbacks) = 0;
  /// The variant that `is_banded`, likewise. Null if there is none.
  virtual Executable* banded_variant() { return nullptr; }

  /// Null unless the launch is profiled.
  virtual LaunchWatcher* watcher() noexcept { return nullptr; }

 protected:
  ~Caller() = default;
};

/// For work that does not print, needs no variant, and is not to be interrupted.
class NoCaller final : public Caller {
  void print(std::string_view) override {}
  const CompiledKernel& variant_with(Fallbacks) override { LY_BUG("no variant can be made"); }
};

}  // namespace ly::runtime
