#include "support/os/windows/jumps.h"

#include "support/os/windows/system.h"

#ifndef __x86_64__
#error "Liangyi runs on Windows only for x86-64"
#endif

const bool ly_has_xsave = IsProcessorFeaturePresent(PF_XSAVE_ENABLED) != 0;

asm(R"(
  .text
  .globl ly_enter
  .seh_proc ly_enter
ly_enter:
  .irp name, rbp, rbx, rdi, rsi, r12, r13, r14, r15
  pushq %\name
  .seh_pushreg %\name
  .endr
  subq $200, %rsp
  .seh_stackalloc 200
  .irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps %xmm\n, 16 * \n - 64(%rsp)
  .seh_savexmm %xmm\n, 16 * \n - 64
  .endr
  .seh_endprologue
  movq %rsp, (%rcx)
  movq %r8, %rcx
  callq *%rdx
  xorl %eax, %eax
.Lreturn:
  .irp n, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  movaps 16 * \n - 64(%rsp), %xmm\n
  .endr
  addq $200, %rsp
  .irp name, r15, r14, r13, r12, rsi, rdi, rbx, rbp
  popq %\name
  .endr
  retq
  .seh_endproc

  .globl ly_leave
ly_leave:
  movq %rcx, %rsp
  movl %edx, %eax
  jmp .Lreturn

  # Windows keeps nothing below the stack pointer. The mask is of x87, SSE, AVX and AVX-512, whose
  # 2688 bytes need no probing. The 64 from byte 512 on must start as zeros.
  .globl ly_pause
ly_pause:
  pushq $0
  pushfq
  .irp name, rax, rcx, rdx, r8, r9, r10, r11, rbx, rbp
  pushq %\name
  .endr
  movq %rsp, %rbp
  subq $2688, %rsp
  andq $-64, %rsp
  cld
  cmpb $0, ly_has_xsave(%rip)
  je 1f
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movq $0, 512 + 8 * \n(%rsp)
  .endr
  movl $0xe7, %eax
  xorl %edx, %edx
  xsave64 (%rsp)
  jmp 2f
1:
  fxsave64 (%rsp)
2:
  movq %rsp, %rbx
  subq $32, %rsp
  callq ly_on_pause
  movq %rax, 80(%rbp)
  cmpb $0, ly_has_xsave(%rip)
  je 3f
  movl $0xe7, %eax
  xorl %edx, %edx
  xrstor64 (%rbx)
  jmp 4f
3:
  fxrstor64 (%rbx)
4:
  movq %rbp, %rsp
  .irp name, rbp, rbx, r11, r10, r9, r8, rdx, rcx, rax
  popq %\name
  .endr
  popfq
  retq
)");
