#pragma once

// Letting go of the GIL, and what becomes of a daemon thread that wants it back too late. Python
// ends such a thread by unwinding its stack, where our destructors would run without the lock, so
// the thread is put to sleep first.

#include <cxxabi.h>

namespace ly::bindings {

void release_interpreter() noexcept;
void retake_interpreter() noexcept;

/// Sleeps until the process has exited.
[[noreturn]] void sleep_for_ever() noexcept;

/// Runs code that calls Python, which may hand the lock to another thread and never get it back.
template <class Body>
decltype(auto) calling_python(const Body& body) {
  try {
    return body();
  } catch (const abi::__forced_unwind&) {
    sleep_for_ever();
  }
}

/// Holds the lock, or does not, until the end of a scope, whichever was so before.
class InterpreterScope {
 public:
  enum class Lock : bool { released, held };

  explicit InterpreterScope(Lock wanted);
  ~InterpreterScope();
  InterpreterScope(const InterpreterScope&) = delete;
  InterpreterScope& operator=(const InterpreterScope&) = delete;

 private:
  Lock before_;
};

}  // namespace ly::bindings
