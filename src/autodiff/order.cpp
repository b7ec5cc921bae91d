#include "autodiff/order.h"

#include <algorithm>
#include <set>
#include <utility>

#include "autodiff/activity.h"
#include "autodiff/hazards.h"
#include "autodiff/serial_loops.h"
#include "ir/views.h"
#include "support/format.h"

namespace ly::autodiff {
namespace {

using namespace ir;

class Orderer : public SerialRewriter {
 public:
  Orderer(const Kernel& kernel, const Problem& problem)
      : SerialRewriter(kernel),
        problem_(problem),
        active_(kernel, problem),
        hazards_(active_),
        uses_(analysis::count_uses(kernel)) {
    walk(old, old.body, [&](Value v, const Inst& inst) {
      if (inst.op == Op::atomic && active_.companion_of(inst) != nullptr && needs_old_value(v)) {
        opened_.insert(v);
      }
    });
  }

  Ordering ordering;

 private:
  /// Whether the winner of a maximum or a minimum can be told from what the kernel leaves.
  bool leaves_winner(Value update) const {
    const Values writers = hazards_.writers_of(old[update].imm);
    bool leaves = std::ranges::all_of(writers, [&](Value write) {
      return old[write].combine == old[update].combine || !active_.may_follow(update, write);
    });
    walk(old, old.body, [&](Value read, const Inst& inst) {
      if (inst.op != Op::load || !active_.effects.may_alias(inst.imm, old[update].imm)) return;
      leaves &= !active_.may_follow(update, read) ||
                std::ranges::none_of(writers, [&](Value w) { return active_.may_follow(read, w); });
    });
    return leaves;
  }

  bool needs_old_value(Value update) const {
    const Inst& inst = old[update];
    return active_(update) || (is_extremum(inst.combine) && !leaves_winner(update)) ||
           (inst.combine == Combine::mul && active_(ElementAccess{inst}.value()));
  }

  /// Whether iterations see what others have made of a variable, or change it in several ways.
  bool variables_need_order(Value loop) const {
    std::map<Value, std::set<Combine>> changes;
    std::set<Value> seen;
    walk(old, old[loop].body(), [&](Value v, const Inst& inst) {
      if (!is_variable_access(inst)) return;
      const Value variable = VariableAccess{inst}.variable();
      if (active_.positions.is_inside(variable, loop)) return;
      if (inst.op != Op::get) changes[variable].insert(inst.combine);
      const bool scales = inst.combine == Combine::mul && active_(VariableAccess{inst}.value());
      if (inst.op == Op::get || uses_[v] != 0 || scales) seen.insert(variable);
    });
    return std::ranges::any_of(changes, [&](const auto& entry) {
      const bool last_wins = problem_.on_cpu && entry.second.contains(Combine::none);
      return seen.contains(entry.first) ||
             (active_(entry.first) && (entry.second.size() > 1 || last_wins));
    });
  }

  /// An access whose element other iterations may write, and for which `matters` holds.
  template <class Matters>
  Value find_race(Value loop, const Matters& matters) {
    Value found;
    walk(old, old[loop].body(), [&](Value v, const Inst& inst) {
      if (found || !is_array_access(inst) || !matters(v, inst)) return;
      for (const Value write : hazards_.writers_of(inst.imm)) {
        if (old[write].op == Op::call || !active_.positions.is_inside(write, loop)) continue;
        if (hazards_.dependence(loop, v, write).kind == analysis::Dependence::Kind::possible) {
          found = v;
          return;
        }
      }
    });
    return found;
  }

  // A plain race has no meaning on a GPU. On a CPU it has that of running in order.
  bool needs_order(Value loop) {
    const auto is_update = [&](Value v, const Inst& inst) {
      return opened_.contains(v) || ((inst.flags & Indivisible) != 0 && active_(v));
    };
    const auto takes_a_slot = [&](Value v, const Inst& inst) {
      return problem_.must_repeat && has(inst.op, Writes) && uses_[v] != 0;
    };
    const auto is_plain = [&](Value v, const Inst& inst) {
      const bool has_gradient =
          inst.op == Op::load ? active_(v) : active_.companion_of(inst) != nullptr;
      return problem_.on_cpu && inst.op != Op::atomic && (has_gradient || problem_.must_repeat);
    };
    const bool shares_variable = variables_need_order(loop);
    const Value update = find_race(loop, is_update);
    const Value slot = find_race(loop, takes_a_slot);
    if (!visits_active_cells(old, old[loop])) {
      return shares_variable || update || slot || find_race(loop, is_plain);
    }
    if (update) {
      active_.refuse(old[update],
                     "the gradient depends on the order in which a loop over a sparse field "
                     "updates this element; loop over a range, and test ti.is_active");
    }
    if (slot) {
      ordering.unrepeatable = {
          strf("the tape is past its memory budget, and cannot run '{}' again: this line takes "
               "places in an order that changes from run to run; raise the memory_budget",
               old.name),
          old.where(old[slot])};
    }
    return false;
  }

  void open_update(Value v) {
    const Inst update = mapped(v);
    const ElementAccess access{update};
    Inst step{.op = Op::load,
              .type = update.type,
              .flags = Indivisible,
              .imm = update.imm,
              .args = to_values(access.indices())};
    bind(v, b.emit(step));
    step.op = Op::store;
    step.type = {};
    step.args.push_back(b.emit(
        {.op = op_of(update.combine), .type = update.type, .args = {map(v), access.value()}}));
    b.emit(std::move(step));
  }

  void test_each_cell(Value v) {
    const CountedLoop cells{old[v]};
    Inst loop = mapped(v);
    open_like(old[v].body());
    Values cell(cells.axes());
    for (std::size_t n = 0; n < cells.axes(); ++n) {
      const auto axis = *old.integer(ActiveEnd{old[cells.end(n)]}.axis());
      cell[static_cast<std::size_t>(axis)] = map(cells.index(n));
    }
    const Value presence = b.load(static_cast<int>(old[cells.end(0)].imm), std::move(cell));
    b.when(b.ne(presence, b.i32(0)), [&] { rewrite_body(old[v].body()); });
    loop.regions.push_back(b.close());
    b.emit(std::move(loop));
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (opened_.contains(v)) {
      open_update(v);
    } else if (inst.op == Op::parallel && needs_order(v)) {
      ordering.changes_kernel = true;
      run_in_order(inst);
    } else if (visits_active_cells(old, inst) &&
               hazards_.may_activate_after(v, old.array_of(old[CountedLoop{inst}.end(0)]))) {
      test_each_cell(v);
    } else {
      copy(v);
    }
  }

  const Problem& problem_;
  Activity active_;
  Hazards hazards_;
  ValueMap<std::uint32_t> uses_;
  std::set<Value> opened_;
};

}  // namespace

Ordering put_in_order(Kernel& kernel, const Problem& problem) {
  Orderer orderer(kernel, problem);
  kernel = orderer.run();
  return std::move(orderer.ordering);
}

}  // namespace ly::autodiff
