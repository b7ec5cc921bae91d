#include "support/os/posix/stacks.h"

#include <sys/mman.h>
#include <ucontext.h>

namespace ly {

void call_on_stack(void (*function)(), std::byte* lowest, std::size_t bytes) {
  ucontext_t caller;
  ucontext_t callee;
  getcontext(&callee);
  callee.uc_stack = {.ss_sp = lowest, .ss_flags = 0, .ss_size = bytes};
  callee.uc_link = &caller;
  makecontext(&callee, function, 0);
  swapcontext(&caller, &callee);
}

void discard_pages(std::byte* start, std::size_t bytes) { madvise(start, bytes, MADV_DONTNEED); }

}  // namespace ly
