#pragma once

// How built-in kernels are made and launched.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "driver/field_tree.h"
#include "driver/invocation.h"
#include "frontend/control.h"

namespace ly::driver {

/// Passes on to a caller, if there is one, what a launch asks of its host.
class BuiltInCall final : public Invocation {
 public:
  explicit BuiltInCall(Kernel& kernel, std::pmr::memory_resource& memory,
                       runtime::Caller* caller = nullptr)
      : Invocation(kernel, memory), caller_(caller) {}

  void unlock() noexcept override {
    if (caller_ != nullptr) caller_->unlock();
  }
  void relock() noexcept override {
    if (caller_ != nullptr) caller_->relock();
  }
  void check_interrupt() override {
    if (caller_ != nullptr) caller_->check_interrupt();
  }
  void print(std::string_view) override {}

 private:
  runtime::Caller* caller_;
};

/// Emits a kernel's body, and returns its results.
using Body = std::function<ir::Values(KernelDraft&, frontend::Emitter&, frontend::Control&)>;

/// The tree keeps the kernel under `name` and `key`.
std::shared_ptr<Kernel> kernel_of(Program& program, FieldTree& tree, const std::string& name,
                                  std::vector<std::int64_t> key, const Body& body);
std::shared_ptr<Kernel> kernel_of(const Field& field, const std::string& name, std::int64_t variant,
                                  const Body& body);

ir::Values with_trailing(ir::Builder& b, ir::Values indices, const Access::Component& component);

}  // namespace ly::driver
