#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/first_tier.h"
#include "runtime/launch.h"

namespace ly::runtime {

/// The best code that a task has for one launch.
class TaskCode {
 public:
  TaskCode(const CompiledKernel& kernel, std::size_t task)
      : entry_(kernel.entries[task]), first_tier_(kernel.first_tier), task_(task) {
    if (is_first_tier()) look_again();
  }

  /// Its times then say nothing of the machine code's.
  bool is_first_tier() const { return entry_.run == nullptr; }

  void measure(const std::uint64_t* slots, Host* host, std::int64_t* out) const {
    if (is_first_tier()) return first_tier_->measure(task_, slots, host, out);
    entry_.measure(slots, host, out);
  }

  /// Comes before `run`. Returns false if the launch was stopped while it waited for the compiler.
  bool prepare(Launch& launch, std::int64_t units, bool is_hot = false) {
    if (!is_first_tier() || !(is_hot || first_tier_->announce(task_, units))) return true;
    wait(launch);
    look_again();
    return !launch.must_stop();
  }

  /// Comes before each slice, on any thread, which may do better to leave its core to the compiler.
  /// Returns false likewise.
  bool give_way(Launch& launch) const {
    while (is_first_tier() && first_tier_->should_wait(task_)) {
      if (launch.is_launching_thread()) {
        wait(launch);
      } else {
        first_tier_->pause(task_);
      }
      if (launch.must_stop()) return false;
    }
    return true;
  }

  void run(const std::uint64_t* slots, Host* host, std::int64_t begin, std::int64_t end) const {
    if (is_first_tier()) return first_tier_->run(task_, slots, host, begin, end);
    entry_.run(slots, host, begin, end);
  }

 private:
  void wait(Launch& launch) const {
    launch.ask_caller([this](Caller& caller) { first_tier_->wait_for(task_, caller); });
  }

  void look_again() {
    if (const CompiledKernel::Entry* entry = first_tier_->compiled(task_)) entry_ = *entry;
  }

  CompiledKernel::Entry entry_;
  FirstTier* first_tier_;
  std::size_t task_;
};

}  // namespace ly::runtime
