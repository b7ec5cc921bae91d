#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "runtime/caller.h"
#include "support/error.h"

namespace ly::bindings {

/// The base of a caller whose work needs no second variant.
class CopyCaller : public runtime::Caller {
 public:
  const runtime::CompiledKernel& atomic_variant() final { LY_BUG("a copy has no scatter"); }

 protected:
  ~CopyCaller() = default;
};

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
  bool may_interrupt() const noexcept override { return true; }

  void print(std::string_view text) override {
    const auto stream = nanobind::borrow(PySys_GetObject("stdout"));
    if (stream && !stream.is_none()) stream.attr("write")(nanobind::str(text.data(), text.size()));
  }

 private:
  PyThreadState* thread_ = nullptr;
};

}  // namespace ly::bindings
