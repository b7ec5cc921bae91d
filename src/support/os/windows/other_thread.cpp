#include "support/os/watching/other_thread.h"

#include <array>

#include "support/os/windows/system.h"

namespace ly {

OtherThread::OtherThread()
    : native_(reinterpret_cast<std::uintptr_t>(
          OpenThread(THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_SET_CONTEXT | SYNCHRONIZE,
                     FALSE, GetCurrentThreadId()))) {
  constexpr DWORD kHighResolution = 2;  // Since Windows 10 of 2018.
  timer_ = CreateWaitableTimerExW(nullptr, nullptr, kHighResolution, TIMER_ALL_ACCESS);
  if (timer_ == nullptr) timer_ = CreateWaitableTimerW(nullptr, FALSE, nullptr);
}

OtherThread::~OtherThread() {
  CloseHandle(reinterpret_cast<HANDLE>(native_));
  CloseHandle(timer_);
}

bool OtherThread::ends_within(std::chrono::microseconds time) {
  const std::array<HANDLE, 2> either = {reinterpret_cast<HANDLE>(native_), timer_};
  const LARGE_INTEGER from_now{.QuadPart = -10 * time.count()};
  SetWaitableTimer(timer_, &from_now, 0, nullptr, nullptr, FALSE);
  const DWORD outcome = WaitForMultipleObjects(either.size(), either.data(), FALSE, INFINITE);
  if (outcome == WAIT_FAILED) Sleep(INFINITE);  // Without its handle, it may live for ever.
  return outcome == WAIT_OBJECT_0;
}

std::optional<std::uintptr_t> OtherThread::next_instruction() const {
  const auto thread = reinterpret_cast<HANDLE>(native_);
  if (SuspendThread(thread) == static_cast<DWORD>(-1)) return std::nullopt;
  CONTEXT context{.ContextFlags = CONTEXT_CONTROL};
  const bool is_known = GetThreadContext(thread, &context) != 0;
  ResumeThread(thread);
  return is_known ? std::optional(context.Rip) : std::nullopt;
}

}  // namespace ly
