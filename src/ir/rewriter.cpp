#include "ir/rewriter.h"

#include "ir/views.h"
#include "support/error.h"

namespace ly::ir {

Rewriter::Rewriter(const Kernel& source) : old(source), b(out), map_(source) {
  static_cast<KernelTables&>(out) = source;
  for (const Function& function : source.functions) {
    out.functions.push_back({function.name, function.params, function.results, {}});
  }
}

Kernel Rewriter::run() {
  for (std::size_t i = 0; i < old.functions.size(); ++i) rewrite_function(i);
  out.body = rewrite_block(old.body);
  return std::move(out);
}

void Rewriter::rewrite_function(std::size_t index) {
  Block body = rewrite_block(old.functions[index].body);
  out.functions[index].body = std::move(body);
}

void Rewriter::visit(Value v) {
  const std::uint32_t outer = std::exchange(b.location, old[v].location);
  rewrite(v);
  b.location = outer;
}

Values Rewriter::rewrite_body(const Block& block) {
  for (const Value v : block.body) visit(v);
  return map(block.yields);
}

void Rewriter::open_like(const Block& block) {
  std::vector<Type> types;
  types.reserve(block.params.size());
  for (const Value param : block.params) types.push_back(old.type(param));
  bind(block.params, b.open(types));
}

Block Rewriter::rewrite_block(const Block& block) {
  open_like(block);
  return b.close(rewrite_body(block));
}

Inst Rewriter::mapped(Value v) {
  const Inst& inst = old[v];
  return {.op = inst.op,
          .type = inst.type,
          .flags = inst.flags,
          .combine = inst.combine,
          .in_bounds = inst.in_bounds,
          .imm = inst.imm,
          .args = map(inst.args)};
}

void Rewriter::copy(Value v) {
  const Inst& source = old[v];
  Inst inst = mapped(v);
  if (source.op == Op::if_) {
    if (const auto taken = out.integer(If{inst}.condition())) {
      bind(source.results, rewrite_body(If{source}.arm(*taken != 0)));
      return;
    }
  }
  for (const Block& region : source.regions) inst.regions.push_back(rewrite_block(region));
  if (source.results.empty()) {
    bind(v, b.emit(std::move(inst)));
    return;
  }
  std::vector<Type> types;
  types.reserve(source.results.size());
  for (const Value result : source.results) types.push_back(old.type(result));
  bind(source.results, b.emit(std::move(inst), types));
}

Value Rewriter::map(Value old_value) {
  Value& known = map_[old_value];
  if (known) return known;
  const Inst& inst = old[old_value];
  switch (inst.op) {
    case Op::constant: return known = b.constant(inst.type, static_cast<Bits>(inst.imm));
    case Op::undef: return known = b.undef(inst.type);
    case Op::arg: return known = b.arg(inst.type.scalar, static_cast<int>(inst.imm));
    case Op::var: return known = b.variable(inst.type, inst.imm);
    default:
      LY_BUG("the '{}' of line {} is used before it is made", info(inst.op).name,
             old.where(inst).line);
  }
}

Values Rewriter::map(ValueSpan old_values) {
  Values result;
  result.reserve(old_values.size());
  for (const Value v : old_values) result.push_back(map(v));
  return result;
}

void Rewriter::bind(ValueSpan old_values, const Values& new_values) {
  LY_ASSERT(old_values.size() <= new_values.size());
  for (std::size_t i = 0; i < old_values.size(); ++i) bind(old_values[i], new_values[i]);
}

}  // namespace ly::ir
