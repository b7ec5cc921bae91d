#include "analysis/shapes.h"

#include <algorithm>
#include <utility>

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
  if (x.stride == y.stride && x.stride != 0) return {x.stride, true};
  if ((x.stride == 0) == (y.stride == 0)) return Shape::unrelated();
  return {x.stride + y.stride, true};
}

}  // namespace

Shapes::Shapes(const Kernel& kernel) : k_(kernel), shapes_(kernel), seen_(kernel) {
  Values loops;
  walk(k_, k_.body, [&](Value v, const Inst& inst) {
    if (inst.op != Op::lanes) return;
    loops.push_back(v);
    widen(inst.regions[0].params[0], {1, false});
  });
  // Copies of one body share their variables, so what is learnt of one bears on the others.
  while (std::exchange(changed_, false)) {
    for (const Value loop : loops) {
      loop_ = loop;
      infer(k_[loop].regions[0]);
    }
  }
}

void Shapes::widen(Value v, Shape shape) {
  Shape& known = shapes_[v];
  if (std::exchange(seen_[v], true) && known != shape) {
    shape = known.stride == shape.stride ? Shape{known.stride, true} : Shape::unrelated();
  }
  changed_ |= std::exchange(known, shape) != shape;
}

bool Shapes::all_uniform(const Values& values) const {
  return std::ranges::all_of(values, [&](Value v) { return shapes_[v].is_uniform(); });
}

bool Shapes::diverges(const Inst& loop) const {
  return !shapes_[loop.regions[0].yields[0]].is_uniform() ||
         (loop.op == Op::for_ && !all_uniform({loop.args[0], loop.args[1], loop.args[2]}));
}

Shape Shapes::of_integer_operation(const Inst& inst) const {
  const Shape x = shapes_[inst.args[0]];
  const Shape y = shapes_[inst.args.back()];
  if (inst.op == Op::select) {
    const Shape chosen = shapes_[inst.args[1]];
    return x.is_uniform() && chosen == y ? y : either(chosen, y);
  }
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
      const Scalar from = k_.type(inst.args[0]).scalar;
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
  if (all_uniform(inst.args)) return {};
  const bool is_wide_integer = is_integer(inst.type.scalar) && bit_width(inst.type.scalar) >= 32;
  return has(inst.op, Pure) && is_wide_integer ? of_integer_operation(inst) : Shape::unrelated();
}

void Shapes::infer_branch(const Inst& branch) {
  for (const Block& arm : branch.regions) infer(arm);
  for (std::size_t i = 0; i < branch.results.size(); ++i) {
    const Value x = branch.regions[0].yields[i];
    const Value y = branch.regions[1].yields[i];
    if (k_[x].op == Op::undef || k_[y].op == Op::undef) {
      widen(branch.results[i], shapes_[k_[x].op == Op::undef ? y : x]);
    } else {
      const bool agree = all_uniform(branch.args) && shapes_[x] == shapes_[y];
      widen(branch.results[i], agree ? shapes_[x] : Shape::unrelated());
    }
  }
}

// The lanes still in a loop have made equally many passes, so a counter keeps its shape inside.
void Shapes::infer_loop(const Inst& loop) {
  const Block& body = loop.regions[0];
  const std::size_t carried = loop.results.size();
  if (loop.op == Op::for_) {
    widen(body.params[0], all_uniform({loop.args[2]}) ? shapes_[loop.args[0]] : Shape::unrelated());
  }
  const auto param = [&](std::size_t i) { return body.params[body.params.size() - carried + i]; };
  for (std::size_t i = 0; i < carried; ++i) {
    widen(param(i), shapes_[loop.args[loop.args.size() - carried + i]]);
  }
  infer(body);
  for (std::size_t i = 0; i < carried; ++i) {
    widen(param(i), shapes_[body.yields[i + 1]]);
    widen(loop.results[i], diverges(loop) ? Shape::unrelated() : shapes_[param(i)]);
  }
}

// A variable stays one for all lanes if a single block fills it with uniform values and it is read
// only within that block, as a table of constants is.
void Shapes::infer_variable(const Inst& access, const Block& block) {
  const Value var = access.args[0];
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

void Shapes::infer(const Block& block) {
  open_.push_back(&block);
  for (const Value v : block.body) {
    const Inst& inst = k_[v];
    if (inst.op == Op::if_) {
      infer_branch(inst);
    } else if (inst.op == Op::for_ || inst.op == Op::while_) {
      infer_loop(inst);
    } else {
      if (inst.op == Op::get || inst.op == Op::set) infer_variable(inst, block);
      if (inst.op == Op::exclusive) infer(inst.regions[0]);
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
