#include "frontend/simt.h"

#include <numeric>

#include "frontend/arithmetic.h"
#include "ir/range_hint.h"
#include "ir/shared_array.h"
#include "ir/views.h"
#include "layout/layout.h"

namespace ly::frontend {
namespace {

using ir::Op;
using ir::Value;

Value scalar(Emitter& e, const Tensor& x, Scalar type, const char* role) {
  if (!x.is_scalar() || (type != Scalar::u1 && !is_integer(x.type))) {
    reject(ErrorKind::type, "{} must be {}, but got {}", role,
           type == Scalar::u1 ? "a scalar" : "an integer", describe(x));
  }
  return e.ir().cast(type, x[0]);
}

/// Lanes exchange 32 or 64 bits.
Scalar exchanged_as(Scalar type) {
  if (bit_width(type) >= 32) return type;
  return is_float(type) ? Scalar::f32 : integer_type(32, is_signed_integer(type));
}

/// Applies `inst` to each entry of `x`, as its second operand.
Tensor exchange(Emitter& e, ir::Inst inst, Tensor x) {
  if (is_bitwise(inst.combine) && !is_integer(x.type)) {
    reject(ErrorKind::type, "a bitwise operation across lanes takes integers, but got {}",
           describe(x));
  }
  inst.type = exchanged_as(x.type);
  for (Value& entry : x.entries) {
    ir::SubgroupOp{inst}.value() = e.ir().cast(inst.type.scalar, entry);
    entry = e.ir().cast(x.type, e.ir().emit(inst));
  }
  return x;
}

}  // namespace

std::optional<Tensor> thread_operation(Emitter& e, std::string_view name,
                                       const std::vector<Tensor>& operands,
                                       std::string_view combine, int number) {
  ir::Inst inst{.op = ir::op_named(name).value_or(Op::undef),
                .combine = combine_named(combine),
                .imm = number};
  const auto lanes = [&] { return scalar(e, operands.at(0), Scalar::u32, "a mask of lanes"); };
  const auto condition = [&] { return scalar(e, operands.back(), Scalar::u1, "a predicate"); };
  const auto give = [&](Scalar type, ir::Values args) {
    inst.type = type;
    inst.args = std::move(args);
    const Value made = e.ir().emit(inst);
    return type == Scalar::none ? std::nullopt : std::optional(Tensor::scalar(type, made));
  };
  switch (inst.op) {
    case Op::thread_index:
    case Op::global_thread: return give(Scalar::i32, {});
    case Op::barrier:
    case Op::fence: return give(Scalar::none, {});
    case Op::count_barrier: return give(Scalar::i32, {condition()});
    case Op::subgroup_barrier: return give(Scalar::none, {lanes()});
    case Op::active_lanes: return give(Scalar::u32, {});
    case Op::ballot: return give(Scalar::u32, {lanes(), condition()});
    case Op::match: {
      const Tensor& x = operands.at(1);
      if (!x.is_scalar()) reject(ErrorKind::type, "lanes match scalars, but got {}", describe(x));
      return give(Scalar::u32, {lanes(), e.ir().cast(exchanged_as(x.type), x[0])});
    }
    case Op::shuffle:
      inst.args = {lanes(), {}, scalar(e, operands.at(2), Scalar::i32, "a lane")};
      return exchange(e, std::move(inst), operands[1]);
    case Op::subgroup_reduce:
    case Op::subgroup_scan:
      inst.args = {lanes(), {}};
      return exchange(e, std::move(inst), operands.at(1));
    default: LY_BUG("'{}' is not an operation of threads", name);
  }
}

Access shared_array(Emitter& e, Scalar element, const std::vector<std::int64_t>& shape,
                    const std::vector<std::int64_t>& element_shape) {
  std::vector<std::int64_t> axes = shape;
  axes.insert(axes.end(), element_shape.begin(), element_shape.end());
  const int array = ir::add_shared_array(e.kernel(), "shared array", element, axes);
  e.kernel().arrays.back().element_axes = static_cast<int>(element_shape.size());
  e.kernel().arrays.back().checked = true;

  Access access;
  access.element = element;
  access.element_shape = element_shape;
  access.is_one_array = true;
  access.rank = static_cast<int>(shape.size());
  for (std::int64_t k = 0; k < layout::product(element_shape); ++k) {
    access.components.push_back({array, layout::unflatten(k, element_shape)});
  }
  access.memory_order.resize(shape.size());
  std::iota(access.memory_order.begin(), access.memory_order.end(), 0);
  return access;
}

void mark_block_local(Emitter& e, const Access& access) {
  for (const Access::Component& component : access.components) {
    e.kernel().arrays[static_cast<std::size_t>(component.array)].block_local = true;
  }
}

Tensor assume_in_range(Emitter& e, Tensor value, const Tensor& base, int low, int high) {
  const bool fits = base.is_scalar() || base.shape == value.shape;
  const bool is_index = value.type == Scalar::i32 || value.type == Scalar::i64;
  if (!fits || !is_index || !is_integer(base.type) || high <= low) return value;
  ir::Builder& b = e.ir();
  for (int k = 0; Value& entry : value.entries) {
    const Value start = b.cast(value.type, base[k++]);
    entry = ir::emit_hint(b, {entry, b.add(start, b.integer(value.type, low)),
                              b.add(start, b.integer(value.type, high))});
  }
  return value;
}

}  // namespace ly::frontend
