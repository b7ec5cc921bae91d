#pragma once

#include "support/function_ref.h"

namespace ly {

/// Takes over the signals of a memory fault. One outside `run_guarded` goes where it went before.
void install_fault_handler();

/// Runs `code`, and returns false if it touched memory that it may not or overflowed the stack.
/// Its frames are then dropped without unwinding, so they must own nothing.
bool run_guarded(FunctionRef<void()> code);

/// Lifts the guard for a stretch of ordinary C++, which may hold locks, inside `run_guarded`.
class Unguarded {
 public:
  Unguarded();
  ~Unguarded();
  Unguarded(const Unguarded&) = delete;
  Unguarded& operator=(const Unguarded&) = delete;

 private:
  void* guard_;
};

/// Leaves the innermost `run_guarded` of this thread at once, as a fault would.
[[noreturn]] void leave_guarded();

}  // namespace ly
