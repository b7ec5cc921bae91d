#pragma once

namespace ly {

/// An address that differs between living threads, in one instruction.
inline void* this_thread_identity() {
#if defined(__linux__)
  return __builtin_thread_pointer();
#else
  void* block = nullptr;
#if defined(_WIN32)
  asm volatile("movq %%gs:0x30, %0" : "=r"(block));
#elif defined(__x86_64__)
  asm volatile("movq %%gs:0, %0" : "=r"(block));
#else
  asm volatile("mrs %0, tpidrro_el0"
               : "=r"(block));  // macOS keeps the CPU's number in the usual one.
#endif
  return block;
#endif
}

}  // namespace ly
