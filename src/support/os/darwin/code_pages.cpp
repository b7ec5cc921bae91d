#include "support/os/code_pages.h"

#include <libkern/OSCacheControl.h>
#include <pthread.h>
#include <sys/mman.h>

namespace ly {

// Under the hardened runtime only pages with MAP_JIT can ever run, and the program needs the
// entitlement com.apple.security.cs.allow-jit to get them.
std::byte* map_code_pages(std::size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE | PROT_EXEC,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_JIT, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

bool publish_code(std::byte* start, std::string_view code) {
  char* const first = reinterpret_cast<char*>(start);
#ifdef __aarch64__
  // Their protection cannot change. Each thread has a switch between writing and running them all.
  pthread_jit_write_protect_np(0);
  code.copy(first, code.size());
  pthread_jit_write_protect_np(1);
  sys_icache_invalidate(first, code.size());
  return true;
#else
  code.copy(first, code.size());
  return mprotect(first, code.size(), PROT_READ | PROT_EXEC) == 0;
#endif
}

}  // namespace ly
