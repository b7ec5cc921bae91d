#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "ir/kernel.h"

namespace ly::passes {

/// Notes a decision about an instruction in a task's report, once for each line and subject.
inline void remark(ir::Kernel& kernel, std::size_t task, ir::Remark::Kind kind,
                   const ir::Inst& inst) {
  const ir::OpInfo& op = ir::info(inst.op);
  const bool on_array = op.immediate == ir::Immediate::array;
  ir::Remark note{kind, on_array ? kernel.array_of(inst).name : std::string(op.name),
                  kernel.where(inst)};
  std::vector<ir::Remark>& remarks = kernel.reports[task].remarks;
  if (std::ranges::find(remarks, note) == remarks.end()) remarks.push_back(std::move(note));
}

}  // namespace ly::passes
