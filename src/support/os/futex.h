#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace ly {

// Unlike `std::atomic::wait`, these neither spin nor keep tables that a fork would leave stale.

/// Sleeps while `word` holds `expected`. May return early.
void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected);
void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                std::chrono::nanoseconds limit);
void futex_wake_all(std::atomic<std::uint32_t>& word);

/// Tells the processor that this is a turn of a spin loop.
inline void spin_pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace ly
