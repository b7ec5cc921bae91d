// Pure operations. None gives poison, since inactive lanes compute on anything.

#include <llvm/Analysis/VectorUtils.h>

#include "codegen/llvm/emitter.h"
#include "ir/views.h"
#include "support/error.h"

namespace ly::codegen {

using ir::Op;
namespace intrinsic = llvm::Intrinsic;

namespace {

const llvm::Constant* uniform_constant(const llvm::Value* v) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(v);
  return constant != nullptr && v->getType()->isVectorTy() ? constant->getSplatValue() : constant;
}

}  // namespace

Emitter::Value Emitter::as_bits(Value mask) {
  return mask->getType()->isIntOrIntVectorTy(1) ? mask : b_.CreateIsNeg(mask);
}

Emitter::Value Emitter::as_mask(Value bits) {
  if (!bits->getType()->isVectorTy()) return bits;
  return b_.CreateSExt(bits, bits->getType()->getWithNewBitWidth(mask_bits_));
}

Emitter::Value Emitter::all_set(Value mask) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(mask);
  if (constant != nullptr && constant->isAllOnesValue()) return b_.getTrue();
  return b_.CreateAndReduce(as_bits(mask));
}

Emitter::Value Emitter::combine(Combine how, Scalar type, Value x, Value y) {
  if (is_float(type)) return emit_real(ir::op_of(how), {x, y});
  Op op = ir::op_of(how);
  if (type == Scalar::u1 && op == Op::add) op = Op::bit_xor;
  if (type == Scalar::u1 && op == Op::mul) op = Op::bit_and;
  return emit_integer(op, type, {x, y});
}

// Doubles divide 32-bit integers exactly, and far faster than one lane after another.
Emitter::Value Emitter::divide_as_reals(Value x, Value y, Value uniform_y, bool is_signed,
                                        bool rounds_down) {
  const auto to_real = [&](Value v) {
    llvm::Type* real = v->getType()->getWithNewType(b_.getDoubleTy());
    return is_signed ? b_.CreateSIToFP(v, real) : b_.CreateUIToFP(v, real);
  };
  Value ratio = to_real(x);
  if (uniform_y != nullptr && rounds_down) {
    // Half a step keeps the product away from whole numbers, so its rounding cannot matter.
    const auto lanes = llvm::cast<llvm::VectorType>(x->getType())->getElementCount();
    const Value inverse =
        b_.CreateFDiv(llvm::ConstantFP::get(b_.getDoubleTy(), 1), to_real(uniform_y));
    const Value half_step = b_.CreateFMul(b_.CreateUnaryIntrinsic(intrinsic::fabs, inverse),
                                          llvm::ConstantFP::get(b_.getDoubleTy(), 0.5));
    ratio = emit_real(Op::fma, {ratio, b_.CreateVectorSplat(lanes, inverse),
                                b_.CreateVectorSplat(lanes, half_step)});
  } else {
    ratio = b_.CreateFDiv(ratio, to_real(y));
  }
  if (rounds_down) ratio = b_.CreateUnaryIntrinsic(intrinsic::floor, ratio);
  return b_.CreateFreeze(is_signed ? b_.CreateFPToSI(ratio, x->getType())
                                   : b_.CreateFPToUI(ratio, x->getType()));
}

Emitter::Value Emitter::divide(Op op, Scalar type, Value x, Value y) {
  const bool is_signed = is_signed_integer(type);
  const bool rounds_down = op == Op::floor_div || op == Op::mod;
  const bool wants_quotient = op == Op::div || op == Op::floor_div;
  llvm::Type* of = x->getType();
  const Value zero = llvm::Constant::getNullValue(of);
  const Value one = llvm::ConstantInt::get(of, 1);
  const auto* known = llvm::dyn_cast_or_null<llvm::ConstantInt>(uniform_constant(y));
  const bool is_positive = known != nullptr && known->getValue().isStrictlyPositive();
  if (is_positive && known->getValue().isPowerOf2() && (rounds_down || !is_signed)) {
    if (!wants_quotient) return b_.CreateAnd(x, b_.CreateSub(y, one));
    const unsigned shift = known->getValue().logBase2();
    return is_signed ? b_.CreateAShr(x, shift) : b_.CreateLShr(x, shift);
  }

  Value quotient = nullptr;
  if (is_positive && is_signed && rounds_down) {
    const Value sign = b_.CreateAShr(x, of->getScalarSizeInBits() - 1);
    quotient = b_.CreateXor(b_.CreateUDiv(b_.CreateXor(x, sign), y), sign);
  } else if (is_positive) {
    quotient = is_signed ? b_.CreateSDiv(x, y) : b_.CreateUDiv(x, y);
  } else {
    // The hardware traps on 0 and can trap on -1. For both the quotient is x * y.
    const Value traps =
        is_signed ? b_.CreateICmpULE(b_.CreateAdd(y, one), one) : b_.CreateIsNull(y);
    const Value divisor = b_.CreateSelect(traps, one, y);
    if (of->isVectorTy() && bit_width(type) <= 32) {
      quotient = divide_as_reals(x, divisor, llvm::getSplatValue(y), is_signed, rounds_down);
    } else if (is_signed) {
      quotient = b_.CreateSDiv(x, divisor);
      if (rounds_down) {
        const Value rest = b_.CreateSRem(x, divisor);
        const Value above =
            b_.CreateAnd(b_.CreateICmpNE(rest, zero), b_.CreateIsNeg(b_.CreateXor(rest, divisor)));
        quotient = b_.CreateAdd(quotient, b_.CreateSExt(above, of));
      }
    } else {
      quotient = b_.CreateUDiv(x, divisor);
    }
    quotient = b_.CreateSelect(traps, b_.CreateAnd(b_.CreateNeg(x), y), quotient);
  }
  return wants_quotient ? quotient : b_.CreateSub(x, b_.CreateMul(quotient, y));
}

Emitter::Value Emitter::emit_integer(Op op, Scalar type, const Values& args) {
  const Value x = args.front();
  const Value y = args.back();
  const bool is_signed = is_signed_integer(type);
  const auto count = [&] { return b_.CreateAnd(y, static_cast<unsigned>(bit_width(type) - 1)); };
  switch (op) {
    case Op::neg: return b_.CreateNeg(x);
    case Op::abs: return is_signed ? b_.CreateBinaryIntrinsic(intrinsic::abs, x, b_.getFalse()) : x;
    case Op::bit_not: return b_.CreateNot(x);
    case Op::popcount: return b_.CreateUnaryIntrinsic(intrinsic::ctpop, x);
    case Op::clz: return b_.CreateBinaryIntrinsic(intrinsic::ctlz, x, b_.getFalse());
    case Op::add: return b_.CreateAdd(x, y);
    case Op::sub: return b_.CreateSub(x, y);
    case Op::mul: return b_.CreateMul(x, y);
    case Op::div:
    case Op::rem:
    case Op::floor_div:
    case Op::mod: return divide(op, type, x, y);
    case Op::min:
      return b_.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, x, y);
    case Op::max:
      return b_.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, x, y);
    case Op::bit_and: return b_.CreateAnd(x, y);
    case Op::bit_or: return b_.CreateOr(x, y);
    case Op::bit_xor: return b_.CreateXor(x, y);
    case Op::shl: return b_.CreateShl(x, count());
    case Op::shr: return is_signed ? b_.CreateAShr(x, count()) : b_.CreateLShr(x, count());
    case Op::eq: return as_mask(b_.CreateICmpEQ(x, y));
    case Op::ne: return as_mask(b_.CreateICmpNE(x, y));
    case Op::lt: return as_mask(is_signed ? b_.CreateICmpSLT(x, y) : b_.CreateICmpULT(x, y));
    case Op::le: return as_mask(is_signed ? b_.CreateICmpSLE(x, y) : b_.CreateICmpULE(x, y));
    default: LY_BUG("no code for '{}' on integers", ir::info(op).name);
  }
}

Emitter::Value Emitter::emit_real(Op op, const Values& args) {
  const Value x = args.front();
  const Value y = args.back();
  switch (op) {
    case Op::neg: return b_.CreateFNeg(x);
    case Op::abs: return b_.CreateUnaryIntrinsic(intrinsic::fabs, x);
    case Op::floor: return b_.CreateUnaryIntrinsic(intrinsic::floor, x);
    case Op::ceil: return b_.CreateUnaryIntrinsic(intrinsic::ceil, x);
    case Op::trunc: return b_.CreateUnaryIntrinsic(intrinsic::trunc, x);
    case Op::rint: return b_.CreateUnaryIntrinsic(intrinsic::rint, x);
    case Op::sqrt: return b_.CreateUnaryIntrinsic(intrinsic::sqrt, x);
    case Op::add: return b_.CreateFAdd(x, y);
    case Op::sub: return b_.CreateFSub(x, y);
    case Op::mul: return b_.CreateFMul(x, y);
    case Op::div: return b_.CreateFDiv(x, y);
    case Op::copysign: return b_.CreateBinaryIntrinsic(intrinsic::copysign, x, y);
    case Op::min:
    case Op::max: {
      if (uniform_constant(x) != nullptr && uniform_constant(y) == nullptr) {
        return emit_real(op, {y, x});
      }
      // The first select is one instruction, and gives y when either is NaN.
      const Value wins = op == Op::min ? b_.CreateFCmpOLT(x, y) : b_.CreateFCmpOGT(x, y);
      const Value chosen = b_.CreateSelect(wins, x, y);
      const auto* known = llvm::dyn_cast_or_null<llvm::ConstantFP>(uniform_constant(y));
      if (known != nullptr && !known->isNaN()) return chosen;
      return b_.CreateSelect(b_.CreateFCmpUNO(y, y), x, chosen);
    }
    case Op::minimum:
    case Op::maximum: {
      const Value wins = op == Op::minimum ? b_.CreateFCmpOLT(x, y) : b_.CreateFCmpOGT(x, y);
      return b_.CreateSelect(b_.CreateFCmpUNO(x, x), x, b_.CreateSelect(wins, x, y));
    }
    case Op::fma:
      if (machine_.has_fma) return b_.CreateIntrinsic(intrinsic::fma, {x->getType()}, args);
      return b_.CreateFAdd(b_.CreateFMul(x, args[1]), y);
    case Op::eq: return as_mask(b_.CreateFCmpOEQ(x, y));
    case Op::ne: return as_mask(b_.CreateFCmpUNE(x, y));
    case Op::lt: return as_mask(b_.CreateFCmpOLT(x, y));
    case Op::le: return as_mask(b_.CreateFCmpOLE(x, y));
    default: LY_BUG("no code for '{}' on floats", ir::info(op).name);
  }
}

Emitter::Value Emitter::convert(Value x, ir::Type from, ir::Type to) {
  llvm::Type* type = type_of(to);
  if (from.scalar == Scalar::u1) {
    const Value one =
        is_float(to.scalar) ? llvm::ConstantFP::get(type, 1) : llvm::ConstantInt::get(type, 1);
    return b_.CreateSelect(as_bits(x), one, llvm::Constant::getNullValue(type));
  }
  if (is_integer(from.scalar)) {
    const bool is_signed = is_signed_integer(from.scalar);
    if (is_integer(to.scalar)) return b_.CreateIntCast(x, type, is_signed);
    return is_signed ? b_.CreateSIToFP(x, type) : b_.CreateUIToFP(x, type);
  }
  if (is_float(to.scalar)) return b_.CreateFPCast(x, type);
  // Going through a wider type wraps values that are a little out of range, as programs expect.
  if (bit_width(to.scalar) < 32) {
    return b_.CreateTrunc(convert(x, from, to.with(Scalar::i32)), type);
  }
  return b_.CreateFreeze(is_signed_integer(to.scalar) ? b_.CreateFPToSI(x, type)
                                                      : b_.CreateFPToUI(x, type));
}

Emitter::Value Emitter::emit_across_lanes(const ir::Inst& inst, const Values& args) {
  const ir::Type source = args.empty() ? inst.type : k_.type(inst.args.front());
  const int lanes = source.lanes;
  switch (inst.op) {
    case Op::splat: {
      const Value one =
          source == Scalar::u1 ? b_.CreateSExt(args[0], b_.getIntNTy(mask_bits_)) : args[0];
      return b_.CreateVectorSplat(inst.type.lanes, one);
    }
    case Op::iota: {
      std::vector<llvm::Constant*> steps;
      steps.reserve(inst.type.lanes);
      for (int lane = 0; lane < lanes; ++lane) {
        steps.push_back(llvm::ConstantInt::get(type_of(source.scalar),
                                               bits_of_integer(source.scalar, lane * inst.imm)));
      }
      return llvm::ConstantVector::get(steps);
    }
    case Op::rotate: {
      std::vector<int> order(source.lanes);
      for (int lane = 0; lane < lanes; ++lane)
        order[lane] = static_cast<int>((lane + inst.imm) % lanes);
      return b_.CreateShuffleVector(args[0], order);
    }
    case Op::extract: {
      const auto room = spilled_.find(ir::Extract{inst}.vector());
      if (room == spilled_.end()) {
        return b_.CreateExtractElement(inst.type == Scalar::u1 ? as_bits(args[0]) : args[0],
                                       args[1]);
      }
      llvm::Type* element = storage_type(inst.type);
      const Value lane = b_.CreateZExt(args[1], b_.getInt64Ty());
      return from_storage(load(element, b_.CreateGEP(element, room->second, lane)), inst.type);
    }
    case Op::any: {
      Value mask = args[0];
      // Merging registers first is shorter than packing them.
      for (unsigned half = source.lanes / 2;
           static_cast<int>(half * mask_bits_) >= machine_.vector_bits; half /= 2) {
        mask = b_.CreateOr(b_.CreateShuffleVector(mask, llvm::createSequentialMask(0, half, 0)),
                           b_.CreateShuffleVector(mask, llvm::createSequentialMask(half, half, 0)));
      }
      return b_.CreateOrReduce(as_bits(mask));
    }
    case Op::first_lane: {
      const Value bits = b_.CreateBitCast(as_bits(args[0]), b_.getIntNTy(source.lanes));
      const Value lowest = b_.CreateBinaryIntrinsic(
          intrinsic::cttz, b_.CreateZExt(bits, b_.getInt64Ty()), b_.getFalse());
      return b_.CreateTrunc(lowest, b_.getInt32Ty());
    }
    case Op::reduce: {
      Value rest = source.scalar == Scalar::u1 ? as_bits(args[0]) : args[0];
      for (unsigned half = source.lanes / 2; half > 0; half /= 2) {
        const Value low = b_.CreateShuffleVector(rest, llvm::createSequentialMask(0, half, 0));
        const Value high = b_.CreateShuffleVector(rest, llvm::createSequentialMask(half, half, 0));
        rest = combine(inst.combine, source.scalar, low, high);
      }
      return b_.CreateExtractElement(rest, std::uint64_t{0});
    }
    default: LY_BUG("no code for '{}'", ir::info(inst.op).name);
  }
}

Emitter::Value Emitter::emit_operation(const ir::Inst& inst) {
  const Values args = values(inst.args);
  if (ir::has(inst.op, ir::Deep)) return emit_across_lanes(inst, args);
  LY_ASSERT(ir::has(inst.op, ir::Pure));
  const ir::Type operand = k_.type(inst.args.front());
  switch (inst.op) {
    case Op::select: {
      // A count under a mask, whose set lanes are -1.
      const ir::Select select{inst};
      const Value condition = args.front();
      const Value otherwise = args.back();
      const ir::Inst& chosen = k_[select.if_true()];
      if (chosen.op == Op::add && ir::Binary{chosen}.lhs() == select.if_false() &&
          inst.type.is_vector() && k_.is_integer(ir::Binary{chosen}.rhs(), 1) &&
          condition->getType() == otherwise->getType()) {
        return b_.CreateSub(otherwise, condition);
      }
      return b_.CreateSelect(as_bits(condition), args[1], otherwise);
    }
    case Op::cast: return convert(args[0], operand, inst.type);
    case Op::bitcast: return b_.CreateBitCast(args[0], type_of(inst.type));
    default:
      return is_float(operand.scalar) ? emit_real(inst.op, args)
                                      : emit_integer(inst.op, operand.scalar, args);
  }
}

}  // namespace ly::codegen
