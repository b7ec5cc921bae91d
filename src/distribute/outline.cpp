#include "distribute/outline.h"

#include <algorithm>
#include <iterator>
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
    has_cut_ |= field.particles >= 0;
  }
  for (const auto& [index, loop] : distribution.own_loops) has_cut_ |= loop.axis.is_cut();
  for (const Value v : order) {
    if (item_of(v) < 0) continue;
    Item& item = items[std::size_t(item_of(v))];
    std::ranges::copy(reached_from(v), std::back_inserter(item.reached));
    item.exits |= leaves_item(v);
  }
}

bool Outline::is_seen_through(Value v) const {
  bool has_loop = false;
  if (kernel[v].op != Op::scope) return false;
  ir::walk(kernel, kernel[v].body(),
           [&](Value, const ir::Inst& inst) { has_loop |= ir::is_loop(inst.op); });
  return has_loop;
}

void Outline::scan(const ir::Block& block, Facts around) {
  if (!around.own_loop && around.parent && is_own_loop(around.parent)) {
    around.own_loop = around.parent;
  }
  const bool is_top = around.item < 0 && !around.is_in_function;
  for (const Value param : block.params) facts_[param] = around;
  for (const Value v : block.body) {
    around.position = order.size();
    if (is_top) {
      around.item = is_seen_through(v) ? -1 : static_cast<int>(items.size());
      if (around.item >= 0) items.push_back({v, {}});
    }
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
    const bool is_whole = indexed_at_run_time.contains(reached->first);
    if (!is_whole) {
      for (const Value index : reached->second) position.push_back(kernel[index].imm);
    }
    const auto [entry, is_new] =
        numbers.try_emplace({reached->first, position}, static_cast<int>(stores.size()));
    if (is_new) stores.push_back({{}, {}, reached->first.first ? loop_of(v) : Value{}, is_whole});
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

bool Outline::holds_items(const ir::Block& block) const {
  if (block.body.empty() || is_in_function(block.body[0])) return false;
  return parent(block.body[0]) && item_of(parent(block.body[0])) < 0;
}

bool Outline::leaves_item(Value v) const {
  if (is_in_function(v)) return false;
  return kernel[v].op == Op::return_ || (kernel[v].op == Op::break_ && item_of(target_of(v)) < 0);
}

ir::Values Outline::reached_from(Value v) const {
  ir::Values reached = {v};
  std::set<std::int64_t> seen;
  for (std::size_t next = 0; next < reached.size(); ++next) {
    const ir::Inst& inst = kernel[reached[next]];
    if (inst.op != Op::call || !seen.insert(inst.imm).second) continue;
    ir::walk(kernel, kernel.functions[static_cast<std::size_t>(inst.imm)].body,
             [&](Value each, const ir::Inst&) { reached.push_back(each); });
  }
  return reached;
}

bool Outline::share_an_item(Value a, Value b) const {
  if (!is_in_function(a) && !is_in_function(b)) return item_of(a) == item_of(b);
  return std::ranges::any_of(items, [&](const Item& item) {
    return std::ranges::count(item.reached, a) != 0 && std::ranges::count(item.reached, b) != 0;
  });
}

const Distribution::Field* Outline::any_field_of(Value v) const {
  if (!ir::is_array_access(kernel[v])) return nullptr;
  const auto found = distribution.fields.find(kernel[v].imm);
  return found == distribution.fields.end() ? nullptr : &found->second;
}

const Distribution::Field* Outline::field_of(Value v) const {
  const Distribution::Field* field = any_field_of(v);
  return field != nullptr && field->particles < 0 ? field : nullptr;
}

const Distribution::Field* Outline::attribute_of(Value v) const {
  const Distribution::Field* field = any_field_of(v);
  return field != nullptr && field->particles >= 0 ? field : nullptr;
}

bool Outline::is_placed_by_hand(Value v) const {
  return is_wholly_by_hand() || own_loop_of(v) || is_in_function(v);
}

bool Outline::is_own_loop(Value v) const {
  if (!ir::is_counted_loop(kernel[v])) return false;
  const ir::Values& indices = kernel[v].body().params;
  return !indices.empty() && distribution.own_loops.contains(indices[0]);
}

std::optional<Distribution::OwnLoop::Kind> Outline::kind_of(Value v) const {
  if (!own_loop_of(v)) return std::nullopt;
  return distribution.own_loops.at(kernel[own_loop_of(v)].body().params[0]).kind;
}

Value Outline::own_index(Value v, const Subdomain::Axis& axis, std::int64_t slack) const {
  for (Value loop = loop_of(v); loop; loop = loop_of(loop)) {
    for (const Value index : kernel[loop].body().params) {
      const auto own = distribution.own_loops.find(index);
      if (own != distribution.own_loops.end() && own->second.axis.is_cut_like(axis, slack))
        return index;
    }
  }
  return {};
}

void Outline::refuse(Value v, const std::string& reason) const {
  throw Error(ErrorKind::compilation, reason, kernel.where(kernel[v]));
}

bool Outline::is_over_field(Value loop) const {
  if (!ir::is_loop(kernel[loop].op)) return false;
  return std::ranges::any_of(kernel[loop].body().params, [&](Value index) {
    const auto found = distribution.own_loops.find(index);
    return found != distribution.own_loops.end() &&
           found->second.kind == Distribution::OwnLoop::Kind::over_field;
  });
}

}  // namespace ly::distribute
