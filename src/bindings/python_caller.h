#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "bindings/interpreter_lock.h"
#include "runtime/caller.h"
#include "support/error.h"

namespace ly::bindings {

/// The base of a caller whose work needs no second variant.
class CopyCaller : public runtime::Caller {
 public:
  const runtime::CompiledKernel& variant_with(Fallbacks) final { LY_BUG("a copy has no variants"); }

 protected:
  ~CopyCaller() = default;
};

/// Gives a `runtime::Caller` the interpreter's lock, signals and standard output.
template <class Base>
class PythonCaller final : public Base {
 public:
  using Base::Base;

  void unlock() noexcept override { release_interpreter(); }
  void relock() noexcept override { retake_interpreter(); }

  void check_interrupt() override {
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
  }
  bool may_interrupt() const noexcept override { return true; }

  void print(std::string_view text) override {
    const auto stream = nanobind::borrow(PySys_GetObject("stdout"));
    if (!stream || stream.is_none()) return;
    const nanobind::object write = stream.attr("write");
    const nanobind::str printed(text.data(), text.size());
    calling_python([&] { write(printed); });
  }
};

}  // namespace ly::bindings
