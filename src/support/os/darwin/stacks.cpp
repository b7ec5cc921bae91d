#include "support/os/posix/stacks.h"

#include <sys/mman.h>

namespace ly {

// Apple has withdrawn `makecontext`. The frame pointer keeps the way back.
[[gnu::naked]] void call_on_stack(void (*)(), std::byte*, std::size_t) {
#ifdef __aarch64__
  asm(R"(
    stp x29, x30, [sp, #-16]!
    mov x29, sp
    add x1, x1, x2
    mov sp, x1
    blr x0
    mov sp, x29
    ldp x29, x30, [sp], #16
    ret)");
#else
  asm(R"(
    pushq %rbp
    movq %rsp, %rbp
    leaq (%rsi, %rdx), %rsp
    callq *%rdi
    leave
    retq)");
#endif
}

void discard_pages(std::byte* start, std::size_t bytes) { madvise(start, bytes, MADV_FREE); }

}  // namespace ly
