#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/loop_summary.h"
#include "ir/builder.h"
#include "passes/grid/windows.h"
#include "support/grid_abi.h"

namespace ly::passes {

/// Block-local storage for one loop. A block takes a box of iterations, and works on shared copies
/// of what that box reaches: of the `block_local` arrays that the loop only reads or only adds to.
/// Any access to those may still go to the array itself, so a hint decides nothing but the speed.
class Tiles {
 public:
  /// From a value of the kernel that was analysed to that of the one being built.
  using Map = std::function<ir::Value(ir::Value)>;

  Tiles(analysis::LoopSummary& loop, int block_size, const GridTarget& target, ir::Builder& builder,
        Map map);

  bool empty() const { return regions_.empty(); }
  /// The iterations of a tile along each axis of the loop.
  const std::vector<std::int64_t>& shape() const { return shape_; }
  int block_size() const { return block_size_; }
  /// What became of each `block_local` array, for people.
  const std::vector<std::string>& notes() const { return notes_; }

  /// Fills the copies. The loop's coordinates must map to those of the tile's first iteration.
  void enter(ir::Value thread);
  /// Visits this thread's share of the places in a box.
  void share_out(const std::vector<std::int64_t>& box, ir::Value thread,
                 const std::function<void(const ir::Values&)>& visit);
  /// The hints that must hold before an access may be redirected. Null if it never may.
  const ir::Values* assumptions_of(ir::Value access) const;
  /// Whether a hint is true enough, in this iteration.
  ir::Value holds(ir::Value hint);
  void redirect(ir::Inst& access);
  /// Adds what was scattered to its array.
  void leave(ir::Value thread);

 private:
  /// A box of cells, and the arrays that have a copy of it.
  struct Region {
    std::vector<Window> windows;
    bool scatters = false;
    std::vector<int> arrays{};
    /// Of a sparse scatter: which cells were added to, since adding zero activates too.
    int touched = -1;
    ir::Values starts{};  ///< For the open tile.
  };
  struct Copy {
    int shared = 0;
    std::size_t region = 0;
  };
  /// What the accesses to one array ask for.
  struct Request {
    Region region;
    std::map<ir::Value, ir::Values> accesses;  ///< Each with its assumptions.
  };
  struct Cell {
    ir::Values local;
    ir::Values global;
    ir::Value exists;
  };

  const ir::Array& array(int number) const;
  std::string_view obstacle(int number, const GridTarget& target) const;
  Request request(int number);
  void choose_shape(const std::map<int, Request>& requests, int block_size);
  bool grant(int number, const Request& request);
  void decline(int number, std::string_view why);

  Window over_tile(Window window) const;
  std::vector<std::int64_t> sizes_of(const Region& region) const;
  ir::Value start_of(const Window& window);
  void for_cells(const Region& region, ir::Value thread,
                 const std::function<void(const Cell&)>& visit);
  /// Visits each component of each of a region's arrays.
  void for_scalars(const Region& region, const Cell& cell,
                   const std::function<void(int array, const Cell&)>& visit);

  analysis::LoopSummary& loop_;
  ir::Builder& b_;
  Map map_;
  std::map<ir::Value, std::size_t> axis_of_;  ///< The loop's axis along which a coordinate steps.
  std::vector<std::int64_t> shape_;
  int block_size_ = 1;
  double room_;  ///< Bytes of shared memory.
  std::vector<Region> regions_;
  std::map<int, Copy> copies_;
  std::map<ir::Value, ir::Values> accesses_;
  Assumptions assumptions_;
  std::map<ir::Value, ir::Value> assumed_starts_;  ///< For the open tile.
  std::vector<std::string> notes_;
};

}  // namespace ly::passes
