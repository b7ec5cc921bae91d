#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "ir/kernel.h"

namespace ly::passes {

/// An array's name in the user's terms, which for the books of a sparse structure is their node.
inline std::string subject_of(const ir::Kernel& kernel, const ir::Array& array) {
  const auto is_same = [&](int number) {
    if (number < 0) return false;
    const ir::Array& book = kernel.arrays[static_cast<std::size_t>(number)];
    return book.slot == array.slot && book.offset == array.offset && book.name == array.name;
  };
  for (const ir::Level& level : kernel.levels) {
    const auto books = {level.cells,  level.state, level.shared, level.list,
                        level.owners, level.spare, level.words};
    if (std::ranges::any_of(books, is_same)) return "the activity of " + level.name;
  }
  return array.name;
}

/// Notes a decision in a task's report, once for each line and subject.
inline void remark(ir::Kernel& kernel, std::size_t task, ir::Remark note) {
  std::vector<ir::Remark>& remarks = kernel.reports[task].remarks;
  if (std::ranges::find(remarks, note) == remarks.end()) remarks.push_back(std::move(note));
}

inline void remark(ir::Kernel& kernel, std::size_t task, ir::Remark::Kind kind,
                   const ir::Inst& inst) {
  const ir::OpInfo& op = ir::info(inst.op);
  const bool on_array = op.immediate == ir::Immediate::array;
  std::string subject = on_array ? subject_of(kernel, kernel.array_of(inst)) : std::string(op.name);
  remark(kernel, task, {kind, std::move(subject), kernel.where(inst)});
}

}  // namespace ly::passes
