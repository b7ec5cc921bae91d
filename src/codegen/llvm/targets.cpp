#include "codegen/llvm/targets.h"

#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/raw_ostream.h>

#include <array>
#include <mutex>

namespace ly::codegen {
namespace {

void initialize_once() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // This copy of LLVM is ours alone. Our passes have already hoisted what is worth hoisting, and
  // LLVM's would take quadratic time and move the load out of a loop that waits for another thread.
  const std::array flags = {"liangyi", "-disable-lsr", "-disable-machine-licm"};
  llvm::cl::ParseCommandLineOptions(static_cast<int>(flags.size()), flags.data(), "",
                                    &llvm::errs());
}

}  // namespace

void initialize_llvm() {
  static std::once_flag initialized;
  std::call_once(initialized, initialize_once);
}

}  // namespace ly::codegen
