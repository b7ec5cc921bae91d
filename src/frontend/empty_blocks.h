#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ir/builder.h"

namespace ly::frontend {

/// Lets a serial loop over a sparse field keep the order of its axes and still pass over inactive
/// blocks. An iteration along an axis notes the nearest end of the blocks that it met; those up to
/// there would meet the same ones.
class EmptyBlocks {
 public:
  /// Before the loop. `presence` is the field's array of that role.
  EmptyBlocks(ir::Builder& builder, int presence);

  /// At the start of each iteration along an axis.
  void enter(std::size_t axis, ir::Value index);
  /// After the last axis is entered. It goes on to the next iteration unless the cell is active.
  void skip_if_inactive(const ir::Values& indices);

 private:
  struct Blocks {
    int activity = 0;                 // An array.
    std::vector<std::int64_t> sizes;  // Along each axis of the field.
  };

  void resume_after(const ir::Values& indices, const std::vector<std::int64_t>& sizes);

  ir::Builder& b_;
  int presence_;
  std::vector<Blocks> levels_;  // The largest first.
  ir::Values resumes_at_;       // A variable for each axis.
};

}  // namespace ly::frontend
