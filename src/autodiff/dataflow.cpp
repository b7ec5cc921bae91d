#include "autodiff/dataflow.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "autodiff/autodiff.h"
#include "autodiff/rules.h"
#include "ir/views.h"
#include "support/error.h"

namespace ly::autodiff {

using namespace ir;

Dataflow::Dataflow(const Kernel& kernel)
    : kernel(kernel), positions(kernel), effects(kernel), owners_(kernel), is_shared_(kernel) {
  find_owners(kernel.body, {});
  for (const auto& [variable, writer] : writers_) {
    const Value loop = parallel_around(writer);
    is_shared_[variable] |= loop && !positions.is_inside(variable, loop);
  }
}

void Dataflow::find_owners(const Block& block, Value owner) {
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

Values Dataflow::loops_around(Value v) const {
  Values loops;
  for (Value around = owners_[v]; around; around = owners_[around]) {
    if (is_loop(kernel[around].op)) loops.insert(loops.begin(), around);
  }
  return loops;
}

Value Dataflow::parallel_around(Value v) const {
  Value around = owners_[v];
  while (around && kernel[around].op != Op::parallel) around = owners_[around];
  return around;
}

bool Dataflow::may_follow(Value first, Value second) const {
  if (positions[second].first > positions[first].first) return true;
  const Values loops = loops_around(first);
  return !loops.empty() && positions.is_inside(second, loops.front());
}

Values Dataflow::merged_from(Value v) const {
  const Inst& construct = kernel[owners_[v]];
  auto position = static_cast<std::size_t>(kernel[v].imm);
  if (construct.op == Op::if_) {
    return {If{construct}.then().yields[position], If{construct}.otherwise().yields[position]};
  }
  if (!is_serial_loop(construct)) return {};
  if (kernel[v].op == Op::param && construct.op == Op::for_ && position-- == 0) return {};
  return {Loop{construct}.initial()[position], Loop{construct}.next()[position]};
}

bool Dataflow::is_fixed_in(Value v, Value loop, int depth) const {
  if (!positions.is_inside(v, loop)) return true;
  const auto is_fixed = [&](Value arg) { return is_fixed_in(arg, loop, depth - 1); };
  return depth > 0 && has(kernel[v].op, Pure) && std::ranges::all_of(kernel[v].args, is_fixed);
}

Values Dataflow::writers_of(Value variable) const {
  Values writers;
  const auto [first, last] = writers_.equal_range(variable);
  for (auto entry = first; entry != last; ++entry) writers.push_back(entry->second);
  return writers;
}

bool Dataflow::is_shared(Value variable) const { return is_shared_[variable]; }

Values Dataflow::sources_of(Value v) const {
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

void Dataflow::refuse(const Inst& inst, const std::string& reason) const {
  throw Error(ErrorKind::runtime, strf("cannot differentiate '{}': {}", kernel.name, reason),
              kernel.where(inst));
}

std::set<std::int64_t> arrays_varied_by(const Kernel& kernel, std::set<std::int64_t> sources,
                                        const std::set<std::int64_t>& constant) {
  const Dataflow flow(kernel);
  std::vector<Values> users(kernel.insts.size());
  std::multimap<std::int64_t, Value> readers;
  std::multimap<Value, std::int64_t> targets;
  ValueMap<bool> is_linked(kernel);
  const auto link = [&](Value v) {
    if (std::exchange(is_linked[v], true)) return;
    for (const Value source : flow.sources_of(v)) users[source.id].push_back(v);
  };
  for_each_use(kernel, kernel.body, link);
  walk(kernel, kernel.body, [&](Value v, const Inst& inst) {
    if (inst.op == Op::call) {  // Which stands for all that happens inside it.
      for (const Value arg : inst.args) users[arg.id].push_back(v);
      users[v.id] = inst.results;
      for (const auto array : flow.effects.of_callee(inst).reads) readers.emplace(array, v);
      for (const auto array : flow.effects.of_callee(inst).writes) targets.emplace(v, array);
    } else if (is_array_access(inst)) {
      if (has(inst.op, Reads)) readers.emplace(inst.imm, v);
      if (has(inst.op, Writes)) targets.emplace(ElementAccess{inst}.value(), inst.imm);
    }
  });

  Values pending;
  const auto read = [&](std::int64_t array) {
    if (constant.contains(array)) return;
    const auto [first, last] = readers.equal_range(array);
    for (auto entry = first; entry != last; ++entry) pending.push_back(entry->second);
  };
  std::ranges::for_each(sources, read);
  std::set<std::int64_t> varied;
  ValueMap<bool> is_reached(kernel);
  while (!pending.empty()) {
    const Value v = pending.back();
    pending.pop_back();
    if (std::exchange(is_reached[v], true)) continue;
    pending.insert(pending.end(), users[v.id].begin(), users[v.id].end());
    const auto [first, last] = targets.equal_range(v);
    for (auto entry = first; entry != last; ++entry) {
      const Array& target = kernel.arrays[static_cast<std::size_t>(entry->second)];
      if (!is_float(target.element) || !target.bits.empty()) continue;
      varied.insert(entry->second);
      if (sources.insert(entry->second).second) read(entry->second);
    }
  }
  return varied;
}

}  // namespace ly::autodiff
