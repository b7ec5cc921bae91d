#pragma once

#include <cstdint>

#include "ir/builder.h"

namespace ly::passes {

/// Emits an atomic whose element nothing else reaches as a load and a store. Gives the old value.
inline ir::Value update_in_place(ir::Builder& b, ir::Inst update) {
  const ir::Value amount = update.args.back();
  update.args.pop_back();
  const auto array = static_cast<int>(update.imm);
  const ir::Value before = b.load(array, update.args);
  b.store(array, update.args,
          b.emit({.op = ir::op_of(update.combine),
                  .type = update.type,
                  .flags = static_cast<std::uint8_t>(update.flags & ir::Fast),
                  .args = {before, amount}}));
  return before;
}

}  // namespace ly::passes
