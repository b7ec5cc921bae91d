#include "autodiff/activity.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "autodiff/prepare.h"
#include "autodiff/rules.h"
#include "ir/views.h"
#include "support/error.h"

namespace ly::autodiff {

using namespace ir;

Activity::Activity(const Kernel& kernel, const Problem& problem)
    : kernel(kernel),
      positions(kernel),
      effects(kernel),
      problem_(problem),
      owners_(kernel),
      active_(kernel) {
  find_owners(kernel.body, {});
  find_active();
}

void Activity::find_owners(const Block& block, Value owner) {
  for (const Value param : block.params) owners_[param] = owner;
  for (const Value v : block.body) {
    const Inst& inst = kernel[v];
    owners_[v] = owner;
    for (const Value result : inst.results) owners_[result] = v;
    for (const Block& region : inst.regions) find_owners(region, v);
    if (inst.op == Op::set || inst.op == Op::update)
      writers_.emplace(VariableAccess{inst}.variable(), v);
  }
}

const Companion* Activity::companion_of(const Inst& inst) const {
  if (inst.op != Op::load && inst.op != Op::store && inst.op != Op::atomic) return nullptr;
  const auto found = problem_.companions.find(inst.imm);
  return found == problem_.companions.end() ? nullptr : &found->second;
}

bool Activity::reaches_derivative(const Inst& inst) const {
  return is_variable_access(inst) ? active_[VariableAccess{inst}.variable()]
                                  : companion_of(inst) != nullptr;
}

Values Activity::merged_from(Value v) const {
  const Inst& construct = kernel[owners_[v]];
  auto position = static_cast<std::size_t>(kernel[v].imm);
  if (construct.op == Op::if_) {
    return {If{construct}.then().yields[position], If{construct}.otherwise().yields[position]};
  }
  if (!is_serial_loop(construct)) return {};
  if (kernel[v].op == Op::param && construct.op == Op::for_ && position-- == 0) return {};
  return {Loop{construct}.initial()[position], Loop{construct}.next()[position]};
}

bool Activity::is_fixed_in(Value v, Value loop, int depth) const {
  if (!positions.is_inside(v, loop)) return true;
  const auto is_fixed = [&](Value arg) { return is_fixed_in(arg, loop, depth - 1); };
  return depth > 0 && has(kernel[v].op, Pure) && std::ranges::all_of(kernel[v].args, is_fixed);
}

Values Activity::writers_of(Value variable) const {
  Values writers;
  const auto [first, last] = writers_.equal_range(variable);
  for (auto entry = first; entry != last; ++entry) writers.push_back(entry->second);
  return writers;
}

Values Activity::sources_of(Value v) const {
  const Inst& inst = kernel[v];
  Values sources;
  if (inst.op == Op::var) {
    for (const Value writer : writers_of(v))
      sources.push_back(VariableAccess{kernel[writer]}.value());
  } else if (inst.op == Op::param || inst.op == Op::result) {
    const Inst& owner = kernel[owners_[v]];
    sources = owner.regions.empty() ? owner.args : merged_from(v);
  } else if (is_variable_access(inst)) {
    sources = {VariableAccess{inst}.variable()};
  } else {
    for (std::size_t k = 0; k < inst.args.size(); ++k) {
      if (has_partial(inst, k)) sources.push_back(inst.args[k]);
    }
  }
  std::erase_if(sources, [&](Value source) { return !is_float(kernel.type(source).scalar); });
  return sources;
}

void Activity::find_active() {
  const auto any_has_companion = [&](const std::set<std::int64_t>& arrays) {
    return std::ranges::any_of(arrays, [&](auto a) { return problem_.companions.contains(a); });
  };
  constexpr const char* kRecursion =
      "a derivative cannot pass through a recursive function; write it as a loop";

  Values pending;
  walk(kernel, kernel.body, [&](Value, const Inst& inst) {
    if (inst.op == Op::call && any_has_companion(effects.of_callee(inst).writes)) {
      refuse(inst, kRecursion);
    }
    if (has(inst.op, Convergent) || (is_array_access(inst) && kernel.array_of(inst).shared)) {
      refuse(inst,
             "the threads of a block work together here; supply the gradient with ti.ad.grad_for");
    }
    if (inst.op != Op::load && companion_of(inst) != nullptr)
      pending.push_back(ElementAccess{inst}.value());
  });

  // Back from what is written, and then forward over the same edges from what is read.
  ValueMap<bool> useful(kernel);
  std::vector<Values> users(kernel.insts.size());
  Values inputs;
  while (!pending.empty()) {
    const Value v = pending.back();
    pending.pop_back();
    if (std::exchange(useful[v], true)) continue;
    const Inst& maker = kernel[kernel[v].op == Op::result ? owners_[v] : v];
    if (companion_of(maker) != nullptr ||
        (maker.op == Op::call && any_has_companion(effects.of_callee(maker).reads))) {
      inputs.push_back(v);
    }
    for (const Value source : sources_of(v)) {
      users[source.id].push_back(v);
      pending.push_back(source);
    }
  }
  while (!inputs.empty()) {
    const Value v = inputs.back();
    inputs.pop_back();
    if (std::exchange(active_[v], true)) continue;
    const Inst& owner = kernel[owners_[v]];
    if (kernel[v].op == Op::result && owner.op == Op::call) refuse(owner, kRecursion);
    inputs.insert(inputs.end(), users[v.id].begin(), users[v.id].end());
  }

  // A carried value is active as a parameter if it is as a result, since the two share a slot.
  walk(kernel, kernel.body, [&](Value, const Inst& inst) {
    if (!is_serial_loop(inst)) return;
    const ValueSpan params = Loop{inst}.carried();
    for (std::size_t k = 0; k < params.size(); ++k) active_[params[k]] |= active_[inst.results[k]];
  });
}

void Activity::refuse(const Inst& inst, const std::string& reason) const {
  throw Error(ErrorKind::runtime, strf("cannot differentiate '{}': {}", kernel.name, reason),
              kernel.where(inst));
}

}  // namespace ly::autodiff
