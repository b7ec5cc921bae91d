#include "codegen/cpu/compile.h"

#include "support/error.h"

namespace ly::codegen {

const Cpu& Cpu::host() {
  static const Cpu cpu;
  return cpu;
}

KernelImage compile_for_cpu(ir::Kernel, const CpuOptions&) {
  throw Error(ErrorKind::runtime, "this build has no code generator");
}

runtime::CompiledKernel load(const KernelImage&) {
  throw Error(ErrorKind::runtime, "this build has no code generator");
}

}  // namespace ly::codegen
