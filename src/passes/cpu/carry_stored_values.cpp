#include <algorithm>
#include <map>

#include "analysis/loop_summary.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/emit/polynomial_value.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Polynomial;
using analysis::Site;

/// A load of the element that `store` wrote on the iteration before.
struct Link {
  Value load;
  Value store;
  std::vector<Polynomial> indices;  ///< The load's.
};

using Plan = std::map<Value, std::vector<Link>>;  // By loop.

class Finder {
 public:
  Finder(analysis::Facts& facts, Value loop) : k_(facts.kernel), loop_(facts, loop) {}

  std::vector<Link> run() {
    constexpr std::size_t kMostAccesses = 128;  // Each pair is compared.
    std::vector<Link> links;
    if (loop_.accesses.size() > kMostAccesses || !loop_.through_calls.writes.empty()) return links;
    for (const Site& load : loop_.accesses) {
      if (k_[load.value].op != Op::load || !runs_on_each_iteration(load)) continue;
      const Site* store = only_writer(load);
      if (store == nullptr || k_[store->value].op != Op::store || !runs_on_each_iteration(*store) ||
          may_be_dropped(k_, k_[store->value]) || !trails(load, *store)) {
        continue;
      }
      Link& link = links.emplace_back(Link{load.value, store->value, {}});
      for (const Value index : load.indices)
        link.indices.push_back(loop_.facts.indices.polynomial(index));
    }
    return links;
  }

 private:
  bool runs_on_each_iteration(const Site& site) const {
    return std::ranges::count(k_[loop_.loop].body().body, site.value) != 0;
  }

  bool are_other_components(const Site& a, const Site& b) const {
    return !std::ranges::equal(a.indices, b.indices, [&](Value x, Value y) {
      return !k_.integer(x) || !k_.integer(y) || k_.integer(x) == k_.integer(y);
    });
  }

  const Site* only_writer(const Site& load) const {
    const Array& array = k_.array_of(k_[load.value]);
    if (array.level >= 0 || array.alias_group >= 0) return nullptr;
    const Site* found = nullptr;
    for (const Site& site : loop_.accesses) {
      if (!site.writes || k_[site.value].imm != k_[load.value].imm) continue;
      if (are_other_components(load, site)) continue;
      if (found != nullptr) return nullptr;
      found = &site;
    }
    return found;
  }

  /// Whether the load is one step behind the store, which moves and so does not meet it in an
  /// iteration.
  bool trails(const Site& load, const Site& store) const {
    const Value index = loop_.indices[0];
    bool moves = false;
    for (std::size_t axis = 0; axis < load.forms.size(); ++axis) {
      const auto& behind = load.forms[axis];
      const auto& ahead = store.forms[axis];
      if (!behind || !ahead || behind->strides != ahead->strides) return false;
      if (ahead->strides.size() != ahead->strides.count(index)) return false;
      const Polynomial step = ahead->strides.empty() ? Polynomial() : ahead->strides.at(index);
      if (behind->base + step != ahead->base) return false;
      moves |= step.constant().value_or(0) != 0;
    }
    return moves;
  }

  const Kernel& k_;
  analysis::LoopSummary loop_;
};

class Carrier : public Rewriter {
 public:
  Carrier(const Kernel& kernel, const Plan& plan) : Rewriter(kernel), plan_(plan) {}

 private:
  Value load_first(const Inst& loop, const Link& link) {
    const Inst& load = old[link.load];
    const auto at_start = [&](Value v) {
      return map(v == For{loop}.index() ? For{loop}.begin() : v);
    };
    const auto read = [&] {
      Values indices;
      for (std::size_t axis = 0; axis < link.indices.size(); ++axis) {
        const Scalar type = old.type(ElementAccess{load}.index(axis)).scalar;
        indices.push_back(b.cast(type, value_of(b, link.indices[axis], at_start)));
      }
      b.location = load.location;
      return Values{b.emit({.op = Op::load,
                            .type = load.type,
                            .in_bounds = load.in_bounds,
                            .imm = load.imm,
                            .args = indices})};
    };
    return b.if_(b.lt(map(For{loop}.begin()), map(For{loop}.end())), read,
                 [&] { return Values{b.undef(load.type)}; })[0];
  }

  void rewrite_loop(Value v, const std::vector<Link>& links) {
    const Block& body = old[v].body();
    Values args = map(old[v].args);
    for (const Link& link : links) args.push_back(load_first(old[v], link));
    b.location = old[v].location;
    std::vector<Type> types;
    for (const Value param : body.params) types.push_back(old.type(param));
    for (const Link& link : links) types.push_back(old.type(link.load));
    const Values params = b.open(types);
    bind(body.params, params);
    for (std::size_t i = 0; i < links.size(); ++i) {
      carried_[links[i].load] = params[body.params.size() + i];
    }
    Values yields = rewrite_body(body);
    for (const Link& link : links) yields.push_back(map(ElementAccess{old[link.store]}.value()));
    bind(old[v].results, b.for_(args, b.close(yields)));
  }

  void rewrite(Value v) override {
    if (const auto links = plan_.find(v); links != plan_.end()) {
      rewrite_loop(v, links->second);
    } else if (const auto value = carried_.find(v); value != carried_.end()) {
      bind(v, value->second);
    } else {
      copy(v);
    }
  }

  const Plan& plan_;
  std::map<Value, Value> carried_;
};

}  // namespace

void carry_stored_values(Kernel& kernel) {
  if (std::ranges::count(kernel.insts, Op::for_, &Inst::op) == 0) return;
  analysis::Facts facts(kernel);
  Plan plan;
  walk(kernel, kernel.body, [&](Value v, const Inst& loop) {
    if (loop.op != Op::for_ || !kernel.is_integer(For{loop}.step(), 1)) return;
    const auto is_store = [&](Value inner) { return kernel[inner].op == Op::store; };
    if (std::ranges::none_of(loop.body().body, is_store)) return;
    if (auto links = Finder(facts, v).run(); !links.empty()) plan[v] = std::move(links);
  });
  if (!plan.empty()) kernel = Carrier(kernel, plan).run();
}

}  // namespace ly::passes
