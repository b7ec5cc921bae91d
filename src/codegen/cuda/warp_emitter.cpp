#include "codegen/cuda/warp_emitter.h"

#include <llvm/IR/InlineAsm.h>

#include <limits>

#include "support/format.h"

namespace ly::codegen {
namespace {

using ir::Op;
using Value = llvm::Value*;

constexpr unsigned kWarpSize = 32;

}  // namespace

Value WarpEmitter::as_integer(Value v) {
  if (v->getType()->isPointerTy()) return b_.CreatePtrToInt(v, b_.getInt64Ty());
  return b_.CreateBitCast(v, b_.getIntNTy(v->getType()->getScalarSizeInBits()));
}

Value WarpEmitter::instruction(const std::string& text, llvm::Type* result, Values operands,
                               bool is_pure) {
  const auto letter = [](const llvm::Type* type) {
    return type->isIntegerTy(1) ? "b" : type->getScalarSizeInBits() == 64 ? "l" : "r";
  };
  std::string constraints = result != nullptr ? strf("={},", letter(result)) : "";
  std::vector<llvm::Type*> types;
  for (Value& operand : operands) {
    operand = as_integer(operand);
    constraints += strf("{},", letter(types.emplace_back(operand->getType())));
  }
  is_pure ? constraints.pop_back() : void(constraints += "~{memory}");
  llvm::Type* bits =
      result != nullptr ? b_.getIntNTy(result->getScalarSizeInBits()) : b_.getVoidTy();
  llvm::CallInst* call = b_.CreateCall(
      llvm::InlineAsm::get(llvm::FunctionType::get(bits, types, false), text + ";", constraints,
                           /*hasSideEffects=*/!is_pure),
      operands);
  is_pure ? call->setDoesNotAccessMemory() : call->setConvergent();
  return result != nullptr ? b_.CreateBitCast(call, result) : nullptr;
}

Value WarpEmitter::special_register(const char* name) {
  return b_.CreateCall(
      module_.getOrInsertFunction(strf("llvm.nvvm.read.ptx.sreg.{}", name), b_.getInt32Ty()));
}

Value WarpEmitter::shuffle(const char* mode, Value lanes, Value x, Value lane) {
  const auto move = [&](Value word) {
    return instruction(strf("shfl.sync.{}.b32 $0, $1, $2, 31, $3", mode), word->getType(),
                       {word, lane, lanes});
  };
  if (x->getType()->getScalarSizeInBits() == 32) return move(x);
  const auto half = [&](unsigned shift) {
    const Value word = b_.CreateTrunc(b_.CreateLShr(as_integer(x), shift), b_.getInt32Ty());
    return b_.CreateShl(b_.CreateZExt(move(word), b_.getInt64Ty()), shift);
  };
  const Value low = half(0);
  return b_.CreateBitCast(b_.CreateOr(low, half(32)), x->getType());
}

Value WarpEmitter::empty_total(const ir::Inst& inst) {
  const Scalar type = inst.type.scalar;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Bits bits = identity_of(inst.combine, type);
  if (is_float(type) && inst.combine != Combine::mul) {
    bits = inst.combine == Combine::add
               ? 0
               : bits_of_real(type, inst.combine == Combine::min ? kInfinity : -kInfinity);
  }
  return floating({.op = Op::constant, .type = type, .imm = static_cast<std::int64_t>(bits)});
}

Value WarpEmitter::across_whole_warp(const ir::Inst& inst, Value lanes, Value x) {
  const auto join = [&](Value y) { return combine(inst.combine, inst.type.scalar, x, y); };
  if (inst.op == Op::subgroup_reduce) {
    for (unsigned distance = kWarpSize / 2; distance > 0; distance /= 2) {
      x = join(shuffle("bfly", lanes, x, b_.getInt32(distance)));
    }
    return x;
  }
  const Value lane = special_register("laneid");
  const auto below = [&](unsigned distance) {
    return shuffle("idx", lanes, x, b_.CreateSub(lane, b_.getInt32(distance)));
  };
  for (unsigned distance = 1; distance < kWarpSize; distance *= 2) {
    const Value joined = join(below(distance));
    x = b_.CreateSelect(b_.CreateICmpUGE(lane, b_.getInt32(distance)), joined, x);
  }
  if (inst.imm == 0) return x;
  const Value before = below(1);
  return b_.CreateSelect(b_.CreateIsNull(lane), empty_total(inst), before);
}

Value WarpEmitter::across_some_lanes(const ir::Inst& inst, Value lanes, Value x) {
  const Value own = special_register("laneid");
  return repeat({lanes, empty_total(inst)}, [&](const Values& state) -> Values {
    const Value lane = b_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, state[0], b_.getFalse());
    const Value joined =
        combine(inst.combine, inst.type.scalar, state[1], shuffle("idx", lanes, x, lane));
    const Value counts = inst.op == Op::subgroup_reduce ? b_.getTrue()
                         : inst.imm == 0                ? b_.CreateICmpULE(lane, own)
                                                        : b_.CreateICmpULT(lane, own);
    const Value rest = b_.CreateAnd(state[0], b_.CreateSub(state[0], b_.getInt32(1)));
    return {b_.CreateIsNotNull(rest), rest, b_.CreateSelect(counts, joined, state[1])};
  })[1];
}

// The barriers are not `.aligned`, since part of a warp may be past the end of its loop.
Value WarpEmitter::emit_meeting(const ir::Inst& inst) {
  const Values args = values(inst.args);
  llvm::Type* word = b_.getInt32Ty();
  switch (inst.op) {
    case Op::barrier: return instruction("barrier.sync 0", nullptr, {});
    case Op::count_barrier: return instruction("barrier.red.popc.u32 $0, 0, $1", word, args);
    case Op::fence: {
      const bool is_wide = static_cast<ir::FenceScope>(inst.imm) == ir::FenceScope::device;
      return instruction(is_wide ? "membar.gl" : "membar.cta", nullptr, {});
    }
    case Op::subgroup_barrier: return instruction("bar.warp.sync $0", nullptr, args);
    case Op::shuffle: return shuffle("idx", args[0], args[1], args[2]);
    case Op::ballot: return instruction("vote.sync.ballot.b32 $0, $2, $1", word, args);
    case Op::match: {
      const unsigned bits = args[1]->getType()->getScalarSizeInBits();
      return instruction(strf("match.any.sync.b{} $0, $2, $1", bits), word, args);
    }
    default:
      return branch(
          b_.CreateICmpEQ(args[0], llvm::Constant::getAllOnesValue(word)),
          [&] { return Values{across_whole_warp(inst, args[0], args[1])}; },
          [&] { return Values{across_some_lanes(inst, args[0], args[1])}; })[0];
  }
}

// Any lanes will do, so here it is right to ask the hardware which happen to be together.
WarpEmitter::Runs WarpEmitter::find_runs(Value key) {
  llvm::Type* word = b_.getInt32Ty();
  const Value lanes = instruction("activemask.b32 $0", word, {});
  const Value lane = special_register("laneid");
  const Value own = b_.CreateShl(b_.getInt32(1), lane);
  const Value has_neighbour = b_.CreateIsNotNull(b_.CreateAnd(b_.CreateShl(lanes, 1), own));
  const Value before = shuffle("idx", lanes, key, b_.CreateSub(lane, b_.getInt32(1)));
  const Value follows = b_.CreateAnd(has_neighbour, b_.CreateICmpEQ(before, key));
  const Value followers = instruction("vote.sync.ballot.b32 $0, $2, $1", word, {lanes, follows});
  const Value later = b_.CreateLShr(b_.CreateLShr(followers, lane), 1);
  const Value after =
      b_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, b_.CreateNot(later), b_.getTrue());
  return {lanes, followers, b_.CreateNot(follows), lane, after};
}

// The distance doubles for as long as some run is longer.
WarpEmitter::Values WarpEmitter::sum_runs(const Runs& runs, Scalar type, const Values& amounts) {
  const auto step = [&](const Values& state) {
    const Value distance = state[1];
    const Value longer = b_.CreateAnd(state[0], b_.CreateLShr(state[0], distance));
    Values next = {b_.CreateIsNotNull(longer), longer, b_.CreateShl(distance, 1)};
    const Value is_in_run = b_.CreateICmpULE(distance, runs.after);
    for (const Value own : std::span(state).subspan(2)) {
      const Value other = shuffle("idx", runs.lanes, own, b_.CreateAdd(runs.lane, distance));
      next.push_back(b_.CreateSelect(is_in_run, combine(Combine::add, type, own, other), own));
    }
    return next;
  };
  const auto sum = [&] {
    Values initial = {runs.followers, b_.getInt32(1)};
    initial.insert(initial.end(), amounts.begin(), amounts.end());
    const Values last = repeat(initial, step);
    return Values(last.begin() + 2, last.end());
  };
  return branch(b_.CreateIsNotNull(runs.followers), sum, [&] { return amounts; });
}

}  // namespace ly::codegen
