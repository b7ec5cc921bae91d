#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <variant>
#include <vector>

#include "bindings/recorded_call.h"

namespace ly::bindings {

/// What becomes of a thread's kernel calls inside `ti.ad.Tape` or `ti.ad.FwdMode`.
class CallRecorder {
 public:
  enum class Mode : std::uint8_t { tape, validating_tape, forward };

  /// Python code on a tape. Neither takes an argument.
  struct Callbacks {
    nanobind::object forward;
    nanobind::object backward;
  };

  /// `watcher`, unless None, sees each array before a kernel that takes it runs.
  CallRecorder(Mode mode, nanobind::object watcher) : mode_(mode), watcher_(std::move(watcher)) {}

  /// Null outside, and while Python has paused it.
  static inline thread_local CallRecorder* current = nullptr;

  Mode mode() const { return mode_; }
  /// Runs a call, and gives its results.
  std::vector<Bits> run(RecordedCall call);
  void insert(Callbacks callbacks) { entries_.emplace_back(std::move(callbacks)); }

  void run_again();
  void run_backward();
  RecordedCall take_last_call();
  void clear();

 private:
  Mode mode_;
  nanobind::object watcher_;
  std::vector<std::variant<RecordedCall, Callbacks>> entries_;
};

}  // namespace ly::bindings
