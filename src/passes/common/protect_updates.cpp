#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "analysis/lockstep.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"
#include "support/error.h"

namespace ly::passes {
namespace {

using namespace ir;

bool is_indivisible(const Inst& inst) { return (inst.flags & Indivisible) != 0; }

/// The load of an update, and the instructions before its store that depend on it. Empty if the new
/// value is not made of the element alone, as that of `A[i] @= B` is not.
Values steps_before(const Kernel& k, const Block& block, std::size_t position) {
  const Inst& store = k[block.body[position]];
  const auto before = std::span(block.body).first(position);
  const auto load = std::find_if(before.rbegin(), before.rend(), [&](Value v) {
    return is_array_access(k[v]) && is_indivisible(k[v]) && k[v].imm == store.imm &&
           std::ranges::equal(ElementAccess{k[v]}.indices(), ElementAccess{store}.indices());
  });
  if (load == before.rend() || k[*load].op != Op::load) return {};
  Values steps = {*load};
  std::set<Value> changing = {*load};
  for (const Value v : std::span(load.base(), before.end())) {
    bool depends = false;
    for_each_use(k, Block{{}, {v}, {}}, [&](Value used) { depends |= changing.contains(used); });
    if (!depends) continue;
    if (has(k[v].op, Writes)) return {};
    steps.push_back(v);
    changing.insert(v);
    changing.insert(k[v].results.begin(), k[v].results.end());
  }
  return steps;
}

class Finder {
 public:
  Finder(Kernel& kernel, bool on_cpu) : k_(kernel), facts_(kernel), on_cpu_(on_cpu) {
    for (const Function& function : kernel.functions) search(function.body, {});
    walk(kernel, kernel.body, [&](Value v, const Inst& inst) {
      if (inst.op != Op::parallel || (on_cpu && inst.imm == 1)) return;
      plan_.reset();
      search(inst.body(), v);
    });
  }

  std::map<Value, Values> contested;  ///< The steps of each, by its store.

  bool is_used_once(Value v) const { return facts_.uses[v] == 1; }

 private:
  bool is_contended(Value store, Value loop) {
    if (!loop) return true;
    if (!plan_) {
      analysis::LoopSummary summary(facts_, loop);
      plan_ = analysis::plan_lockstep(summary);
    }
    return !plan_->uncontended.contains(store) || !(on_cpu_ || plan_->tests.empty());
  }

  void search(const Block& block, Value loop) {
    for (std::size_t position = 0; position < block.body.size(); ++position) {
      const Value v = block.body[position];
      for (const Block& region : k_[v].regions) search(region, loop);
      if (k_[v].op != Op::store || !is_indivisible(k_[v]) || !is_contended(v, loop)) continue;
      if (Values steps = steps_before(k_, block, position); !steps.empty()) {
        contested[v] = std::move(steps);
      } else if (on_cpu_ && loop) {
        k_[loop].imm = 1;
      } else {
        throw Error(ErrorKind::compilation,
                    strf("another thread may update this element of '{}' at the same time, and "
                         "this operator has no atomic form; if none does, write a plain assignment "
                         "such as 'a = a @ b', and otherwise put ti.loop_config(serialize=True) "
                         "before the loop",
                         k_.array_of(k_[v]).name),
                    k_.where(k_[v]));
      }
    }
  }

  Kernel& k_;
  analysis::Facts facts_;
  bool on_cpu_;
  std::optional<analysis::LockstepPlan> plan_;
};

class Protector : public Rewriter {
 public:
  Protector(const Kernel& kernel, const Finder& found) : Rewriter(kernel), found_(found) {}

 private:
  /// A product has an atomic of its own, which can become a reduction.
  bool multiply(Inst store, Value stored, Value load) {
    const Inst& product = old[stored];
    if (product.op != Op::mul || !found_.is_used_once(load) ||
        std::ranges::count(product.args, load) == 0) {
      return false;
    }
    store.op = Op::atomic;
    store.type = product.type;
    store.flags = product.flags;
    store.combine = Combine::mul;
    ElementAccess{store}.value() = map(Binary{product}.other(load));
    b.emit(std::move(store));
    return true;
  }

  Value bits_of(Value v) {
    const Scalar type = b.type(v).scalar;
    return is_float(type) ? b.bitcast(integer_type(bit_width(type), false), v) : v;
  }

  Value swap(const Inst& store, Value expected, Value desired) {
    Values args = map(ElementAccess{store}.indices());
    args.insert(args.end(), {expected, desired});
    return b.emit({.op = Op::atomic_swap,
                   .type = b.type(expected),
                   .in_bounds = store.in_bounds,
                   .imm = store.imm,
                   .args = args});
  }

  /// So has `select(bits(x) == expected, desired, x)`, if the steps are no more than that.
  bool swap_once(const Inst& store, std::span<const Value> steps) {
    const Value load = steps[0];
    const Scalar type = old.type(load).scalar;
    if (steps.size() != (is_float(type) ? 4 : 3) || steps.back() != ElementAccess{store}.value() ||
        (is_float(type) && old[steps[1]].op != Op::bitcast)) {
      return false;
    }
    const Inst& choice = old[steps.back()];
    const Value test = steps[steps.size() - 2];
    if (choice.op != Op::select || old[test].op != Op::eq) return false;
    const Value expected = Binary{old[test]}.other(steps[steps.size() - 3]);
    const Value desired = Select{choice}.if_true();
    if (Select{choice}.condition() != test || Select{choice}.if_false() != load || !expected ||
        std::ranges::count(steps, expected) != 0 || std::ranges::count(steps, desired) != 0) {
      return false;
    }
    const Value wanted = is_float(type) ? b.bitcast(type, map(expected)) : map(expected);
    bind(load, swap(store, wanted, map(desired)));
    for (const Value v : steps.subspan(1)) visit(v);
    return true;
  }

  /// Later code sees the value that was replaced, and what the steps made of that.
  void swap_until_stored(const Inst& store, std::span<const Value> steps) {
    Values defined;
    for (const Value v : steps) {
      if (old[v].type.scalar != Scalar::none) defined.push_back(v);
      defined.insert(defined.end(), old[v].results.begin(), old[v].results.end());
    }
    const Values initial = map(defined);
    const Value expected = b.open(b.types(initial))[0];
    bind(steps[0], expected);
    for (const Value v : steps.subspan(1)) visit(v);
    const Value seen = swap(store, expected, map(ElementAccess{store}.value()));
    Values yields = map(defined);
    yields[0] = seen;
    yields.insert(yields.begin(), b.ne(bits_of(seen), bits_of(expected)));
    bind(defined, b.while_(initial, b.close(yields)));
  }

  void rewrite(Value v) override {
    const auto update = found_.contested.find(v);
    if (update == found_.contested.end()) return copy(v);
    const Values& steps = update->second;
    if (!multiply(mapped(v), ElementAccess{old[v]}.value(), steps[0]) && !swap_once(old[v], steps))
      swap_until_stored(old[v], steps);
  }

  const Finder& found_;
};

}  // namespace

void ignore_indivisibility(Kernel& kernel) {
  for (Inst& inst : kernel.insts) inst.flags &= ~Indivisible;
}

void protect_updates(Kernel& kernel, bool on_cpu) {
  if (std::ranges::none_of(kernel.insts, is_indivisible)) return;
  const Finder found(kernel, on_cpu);
  if (!found.contested.empty()) kernel = Protector(kernel, found).run();
  ignore_indivisibility(kernel);
  remove_dead_code(kernel);
}

}  // namespace ly::passes
