#include "frontend/selection.h"

#include <algorithm>

#include "frontend/report.h"

namespace ly::frontend {
namespace {

using ir::Value;

/// A longer axis is indexed through memory, and a shorter one through a chain of selects.
constexpr int kLongestChain = 32;

/// The indices that one subscript chooses along its axis.
struct AxisChoice {
  ir::Values indices;
  bool is_kept = false;  ///< The result has this axis too.
  bool is_checked = true;
};

AxisChoice slice_of(Emitter& e, const Slice& slice, int extent) {
  const std::int64_t start = slice.start.value_or(0);
  const std::int64_t step = slice.step.value_or(1);
  const std::int64_t stop = slice.stop.value_or(0) == 0 ? extent : *slice.stop;
  if (start < 0 || stop < 0 || step <= 0) {
    reject(ErrorKind::syntax, "the bounds of a slice cannot be negative, and its step is positive");
  }
  AxisChoice choice{.is_kept = true};
  for (std::int64_t k = start; k < std::min<std::int64_t>(stop, extent);
       k += std::min<std::int64_t>(step, extent)) {
    choice.indices.push_back(e.ir().i32(k));
  }
  if (choice.indices.empty()) {
    reject(ErrorKind::index, "the slice {}:{} of an axis of {} is empty", start, stop, extent);
  }
  return choice;
}

AxisChoice choose(Emitter& e, const Subscript& subscript, int extent, bool clamp) {
  if (const auto* slice = std::get_if<Slice>(&subscript)) return slice_of(e, *slice, extent);
  if (const auto* index = std::get_if<Tensor>(&subscript)) {
    if (!index->is_scalar() || !is_integer(index->type)) {
      reject(ErrorKind::type, "an index must be an integer, but got {}; cast it, as in 'int(i)'",
             describe(*index));
    }
    return {.indices = {e.ir().cast(Scalar::i32, (*index)[0])}, .is_checked = false};
  }
  const std::int64_t index = std::get<std::int64_t>(subscript);
  if (index < 0) {
    reject(ErrorKind::syntax, "an index cannot be negative in a kernel; for {}, write {}", index,
           extent + index);
  }
  if (index >= extent && !clamp && e.is_reachable()) {
    reject(ErrorKind::index, "index {} is out of range for an axis of {}", index, extent);
  }
  return {.indices = {e.ir().i32(index)}, .is_checked = index < extent};
}

/// Clamps the number of the entry, and not each index.
Position clamped(ir::Builder& ir, Shape from, Position position) {
  const Value cols = ir.i32(from.cols);
  const Value flat = ir.add(ir.mul(position.row, cols), position.col);
  const Value entry = ir.min(ir.max(flat, ir.i32(0)), ir.i32(from.size() - 1));
  return {ir.div(entry, cols), ir.binary(ir::Op::rem, entry, cols)};
}

template <class Entry>
Value pick_along(Emitter& e, Value index, int extent, const Entry& entry) {
  if (const auto known = e.kernel().integer(index)) {
    return entry(static_cast<int>(std::clamp<std::int64_t>(*known, 0, extent - 1)));
  }
  ir::Builder& ir = e.ir();
  Value chosen = entry(0);
  if (extent <= kLongestChain) {
    for (int k = 1; k < extent; ++k) {
      const Value candidate = entry(k);
      chosen = ir.select(ir.eq(index, ir.i32(k)), candidate, chosen);
    }
    return chosen;
  }
  const Value table = ir.variable(ir.type(chosen), extent);
  for (int k = 0; k < extent; ++k) ir.set(table, ir.i32(k), entry(k));
  return ir.get(table, index);
}

}  // namespace

Selection Selection::all(Emitter& e, Shape shape) {
  Selection selection{shape};
  selection.positions.reserve(static_cast<std::size_t>(shape.size()));
  for (int k = 0; k < shape.size(); ++k) {
    selection.positions.push_back({e.ir().i32(k / shape.cols), e.ir().i32(k % shape.cols)});
  }
  return selection;
}

Selection subscript(Emitter& e, Shape from, std::span<const Subscript> subscripts, bool clamp) {
  if (std::ssize(subscripts) != from.rank) {
    const bool wants_row = from.rank == 2 && subscripts.size() == 1;
    reject(ErrorKind::index, "{} takes {}, but got {}{}", describe(from),
           from.rank == 0 ? "no index" : (from.rank == 1 ? "1 index" : "2 indices"),
           subscripts.size(), wants_row ? "; write m[i, j] for an entry or m[i, :] for a row" : "");
  }
  if (from.rank == 0) return Selection::all(e, from);
  if (from.size() == 0) reject(ErrorKind::index, "{} has no entries", describe(from));
  const AxisChoice rows = choose(e, subscripts[0], from.rows, clamp);
  const AxisChoice cols = from.rank == 2 ? choose(e, subscripts[1], from.cols, clamp)
                                         : AxisChoice{.indices = {e.ir().i32(0)}};
  const auto n = static_cast<int>(rows.indices.size());
  const auto m = static_cast<int>(cols.indices.size());
  const int rank = (rows.is_kept ? 1 : 0) + (cols.is_kept ? 1 : 0);
  Selection selection{rank == 2 ? Shape::matrix(n, m) : Shape{rank, n * m, 1}};
  const bool may_stray = !rows.is_checked || !cols.is_checked;
  for (const Value row : rows.indices) {
    for (const Value col : cols.indices) {
      const Position position{row, col};
      selection.positions.push_back(may_stray && clamp ? clamped(e.ir(), from, position)
                                                       : position);
    }
  }
  if (may_stray && !clamp && !e.options().trusts_indices) {
    selection.checks.push_back({from, selection.positions[0]});
  }
  return selection;
}

std::vector<int> swizzle_indices(std::string_view name) {
  for (const std::string_view letters : {"xyzw", "rgba", "stpq"}) {
    if (name.size() > 4 || name.find_first_not_of(letters) != std::string_view::npos) continue;
    std::vector<int> indices;
    for (const char letter : name) indices.push_back(static_cast<int>(letters.find(letter)));
    return indices;
  }
  return {};
}

Selection swizzle(Emitter& e, Shape from, std::string_view name) {
  const std::vector<int> indices = swizzle_indices(name);
  if (indices.empty() || from.rank == 0 || from.cols != 1) {
    reject(ErrorKind::compilation, "{} has no attribute '{}'", describe(from), name);
  }
  const auto count = static_cast<int>(indices.size());
  Selection selection{count == 1 ? Shape{} : Shape::vector(count)};
  for (std::size_t k = 0; k < indices.size(); ++k) {
    if (indices[k] >= from.rows) {
      reject(ErrorKind::syntax, "{} has no entry '{}'", describe(from), name[k]);
    }
    selection.positions.push_back({e.ir().i32(indices[k]), e.ir().i32(0)});
  }
  return selection;
}

// The comparisons are signed, so that the ranges of loops can decide them.
Value check_bounds(Emitter& e, const Selection& selection, bool writes) {
  ir::Builder& ir = e.ir();
  const auto fits = [&](Value index, int extent) {
    return ir.bit_and(ir.le(ir.i32(0), index), ir.lt(index, ir.i32(extent)));
  };
  Value all_pass = ir.boolean(true);
  for (const auto& [from, position] : selection.checks) {
    const Value row_fits = fits(position.row, from.rows);
    const Value passes = ir.bit_and(row_fits, fits(position.col, from.cols));
    ir::Values indices = {position.row, position.col};
    indices.resize(static_cast<std::size_t>(from.rank));
    Report("index [")
        .list(e, indices)
        .text(strf("] is out of bounds for {}", describe(from)))
        .stray_when(e, ir.bit_not(passes), describe(from), writes);
    all_pass = ir.bit_and(all_pass, passes);
  }
  return all_pass;
}

Value pick(Emitter& e, const Tensor& from, Position position) {
  return pick_along(e, position.row, from.shape.rows, [&](int row) {
    return pick_along(e, position.col, from.shape.cols, [&](int col) { return from.at(row, col); });
  });
}

Tensor take(Emitter& e, const Tensor& from, const Selection& selection) {
  const Value in_bounds = check_bounds(e, selection, /*writes=*/false);
  const Value zero = e.ir().integer(from.type, 0);
  Tensor result{from.type, selection.shape};
  for (const Position position : selection.positions) {
    result.entries.push_back(e.ir().select(in_bounds, pick(e, from, position), zero));
  }
  return result;
}

}  // namespace ly::frontend
