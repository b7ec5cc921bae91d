#include "codegen/llvm/instruction_marks.h"

#include <llvm/IR/DIBuilder.h>
#include <llvm/IR/Module.h>

namespace ly::codegen {

InstructionMarks::InstructionMarks(llvm::Module& module)
    : debug_(std::make_unique<llvm::DIBuilder>(module)), file_(debug_->createFile("deep", "")) {
  module.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  debug_->createCompileUnit(llvm::dwarf::DW_LANG_C, file_, "liangyi", /*isOptimized=*/true, "", 0,
                            "", llvm::DICompileUnit::LineTablesOnly);
}

InstructionMarks::~InstructionMarks() = default;

void InstructionMarks::mark(llvm::IRBuilder<>& builder, ir::Value v) {
  llvm::Function* function = builder.GetInsertBlock()->getParent();
  if (function->getSubprogram() == nullptr) {
    function->setSubprogram(
        debug_->createFunction(file_, function->getName(), "", file_, 0,
                               debug_->createSubroutineType(debug_->getOrCreateTypeArray({})), 0,
                               llvm::DINode::FlagZero, llvm::DISubprogram::SPFlagDefinition));
  }
  builder.SetCurrentDebugLocation(
      llvm::DILocation::get(builder.getContext(), v.id, 0, function->getSubprogram()));
}

void InstructionMarks::finish() { debug_->finalize(); }

}  // namespace ly::codegen
