#include "support/os/deep_stack.h"

#include <sys/mman.h>

#include "support/os/pages.h"
#include "support/os/posix/stacks.h"

namespace ly {
namespace {

constexpr std::size_t kMebibyte = std::size_t{1} << 20U;
constexpr std::size_t kGuardBytes = kMebibyte;
/// For what generated code calls, or is paused for, at its deepest: printing, or Python.
constexpr std::size_t kSpareBytes = kMebibyte;
/// So much stays in memory between uses, which spares an ordinary recursion its page faults.
constexpr std::size_t kKeptBytes = 16 * kMebibyte;

class DeepStack {
 public:
  DeepStack() = default;
  ~DeepStack() { release(); }
  DeepStack(const DeepStack&) = delete;
  DeepStack& operator=(const DeepStack&) = delete;

  static DeepStack& of_this_thread() {
    static thread_local DeepStack stack;
    return stack;
  }

  bool run(std::size_t bytes, FunctionRef<void(StackEnd)> code) {
    if (code_ != nullptr) {  // A handler that Python runs meanwhile has launched a kernel.
      code(end());
      return true;
    }
    if (!resize(kGuardBytes + kSpareBytes + (bytes + kMebibyte - 1) / kMebibyte * kMebibyte)) {
      return false;
    }
    code_ = &code;
    call_on_stack(start, memory_ + kGuardBytes, size_ - kGuardBytes);
    code_ = nullptr;
    if (size_ > kKeptBytes) discard_pages(memory_, size_ - kKeptBytes);
    return true;
  }

 private:
  static void start() {
    const DeepStack& stack = of_this_thread();
    (*stack.code_)(stack.end());
  }

  StackEnd end() const { return {memory_, memory_ + kGuardBytes + kSpareBytes}; }

  bool resize(std::size_t size) {
    if (size == size_) return true;
    release();
    memory_ = map_pages(size, /*only_reserve=*/true);
    if (memory_ == nullptr) return false;
    size_ = size;
    if (mprotect(memory_, kGuardBytes, PROT_NONE) == 0) return true;
    release();
    return false;
  }

  void release() {
    if (memory_ != nullptr) unmap_pages(memory_, size_);
    memory_ = nullptr;
    size_ = 0;
  }

  std::byte* memory_ = nullptr;
  std::size_t size_ = 0;
  const FunctionRef<void(StackEnd)>* code_ = nullptr;  // While it runs.
};

}  // namespace

bool run_on_deep_stack(std::size_t bytes, FunctionRef<void(StackEnd)> code) {
  return DeepStack::of_this_thread().run(bytes, code);
}

}  // namespace ly
