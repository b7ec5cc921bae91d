#pragma once

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Target/TargetMachine.h>

#include <functional>
#include <memory>

#include "codegen/cpu/compile.h"

namespace ly::codegen {

/// LLVM's machine for a processor, which one thread at a time may use. Making one costs as much as
/// compiling a small kernel, so it is kept for the next.
class BorrowedMachine {
 public:
  explicit BorrowedMachine(const Cpu& cpu);
  ~BorrowedMachine();
  BorrowedMachine(const BorrowedMachine&) = delete;
  BorrowedMachine& operator=(const BorrowedMachine&) = delete;

  llvm::TargetMachine& operator*() const { return *machine_; }
  llvm::TargetMachine* operator->() const { return machine_.get(); }

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
};

/// Runs the passes that write a module's code. Once `is_cancelled` holds, it ends with the present
/// function and throws `Cancelled`.
void run_cancellably(llvm::legacy::PassManager& passes, llvm::Module& module,
                     const std::function<bool()>& is_cancelled);

}  // namespace ly::codegen
