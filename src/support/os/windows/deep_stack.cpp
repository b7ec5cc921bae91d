#include "support/os/deep_stack.h"

#include "support/float_mode.h"
#include "support/os/windows/system.h"

namespace ly {
namespace {

/// For what generated code calls, or is paused for, at its deepest, and the system's guard pages.
constexpr std::size_t kSpareBytes = std::size_t{1} << 20U;

struct Call {
  FunctionRef<void(StackEnd)> code;
  void* caller;
  FloatMode mode;  ///< A fiber has its own.
};

void WINAPI start(void* argument) {
  const Call& call = *static_cast<const Call*>(argument);
  ULONG_PTR lowest = 0;
  ULONG_PTR highest = 0;
  GetCurrentThreadStackLimits(&lowest, &highest);
  const auto* const bottom = reinterpret_cast<const std::byte*>(lowest);
  call.mode.apply();
  call.code({bottom, bottom + kSpareBytes});
  SwitchToFiber(call.caller);
}

}  // namespace

// The system grows, probes and unwinds only a stack that it knows of, so this is a fiber's. It is
// not kept, since its pages can be given back only as a whole.
bool run_on_deep_stack(std::size_t bytes, FunctionRef<void(StackEnd)> code) {
  const bool was_fiber = IsThreadAFiber() != 0;
  Call call{
      code,
      was_fiber ? GetCurrentFiber() : ConvertThreadToFiberEx(nullptr, FIBER_FLAG_FLOAT_SWITCH),
      FloatMode::current()};
  if (call.caller == nullptr) return false;
  void* const fiber = CreateFiberEx(0, bytes + kSpareBytes, FIBER_FLAG_FLOAT_SWITCH, start, &call);
  if (fiber != nullptr) {
    SwitchToFiber(fiber);
    DeleteFiber(fiber);
  }
  if (!was_fiber) ConvertFiberToThread();
  return fiber != nullptr;
}

}  // namespace ly
