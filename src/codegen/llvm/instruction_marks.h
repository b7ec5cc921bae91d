#pragma once

#include <llvm/IR/IRBuilder.h>

#include <memory>

#include "ir/kernel.h"

namespace llvm {
class DIBuilder;
}

namespace ly::codegen {

/// Has LLVM write a table of lines in which each "line" is the number of a value of deep IR. It
/// changes no code. `codegen/cpu/code_map.h` reads the table.
class InstructionMarks {
 public:
  explicit InstructionMarks(llvm::Module& module);
  ~InstructionMarks();

  /// What the builder makes from now on stands for `v`.
  void mark(llvm::IRBuilder<>& builder, ir::Value v);
  /// Comes after the module's last instruction.
  void finish();

 private:
  std::unique_ptr<llvm::DIBuilder> debug_;
  llvm::DIFile* file_;
};

}  // namespace ly::codegen
