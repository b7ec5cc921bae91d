#pragma once

#include <cstdint>

#include "support/function_ref.h"
#include "support/os/deep_stack.h"

namespace ly {

/// Takes over the signals of a memory fault. One outside `run_guarded` goes where it went before.
void install_fault_handler();

enum class Ending : std::uint8_t {
  returned,
  faulted,     ///< It touched memory that it may not.
  overflowed,  ///< It reached the end of its stack.
  left,        ///< By `leave_guarded`.
};

/// Runs `code`. Unless it returns, its frames are dropped without unwinding, so they must own
/// nothing. Some tens of times a second it is paused, at any instruction, to ask `should_leave`,
/// if that is given. Since `code` holds no lock, that may do anything but throw.
Ending run_guarded(FunctionRef<void()> code, const FunctionRef<bool()>* should_leave = nullptr,
                   StackEnd stack_end = {});

/// Lifts the guard for a stretch of ordinary C++, which may hold locks, inside `run_guarded`.
/// Leaves that instead, if too little stack remains.
class Unguarded {
 public:
  Unguarded();
  ~Unguarded();
  Unguarded(const Unguarded&) = delete;
  Unguarded& operator=(const Unguarded&) = delete;

 private:
  void* guard_;
};

/// Leaves the innermost `run_guarded` of this thread at once.
[[noreturn]] void leave_guarded();

}  // namespace ly
