#include "distribute/flow.h"

#include <algorithm>

namespace ly::distribute {

using ir::Op;
using ir::Value;

Flow::Flow(const Outline& outline)
    : outline_(outline),
      kernel_(outline.kernel),
      inputs_(kernel_.insts.size()),
      loops_(kernel_.insts.size()) {
  for (Node node = 0; node < size(); ++node) loops_[node] = outline.loop_of(value_of(node));
  for (const Value v : outline.order) {
    if (!outline.is_in_function(v)) connect(v);
  }
}

Flow::Node Flow::iteration_of(Value loop) const {
  const ir::Values& indices = kernel_[loop].body().params;
  return indices.empty() ? loop.id : indices[0].id;
}

Value Flow::value_of(Node node) const {
  return node < kernel_.insts.size() ? Value{static_cast<std::uint32_t>(node)} : Value{};
}

Flow::Node Flow::add_state(Value loop) {
  inputs_.emplace_back();
  loops_.push_back(loop);
  return size() - 1;
}

void Flow::connect(Value v) {
  const ir::Inst& inst = kernel_[v];
  const auto needs = [&](Node user, Node input) { inputs_[user].push_back(input); };
  for (const Value arg : inst.args) needs(v.id, arg.id);
  if (const Value parent = outline_.parent(v)) needs(v.id, iteration_of(parent));
  for (std::size_t k = 0; k < inst.results.size(); ++k) {
    needs(inst.results[k].id, v.id);
    for (const ir::Block& arm : inst.regions) needs(inst.results[k].id, arm.yields[k].id);
  }
  if (ir::is_loop(inst.op)) {
    for (const Value index : inst.body().params) needs(index.id, v.id);
  }
  if (inst.op == Op::break_) needs(outline_.target_of(v).id, v.id);
  if (inst.op == Op::continue_) needs(iteration_of(outline_.target_of(v)), v.id);

  if (inst.op == Op::get || inst.op == Op::set || inst.op == Op::update) {
    const auto [variable, is_new] = variables_.try_emplace(outline_.store_number(v));
    if (is_new) variable->second = add_state(outline_.store_of(v).home);
    if (inst.op != Op::set) needs(v.id, variable->second);
    if (inst.op != Op::get) needs(variable->second, v.id);
  }
  // A number depends on all earlier draws in the same iteration of the parallel loop.
  if (does(v, [](const ir::Inst& each) { return each.op == Op::random; })) {
    const Value nest = outline_.nest_of(v);
    const Value loop = kernel_[nest].op == Op::parallel ? nest : Value{};
    const auto [stream, is_new] = streams_.try_emplace(loop);
    if (is_new) stream->second = add_state(loop);
    needs(v.id, stream->second);
    needs(stream->second, v.id);
  }
}

bool Flow::does(Value v, bool (*test)(const ir::Inst&)) const {
  if (kernel_[v].op != Op::call) return test(kernel_[v]);
  return std::ranges::any_of(outline_.reached_from(v),
                             [&](Value each) { return test(kernel_[each]); });
}

bool Flow::has_effect(Value v) const {
  return kernel_[v].op == Op::return_ || does(v, [](const ir::Inst& inst) {
           const bool is_of_array = ir::info(inst.op).immediate == ir::Immediate::array;
           return ir::has(inst.op, ir::Convergent) || (is_of_array && ir::has(inst.op, ir::Writes));
         });
}

bool Flow::reports(Value v) const {
  return does(v, [](const ir::Inst& inst) { return inst.op == Op::print || inst.op == Op::fail; });
}

std::vector<bool> Flow::needed_by(const ir::Values& roots, bool follows_totals) const {
  std::vector<bool> is_needed(size());
  std::vector<Node> pending;
  for (const Value root : roots) pending.push_back(root.id);
  while (!pending.empty()) {
    const Node node = pending.back();
    pending.pop_back();
    if (is_needed[node]) continue;
    is_needed[node] = true;
    const bool skips_state = !follows_totals && kernel_[value_of(node)].op == Op::update;
    for (const Node input : inputs_[node]) {
      if (!skips_state || value_of(input)) pending.push_back(input);
    }
  }
  return is_needed;
}

}  // namespace ly::distribute
