#include "analysis/shapes.h"

#include <algorithm>
#include <utility>

#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

namespace {

constexpr std::int64_t kLargestStride = std::int64_t{1} << 24;

bool has_pattern(Shape s) { return s.stride != Shape::kNoPattern; }

Shape with_stride(std::int64_t stride, bool varying) {
  return std::abs(stride) <= kLargestStride ? Shape{stride, varying} : Shape::unrelated();
}

/// One of two values, chosen lane by lane, where the choice seldom changes within a group.
Shape either(Shape x, Shape y) {
  if (!has_pattern(x) || !has_pattern(y)) return Shape::unrelated();
  if (x.stride == y.stride && (x.stride != 0 || (!x.varying && !y.varying)))
    return {x.stride, true};
  if ((x.stride == 0) == (y.stride == 0)) return Shape::unrelated();
  return {x.stride + y.stride, true};
}

}  // namespace

Shapes::Shapes(const Kernel& kernel) : k_(kernel), shapes_(kernel), seen_(kernel) {
  Values loops;
  walk(k_, k_.body, [&](Value v, const Inst& inst) {
    if (inst.op != Op::lanes) return;
    loops.push_back(v);
    widen(Lanes{inst}.index(), {1, false});
  });
  // Copies of one body share their variables, so what is learnt of one bears on the others.
  while (std::exchange(changed_, false)) {
    for (const Value loop : loops) {
      loop_ = loop;
      infer(k_[loop].body());
    }
    loop_ = {};
    for (const std::int64_t callee : std::set(callees_)) infer(k_.functions[callee].body);
  }
}

void Shapes::widen(Value v, Shape shape) {
  Shape& known = shapes_[v];
  if (std::exchange(seen_[v], true) && known != shape) {
    shape = known.stride == shape.stride ? Shape{known.stride, true} : Shape::unrelated();
  }
  changed_ |= std::exchange(known, shape) != shape;
}

bool Shapes::all_uniform(ValueSpan values) const {
  return std::ranges::all_of(values, [&](Value v) { return shapes_[v].is_uniform(); });
}

bool Shapes::diverges(const Inst& loop) const {
  return !shapes_[Loop{loop}.continues()].is_uniform() || !all_uniform(Loop{loop}.bounds());
}

Shape Shapes::of_integer_operation(const Inst& inst) const {
  const Shape x = shapes_[inst.args.front()];
  const Shape y = shapes_[inst.args.back()];
  if (inst.op == Op::select) {
    const Shape chosen = shapes_[Select{inst}.if_true()];
    return x.is_uniform() && chosen == y ? y : either(chosen, y);
  }
  if (inst.op == Op::cast && k_.type(Unary{inst}.operand()) == Scalar::u1) return either({}, {});
  if (!has_pattern(x) || !has_pattern(y)) return Shape::unrelated();
  const bool varying = x.varying || y.varying;
  const std::int64_t constant = k_.integer(inst.args.back()).value_or(-kLargestStride - 1);
  const bool is_small = constant >= -kLargestStride && constant <= kLargestStride;
  switch (inst.op) {
    case Op::add: return with_stride(x.stride + y.stride, varying);
    case Op::sub: return with_stride(x.stride - y.stride, varying);
    case Op::neg: return with_stride(-x.stride, varying);
    case Op::mul:
      if (x.stride == 0 && y.stride == 0) return {0, varying};
      return is_small ? with_stride(x.stride * constant, varying) : Shape::unrelated();
    case Op::shl:
      if (constant < 0 || constant > 24) return Shape::unrelated();
      return with_stride(x.stride * (std::int64_t{1} << constant), varying);
    case Op::cast: {
      const Scalar from = k_.type(Unary{inst}.operand()).scalar;
      if (!is_integer(from) || bit_width(from) < 32) return Shape::unrelated();
      const bool exact =
          bit_width(inst.type.scalar) <= bit_width(from) || (inst.flags & NoWrap) != 0;
      return {x.stride, varying || !exact};
    }
    case Op::min:
    case Op::max: return either(x, y);
    case Op::bit_and:
      return constant >= 3 && (constant & (constant + 1)) == 0 ? Shape{x.stride, true}
                                                               : Shape::unrelated();
    case Op::mod:
    case Op::rem:
      return y.is_uniform() && (!is_small || constant >= 4) ? Shape{x.stride, true}
                                                            : Shape::unrelated();
    case Op::floor_div:
      return y.is_uniform() && (!is_small || constant >= 4 * std::abs(x.stride))
                 ? Shape{0, true}
                 : Shape::unrelated();
    default: return Shape::unrelated();
  }
}

Shape Shapes::of_operation(const Inst& inst) const {
  // Each lane's effect happens on its own, even with equal operands.
  if (inst.op == Op::modify || inst.op == Op::compare_exchange || inst.op == Op::exclusive) {
    return Shape::unrelated();
  }
  if (inst.op == Op::some_lane || all_uniform(inst.args)) return {};
  const bool is_wide_integer = is_integer(inst.type.scalar) && bit_width(inst.type.scalar) >= 32;
  return has(inst.op, Pure) && is_wide_integer ? of_integer_operation(inst) : Shape::unrelated();
}

void Shapes::infer_branch(const Inst& branch) {
  for (const Block& arm : branch.regions) infer(arm);
  for (std::size_t i = 0; i < branch.results.size(); ++i) {
    const Value x = If{branch}.then().yields[i];
    const Value y = If{branch}.otherwise().yields[i];
    if (k_[x].op == Op::undef || k_[y].op == Op::undef) {
      widen(branch.results[i], shapes_[k_[x].op == Op::undef ? y : x]);
    } else if (k_[If{branch}.condition()].op == Op::some_lane && shapes_[y].varying) {
      widen(branch.results[i], shapes_[y]);  // The rare arm does not change what to expect.
    } else {
      const bool agree = all_uniform(branch.args) && shapes_[x] == shapes_[y];
      widen(branch.results[i], agree ? shapes_[x] : Shape::unrelated());
    }
  }
}

// The lanes still in a loop have made equally many iterations, so a counter keeps its shape inside.
void Shapes::infer_loop(const Inst& inst) {
  if (inst.op == Op::for_) {
    const For counted{inst};
    widen(counted.index(),
          shapes_[counted.step()].is_uniform() ? shapes_[counted.begin()] : Shape::unrelated());
  }
  const Loop loop{inst};
  for (std::size_t i = 0; i < inst.results.size(); ++i) {
    widen(loop.carried()[i], shapes_[loop.initial()[i]]);
  }
  infer(inst.body());
  for (std::size_t i = 0; i < inst.results.size(); ++i) {
    // A count of what each lane has met drifts apart.
    const Shape next = shapes_[loop.next()[i]];
    widen(loop.carried()[i], next == Shape{0, true} ? Shape::unrelated() : next);
    widen(inst.results[i], diverges(inst) ? Shape::unrelated() : shapes_[loop.carried()[i]]);
  }
}

// A variable stays one for all lanes if a single block fills it with uniform values and it is read
// only within that block, as a table of constants is.
void Shapes::infer_variable(const Inst& access, const Block& block) {
  const Value var = VariableAccess{access}.variable();
  const Block*& home = filled_in_[{loop_, var}];
  if (access.op == Op::set) {
    const bool alike = all_uniform(access.args) && (home == nullptr || home == &block);
    if (!alike) widen(var, Shape::unrelated());
    changed_ |= home == nullptr;
    home = &block;
  } else if (home != nullptr && std::ranges::find(open_, home) == open_.end()) {
    widen(var, Shape::unrelated());
  }
}

// A parameter has what its arguments have in common, in the calls that lanes make together.
void Shapes::infer_call(const Inst& call) {
  const Values& params = k_.functions[call.imm].body.params;
  for (std::size_t i = 0; i < params.size(); ++i) widen(params[i], shapes_[call.args[i]]);
  changed_ |= callees_.insert(call.imm).second;
}

void Shapes::infer(const Block& block) {
  open_.push_back(&block);
  for (const Value v : block.body) {
    const Inst& inst = k_[v];
    if (inst.op == Op::if_) {
      infer_branch(inst);
    } else if (is_serial_loop(inst)) {
      infer_loop(inst);
    } else {
      if (inst.op == Op::get || inst.op == Op::set) infer_variable(inst, block);
      if (inst.op == Op::exclusive) infer(inst.body());
      if (inst.op == Op::call && !all_uniform(inst.args)) infer_call(inst);
      const Shape shape = of_operation(inst);
      widen(v, shape);
      for (const Value result : inst.results) {
        widen(result, shape.is_uniform() ? shape : Shape::unrelated());
      }
    }
  }
  open_.pop_back();
}

}  // namespace ly::analysis
