#pragma once

#include <string>

#include "driver/compile_job.h"
#include "driver/options.h"
#include "runtime/caller.h"
#include "runtime/clock.h"
#include "support/function_ref.h"

namespace ly::driver {

/// A caller that waits for the compiler. Its other threads run meanwhile, and it can be
/// interrupted.
class Waiter {
 public:
  Waiter(runtime::Caller& caller, const Hooks& hooks);
  ~Waiter();
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  /// Throws what the job or the caller does. After a long wait the user is told of `size()`, once.
  /// Returns false if the job is lost, because a signal's handler has forked.
  bool wait(CompileJob& job, FunctionRef<std::string()> size);
  double seconds() const;

 private:
  void check_interrupt();

  runtime::Caller& caller_;
  const Hooks& hooks_;
  const runtime::Clock::time_point start_ = runtime::Clock::now();
  bool has_told_ = false;
};

/// The kernel's name, its size, and the lines that most of it comes from.
std::string describe_size(const ir::Kernel& kernel);

}  // namespace ly::driver
