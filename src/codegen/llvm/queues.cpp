// Queues. The lanes that join one are moved to the front of their vector, a register at a time, by
// a permutation that is looked up with their mask.

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <map>

#include "codegen/llvm/emitter.h"
#include "ir/views.h"

namespace ly::codegen {
namespace {

constexpr unsigned kMostWords = 8;

/// For each mask, a byte with the position of each bit that is set.
llvm::Constant* table_of_set_bits(llvm::Module& module) {
  constexpr const char* kName = "set_bits";
  if (llvm::Constant* made = module.getNamedGlobal(kName)) return made;
  std::vector<std::uint8_t> positions(kMostWords << kMostWords);
  for (unsigned mask = 0; mask < 1U << kMostWords; ++mask) {
    for (unsigned bit = 0, count = 0; bit < kMostWords; ++bit) {
      if ((mask >> bit & 1U) != 0) positions[mask * kMostWords + count++] = bit;
    }
  }
  llvm::Constant* bytes = llvm::ConstantDataArray::get(module.getContext(), positions);
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the module owns it.
  return new llvm::GlobalVariable(module, bytes->getType(), true, llvm::GlobalValue::PrivateLinkage,
                                  bytes, kName);
}

}  // namespace

Emitter::Value Emitter::permute(Value words, Value order) {
  auto* type = llvm::cast<llvm::FixedVectorType>(order->getType());
  if (machine_.vector_bits >= 256 && type->getNumElements() == kMostWords &&
      words->getType() == type) {
    return b_.CreateIntrinsic(type, llvm::Intrinsic::x86_avx2_permd, {words, order});
  }
  Value result = llvm::PoisonValue::get(type);
  for (unsigned k = 0; k < type->getNumElements(); ++k) {
    const Value word = b_.CreateExtractElement(words, b_.CreateExtractElement(order, k));
    result = b_.CreateInsertElement(result, word, k);
  }
  return result;
}

Emitter::Value Emitter::packing_order(Value bits, unsigned words) {
  const Value row = b_.CreateGEP(b_.getInt64Ty(), table_of_set_bits(module_), bits);
  return b_.CreateZExt(load(llvm::FixedVectorType::get(b_.getInt8Ty(), words), row),
                       llvm::FixedVectorType::get(b_.getInt32Ty(), words));
}

void Emitter::emit_enqueue(const ir::Inst& inst) {
  const ir::Enqueue rows{inst};
  const unsigned lanes = k_.type(rows.condition()).lanes;
  const Value joins = as_bits(value(rows.condition()));
  const Value length = load(b_.getInt32Ty(), value(rows.length()));
  const auto as_integer = [&](Value bits, unsigned count) {
    return b_.CreateZExt(b_.CreateBitCast(bits, b_.getIntNTy(count)), b_.getInt64Ty());
  };
  const auto count_of = [&](Value bits) {
    return b_.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits);
  };

  // A 64-bit value moves as two words.
  for (const unsigned per_lane : {1U, 2U}) {
    const unsigned all = lanes * per_lane;
    const unsigned words = std::min({all, kMostWords, machine_.vector_bits / 32U});
    std::vector<std::pair<Value, Value>> columns;
    for (std::size_t k = 0; k < rows.columns(); ++k) {
      if (byte_size(k_.type(rows.column(k)).scalar) != 4 * static_cast<int>(per_lane)) continue;
      llvm::Type* type = llvm::FixedVectorType::get(b_.getInt32Ty(), all);
      columns.emplace_back(value(rows.column(k)), b_.CreateBitCast(value(rows.value(k)), type));
    }
    if (columns.empty()) continue;
    const Value wanted = b_.CreateShuffleVector(joins, llvm::createReplicatedMask(per_lane, lanes));
    Value end = b_.CreateMul(b_.CreateZExt(length, b_.getInt64Ty()), b_.getInt64(per_lane));
    for (unsigned first = 0; first < all; first += words) {
      const auto part = llvm::createSequentialMask(first, words, 0);
      const Value bits = as_integer(b_.CreateShuffleVector(wanted, part), words);
      const Value order = packing_order(bits, words);
      for (const auto& [address, whole] : columns) {
        store(permute(b_.CreateShuffleVector(whole, part), order),
              b_.CreateGEP(b_.getInt32Ty(), address, end));
      }
      end = b_.CreateAdd(end, count_of(bits));
    }
  }
  const Value added = b_.CreateTrunc(count_of(as_integer(joins, lanes)), b_.getInt32Ty());
  store(b_.CreateAdd(length, added), value(rows.length()));
}

Emitter::Value Emitter::emit_queue_read(const ir::Inst& inst) {
  const ir::VariableAccess access{inst};
  const Value row = b_.CreateZExt(value(access.index()), b_.getInt64Ty());
  return load(type_of(inst.type),
              b_.CreateGEP(type_of(inst.type.scalar), value(access.variable()), row));
}

}  // namespace ly::codegen
