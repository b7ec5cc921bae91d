#include "support/os/futex.h"

#include <algorithm>

// What the system's own C++ library waits with. Their public form needs macOS 14.4.
extern "C" int __ulock_wait(std::uint32_t operation, const void* address, std::uint64_t value,
                            std::uint32_t microseconds);
extern "C" int __ulock_wake(std::uint32_t operation, void* address, std::uint64_t value);

namespace ly {
namespace {

constexpr std::uint32_t kCompareAndWait = 1;
constexpr std::uint32_t kWakeAll = 0x100;
constexpr std::uint32_t kForEver = 0;

}  // namespace

void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected) {
  __ulock_wait(kCompareAndWait, &word, expected, kForEver);
}

void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                std::chrono::nanoseconds limit) {
  const std::int64_t microseconds = std::chrono::ceil<std::chrono::microseconds>(limit).count();
  __ulock_wait(kCompareAndWait, &word, expected,
               static_cast<std::uint32_t>(std::clamp<std::int64_t>(microseconds, 1, UINT32_MAX)));
}

void futex_wake_all(std::atomic<std::uint32_t>& word) {
  __ulock_wake(kCompareAndWait | kWakeAll, &word, 0);
}

}  // namespace ly
