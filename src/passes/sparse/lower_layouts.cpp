#include <algorithm>
#include <set>

#include "analysis/effects.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"
#include "passes/sparse/lowering.h"
#include "passes/sparse/structure.h"
#include "passes/sparse/upkeep.h"

namespace ly::passes {
namespace sparse {
namespace {

using namespace ir;
using Kind = Level::Kind;

class LoopLowering : public Rewriter {
 public:
  LoopLowering(const Kernel& kernel, bool on_cpu) : Rewriter(kernel), s_(b), on_cpu_(on_cpu) {}

 private:
  /// Calls `visit` on each access that a construct may make, through functions too.
  template <class Visit>
  void each_access(Value v, const Visit& visit) const {
    bool calls = false;
    const auto look = [&](Value, const Inst& inst) {
      calls |= inst.op == Op::call;
      if (is_array_access(inst)) visit(inst);
    };
    walk(old, Block{{}, {v}, {}}, look);
    for (std::size_t k = 0; calls && k < old.functions.size(); ++k) {
      walk(old, old.functions[k].body, look);
    }
  }

  /// Whether a loop may change which cells of its own structure are active.
  bool restructures(Value loop, const Array& domain, const Values& indices) const {
    bool any = false;
    each_access(loop, [&](const Inst& access) {
      const Array& array = old.array_of(access);
      if (!has(access.op, Writes) || array.level < 0 ||
          s_.level(array.level).shared != s_.level(domain.level).shared) {
        return;
      }
      const auto same_range = [](const Axis& x, const Axis& y) {
        return x.first == y.first && x.extent == y.extent;
      };
      const bool is_own =
          array.role == Role::data && array.level == domain.level &&
          array.axis_set == domain.axis_set &&
          std::equal(indices.begin(), indices.end(), access.args.begin()) &&
          std::equal(domain.axes.begin(), domain.axes.end(), array.axes.begin(), same_range);
      any |= !is_own;
    });
    return any;
  }

  /// The state of a level's cell as it is when the loop reaches it, which keeps the loop in order.
  Value current_activity(int number, const Point& point) {
    Array activity = s_.cells_of(number);
    const Values indices = s_.coordinates(s_.coarsen(point, activity), activity);
    activity.element = Scalar::i32;
    activity.level = number;
    activity.role = Role::activity;
    return b.load(out.add_array(std::move(activity)), indices);
  }

  /// Whether the loop is over the level's own cells, and not over dense ones below them.
  bool is_last_level(const Array& domain) const {
    return domain.axes[0].digits.size() == (s_.pool_of(domain) >= 0 ? 2 : 1);
  }

  /// The tiles were active when the loop began. This is whether a cell of one is to be visited.
  Value is_visited(const Array& domain, const Point& point, Value listed_length, bool is_changing) {
    const Value zero = b.i32(0);
    if (listed_length) {
      const int list = s_.nearest(Kind::dynamic, domain.level);
      const Value length =
          is_changing ? b.min(listed_length, current_activity(list, point)) : listed_length;
      return b.lt(point[axes_of(domain).back()].outer, length);
    }
    if (!is_last_level(domain)) return b.boolean(true);
    if (is_changing) return b.ne(current_activity(domain.level, point), zero);
    const Level level = s_.level(domain.level);
    if (level.kind == Kind::pointer) return b.boolean(true);
    const Value flag = b.load(level.cells, s_.coordinates(point, s_.array(level.cells)));
    return b.ne(b.cast(Scalar::i32, flag), zero);
  }

  void lower_loop(Value v) {
    const Inst& loop = old[v];
    const Block& body = loop.body();
    const CountedLoop ranges{loop};
    const Array& domain = old.array_of(old[ranges.end(0)]);
    const std::vector<std::size_t> axes = axes_of(domain);
    const bool tests_flag = s_.level(domain.level).kind == Kind::bitmasked && is_last_level(domain);
    const int listed = tests_flag ? s_.level(domain.level).parent : domain.level;
    const Array tiles = listed >= 0 ? s_.cells_of(listed) : Array{};
    const auto tile_size = [&](std::size_t axis) {
      return s_.stored_extent(domain, axis) / s_.stored_extent(tiles, axis);
    };

    Inst result{.op = Op::parallel, .flags = loop.flags, .imm = loop.imm};
    if (listed >= 0) {
      if (b.depth() > 1 || fresh_lists_.insert(listed).second) refresh_list(b, listed);
      result.args = {b.i32(0), s_.state(listed, pool::kListed)};
    }
    Values indices(axes.size());
    std::vector<std::size_t> looped;
    for (std::size_t p = 0; p < body.params.size(); ++p) {
      const auto k = static_cast<std::size_t>(*old.integer(ActiveEnd{old[ranges.end(p)]}.axis()));
      indices[k] = body.params[p];
      if (listed >= 0 && tile_size(axes[k]) == 1) continue;
      looped.push_back(axes[k]);
      result.args.insert(result.args.end(), {b.i32(0), b.i32(tile_size(axes[k]))});
    }

    const Values params = b.open(std::vector<Type>(result.args.size() / 2, Scalar::i32));
    int column = 0;
    const auto next_column = [&] {
      return b.emit({.op = Op::load,
                     .type = Scalar::i32,
                     .flags = Speculatable,
                     .imm = s_.level(listed).list,
                     .args = {params[0], b.i32(column++)}});
    };
    Inst cell{.op = Op::cell, .imm = domain.level};
    for (const std::size_t axis : axes) {
      const auto at = std::ranges::find(looped, axis);
      const Value tile = (tiles.axis_set >> axis & 1U) != 0 ? next_column() : b.i32(0);
      const Value place = at == looped.end() ? b.i32(0) : params.end()[at - looped.end()];
      cell.args.insert(cell.args.end(),
                       {tile, place, b.i32(tile_size(axis)), b.i32(static_cast<int>(axis)),
                        b.i32(s_.stored_extent(domain, axis))});
    }
    const Value length = s_.nearest(Kind::dynamic, listed) >= 0 ? next_column() : Value{};
    const Values positions = b.emit(std::move(cell), std::vector<Type>(axes.size(), Scalar::i32));
    Values own;
    for (std::size_t k = 0; k < axes.size(); ++k) {
      own.push_back(b.add(positions[k], b.i32(domain.axes[k].first)));
      bind(indices[k], b.cast(old.type(indices[k]).scalar, own[k]));
    }
    const bool is_changing = restructures(v, domain, indices);
    b.when(is_visited(domain, s_.point_at(domain, own), length, is_changing),
           [&] { rewrite_body(body); });
    result.regions.push_back(b.close());
    b.emit(std::move(result));
    if (!is_changing) just_listed_ = listed;
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (inst.op == Op::active_end) {
      bind(v, map(ActiveEnd{inst}.end()));
    } else if (visits_active_cells(old, inst)) {
      lower_loop(v);
    } else {
      copy(v);
    }
  }

  /// Notes what a top-level statement, which has just been rewritten, may have changed.
  void take_stock(Value v) {
    const int untouched = old[v].op == Op::parallel ? just_listed_ : -1;
    just_listed_ = -1;
    each_access(v, [&](const Inst& access) {
      const int changed = old.array_of(access).level;
      if (changed < 0 || !has(access.op, Writes)) return;
      const int shared = s_.level(changed).shared;
      if (untouched < 0 || s_.level(untouched).shared != shared) {
        std::erase_if(fresh_lists_, [&](int at) { return s_.level(at).shared == shared; });
      }
      if (!deactivates(old, access) || s_.level(changed).kind == Kind::bitmasked) return;
      for (int at = changed; at < std::ssize(old.levels); ++at) {
        if (s_.level(at).kind == Kind::pointer && s_.is_within(at, changed)) littered_.insert(at);
      }
    });
  }

  void collect() {
    for (const int pool : std::exchange(littered_, {})) collect_garbage(b, pool, on_cpu_);
  }

  Values rewrite_body(const Block& block) override {
    if (&block != &old.body) return Rewriter::rewrite_body(block);
    for (const Value v : block.body) {
      if (old[v].op == Op::parallel) collect();
      visit(v);
      take_stock(v);
      if (!littered_.empty()) b.location = old[v].location;
      if (old[v].op == Op::parallel) collect();
    }
    collect();
    return {};
  }

  Structure s_;
  bool on_cpu_;
  std::set<int> fresh_lists_;  // Levels whose lists this kernel has built, and not outdated.
  std::set<int> littered_;     // Pools that may hold garbage.
  int just_listed_ = -1;       // The list of the last loop, if that left its structure as it was.
};

}  // namespace

void lower_active_loops(ir::Kernel& kernel, bool on_cpu) {
  kernel = LoopLowering(kernel, on_cpu).run();
}

}  // namespace sparse

void lower_layouts(ir::Kernel& kernel, bool on_cpu) {
  const auto is_quantised = [](const ir::Array& array) { return !array.bits.empty(); };
  const bool has_bit_fields = std::ranges::any_of(kernel.arrays, is_quantised);
  if (has_bit_fields) {
    protect_updates(kernel, on_cpu);  // While its accesses are still those of elements.
    guard_accesses(kernel, is_quantised);
    sparse::lower_bit_fields(kernel);
    forward_memory(kernel);  // The members of a word then share one load and one store.
  }
  if (!kernel.levels.empty()) sparse::lower_active_loops(kernel, on_cpu);
  if (has_bit_fields || !kernel.levels.empty()) simplify(kernel);
}

}  // namespace ly::passes
