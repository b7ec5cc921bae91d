#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "analysis/lockstep.h"
#include "analysis/waiting.h"
#include "ir/colliding.h"
#include "ir/range_hint.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/emit/accumulators.h"
#include "passes/emit/remarks.h"
#include "passes/emit/update_in_place.h"
#include "passes/grid/bins.h"
#include "passes/grid/iteration_space.h"
#include "passes/grid/passes.h"
#include "passes/grid/tiles.h"
#include "passes/grid/totals.h"
#include "passes/grid/wide_threads.h"
#include "support/error.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Contention;

bool is_shared_access(const Kernel& kernel, const Inst& inst) {
  return is_array_access(inst) && kernel.array_of(inst).shared;
}

/// Whether an instruction shows which thread of which block runs it.
bool sees_threads(const Kernel& kernel, const Inst& inst) {
  return has(inst.op, Convergent) || info(inst.op).signature == Signature::position ||
         is_shared_access(kernel, inst);
}

bool any_inst(const Kernel& kernel, const Block& block, bool (*holds)(const Kernel&, const Inst&)) {
  bool found = false;
  walk(kernel, block, [&](Value, const Inst& inst) { found |= holds(kernel, inst); });
  return found;
}

class Mapper : public Rewriter {
 public:
  Mapper(const Kernel& kernel, const GridTarget& target)
      : Rewriter(kernel), shapes(kernel.tasks.size()), target_(target), facts_(kernel) {}

  std::vector<GridTask> shapes;

 private:
  // Tasks.

  Value position(Op op) { return b.emit({.op = op, .type = Scalar::i32}); }
  Value block_size() { return b.i32(shapes[task_].block_size); }
  Value block_start() { return b.mul(position(Op::block_index), block_size()); }
  Value grid_size() { return b.mul(position(Op::block_count), block_size()); }
  Value global_thread() { return b.add(block_start(), position(Op::thread_index)); }

  void rewrite_task(Value v) {
    task_ = static_cast<std::size_t>(old[v].imm);
    if (old[v].op == Op::serial) {
      shapes[task_].threads = {{SizeStep::Kind::constant, Scalar::none, 1}};
      alone_ = true;
      copy(v);
      alone_ = false;
      return;
    }
    out.tasks[task_].policy = ThreadPolicy::balanced;
    b.open();
    const Offloaded task{old[v]};
    for (const Value before : task.prologue()) visit(before);
    b.location = old[task.loop()].location;
    rewrite_loop(task.loop());
    Inst grid{.op = Op::grid, .imm = old[v].imm};
    grid.regions.push_back(b.close());
    walk(out, grid.body(), [&](Value, Inst& inst) {
      const bool moves = inst.op == Op::load || inst.op == Op::store;
      if (moves && unshared_.contains(inst.imm)) inst.flags |= Plain;
    });
    unshared_.clear();
    b.emit(std::move(grid));
  }

  int block_size_for(const Inst& loop, bool is_visible) const {
    if (loop.imm == 0) return target_.default_block_size;
    if (loop.imm > target_.max_block_size && is_visible) {
      throw Error(ErrorKind::compilation,
                  strf("block_dim is {}, but a block of this device has at most {} threads",
                       loop.imm, target_.max_block_size),
                  old.where(loop));
    }
    return static_cast<int>(std::min<std::int64_t>(loop.imm, target_.max_block_size));
  }

  void note(const std::string& line) { out.reports[task_].reason += line + '\n'; }

  void rewrite_loop(Value v) {
    const Inst& loop = old[v];
    GridTask& shape = shapes[task_];
    std::vector<std::int64_t> unit(loop.body().params.size(), 1);
    const bool cooperates = any_inst(old, loop.body(), sees_threads);
    shape.block_size = block_size_for(loop, cooperates);
    out.reports[task_].lane_loop = out.reports[task_].where;
    if (cooperates) {
      note("iterations know their threads, so nothing is tiled or combined within a block");
      shape.threads = count_at_launch(old, loop.args, unit);
      run_in_whole_blocks(loop, unit);
      return;
    }

    analysis::LoopSummary summary(facts_, v);
    plan_ = analysis::plan_lockstep(summary);
    unshared_ = analysis::unshared_arrays(summary);
    const bool has_order = out.reports[task_].order != Order::none;
    if (plan_.tier == Tier::independent && !has_order) note("iterations are independent");
    // A sparse loop is often sequential only for its own look at which cells are active.
    if (plan_.tier == Tier::sequential && summary.identity == summary.indices) {
      note("iterations have no order, although " + plan_.reason);
    }
    tiles_.emplace(summary, shape.block_size, target_, b, [this](Value each) { return map(each); });
    for (const std::string& line : tiles_->notes()) note(line);
    ThreadWidth width;
    if (!tiles_->empty()) {
      shape.block_size = tiles_->block_size();
      unit = tiles_->shape();
    } else if (target_.has_wide_accesses && !unit.empty()) {
      width = width_of_threads(summary, plan_);
      unit.back() = out.reports[task_].lanes = width.iterations;
    }
    shape.threads = count_at_launch(old, loop.args, unit);
    declare_totals();
    if (tiles_->empty()) {
      bins_.emplace(summary, plan_, target_, b, shape.block_size);
      for (const std::string& line : bins_->notes()) note(line);
      bins_->clear();
      run_in_threads(loop, unit, width.head);
      bins_->commit();
    } else {
      run_in_tiles(loop);
    }
    shape.reduces = !totals_->empty() || (bins_ && !bins_->empty());
    const int combined = totals_->commit();
    if (!totals_->empty()) {
      note(strf("a reduction makes one atomic for each {}", combined == shape.block_size ? "block"
                                                            : combined > 1 ? "subgroup"
                                                                           : "thread"));
    }
    plan_ = {};
    tiles_.reset();
    bins_.reset();
  }

  void run_iteration(const Inst& loop, const Values& indices) {
    bind(loop.body().params, indices);
    rewrite_body(loop.body());
  }

  /// Each instruction for all of the iterations in turn, so that their accesses can be joined.
  void run_side_by_side(const Inst& loop, const Values& first, std::size_t width) {
    const Block& body = loop.body();
    bind(body.params, first);
    std::map<Value, Values> copies;
    for (std::size_t k = 0; k < width; ++k) {
      const Value step = b.integer(b.type(first.back()), static_cast<std::int64_t>(k));
      copies[body.params.back()].push_back(b.add(first.back(), step));
    }
    const auto for_copies = [&](Value v, const auto& emit) {
      for (std::size_t k = 0; k < width; ++k) {
        for (const Value arg : old[v].args) {
          if (const auto own = copies.find(arg); own != copies.end()) bind(arg, own->second[k]);
        }
        emit();
      }
    };
    for (const Value v : body.body) {
      const Inst& inst = old[v];
      // The loads of an update in place all come first, and forward_memory then reuses them.
      if (inst.op == Op::atomic && plan_.contention.at(v) == Contention::none) {
        b.location = inst.location;
        for_copies(v, [&] {
          b.emit({.op = Op::load,
                  .type = inst.type,
                  .in_bounds = inst.in_bounds,
                  .imm = inst.imm,
                  .args = map(ElementAccess{inst}.indices())});
        });
      }
      for_copies(v, [&] {
        visit(v);
        if (facts_.uses[v] != 0) copies[v].push_back(map(v));
      });
    }
  }

  void run_in_threads(const Inst& loop, const std::vector<std::int64_t>& unit, int head) {
    Values bounds = map(loop.args);
    const std::int64_t width = unit.empty() ? 1 : unit.back();
    const auto run = [&](const Values& box, const std::vector<std::int64_t>& shape, auto body) {
      IterationSpace space(b, box, shape);
      const Value first = global_thread();
      space.stride(first, grid_size(), [&](Value number) { body(space.indices(number)); });
    };
    if (width > 1) {
      const Value begin = bounds.end()[-2];
      const Value end = b.max(bounds.back(), begin);
      const Type type = b.type(end);
      // The aligned groups come first. Then a thread takes each iteration before or after them.
      const Value aligned = b.add(begin, b.integer(type, head));
      const Value after =
          b.bit_and(b.sub(b.max(end, aligned), aligned), b.integer(type, width - 1));
      const Value over = b.add(b.sub(b.min(end, aligned), begin), after);
      bounds.end()[-2] = aligned;
      bounds.back() = b.sub(end, after);
      run(bounds, unit, [&](const Values& first) {
        run_side_by_side(loop, first, static_cast<std::size_t>(width));
      });
      if (out.is_integer(over, 0)) return;
      const Value rest = std::exchange(bounds.back(), over);
      bounds.end()[-2] = b.integer(b.type(over), 0);
      run(bounds, std::vector<std::int64_t>(unit.size(), 1), [&](Values indices) {
        const Value is_head =
            head == 0 ? b.boolean(false) : b.lt(indices.back(), b.integer(type, head));
        indices.back() =
            b.add(b.select(is_head, begin, b.sub(rest, b.integer(type, head))), indices.back());
        run_iteration(loop, indices);
      });
      return;
    }
    run(bounds, unit, [&](const Values& indices) { run_iteration(loop, indices); });
  }

  /// Iteration `n` runs on thread `n % block_size`, and the threads of a block stride together.
  void run_in_whole_blocks(const Inst& loop, const std::vector<std::int64_t>& unit) {
    IterationSpace space(b, map(loop.args), unit);
    const Scalar type = b.type(space.count()).scalar;
    const Value start = block_start();
    const Value step = grid_size();
    const auto known = out.integer(space.count());
    const bool is_whole = known && *known % shapes[task_].block_size == 0;
    space.stride(start, step, [&](Value first) {
      const Value thread = b.cast(type, position(Op::thread_index));
      const Value left = b.sub(space.count(), first);
      b.when(is_whole ? b.boolean(true) : b.lt(thread, left),
             [&] { run_iteration(loop, space.indices(b.add(first, thread))); });
      // The next iteration must not overwrite what a slower thread has yet to read.
      if (any_inst(old, loop.body(), is_shared_access)) {
        b.when(b.lt(b.cast(type, step), left), [&] { b.emit({.op = Op::barrier}); });
      }
    });
  }

  // Tiles.

  /// Gives the loop's coordinates the values that they have in one iteration.
  void bind_coordinates(const Block& body, const Values& indices) {
    bind(body.params, indices);
    for (const Value v : body.body) {
      const Inst& cell = old[v];
      for (std::size_t k = 0; cell.op == Op::cell && k < cell.results.size(); ++k) {
        const CellAxis axis(cell, k);
        if (old[axis.tile].op == Op::load) copy(axis.tile);  // From the list of tiles.
        bind(cell.results[k], b.add(b.mul(map(axis.tile), map(axis.size)), map(axis.place)));
      }
    }
  }

  void run_in_tiles(const Inst& loop) {
    if (std::vector<SizeStep>& threads = shapes[task_].threads; !threads.empty()) {
      threads.push_back({SizeStep::Kind::constant, Scalar::none, shapes[task_].block_size});
      threads.push_back({SizeStep::Kind::mul});
    }
    const Values bounds = map(loop.args);
    IterationSpace space(b, bounds, tiles_->shape());
    const Value thread = position(Op::thread_index);
    const Value block = position(Op::block_index);
    space.stride(block, position(Op::block_count), [&](Value number) {
      const Values origin = space.indices(number);
      bind_coordinates(loop.body(), origin);
      tiles_->enter(thread);
      tiles_->share_out(tiles_->shape(), thread, [&](const Values& further) {
        Values indices;
        Value is_inside = b.boolean(true);
        for (std::size_t axis = 0; axis < origin.size(); ++axis) {
          indices.push_back(b.add(origin[axis], further[axis]));
          const Value left = b.cast(Scalar::u32, b.sub(bounds[2 * axis + 1], origin[axis]));
          is_inside = b.bit_and(is_inside, b.lt(b.cast(Scalar::u32, further[axis]), left));
        }
        b.when(is_inside, [&] { run_iteration(loop, indices); });
      });
      tiles_->leave(thread);
    });
  }

  Values untested(Values hints) const {
    std::erase_if(hints, [&](Value hint) { return true_hints_.contains(hint); });
    return hints;
  }

  /// At the first access that rests on a hint, the rest of its block forks: into a version on the
  /// tiles, and one on the arrays themselves for when the hint is false.
  Values rewrite_from(const Block& block, std::size_t first) {
    constexpr int kMostForks = 4;
    for (std::size_t k = first; k < block.body.size(); ++k) {
      const bool may_fork = tiles_ && !is_off_tile_ && open_tests_ < kMostForks;
      const Values* needed = may_fork ? tiles_->assumptions_of(block.body[k]) : nullptr;
      const Values hints = needed != nullptr ? untested(*needed) : Values{};
      if (hints.empty()) {
        visit(block.body[k]);
        continue;
      }
      Value all_hold = b.boolean(true);
      for (const Value hint : hints) all_hold = b.bit_and(all_hold, tiles_->holds(hint));
      const auto off_tile = [&] {
        is_off_tile_ = true;
        Values yields = rewrite_from(block, k);
        is_off_tile_ = false;
        return yields;
      };
      const auto on_tile = [&] {
        true_hints_.insert(hints.begin(), hints.end());
        ++open_tests_;
        Values yields = rewrite_from(block, k);
        --open_tests_;
        for (const Value hint : hints) true_hints_.erase(hint);
        return yields;
      };
      return b.if_(b.bit_not(all_hold), off_tile, on_tile, Unlikely);
    }
    return map(block.yields);
  }

  Values rewrite_body(const Block& block) override { return rewrite_from(block, 0); }

  // Atomics.

  void declare_totals() {
    totals_.emplace(b, target_, shapes[task_].block_size);
    for (const auto& [atomic, contention] : plan_.contention) {
      if (contention != Contention::reduction) continue;
      Inst update = without_amount(old[atomic]);
      update.args = map(update.args);
      totals_->declare(update);
    }
  }

  void rewrite_access(Value v) {
    const auto found = plan_.contention.find(v);
    const Contention contention =
        found == plan_.contention.end() ? Contention::unknown : found->second;
    Inst access = mapped(v);
    if (contention == Contention::reduction) {
      remark(out, task_, Remark::Kind::reduction, old[v]);
      totals_->add(std::move(access));
      return;
    }
    if (contention == Contention::scatter && bins_ && bins_->redirect(access)) {
      return bind(v, b.emit(std::move(access)));
    }
    if (contention == Contention::scatter && !plan_.conflict_free.contains(v) &&
        may_regroup(access, access.combine)) {
      access.flags |= Colliding;
    }
    const Values* hints = tiles_ ? tiles_->assumptions_of(v) : nullptr;
    if (hints != nullptr && !is_off_tile_ && untested(*hints).empty()) tiles_->redirect(access);
    // What holds only if a test does is not relied on, since threads have no order to fall back to.
    const bool is_alone = alone_ || (contention == Contention::none && plan_.tests.empty());
    // Adding to the length of a list appends, which storing the sum would not.
    const bool is_own = is_alone && old.array_of(old[v]).role == Role::data;
    if (access.op == Op::atomic && !is_own && !in_function_ && hints == nullptr) {
      remark(out, task_, Remark::Kind::atomic, old[v]);
    }
    bind(v, access.op == Op::atomic && is_own ? update_in_place(b, access)
                                              : b.emit(std::move(access)));
  }

  void rewrite_function(std::size_t index) override {
    const Function& function = old.functions[index];
    walk(old, function.body, [&](Value, const Inst& inst) {
      if (!sees_threads(old, inst)) return;
      throw Error(
          ErrorKind::compilation,
          strf("'{}' recurses, so it cannot use ti.simt or the index of its thread", function.name),
          old.where(inst));
    });
    in_function_ = true;
    Rewriter::rewrite_function(index);
    in_function_ = false;
  }

  void rewrite(Value v) override {
    switch (old[v].op) {
      case Op::serial:
      case Op::offloaded: rewrite_task(v); break;
      case Op::load:
      case Op::atomic: rewrite_access(v); break;
      case Op::global_thread: bind(v, global_thread()); break;
      default: const auto hint = hint_of(old, v); hint ? bind(v, map(hint->value)) : copy(v);
    }
  }

  const GridTarget& target_;
  analysis::Facts facts_;
  bool in_function_ = false;

  // Of the open task.
  std::size_t task_ = 0;
  bool alone_ = false;
  analysis::LockstepPlan plan_;
  std::set<std::int64_t> unshared_;
  std::optional<Totals> totals_;
  std::optional<Tiles> tiles_;
  std::optional<Bins> bins_;
  std::set<Value> true_hints_;
  int open_tests_ = 0;
  bool is_off_tile_ = false;  // A hint has turned out false.
};

}  // namespace

std::vector<GridTask> map_to_grid(Kernel& kernel, const GridTarget& target) {
  Mapper mapper(kernel, target);
  kernel = mapper.run();
  return std::move(mapper.shapes);
}

}  // namespace ly::passes
