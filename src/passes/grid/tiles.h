#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "analysis/loop_summary.h"
#include "ir/builder.h"
#include "support/grid_abi.h"

namespace ly::passes {

/// Block-local storage for one loop. A block takes a box of iterations, and works on shared copies
/// of what that box reaches: of the `block_local` arrays that a stencil only reads or only adds to.
class Tiles {
 public:
  Tiles(analysis::LoopSummary& loop, int block_size, const GridTarget& target,
        ir::Builder& builder);

  bool empty() const { return copies_.empty(); }
  /// The iterations of a tile along each axis of the loop.
  const std::vector<std::int64_t>& shape() const { return shape_; }
  int block_size() const { return block_size_; }

  /// Fills the copies for the tile whose first indices are `origin`, and returns the indices of
  /// this thread's iteration, which may lie past the loop's end.
  ir::Values enter(const ir::Values& origin, ir::Value thread);
  /// Sends an access to its array's copy, if there is one.
  void redirect(ir::Inst& access);
  /// Adds what was scattered to its array.
  void leave(ir::Value thread);

 private:
  /// One axis of a copy, which starts at `low` plus the tile's origin along `loop_axis`, if any.
  struct Window {
    int loop_axis = -1;
    std::int64_t low = 0;
    std::int64_t size = 0;
  };
  struct Copy {
    std::vector<Window> windows;
    bool scatters = false;
    int shared = 0;
    ir::Values starts{};  ///< For the open tile.
  };
  using CellAction =
      std::function<void(const ir::Values& local, const ir::Values& global, ir::Value exists)>;

  std::optional<Window> window_of(const analysis::LoopSummary& loop, const analysis::Site& site,
                                  std::size_t axis) const;
  std::optional<Copy> plan(const analysis::LoopSummary& loop, std::int64_t array) const;
  void for_cells(int array, const Copy& copy, ir::Value thread, const CellAction& action);

  ir::Builder& b_;
  std::vector<std::int64_t> shape_;
  int block_size_ = 1;
  std::map<int, Copy> copies_;
};

}  // namespace ly::passes
