#include "bindings/interpreter_lock.h"

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "bindings/bindings.h"
#include "driver/field_claim.h"
#include "support/os/fork.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

using Lock = InterpreterScope::Lock;

thread_local PyThreadState* released_state = nullptr;
std::atomic<int> threads_at_work = 0;  // In our code, without the lock.

/// Not inlined, since a `noexcept` caller may leave out the destructor's call.
[[gnu::noinline]] void restore(PyThreadState* state) {
  // Unlike a handler, a destructor also works while another exception is being handled.
  struct Sleeper {
    bool has_lock = false;
    ~Sleeper() {
      if (!has_lock) sleep_for_ever();
    }
  } sleeper;
  PyEval_RestoreThread(state);
  sleeper.has_lock = true;
}

/// Static destructors come next, and must not meet a daemon thread in LLVM or in a driver. A kernel
/// on the CPU asks for the lock several times a second, but one on a GPU may never end.
void wait_for_threads_at_work() {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (threads_at_work > 0 && std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

bool wait_for_claim(FunctionRef<void()> wait) {
  if (Py_IsInitialized() == 0 && released_state == nullptr) return false;
  {
    const InterpreterScope scope(Lock::released);
    wait();
  }
  const InterpreterScope scope(Lock::held);
  if (calling_python(PyErr_CheckSignals) != 0) throw nb::python_error();
  return true;
}

Lock present_lock() { return released_state == nullptr ? Lock::held : Lock::released; }

void switch_to(Lock wanted) {
  if (wanted == present_lock()) return;
  wanted == Lock::held ? retake_interpreter() : release_interpreter();
}

}  // namespace

void release_interpreter() noexcept {
  ++threads_at_work;
  released_state = PyEval_SaveThread();
}

void retake_interpreter() noexcept {
  --threads_at_work;
  restore(std::exchange(released_state, nullptr));
}

void sleep_for_ever() noexcept {
  while (true) std::this_thread::sleep_for(std::chrono::hours(24));
}

InterpreterScope::InterpreterScope(Lock wanted) : before_(present_lock()) { switch_to(wanted); }

InterpreterScope::~InterpreterScope() { switch_to(before_); }

void bind_threads(nb::module_& module) {
  Py_AtExit(wait_for_threads_at_work);
  on_fork(nullptr, nullptr, [] { threads_at_work = released_state != nullptr ? 1 : 0; });
  runtime::Claim::wait_through(wait_for_claim);
  // What nanobind catches when Python ends a thread is no exception of C++.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    if (!thrown) sleep_for_ever();
    std::rethrow_exception(thrown);
  });

  using driver::FieldClaim;
  nb::class_<FieldClaim>(module, "Claim")
      .def(nb::init<>())
      .def("add", &FieldClaim::add)
      .def("__enter__", &FieldClaim::take)
      .def("__exit__", [](FieldClaim& claim, const nb::args&) { claim.release(); });
}

}  // namespace ly::bindings
