#pragma once

#include <cstdint>
#include <utility>

#include "ir/builder.h"
#include "ir/views.h"

namespace ly::passes {

/// Emits an atomic whose element nothing else reaches as a load and a store. Gives the old value.
inline ir::Value update_in_place(ir::Builder& b, const ir::Inst& update) {
  const ir::Value amount = ir::ElementAccess{update}.value();
  ir::Inst access{.op = ir::Op::load,
                  .type = update.type,
                  .in_bounds = update.in_bounds,
                  .imm = update.imm,
                  .args = ir::to_values(ir::ElementAccess{update}.indices())};
  const ir::Value before = b.emit(access);
  access.op = ir::Op::store;
  access.type = {};
  access.args.push_back(b.emit({.op = ir::op_of(update.combine),
                                .type = update.type,
                                .flags = static_cast<std::uint8_t>(update.flags & ir::Fast),
                                .args = {before, amount}}));
  b.emit(std::move(access));
  return before;
}

}  // namespace ly::passes
