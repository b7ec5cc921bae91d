#pragma once

#include <functional>
#include <map>

#include "passes/cpu/schedule/queuer.h"
#include "passes/cpu/schedule/tile.h"

namespace ly::passes {

/// A rewriter that runs the sums of a `Tile` for a strip of rows, ahead of all else in those rows:
///
///   for each stretch of the sum's iterations:
///     copy what the rows share to the panel
///     for each few rows: run the stretch for them together, in registers
///   for each row: the body, with the sum's results in its place
class Tiler : public Queuer {
 protected:
  using Queuer::Queuer;

  /// Emits the rows from `top` to `bottom`, which are one strip. Gives what they carry.
  ir::Values emit_strip(const Tile& tile, const TileSchedule& schedule, ir::Value top,
                        ir::Value bottom, const ir::Values& initial);
  /// Rewrites a `for` over the rows, a strip at a time.
  void emit_strips(const Tile& tile, const TileSchedule& schedule);
  /// Binds the results of a sum of the open strip, and returns false for all else.
  bool rewrite_in_strip(ir::Value v);

  /// Whether an iteration of each sum finds room in its panel. It needs only the task's prologue.
  ir::Value panels_suffice(const Tile& tile, const TileSchedule& schedule);

  /// A loop's number of iterations, as an i64.
  ir::Value length_of(ir::Value begin, ir::Value end);

 private:
  struct OpenStrip {
    const Tile& tile;
    const TileSchedule& schedule;
    ir::Value top;
    ir::Value height;                         // An i32.
    std::map<ir::Value, ir::Value> totals{};  // For each result of a sum, an entry for each row.
    std::map<Scalar, ir::Value> panels{};
    ir::Values places{};  // Of the rows that are being emitted. With none, the panel is filled.
    std::map<ir::Value, ir::Values> in_rows{};  // What each old value is for each of them.
    bool lanes_may_part = false;                // In the code that is being emitted.
  };

  ir::Value entries_of(const Tile& tile, const ir::Block& block);
  ir::Value entries_of(const Tile& tile, ir::Value v);

  void run_ahead(ir::Value sum);
  void start_totals(ir::Value sum);
  void run_stretch(ir::Value sum, ir::Value begin, ir::Value end);
  void enter_rows(ir::Values places, ir::Value sum);
  ir::Values totals_of(ir::Value sum);

  ir::Values in_rows(ir::ValueSpan values);
  void bind_in_rows(ir::ValueSpan values, const ir::Values& made);
  void jam(const ir::Block& block, ir::Value entry);
  void jam(ir::Value v, ir::Value entry);
  void jam_packed(ir::Value v, ir::Value entry);
  ir::Value holds_in_all_lanes(ir::Value condition);
  void jam_branch(ir::Value v, ir::Value entry);
  ir::Values jam_loop(ir::Value v, ir::Value begin, ir::Value end, ir::Values carried,
                      ir::Value entry);
  void repeat_for_rows(ir::Value v);

  OpenStrip* strip_ = nullptr;
};

}  // namespace ly::passes
