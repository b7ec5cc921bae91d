#include "passes/cpu/schedule/tile.h"

#include <algorithm>
#include <map>

#include "ir/views.h"

namespace ly::passes {

using namespace ir;

namespace {

template <class Test>
bool any_input(const Kernel& k, const Inst& inst, const Test& test) {
  bool found = std::ranges::any_of(inst.args, test);
  for (const Block& region : inst.regions) {
    for_each_use(k, region, [&](Value v) { found = found || test(v); });
  }
  return found;
}

/// Adds what depends on `changing` to it, and to `joint` the constructs whose course does not.
void spread(const Kernel& k, const Block& block, std::set<Value>& changing,
            std::set<Value>& joint) {
  const auto changes = [&](Value v) { return changing.contains(v) || k[v].op == Op::var; };
  for (const Value v : block.body) {
    const Inst& inst = k[v];
    if (!any_input(k, inst, changes)) continue;
    changing.insert(v);
    changing.insert(inst.results.begin(), inst.results.end());
    if (is_serial_loop(inst)) {
      const Loop loop{inst};
      changing.insert(loop.carried().begin(), loop.carried().end());
      if (std::ranges::any_of(loop.bounds(), changes)) {
        changing.insert(For{inst}.index());
      } else if (is_plain_loop(k, inst)) {
        joint.insert(v);
      }
    } else if (inst.op == Op::if_ && !changes(If{inst}.condition())) {
      joint.insert(v);
    }
    for (const Block& region : inst.regions) spread(k, region, changing, joint);
  }
}

class Finder {
 public:
  Finder(analysis::LoopSummary& parallel, Value lane, Value loop, Value row)
      : parallel_(parallel),
        facts_(parallel.facts),
        k_(facts_.kernel),
        tile_{.loop = loop, .row = row, .per_row = {row}, .per_lane = {lane}} {
    std::set<Value> unused;
    spread(k_, k_[parallel.loop].body(), tile_.per_lane, unused);
    spread(k_, k_[loop].body(), tile_.per_row, tile_.joint);
  }

  Tile run() {
    const Inst& rows = k_[tile_.loop];
    if (rows.op != Op::parallel) {
      tile_.problem = "the loop around it has a step, or may be left early";
      if (!is_plain_loop(k_, rows)) return std::move(tile_);
      written_ = facts_.effects.of(rows.body()).writes;
    }
    tile_.problem = "it is under a condition, or in a further loop";
    for (const Value v : rows.body().body) {
      if (k_[v].op == Op::for_) {
        if (const char* problem = try_sum(v)) tile_.problem = problem;
      } else if (!has_loops(k_, {.body = {v}}) && only_reads(v) && has_inputs(v)) {
        make_available(v);
      }
      written_.merge(facts_.effects.of({.body = {v}}).writes);
    }
    for (const Value sum : tile_.sums) need(sum);
    for (const Value v : rows.body().body) {
      if (needed_.contains(v)) tile_.ahead.push_back(v);
    }
    if (!tile_.sums.empty()) tile_.problem = nullptr;
    return std::move(tile_);
  }

 private:
  /// Whether it has no effect, and gives the same before any row has written anything.
  bool only_reads(Value outer) const {
    bool holds = true;
    walk(k_, {.body = {outer}}, [&](Value, const Inst& inst) {
      const bool is_fixed = inst.op == Op::load && k_.array_of(inst).level < 0 &&
                            !facts_.effects.overlaps(written_, inst.imm);
      holds &= is_fixed || has(inst.op, Pure) || inst.op == Op::if_ || inst.op == Op::for_;
    });
    return holds;
  }

  bool has_inputs(Value user) const {
    return !any_input(k_, k_[user], [&](Value v) {
      const bool is_index = v == tile_.row || parallel_.is_index(v);
      const bool is_own = !k_[user].regions.empty() && is_made_in(v, user);
      return facts_.positions.is_inside(v, tile_.loop) && !is_index && !is_own &&
             !makers_.contains(v);
    });
  }

  bool is_made_in(Value v, Value construct) const {
    return facts_.positions.is_inside(v, construct);
  }

  void make_available(Value v) {
    for (const Value defined : defined_by(k_, v)) makers_[defined] = v;
  }

  void need(Value v) {
    if (!needed_.insert(v).second) return;
    any_input(k_, k_[v], [&](Value input) {
      if (const auto maker = makers_.find(input); maker != makers_.end()) need(maker->second);
      return false;
    });
  }

  const char* try_sum(Value v) {
    if (!only_reads(v)) return "it has effects, or reads what the rows write";
    if (!is_plain_loop(k_, k_[v])) return "it has a step, or may be left early";
    if (!tile_.joint.contains(v)) return "its rows differ in their bounds";
    if (!has_inputs(v)) return "it needs what another loop, or an earlier row, computes";
    const std::size_t before = tile_.packed.size();
    find_packed(k_[v].body());
    if (tile_.packed.size() == before) return "each row decides whether to read what they share";
    tile_.sums.push_back(v);
    make_available(v);
    return nullptr;
  }

  // The launch must know how much an iteration of the sum adds to the panel.
  void find_packed(const Block& block) {
    const auto is_invariant = [&](Value v) { return parallel_.is_invariant(v); };
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      if (!tile_.per_row.contains(v)) {
        if (!has(inst.op, Pure) && tile_.per_lane.contains(v)) tile_.packed.insert(v);
      } else if (tile_.joint.contains(v) &&
                 (inst.op == Op::if_ || std::ranges::all_of(Loop{inst}.bounds(), is_invariant))) {
        for (const Block& region : inst.regions) find_packed(region);
      }
    }
  }

  analysis::LoopSummary& parallel_;
  analysis::Facts& facts_;
  const Kernel& k_;
  Tile tile_;
  std::set<std::int64_t> written_;
  std::map<Value, Value> makers_;  // Of the values that can be had ahead of their row.
  std::set<Value> needed_;
};

}  // namespace

bool Tile::is_sum(Value v) const { return std::ranges::count(sums, v) != 0; }

Tile find_tile(analysis::LoopSummary& parallel, Value lane, Value loop, Value row) {
  return Finder(parallel, lane, loop, row).run();
}

Values defined_by(const Kernel& kernel, Value v) {
  return kernel.type(v).scalar != Scalar::none ? Values{v} : kernel[v].results;
}

bool has_loops(const Kernel& kernel, const Block& block) {
  bool found = false;
  walk(kernel, block, [&](Value, const Inst& inst) { found |= is_serial_loop(inst); });
  return found;
}

bool is_plain_loop(const Kernel& kernel, const Inst& inst) {
  return inst.op == Op::for_ && kernel.is_integer(For{inst}.step(), 1) &&
         kernel.is_integer(For{inst}.continues(), 1);
}

}  // namespace ly::passes
