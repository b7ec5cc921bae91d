#include <algorithm>
#include <map>
#include <set>

#include "analysis/effects.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr std::size_t kFactsPerArray = 48;  // Keeps the pass linear.

class Forwarder : public Rewriter {
 public:
  explicit Forwarder(const Kernel& kernel) : Rewriter(kernel) {}

  Kernel run_and_sweep() {
    Kernel result = run();
    const auto sweep = [&](Block& block) {
      std::erase_if(block.body, [&](Value v) { return overwritten_.contains(v); });
    };
    if (overwritten_.empty()) return result;
    sweep(result.body);
    for (Function& function : result.functions) sweep(function.body);
    for (Inst& inst : result.insts) std::ranges::for_each(inst.regions, sweep);
    return result;
  }

 private:
  /// An element's known value.
  struct Fact {
    Values indices;
    Value value;
    std::size_t depth = 0;
    Value unread_store;  // The store that put it there, while nothing may have read it.
  };

  std::pair<Value, std::int64_t> base_and_offset(Value index) const {
    if (const auto constant = out.integer(index)) return {Value{}, *constant};
    const Inst& inst = out[index];
    const auto offset = inst.op == Op::add ? out.integer(Binary{inst}.rhs()) : std::nullopt;
    return offset ? std::pair{Binary{inst}.lhs(), *offset} : std::pair{index, std::int64_t{0}};
  }

  bool may_coincide(const Values& first, const Values& second) const {
    return std::ranges::equal(first, second, [&](Value x, Value y) {
      const auto [x_base, x_offset] = base_and_offset(x);
      const auto [y_base, y_offset] = base_and_offset(y);
      return x_base != y_base || x_offset == y_offset;
    });
  }

  void remember(std::vector<Fact>& facts, Fact fact) {
    if (facts.size() == kFactsPerArray) facts.erase(facts.begin());
    fact.depth = b.depth();
    facts.push_back(std::move(fact));
  }

  void access(Value v) {
    Inst inst = mapped(v);
    const Op op = inst.op;
    std::vector<Fact>& facts = facts_[inst.imm];
    const Value stored = op == Op::load ? Value{} : ElementAccess{inst}.value();
    const Values indices = to_values(ElementAccess{inst}.indices());
    const auto same = std::ranges::find(facts, indices, &Fact::indices);
    // Such an update may have to be tried again, with other values.
    const bool is_indivisible = (inst.flags & Indivisible) != 0;
    if (same != facts.end() && op == Op::load && !is_indivisible) {
      bind(v, same->value);
      return;
    }
    if (same != facts.end() && op == Op::store && same->depth == b.depth() && same->unread_store) {
      overwritten_.insert(same->unread_store);
    }
    const Value made = b.emit(std::move(inst));
    bind(v, made);
    const auto reached = [&](const Fact& fact) { return may_coincide(fact.indices, indices); };
    if (op == Op::load) {
      for (Fact& fact : facts) {
        if (reached(fact)) fact.unread_store = {};
      }
      remember(facts, {.indices = indices, .value = made, .unread_store = {}});
      return;
    }
    std::erase_if(facts, reached);
    // It may take or release a lock, behind which other threads use any array.
    if (is_indivisible && is_integer(old.array_of(old[v]).element)) return facts_.clear();
    if (op == Op::store && !is_indivisible && !may_be_dropped(old, old[v])) {
      remember(facts, {.indices = indices, .value = stored, .unread_store = made});
    }
  }

  Values rewrite_body(const Block& block) override {
    Values yields = Rewriter::rewrite_body(block);
    for (auto& entry : facts_) {
      std::erase_if(entry.second, [&](const Fact& fact) { return fact.depth >= b.depth(); });
    }
    return yields;
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    const Array* array = is_array_access(inst) ? &old.array_of(inst) : nullptr;
    // Activity depends on stores to other arrays, and changes what those hold.
    const bool is_special =
        array != nullptr && (array->role != Role::data || inst.op == Op::atomic_swap);
    if (array != nullptr && !is_special && array->alias_group < 0 && array->bits.empty()) {
      access(v);
      return;
    }
    const bool opaque = is_special || inst.op == Op::call || has(inst.op, Convergent) ||
                        (!inst.regions.empty() && inst.op != Op::if_);
    if (opaque) facts_.clear();
    copy(v);
    if (opaque) facts_.clear();
  }

  std::map<std::int64_t, std::vector<Fact>> facts_;  // By array.
  std::set<Value> overwritten_;
};

}  // namespace

void forward_memory(Kernel& kernel) { kernel = Forwarder(kernel).run_and_sweep(); }

}  // namespace ly::passes
