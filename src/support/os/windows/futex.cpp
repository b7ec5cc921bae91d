#include "support/os/futex.h"

#include <algorithm>

#include "support/os/windows/system.h"

namespace ly {
namespace {

void wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected, DWORD milliseconds) {
  WaitOnAddress(const_cast<std::atomic<std::uint32_t>*>(&word), &expected, sizeof expected,
                milliseconds);
}

}  // namespace

void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected) {
  wait(word, expected, INFINITE);
}

void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                std::chrono::nanoseconds limit) {
  const std::int64_t milliseconds = std::chrono::ceil<std::chrono::milliseconds>(limit).count();
  wait(word, expected, static_cast<DWORD>(std::clamp<std::int64_t>(milliseconds, 0, INFINITE - 1)));
}

void futex_wake_all(std::atomic<std::uint32_t>& word) { WakeByAddressAll(&word); }

}  // namespace ly
