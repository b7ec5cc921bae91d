#include "distribute/agreement.h"

#include <algorithm>
#include <vector>

#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;
using Kind = Distribution::OwnLoop::Kind;

bool is_own_affair(const Outline& outline, Value v) {
  const std::optional<Kind> kind = outline.kind_of(v);
  return kind && kind != Kind::over_particles;
}

/// The values that `roots` need. A total is the same everywhere, whatever its terms were.
ir::Values follow(std::vector<Flow::Node> pending, const Outline& outline, const Demands& demands) {
  const Flow& flow = demands.flow();
  std::vector<bool> is_seen(flow.size());
  ir::Values found;
  while (!pending.empty()) {
    const Flow::Node node = pending.back();
    pending.pop_back();
    if (is_seen[node]) continue;
    is_seen[node] = true;
    const Value v = flow.value_of(node);
    if (v && outline.is_own_loop(v) && is_own_affair(outline, outline.kernel[v].body().params[0])) {
      continue;
    }
    if (v) found.push_back(v);
    for (const Flow::Node input : flow.inputs(node)) {
      if (!demands.totals().terms.contains(flow.value_of(input))) pending.push_back(input);
    }
  }
  return found;
}

bool is_of_one(const Demands& demands, Value v) {
  const Demand& demand = demands.of(v);
  const auto is_known = [](const Coordinate& coordinate) { return coordinate.index.has_value(); };
  return demand.owners.size() == 1 &&
         std::ranges::all_of(demands.owner(*demand.owners.begin()), is_known);
}

/// It leaves out the numbers of values, slots and arrays, which code elsewhere shifts.
std::uint64_t hash_of(const ir::Kernel& kernel, const ir::Inst& inst, ir::ValueSpan operands) {
  std::uint64_t hash = ly_mix(static_cast<std::uint64_t>(inst.op) + 1);
  for (std::size_t k = 0; k < operands.size(); ++k) {
    const ir::Inst& operand = kernel[operands[k]];
    if (operand.op != Op::constant) continue;
    hash = ly_mix(ly_mix(hash + k) ^ static_cast<std::uint64_t>(operand.imm));
  }
  return hash;
}

}  // namespace

Agreement find_agreement(const Outline& outline, const Demands& demands) {
  Agreement agreement;
  if (outline.is_wholly_by_hand()) return agreement;
  const ir::Kernel& kernel = outline.kernel;
  const Flow& flow = demands.flow();
  std::vector<Flow::Node> all;
  std::vector<Flow::Node> placing;
  const auto add_control = [&](Value v) {
    if (const Value parent = outline.parent(v)) placing.push_back(flow.iteration_of(parent));
  };
  const auto writes_cells = [&](Value v) {
    return outline.is_distributed(v) && ir::has(kernel[v].op, ir::Writes);
  };

  bool shares_work = false;
  for (const Value v : outline.order) {
    if (outline.is_in_function(v)) continue;
    const bool is_term = demands.totals().terms.contains(v);
    if (!is_term && !writes_cells(v)) continue;
    if (!is_term && is_own_affair(outline, v)) continue;
    const ir::Values indices = indices_of(kernel[v]);
    for (const Value index : indices) placing.push_back(index.id);
    agreement.lines[kernel.where(kernel[v]).line] += hash_of(kernel, kernel[v], indices);
    if (is_own_affair(outline, v)) continue;
    shares_work = true;
    add_control(v);
    all.push_back(v.id);
  }
  for (const Value v : outline.order) {
    if (shares_work && kernel[v].op == Op::return_ && !outline.is_in_function(v)) add_control(v);
  }

  for (const Value v : follow(placing, outline, demands)) {
    const ir::Inst& inst = kernel[v];
    if (inst.op == Op::arg) agreement.placing_slots.insert(static_cast<int>(inst.imm));
    if (inst.op == Op::load) agreement.placing_arrays.insert(inst.imm);
    if (ir::has(inst.op, ir::Floating) || inst.op == Op::param || inst.op == Op::result) continue;
    agreement.lines[kernel.where(inst).line] += hash_of(kernel, inst, inst.args);
  }
  all.insert(all.end(), placing.begin(), placing.end());
  for (const Value v : follow(all, outline, demands)) {
    const ir::Inst& inst = kernel[v];
    if (inst.op == Op::arg) agreement.slots.insert(static_cast<int>(inst.imm));
    if (inst.op == Op::load && !outline.is_distributed(v)) agreement.arrays.insert(inst.imm);
    if (inst.op == Op::random && !outline.kind_of(v)) agreement.has_seed |= !is_of_one(demands, v);
  }
  return agreement;
}

}  // namespace ly::distribute
