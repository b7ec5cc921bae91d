#include "codegen/cpu/code_map.h"

#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Object/ObjectFile.h>

#include "codegen/llvm/symbols.h"
#include "support/error.h"

namespace ly::codegen {
namespace {

std::uint64_t address_of(const llvm::object::ObjectFile& file, const std::string& name) {
  for (const llvm::object::SymbolRef& symbol : file.symbols()) {
    if (llvm::cantFail(symbol.getName()).ltrim('_') == name)
      return llvm::cantFail(symbol.getAddress());
  }
  LY_BUG("a kernel's object file lacks '{}'", name);
}

}  // namespace

// All functions lie in one section, which a loader keeps in one piece.
std::vector<CodeSpan> map_code(const std::string& object, const Part& part, RunFunction entry) {
  auto file = llvm::object::ObjectFile::createObjectFile({object, "kernel"});
  if (!file) LY_BUG("a kernel's object file is damaged: {}", toString(file.takeError()));
  const std::uintptr_t base =
      reinterpret_cast<std::uintptr_t>(entry) - address_of(**file, run_symbol(part.first_task));
  const auto debug = llvm::DWARFContext::create(**file);
  std::vector<CodeSpan> spans;
  for (const auto& unit : debug->compile_units()) {
    const llvm::DWARFDebugLine::LineTable* table = debug->getLineTableForUnit(unit.get());
    if (table == nullptr) continue;
    for (const llvm::DWARFDebugLine::Row& row : table->Rows) {
      // Code that LLVM adds, such as a spill, goes with what it follows.
      if (row.Line == 0 && !row.EndSequence) continue;
      spans.push_back({base + row.Address.Address, {row.EndSequence ? 0 : row.Line}});
    }
  }
  return spans;
}

}  // namespace ly::codegen
