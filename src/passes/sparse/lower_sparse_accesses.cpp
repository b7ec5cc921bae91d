#include <algorithm>
#include <optional>
#include <set>
#include <span>

#include "analysis/effects.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"
#include "passes/sparse/activation.h"
#include "passes/sparse/lowering.h"

namespace ly::passes {
namespace sparse {
namespace {

using namespace ir;
using Kind = Level::Kind;

/// An index a constant step from the loop's own, which may fall in this tile or in the next.
struct Crossing {
  std::size_t axis = 0;
  Value crosses;
  Position near;
  Position far;
};

struct Target {
  Point point;  // With each crossing resolved by arithmetic.
  std::vector<Crossing> crossings;
  bool is_own = true;  // It is in the cell that the loop visits, and so is active.
};

class AccessLowering : public Rewriter {
 public:
  explicit AccessLowering(const Kernel& kernel)
      : Rewriter(kernel), s_(b), activation_(b, s_), cell_of_(kernel) {
    walk(old, [&](Value v, const Inst& inst) {
      if (inst.op != Op::cell) return;
      for (const Value result : inst.results) cell_of_[result] = v;
    });
  }

 private:
  /// An index as a result of the loop's `cell` plus a constant.
  std::optional<std::pair<Value, std::int64_t>> from_cell(Value index) const {
    constexpr std::int64_t kFarthest = 1 << 30;
    std::int64_t step = 0;
    while (!cell_of_[index]) {
      const Inst& inst = old[index];
      const auto constant = inst.op == Op::add ? old.integer(Binary{inst}.rhs()) : std::nullopt;
      const bool widens = inst.op == Op::cast && old.type(Unary{inst}.operand()) == Scalar::i32 &&
                          inst.type == Scalar::i64;
      if (!widens && !(constant && std::abs(*constant) < kFarthest)) return std::nullopt;
      step += constant.value_or(0);
      index = widens ? Unary{inst}.operand() : Binary{inst}.lhs();
    }
    return std::pair{index, step};
  }

  CellAxis axis_of(Value coordinate) const {
    return {old[cell_of_[coordinate]], static_cast<std::size_t>(old[coordinate].imm)};
  }

  std::int64_t constant(Value v) const { return old.integer(v).value_or(0); }

  bool is_own(const Inst& access) const {
    const Array& array = old.array_of(access);
    const unsigned deciding = s_.cells_of(array.level).axis_set;
    for (std::size_t k = 0; const std::size_t axis : axes_of(array)) {
      const auto found = from_cell(ElementAccess{access}.index(k));
      const std::int64_t first = array.axes[k++].first;
      if ((deciding >> axis & 1U) == 0) continue;
      if (!found || found->second != first ||
          constant(axis_of(found->first).number) != std::int64_t(axis) ||
          constant(axis_of(found->first).extent) != s_.stored_extent(array, axis) ||
          !s_.is_within(static_cast<int>(old[cell_of_[found->first]].imm), array.level)) {
        return false;
      }
    }
    return deciding != 0;
  }

  Target locate(const Inst& access) {
    const Array& array = old.array_of(access);
    Target target{s_.point_at(array, map(access.args)), {}, is_own(access)};
    for (std::size_t k = 0; const std::size_t axis : axes_of(array)) {
      const auto found = from_cell(ElementAccess{access}.index(k));
      const std::int64_t step = found ? found->second - array.axes[k].first : 0;
      ++k;
      if (!found) continue;
      const std::int64_t tile = constant(axis_of(found->first).size);
      const std::int64_t rest = (step % tile + tile) % tile;
      Position& position = target.point[axis];
      position.outer = b.add(map(axis_of(found->first).tile), b.i32((step - rest) / tile));
      position.inner = b.add(map(axis_of(found->first).place), b.i32(rest));
      position.tile = tile;
      position.is_inside = step == 0 && constant(axis_of(found->first).extent) <= position.extent;
      if (rest == 0) continue;

      Crossing crossing{axis, b.le(b.i32(tile), position.inner), position, position};
      crossing.far.outer = b.add(position.outer, b.i32(1));
      crossing.far.inner = b.sub(position.inner, b.i32(tile));
      const bool fits = constant(axis_of(found->first).extent) <= position.extent;
      crossing.near.is_inside = fits && step == rest;
      crossing.far.is_inside = fits && step == rest - tile;
      position.outer = b.select(crossing.crosses, crossing.far.outer, position.outer);
      position.inner = b.select(crossing.crosses, crossing.far.inner, position.inner);
      const bool runs_along = axis_of(found->first).place == lane_index_;
      if (s_.pool_of(array) < 0 || s_.span(array, axis) % tile != 0) continue;
      target.crossings.insert(runs_along ? target.crossings.begin() : target.crossings.end(),
                              crossing);
      lane_axis_ = runs_along ? std::optional(axis) : lane_axis_;
    }
    return target;
  }

  /// Chooses among the blocks of the tiles around, whose lookups do not change within a tile.
  Value choose_block(int pool, Point point, std::span<const Crossing> crossings) {
    if (crossings.empty()) return s_.find_block(pool, point, true);
    const auto block = [&](const Position& position) {
      point[crossings[0].axis] = position;
      return choose_block(pool, point, crossings.subspan(1));
    };
    const Value far = block(crossings[0].far);
    return b.select(crossings[0].crosses, far, block(crossings[0].near));
  }

  Value reach(Value v, const Target& target) {
    const Inst& access = old[v];
    const Array& array = old.array_of(access);
    const int pool = s_.pool_of(array);
    const bool writes = has(access.op, Writes);
    const bool activates = writes && !(target.is_own && !deactivates_);
    const bool is_invariant = !deactivates_ && (writes || target.is_own || !is_activated(array));
    Value block;
    if (pool >= 0) {
      block = is_invariant ? choose_block(pool, target.point, target.crossings)
                           : s_.find_block(pool, target.point, false);
      if (activates) block = activation_.claim(pool, target.point, block);
    }
    if (activates) activation_.set_flags(array.level, target.point);
    if (activates) s_.forget_changing_loads();

    Inst plain = mapped(v);
    const Values rest(plain.args.begin() + std::ssize(axes_of(array)), plain.args.end());
    plain.imm = s_.stored(static_cast<int>(access.imm));
    plain.args = s_.place(array, block, target.point);
    plain.args.insert(plain.args.end(), rest.begin(), rest.end());
    return b.emit(std::move(plain));
  }

  /// Lanes that straddle two blocks make two linear accesses, which beats a gather.
  Value reach_across_lanes(Value v, Target target) {
    const Inst& access = old[v];
    const Crossing crossing = target.crossings[0];
    target.crossings.erase(target.crossings.begin());
    const auto side = [&](const Position& position) {
      return [&] {
        target.point[crossing.axis] = position;
        const Value result = reach(v, target);
        return access.op == Op::store ? Values{} : Values{result};
      };
    };
    if (access.op == Op::load) {
      const Value far = side(crossing.far)()[0];
      return b.select(crossing.crosses, far, side(crossing.near)()[0]);
    }
    const Values results = s_.branch(crossing.crosses, side(crossing.far), side(crossing.near));
    return results.empty() ? Value{} : results[0];
  }

  /// Whether reading a whole tile's length past a block's edge stays within the pool's padding.
  bool may_overshoot(const Array& array, const Crossing& crossing) const {
    const auto axes = axes_of(array);
    const auto k = static_cast<std::size_t>(std::ranges::find(axes, crossing.axis) - axes.begin());
    const std::int64_t stride = array.axes[k].digits.back().stride.value;
    return 2 * crossing.near.tile * stride * byte_size(array.element) <= kBufferPadding;
  }

  Value write_list(Value v, const Target& target, int list) {
    const Value index = s_.whole(target.point[axes_of(old.array_of(old[v])).back()]);
    activation_.lengthen(list, target.point, b.add(index, b.i32(1)));
    s_.forget_changing_loads();
    return reach(v, target);
  }

  Value lower_data(Value v) {
    const Inst& access = old[v];
    const Array& array = old.array_of(access);
    lane_axis_.reset();
    const Target target = locate(access);
    const int list = s_.nearest(Kind::dynamic, array.level);
    if (list >= 0 && has(access.op, Writes) && (deactivates_ || !target.is_own)) {
      return write_list(v, target, list);
    }
    const bool straddles = lane_axis_ && may_overshoot(array, target.crossings[0]);
    return straddles ? reach_across_lanes(v, target) : reach(v, target);
  }

  Value lower_activity(const Inst& access) {
    const int number = old.array_of(access).level;
    const Level level = s_.level(number);
    const Point point = s_.point_at(s_.cells_of(number), map(access.args));
    if (access.op == Op::load && level.kind == Kind::pointer) {
      const Value block = s_.find_block(number, point, false);
      return b.select(b.lt(block, b.i32(pool::kFirstBlock)), b.i32(0), block);
    }
    if (access.op == Op::load) {
      const Value state = s_.read_cell(number, point, false);
      return level.kind == Kind::dynamic ? b.min(state, b.i32(level.longest)) : state;
    }
    Value result = b.i32(0);
    if (deactivates(old, access)) {
      activation_.deactivate(number, point);
    } else if (access.op == Op::store) {
      activation_.activate(number, point);
    } else if (access.combine == Combine::add) {
      result = activation_.append(number, point);
    } else {
      activation_.set_flags(number, point);
      activation_.lengthen(number, point,
                           b.min(map(ElementAccess{access}.value()), b.i32(level.longest)));
    }
    s_.forget_changing_loads();
    return result;
  }

  Value lower_presence(const Inst& access) {
    const Array& array = old.array_of(access);
    const Point point = s_.point_at(array, map(access.args));
    Value is_present = s_.flags_are_set(array.level, point);
    if (const int list = s_.nearest(Kind::dynamic, array.level); list >= 0) {
      const Value index = point[axes_of(array).back()].outer;
      is_present = b.bit_and(is_present, b.lt(index, s_.read_cell(list, point, false)));
    } else if (const Value block = s_.find_block(s_.pool_of(array), point, false)) {
      is_present = b.bit_and(is_present, b.le(b.i32(pool::kFirstBlock), block));
    }
    return b.cast(Scalar::i32, is_present);
  }

  bool is_activated(const Array& array) const {
    return activated_.contains(s_.level(array.level).shared);
  }

  void survey(const Block& block) {
    walk(old, block, [&](Value, const Inst& inst) {
      if (!is_array_access(inst) || !has(inst.op, Writes)) return;
      const Array& array = old.array_of(inst);
      if (array.level < 0) return;
      deactivates_ |= deactivates(old, inst);
      if (array.role != Role::data || !is_own(inst))
        activated_.insert(s_.level(array.level).shared);
    });
  }

  void begin_task(const Inst& task) {
    activated_.clear();
    deactivates_ = false;
    for (const Block& region : task.regions) survey(region);
    for (const Function& function : old.functions) survey(function.body);
    activation_.blocks_stay = !deactivates_;
  }

  Values rewrite_body(const Block& block) override {
    s_.forget_changing_loads();
    Values yields = s_.scoped([&] { return Rewriter::rewrite_body(block); });
    s_.forget_changing_loads();
    return yields;
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (b.depth() == 1 && !inst.regions.empty() && has(inst.op, Deep)) begin_task(inst);
    if (inst.op == Op::cell) {
      for (const Value result : inst.results) {
        const Value start = b.mul(map(axis_of(result).tile), map(axis_of(result).size));
        bind(result, b.add(start, map(axis_of(result).place)));
      }
    } else if (is_array_access(inst) && old.array_of(inst).level >= 0) {
      switch (old.array_of(inst).role) {
        case Role::data: bind(v, lower_data(v)); break;
        case Role::activity: bind(v, lower_activity(inst)); break;
        case Role::presence: bind(v, lower_presence(inst)); break;
      }
    } else if (inst.op == Op::lanes || inst.op == Op::in_order) {
      const Value outer =
          std::exchange(lane_index_, inst.op == Op::lanes ? Lanes{inst}.index() : Value{});
      copy(v);
      lane_index_ = outer;
    } else {
      copy(v);
      if (inst.op == Op::call || has(inst.op, Convergent)) s_.forget_changing_loads();
    }
  }

  Structure s_;
  Activation activation_;
  ValueMap<Value> cell_of_;  // The `cell` that gives a result.

  // What the task may do. Functions come first, and may be called from any.
  bool deactivates_ = true;
  std::set<int> activated_;  // Structures, by their `shared` array.

  Value lane_index_;
  std::optional<std::size_t>
      lane_axis_;  // That of the access's first crossing, if lanes run along it.
};

}  // namespace
}  // namespace sparse

void lower_sparse_accesses(ir::Kernel& kernel) {
  if (kernel.levels.empty()) return;
  kernel = sparse::AccessLowering(kernel).run();
  remove_dead_code(kernel);
  hoist_invariants(kernel);
}

}  // namespace ly::passes
