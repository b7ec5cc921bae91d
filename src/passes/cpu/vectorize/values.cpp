#include <set>

#include "analysis/effects.h"
#include "ir/views.h"
#include "passes/cpu/vectorize/vectorizer.h"
#include "passes/passes.h"

namespace ly::passes {

using namespace ir;

Vectorizer::Vectorizer(const Kernel& kernel, const MachineModel& machine)
    : Rewriter(kernel),
      machine_(machine),
      shapes_(kernel),
      positions_(kernel),
      uses_(analysis::count_uses(kernel)) {
  walk(old, [&](Value, const Inst& inst) {
    if (inst.op != Op::enqueue) return;
    for (std::size_t k = 0; k < Enqueue{inst}.columns(); ++k)
      columns_.insert(Enqueue{inst}.column(k));
  });
}

void Vectorizer::rewrite(Value v) {
  const Inst& inst = old[v];
  if (inst.op == Op::serial || inst.op == Op::range_for) task_ = static_cast<std::size_t>(inst.imm);
  if (mask_) {
    widen(v);
  } else if (inst.op == Op::lanes) {
    widen_lanes(inst);
  } else if (inst.op == Op::in_order) {
    rewrite_body(inst.body());
  } else {
    copy(v);
  }
}

void Vectorizer::widen(Value v) {
  const Inst& inst = old[v];
  switch (inst.op) {
    case Op::if_: widen_if(inst); break;
    case Op::for_:
    case Op::while_: widen_loop(v); break;
    case Op::some_lane: bind(v, in_some_lane(Unary{inst}.operand())); break;
    case Op::fail: fail_in_first_lane(v); break;
    case Op::call: widen_call(v); break;
    case Op::exclusive: widen_exclusive(inst); break;
    case Op::read:
    case Op::write: widen_access(v); break;
    case Op::get:
    case Op::set: widen_variable_access(v); break;
    case Op::enqueue: widen_enqueue(v); break;
    case Op::accumulate: widen_accumulate(inst); break;
    case Op::modify:
      if (!widen_common_update(v) && !widen_counter(v) && !widen_conflict_free_update(inst))
        per_lane(v);
      break;
    default:
      if (has(inst.op, Pure) && inst.results.empty()) {
        widen_operation(v);
      } else {
        per_lane(v);
      }
  }
}

void Vectorizer::widen_operation(Value v) {
  const Inst& inst = old[v];
  if (!shapes_[v].varying) {
    copy(v);
    return;
  }
  Inst vector{.op = inst.op, .type = vector_of(inst.type.scalar), .flags = inst.flags};
  for (const Value arg : inst.args) vector.args.push_back(wide(arg));
  bind(v, b.emit(std::move(vector)));
}

Value Vectorizer::splat(Value scalar) {
  return b.emit({.op = Op::splat, .type = vector_of(b.type(scalar).scalar), .args = {scalar}});
}

Value Vectorizer::iota(Scalar type, std::int64_t stride) {
  return b.emit({.op = Op::iota, .type = vector_of(type), .imm = stride});
}

Value Vectorizer::wide(Value v) {
  const analysis::Shape shape = shapes_[v];
  if (shape.varying) return map(v);
  const Value first = splat(map(v));
  return shape.stride == 0 ? first : b.add(first, iota(old.type(v).scalar, shape.stride));
}

Value Vectorizer::shaped_as(Value like, Value v) {
  return shapes_[like].varying ? wide(v) : map(v);
}

Value Vectorizer::any(Value mask) {
  return b.emit({.op = Op::any, .type = Scalar::u1, .args = {mask}});
}

Value Vectorizer::in_some_lane(Value condition) {
  return shapes_[condition].is_uniform() ? map(condition) : any(b.bit_and(mask_, wide(condition)));
}

Value Vectorizer::blend(Value mask, Value chosen, Value rest) {
  return keeps_outside(mask, chosen, rest) ? chosen : b.select(mask, chosen, rest);
}

// As when an inner `if` has blended it already, under a part of the mask.
bool Vectorizer::keeps_outside(Value mask, Value chosen, Value rest, int depth) const {
  constexpr int kDeepestNest = 6;
  if (chosen == rest) return true;
  if (depth == kDeepestNest) return false;
  if (const auto arms = arms_.find(chosen); arms != arms_.end()) {
    return keeps_outside(mask, arms->second.first, rest, depth + 1) &&
           keeps_outside(mask, arms->second.second, rest, depth + 1);
  }
  if (out[chosen].op != Op::select) return false;
  const Select select{out[chosen]};
  Value part = select.condition();
  while (part != mask && out[part].op == Op::bit_and) part = Binary{out[part]}.lhs();
  return part == mask && keeps_outside(mask, select.if_false(), rest, depth + 1);
}

Value Vectorizer::rotate(Value vector, int by) {
  return b.emit({.op = Op::rotate, .type = b.type(vector), .imm = by, .args = {vector}});
}

// Only the first failure is heard of.
void Vectorizer::fail_in_first_lane(Value v) {
  const Value lane = b.emit({.op = Op::first_lane, .type = Scalar::i32, .args = {mask_}});
  Inst report = mapped(v);
  for (std::size_t k = 0; k < report.args.size(); ++k) {
    const Value arg = old[v].args[k];
    if (shapes_[arg].is_uniform()) continue;
    report.args[k] = b.emit({.op = Op::extract, .type = old.type(arg), .args = {wide(arg), lane}});
  }
  b.emit(std::move(report));
}

void Vectorizer::per_lane(Value v) {
  const Inst& inst = old[v];
  const Values defined = inst.type.scalar != Scalar::none ? Values{v} : inst.results;
  const bool same_for_all =
      inst.op != Op::modify && !defined.empty() && shapes_[defined[0]].is_uniform();
  if (same_for_all) {
    copy(v);
    return;
  }
  if (inst.op == Op::modify || inst.op == Op::print) note(Remark::Kind::per_lane, inst);
  bind(defined, in_each_lane({{}, {v}, {}}, defined));
}

Values Vectorizer::in_each_lane(const Block& block, const Values& wanted) {
  std::set<Value> own;
  walk(old, block, [&](Value v, const Inst& inst) {
    own.insert(v);
    own.insert(inst.results.begin(), inst.results.end());
    for (const Block& region : inst.regions) own.insert(region.params.begin(), region.params.end());
  });
  std::map<Value, Value> inputs;
  for_each_use(old, block, [&](Value input) {
    if (shapes_[input].is_uniform() || own.contains(input) || old[input].op == Op::var) return;
    inputs.emplace(input, map(input));
  });
  const Value mask = std::exchange(mask_, {});
  const Value lane = b.open({Scalar::i32})[0];
  for (const auto& [input, whole] : inputs) {
    const Scalar type = old.type(input).scalar;
    const analysis::Shape shape = shapes_[input];
    bind(input, shape.varying
                    ? b.emit({.op = Op::extract, .type = type, .args = {whole, lane}})
                    : b.add(whole, b.mul(b.cast(type, lane), b.integer(type, shape.stride))));
  }
  for (const Value v : block.body) visit(v);
  Inst loop{.op = Op::each_lane, .args = {mask}};
  loop.regions.push_back(b.close(map(wanted)));
  std::vector<Type> types;
  types.reserve(wanted.size());
  for (const Value v : wanted) types.push_back(vector_of(old.type(v).scalar));
  for (const auto& [input, whole] : inputs) bind(input, whole);
  mask_ = mask;
  return b.emit(std::move(loop), types);
}

void vectorize(Kernel& kernel, const MachineModel& machine) {
  kernel = Vectorizer(kernel, machine).run_with_vector_calls();
}

}  // namespace ly::passes
