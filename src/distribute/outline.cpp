#include "distribute/outline.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;

/// A variable, or else the number of an array.
using Object = std::pair<Value, std::int64_t>;

std::optional<std::pair<Object, ir::Values>> reached_by(const ir::Kernel& kernel,
                                                        const ir::Inst& inst) {
  if (ir::is_variable_access(inst)) {
    const ir::VariableAccess access{inst};
    return {{{access.variable(), 0}, {access.index()}}};
  }
  if (ir::info(inst.op).immediate != ir::Immediate::array) return std::nullopt;
  const auto rank = std::ssize(kernel.array_of(inst).axes);
  return {{{Value{}, inst.imm}, {inst.args.begin(), inst.args.begin() + rank}}};
}

}  // namespace

Outline::Outline(const ir::Kernel& kernel, const Distribution& distribution)
    : kernel(kernel), distribution(distribution), facts_(kernel) {
  scan(kernel.body, {});
  for (const ir::Function& function : kernel.functions) {
    scan(function.body, {.parent = {}, .loop = {}, .is_in_function = true});
  }
  find_stores();
  for (const auto& [array, field] : distribution.fields) {
    has_cut_ |= std::ranges::any_of(field.subdomain.axes, &Subdomain::Axis::is_cut);
  }
}

void Outline::scan(const ir::Block& block, Facts around) {
  for (const Value param : block.params) {
    around.is_in_own_loop |= distribution.own_loops.contains(param);
  }
  for (const Value param : block.params) facts_[param] = around;
  for (const Value v : block.body) {
    around.position = order.size();
    facts_[v] = around;
    order.push_back(v);
    Facts inside = around;
    inside.parent = v;
    for (const Value result : kernel[v].results) facts_[result] = inside;
    if (ir::is_loop(kernel[v].op)) inside.loop = v;
    for (const ir::Block& region : kernel[v].regions) scan(region, inside);
  }
}

void Outline::find_stores() {
  std::set<Object> indexed_at_run_time;
  for (const Value v : order) {
    const auto reached = reached_by(kernel, kernel[v]);
    const auto is_constant = [&](Value index) { return kernel.integer(index).has_value(); };
    if (reached && !std::ranges::all_of(reached->second, is_constant)) {
      indexed_at_run_time.insert(reached->first);
    }
  }
  std::map<std::pair<Object, std::vector<std::int64_t>>, int> numbers;
  for (const Value v : order) {
    const auto reached = reached_by(kernel, kernel[v]);
    if (!reached) continue;
    std::vector<std::int64_t> position;
    if (!indexed_at_run_time.contains(reached->first)) {
      for (const Value index : reached->second) position.push_back(kernel[index].imm);
    }
    const auto [entry, is_new] =
        numbers.try_emplace({reached->first, position}, static_cast<int>(stores.size()));
    if (is_new) stores.push_back({{}, {}, reached->first.first ? loop_of(v) : Value{}});
    facts_[v].store = entry->second;
    Store& store = stores[std::size_t(entry->second)];
    store.accesses.push_back(v);
    if (ir::has(kernel[v].op, ir::Writes)) store.writes.push_back(v);
    store.home = common_loop(store.home, loop_of(v));
  }
}

Value Outline::nest_of(Value v) const {
  while (loop_of(v)) v = loop_of(v);
  return v;
}

bool Outline::is_within(Value inner, Value outer) const {
  while (inner && inner != outer) inner = loop_of(inner);
  return inner == outer;
}

Value Outline::common_loop(Value a, Value b) const {
  while (!is_within(b, a)) a = loop_of(a);
  return a;
}

Value Outline::target_of(Value exit) const {
  if (kernel[exit].op == Op::continue_) return loop_of(exit);
  for (Value outer = parent(exit);; outer = parent(outer)) {
    LY_ASSERT(outer);
    const ir::Inst& construct = kernel[outer];
    const bool is_labelled = construct.op != Op::if_ && construct.op != Op::parallel;
    if (is_labelled && construct.imm == kernel[exit].imm) return outer;
  }
}

const Distribution::Field* Outline::field_of(Value v) const {
  if (ir::info(kernel[v].op).immediate != ir::Immediate::array) return nullptr;
  const auto found = distribution.fields.find(kernel[v].imm);
  return found == distribution.fields.end() ? nullptr : &found->second;
}

bool Outline::is_placed_by_hand(Value v) const {
  return is_wholly_by_hand() || facts_[v].is_in_own_loop || is_in_function(v);
}

bool Outline::is_over_field(Value loop) const {
  if (!ir::is_loop(kernel[loop].op)) return false;
  return std::ranges::any_of(kernel[loop].body().params, [&](Value index) {
    const auto found = distribution.own_loops.find(index);
    return found != distribution.own_loops.end() &&
           found->second == Distribution::OwnLoop::over_field;
  });
}

}  // namespace ly::distribute
