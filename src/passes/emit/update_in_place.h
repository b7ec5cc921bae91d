#pragma once

#include <cstdint>

#include "ir/builder.h"
#include "ir/views.h"

namespace ly::passes {

/// Emits an atomic whose element nothing else reaches as a load and a store. Gives the old value.
inline ir::Value update_in_place(ir::Builder& b, const ir::Inst& update) {
  const ir::Value amount = ir::ElementAccess{update}.value();
  const ir::Values indices = ir::to_values(ir::ElementAccess{update}.indices());
  const auto array = static_cast<int>(update.imm);
  const ir::Value before = b.load(array, indices);
  b.store(array, indices,
          b.emit({.op = ir::op_of(update.combine),
                  .type = update.type,
                  .flags = static_cast<std::uint8_t>(update.flags & ir::Fast),
                  .args = {before, amount}}));
  return before;
}

}  // namespace ly::passes
