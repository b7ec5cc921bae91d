// Threads for a wavefront. Its rows are cut into strips and its columns into panels, and its task
// becomes a loop over those tiles, in order. No iteration depends on one to its right, so a tile
// needs only the one above it and the one to its left; see `TaskInfo::panels_slot`.

#include <algorithm>
#include <map>
#include <set>

#include "analysis/cost.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/cpu/schedule/tile.h"
#include "passes/cpu/schedule/wavefront.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

struct Sizes {
  std::int64_t strip = 32;
  /// Lanes join and leave at each edge of a panel, where they are no faster than scalar code.
  std::int64_t narrowest_panel = 256;
  std::int64_t least_iterations = 32768;  // Of a panel, to repay the start of its thread.
};

/// Random schedules cut the small nests of tests too.
Sizes sizes_for(const Target& target) {
  if (target.schedule_seed == 0) return {};
  return {.strip = 1 << (target.schedule_seed % 4), .narrowest_panel = 2, .least_iterations = 1};
}

/// Whether a value can be computed again for each tile.
bool may_repeat(analysis::Facts& facts, Value v, const analysis::Effects& effects) {
  const Inst& inst = facts.kernel[v];
  return has(inst.op, Pure) ||
         (inst.op == Op::load && !facts.effects.overlaps(effects.writes, inst.imm));
}

/// The loop that ends a block, if it carries nothing and all before it may be repeated.
Value last_loop(analysis::Facts& facts, const Block& block, const analysis::Effects& effects) {
  const Kernel& k = facts.kernel;
  if (block.body.empty()) return {};
  const Value last = block.body.back();
  const auto fits = [&](Value v) { return v == last || may_repeat(facts, v, effects); };
  const bool is_alone =
      is_plain_loop(k, k[last]) && k[last].results.empty() && std::ranges::all_of(block.body, fits);
  return is_alone ? last : Value{};
}

/// Whether all that passes between the iterations of a loop goes through the arrays it names.
bool only_accesses_arrays(const Kernel& k, const Inst& loop) {
  bool is_so = true;
  walk(k, loop.body(), [&](Value, const Inst& inst) {
    const bool is_access = inst.op == Op::load || inst.op == Op::store || inst.op == Op::atomic;
    is_so &= is_access || has(inst.op, Pure) || inst.op == Op::if_ || inst.op == Op::for_;
  });
  return is_so;
}

/// The inner loop, if `rows` is a wavefront that can be cut, and may be large enough.
Value columns_to_cut(analysis::Facts& facts, Value rows, const Sizes& sizes) {
  const Kernel& k = facts.kernel;
  if (!is_plain_loop(k, k[rows]) || !k[rows].results.empty()) return {};
  const Value columns = last_loop(facts, k[rows].body(), facts.effects.of(k[rows].body()));
  if (!columns || !only_accesses_arrays(k, k[rows]) ||
      analysis::trip_count(k, k[rows]).value_or(INT64_MAX) <= sizes.strip ||
      analysis::trip_count(k, k[columns]).value_or(INT64_MAX) < 2 * sizes.narrowest_panel) {
    return {};
  }
  analysis::LoopSummary summary(facts, rows);
  const std::optional<Wavefront> front = find_wavefront(summary);
  const auto leans_left = [](const Wavefront::Distance& each) { return each.columns < 0; };
  const bool fits =
      front && !front->distances.empty() && std::ranges::none_of(front->distances, leans_left);
  return fits ? columns : Value{};
}

class Isolator : public Rewriter {
 public:
  Isolator(const Kernel& kernel, const std::set<Value>& nests) : Rewriter(kernel), nests_(nests) {}

 private:
  void rewrite(Value v) override {
    if (!nests_.contains(v)) return copy(v);
    b.open({Scalar::i32});
    copy(v);
    b.parallel({b.i32(0), b.i32(1)}, b.close(), /*max_threads=*/1);
  }

  const std::set<Value>& nests_;
};

struct Nest {
  std::size_t task;
  Value rows;
  Value columns;
};

/// Whether a parallel loop has one iteration, or none if its guard is false.
bool runs_once(const Kernel& k, const Inst& loop) {
  const CountedLoop ranges{loop};
  if (loop.imm != 1 || ranges.axes() != 1 || !k.is_integer(ranges.begin(0), 0)) return false;
  const Inst& end = k[ranges.end(0)];
  if (end.op != Op::select) return k.is_integer(ranges.end(0), 1);
  return k.is_integer(Select{end}.if_true(), 1) && k.is_integer(Select{end}.if_false(), 0);
}

class Cutter : public Rewriter {
 public:
  Cutter(const Kernel& kernel, const std::map<Value, Nest>& nests, const Sizes& sizes)
      : Rewriter(kernel), nests_(nests), sizes_(sizes) {}

 private:
  Value widened(Value v) { return b.cast(Scalar::i64, map(v)); }

  Value length(Value loop) {
    const For range{old[loop]};
    return b.max(b.sub(widened(range.end()), widened(range.begin())), b.i64(0));
  }

  /// Part `number` of a loop, written so that its bounds are plainly within the loop's.
  Values part(Value loop, Value number, Value size) {
    const For range{old[loop]};
    const auto edge = [&](Value before) {
      const Value offset = b.min(b.mul(before, size), length(loop));
      return b.cast(Scalar::i32, b.add(widened(range.begin()), offset));
    };
    return {b.max(map(range.begin()), edge(number)),
            b.min(map(range.end()), edge(b.add(number, b.i64(1)))), b.i32(1)};
  }

  Value divide_up(Value x, Value y) { return b.div(b.add(x, b.sub(y, b.i64(1))), y); }

  void cut(Value parallel, const Nest& nest) {
    const int slot = out.slot_count++;
    out.tasks[nest.task].panels_slot = slot;
    const Value strips = divide_up(length(nest.rows), b.i64(sizes_.strip));
    const Value width = length(nest.columns);
    const Value height = b.min(length(nest.rows), b.i64(sizes_.least_iterations));
    Value panels = b.min(b.arg(Scalar::i64, slot), strips);
    panels = b.min(panels, b.div(width, b.i64(sizes_.narrowest_panel)));
    panels = b.min(panels, b.div(b.mul(width, height), b.i64(sizes_.least_iterations)));
    panels = b.max(panels, b.i64(1));
    const Value panel_width = divide_up(width, panels);
    const CountedLoop once{old[parallel]};
    const Value tiles = b.mul(b.mul(strips, panels), widened(once.end(0)));

    const Value tile = b.open({Scalar::i64})[0];
    bind(once.index(0), map(once.begin(0)));
    const Value strip = b.div(tile, panels);
    bounds_ = {{nest.rows, part(nest.rows, strip, b.i64(sizes_.strip))},
               {nest.columns, part(nest.columns, b.sub(tile, b.mul(strip, panels)), panel_width)}};
    rewrite_body(old[parallel].body());
    b.parallel({b.i64(0), tiles}, b.close(), /*max_threads=*/1, old[parallel].flags);
  }

  void rewrite(Value v) override {
    if (const auto nest = nests_.find(v); nest != nests_.end()) return cut(v, nest->second);
    const auto bounds = bounds_.find(v);
    if (bounds == bounds_.end()) return copy(v);
    open_like(old[v].body());
    const Values yields = rewrite_body(old[v].body());
    b.for_(bounds->second, b.close(yields));
  }

  const std::map<Value, Nest>& nests_;  // By the parallel loop.
  Sizes sizes_;
  std::map<Value, Values> bounds_;
};

}  // namespace

void isolate_wavefronts(Kernel& kernel, const Target& target) {
  std::optional<analysis::Facts> facts;
  std::set<Value> nests;
  for (const Value v : kernel.body.body) {
    if (kernel[v].op != Op::for_ || !has_loops(kernel, kernel[v].body())) continue;
    if (!facts) facts.emplace(kernel);
    if (columns_to_cut(*facts, v, sizes_for(target))) nests.insert(v);
  }
  if (!nests.empty()) kernel = Isolator(kernel, nests).run();
}

void cut_wavefronts(Kernel& kernel, const Target& target) {
  // Where a panel ends may decide how a product is rounded, so no count of threads may decide that
  // in a deterministic run.
  if (target.one_thread || target.deterministic || target.fallbacks.keeps_order) return;
  std::optional<analysis::Facts> facts;
  std::map<Value, Nest> nests;
  for (const Value task : kernel.body.body) {
    if (kernel[task].op != Op::offloaded) continue;
    const Value parallel = Offloaded{kernel[task]}.loop();
    if (!runs_once(kernel, kernel[parallel])) continue;
    if (!facts) facts.emplace(kernel);
    const Block& body = kernel[parallel].body();
    const Value rows = last_loop(*facts, body, facts->effects.of(body));
    const Value columns = rows ? columns_to_cut(*facts, rows, sizes_for(target)) : Value{};
    const auto varies = [&](Value v) { return facts->positions.is_inside(v, parallel); };
    if (columns && std::ranges::none_of(Loop{kernel[rows]}.bounds(), varies) &&
        std::ranges::none_of(Loop{kernel[columns]}.bounds(), varies)) {
      nests[parallel] = {static_cast<std::size_t>(kernel[task].imm), rows, columns};
    }
  }
  if (!nests.empty()) kernel = Cutter(kernel, nests, sizes_for(target)).run();
}

}  // namespace ly::passes
