#pragma once

#include <cstdint>
#include <string>

namespace ly::ir {

/// A sparse node, as the arrays that implement it. support/pool_format.h says what they hold.
struct Level {
  /// A dynamic node is its length, above pointer levels that lead to its chunks.
  enum class Kind : std::uint8_t { pointer, bitmasked, dynamic };

  Kind kind = Kind::pointer;
  std::string name;
  int parent = -1;  ///< The nearest level above. It comes earlier in the kernel's table.

  // Array numbers, or -1.
  int cells = -1;   ///< For each cell its block or its flag, or for each list its length.
  int state = -1;   ///< By `pool::State`.
  int shared = -1;  ///< By `pool::Shared`.
  int list = -1;    ///< For each active cell: its coordinates, and the length of its dynamic node.
  int owners = -1;  ///< For each block: the coordinates of its cell, and whether it is in use.
  int spare = -1;   ///< A stack of free blocks.
  int words = -1;   ///< The pool, as a row of i32 for each block.

  std::int64_t longest = 0;  ///< The declared length of a dynamic node.
  bool activates = true;     ///< Whether a write does; see `ti.no_activate`.

  bool operator==(const Level&) const = default;
};

}  // namespace ly::ir
