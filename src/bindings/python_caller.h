#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace ly::bindings {

/// Gives a `runtime::Caller` the interpreter's lock, signals and standard output.
template <class Base>
class PythonCaller final : public Base {
 public:
  using Base::Base;

  void unlock() noexcept override { thread_ = PyEval_SaveThread(); }
  void relock() noexcept override { PyEval_RestoreThread(thread_); }

  void check_interrupt() override {
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
  }

  void print(std::string_view text) override {
    const auto stream = nanobind::borrow(PySys_GetObject("stdout"));
    if (stream && !stream.is_none()) stream.attr("write")(nanobind::str(text.data(), text.size()));
  }

 private:
  PyThreadState* thread_ = nullptr;
};

}  // namespace ly::bindings
