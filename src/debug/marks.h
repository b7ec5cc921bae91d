#pragma once

// A mark is a `fail` that never runs. Passes carry it along, and with it the values that it names.

#include <cstdint>

#include "debug/notes.h"
#include "ir/builder.h"

namespace ly::debug {

enum class Mark : std::uint8_t {
  none,
  /// Early in a loop's body, at the loop's location. Its operands are the program's indices, and
  /// the texts of its message their names.
  iteration,
  use,  ///< Its operand counts as used.
};

Mark mark_of(const ir::Kernel& kernel, const ir::Inst& inst);
const std::string& index_name(const ir::Kernel& kernel, const ir::Inst& mark, std::size_t k);

void mark_iterations(ir::Kernel& kernel, const Notes& notes);
void mark_use(ir::Builder& b, ir::Value value);
void remove_marks(ir::Kernel& kernel);

}  // namespace ly::debug
