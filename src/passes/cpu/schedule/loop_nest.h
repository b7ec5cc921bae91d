#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "ir/builder.h"

namespace ly::passes {

/// The iterations of a parallel loop, counted in units of work. A unit is `lanes` neighbours along
/// the last axis, so it never spans two rows. Or it is a whole tile: the last few axes, if they are
/// short. What is the same for a tile can then be found once.
class LoopNest {
 public:
  /// Emits the row's loop, given the outer indices and the bounds of the last one.
  using EmitRow = std::function<void(const ir::Values& outer, ir::Value begin, ir::Value end)>;

  /// `bounds` are the begin and the end of each axis, slowest first.
  LoopNest(ir::Builder& builder, std::vector<std::pair<ir::Value, ir::Value>> bounds, int lanes,
           bool has_tiles);

  /// Makes a unit span several neighbouring rows along an outer axis, if that is long.
  void cut_into_strips(std::size_t axis);

  /// The same with up to `most` rows, in a `multiple` where it can. `run` then leaves the rows to
  /// its caller, and gives the number of the strip in their place.
  void cut_into_whole_strips(std::size_t axis, int most, int multiple);
  /// The first row of a strip, and the end of its rows.
  std::pair<ir::Value, ir::Value> rows_of_strip(ir::Value number);

  /// How many groups of lanes a unit has.
  std::int64_t groups_per_unit() const { return groups_; }

  ir::Value units();
  ir::Value iterations() const { return iterations_; }
  /// How far apart two units must lie for their slowest indices to differ by more than `reach`.
  ir::Value units_beyond(std::int64_t reach);

  /// Runs the units from `first` to `end`, a row at a time. It divides only to find the first row.
  void run(ir::Value first, ir::Value end, const EmitRow& emit_row);

 private:
  struct Strips {
    std::size_t axis;
    std::pair<ir::Value, ir::Value> bounds;
    ir::Value height;
    bool is_whole = false;
  };

  void count_strips(const Strips& strips);
  void run_strip(ir::Values outer, ir::Value first, ir::Value end, const EmitRow& emit_row);
  std::pair<ir::Value, ir::Value> bounds_of_units(ir::Value first, ir::Value end);
  void take_tile(int lanes);
  void run_tile(ir::Values outer, std::pair<ir::Value, ir::Value> bounds, const EmitRow& emit_row);
  ir::Value rows();
  ir::Value index_at(std::size_t axis, ir::Value position);
  void run_row(const ir::Values& outer, ir::Value first, ir::Value end, const EmitRow& emit_row);

  ir::Builder& b_;
  std::vector<std::pair<ir::Value, ir::Value>> bounds_;
  std::vector<std::pair<ir::Value, ir::Value>> tile_;
  std::int64_t tile_size_ = 1;
  std::int64_t groups_ = 1;
  ir::Value lanes_;
  ir::Values lengths_;
  ir::Value units_per_row_;
  ir::Value iterations_;
  Strips strips_{};  // Its height is nothing if there are none.
};

}  // namespace ly::passes
