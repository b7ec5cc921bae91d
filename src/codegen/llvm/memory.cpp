// Scalar accesses, atomics and variables.

#include "codegen/llvm/emitter.h"
#include "ir/views.h"

namespace ly::codegen {

using ir::Op;

namespace {

using llvm::AtomicRMWInst;

llvm::Align element_alignment(llvm::Type* type) {
  return llvm::Align(type->getScalarSizeInBits() / 8);
}

AtomicRMWInst::BinOp native_atomic(Combine how, Scalar type) {
  if (!is_integer(type) || type == Scalar::u1) return AtomicRMWInst::BAD_BINOP;
  switch (how) {
    case Combine::add: return AtomicRMWInst::Add;
    case Combine::bit_and: return AtomicRMWInst::And;
    case Combine::bit_or: return AtomicRMWInst::Or;
    case Combine::bit_xor: return AtomicRMWInst::Xor;
    default: return AtomicRMWInst::BAD_BINOP;
  }
}

/// If an index is an unsigned minimum and a constant, and cannot exceed `last`: those two.
std::optional<std::pair<ir::Value, std::int64_t>> as_bounded(const ir::Kernel& k, ir::Value index,
                                                             std::int64_t last) {
  std::int64_t shift = 0;
  if (k[index].op == Op::add) {
    shift = k.integer(ir::Binary{k[index]}.rhs()).value_or(-1);
    index = ir::Binary{k[index]}.lhs();
  }
  if (shift < 0 || k[index].op != Op::cast) return std::nullopt;
  const ir::Inst& least = k[ir::Unary{k[index]}.operand()];
  if (least.op != Op::min || least.type != Scalar::u32) return std::nullopt;
  if (k.integer(ir::Binary{least}.rhs()).value_or(last + 1) + shift > last) return std::nullopt;
  return std::pair{index, shift};
}

}  // namespace

Emitter::Value Emitter::load(llvm::Type* type, Value address) {
  return b_.CreateAlignedLoad(type, address, element_alignment(type));
}

void Emitter::store(Value v, Value address) {
  b_.CreateAlignedStore(v, address, element_alignment(v->getType()));
}

Emitter::Value Emitter::array_address(const ir::Inst& access) {
  return slot(k_.array_of(access).slot, b_.getPtrTy());
}

Emitter::Value Emitter::element_address(const ir::Inst& access, Value offset,
                                        std::int64_t further) {
  const ir::Array& array = k_.array_of(access);
  llvm::Type* element = storage_type(array.element);
  const Value at =
      b_.CreateGEP(element, array_address(access), b_.CreateSExt(offset, b_.getInt64Ty()));
  const std::int64_t displacement =
      array.offset + k_.integer(ir::OffsetAccess{access}.displacement()).value_or(0) + further;
  if (displacement == 0) return at;
  return b_.CreateConstGEP1_64(element, at, static_cast<std::uint64_t>(displacement));
}

Emitter::Value Emitter::emit_atomic(const ir::Inst& modify, Value address, Value amount) {
  constexpr auto kOrdering = llvm::AtomicOrdering::AcquireRelease;
  const Scalar type = k_.array_of(modify).element;
  llvm::Type* stored = storage_type(type);
  const auto updated = [&](Value before) {
    return to_storage(combine(modify.combine, type, from_storage(before, type), amount), type);
  };
  if ((modify.flags & ir::Plain) != 0) {
    const Value before = load(stored, address);
    store(updated(before), address);
    return from_storage(before, type);
  }
  const llvm::Align alignment = element_alignment(stored);
  if (const auto native = native_atomic(modify.combine, type); native != AtomicRMWInst::BAD_BINOP) {
    return b_.CreateAtomicRMW(native, address, amount, alignment, kOrdering);
  }
  llvm::Type* bits = b_.getIntNTy(stored->getScalarSizeInBits());
  llvm::LoadInst* first = b_.CreateAlignedLoad(bits, address, alignment);
  first->setAtomic(llvm::AtomicOrdering::Acquire);
  const Values last = repeat({first}, [&](const Values& seen) {
    const Value wanted = b_.CreateBitCast(updated(b_.CreateBitCast(seen[0], stored)), bits);
    const auto exchange = [&]() -> Values {
      const Value outcome = b_.CreateAtomicCmpXchg(address, seen[0], wanted, alignment, kOrdering,
                                                   llvm::AtomicOrdering::Acquire);
      return {b_.CreateNot(b_.CreateExtractValue(outcome, 1)), b_.CreateExtractValue(outcome, 0)};
    };
    // A minimum or a maximum seldom changes, and reading leaves the cache line shared.
    return branch(is_extremum(modify.combine) ? b_.CreateICmpNE(wanted, seen[0]) : b_.getTrue(),
                  exchange, [&] { return Values{b_.getFalse(), seen[0]}; });
  });
  return from_storage(b_.CreateBitCast(last[0], stored), type);
}

Emitter::Value Emitter::emit_compare_exchange(const ir::Inst& exchange) {
  llvm::Type* stored = storage_type(exchange.type);
  llvm::Type* bits = b_.getIntNTy(stored->getScalarSizeInBits());
  const ir::OffsetAccess access{exchange};
  const auto bits_of = [&](ir::Value v) {
    return b_.CreateBitCast(to_storage(value(v), exchange.type), bits);
  };
  const Value expected = bits_of(access.expected());
  const Value desired = bits_of(access.desired());
  const Value outcome = b_.CreateAtomicCmpXchg(
      element_address(exchange, value(access.offset())), expected, desired, element_alignment(bits),
      llvm::AtomicOrdering::AcquireRelease, llvm::AtomicOrdering::Acquire);
  return from_storage(b_.CreateBitCast(b_.CreateExtractValue(outcome, 0), stored), exchange.type);
}

// One lane's update of a vector's components, which stores limit. Returns how many it has done.
std::size_t Emitter::update_as_vectors(const ir::Inst& update) {
  const Scalar type = k_.array_of(update).element;
  if (update.op != Op::modify || (update.flags & ir::Plain) == 0 || !update.results.empty() ||
      spilled_.empty() || byte_size(type) < 4) {
    return 0;
  }
  const ir::OffsetAccess access{update};
  const std::size_t count = access.count();
  std::size_t done = 0;
  for (std::size_t width = 16 / byte_size(type); width > 1; width /= 2) {
    for (; done + width <= count; done += width) {
      llvm::Type* vector = type_of({type, static_cast<int>(width)});
      Value amounts = llvm::PoisonValue::get(vector);
      for (std::size_t i = 0; i < width; ++i) {
        amounts = b_.CreateInsertElement(amounts, value(access.values()[done + i]), i);
      }
      const Value address =
          element_address(update, value(access.offset()), static_cast<std::int64_t>(done));
      store(combine(update.combine, type, load(vector, address), amounts), address);
    }
  }
  return done;
}

void Emitter::emit_scalar_access(const ir::Inst& access) {
  const Scalar type = k_.array_of(access).element;
  const ir::OffsetAccess elements{access};
  for (std::size_t i = update_as_vectors(access); i < elements.count(); ++i) {
    const Value address =
        element_address(access, value(elements.offset()), static_cast<std::int64_t>(i));
    if (access.op == Op::read) {
      made_[access.results[i]] = from_storage(load(storage_type(type), address), type);
    } else if (access.op == Op::write) {
      store(to_storage(value(elements.values()[i]), type), address);
    } else {
      const Value before = emit_atomic(access, address, value(elements.values()[i]));
      if (!access.results.empty()) made_[access.results[i]] = before;
    }
  }
}

Emitter::Value Emitter::emit_variable_access(const ir::Inst& access) {
  const ir::VariableAccess operands{access};
  const ir::Inst& var = k_[operands.variable()];
  llvm::Type* stored = storage_type(var.type);
  Value address = value(operands.variable());
  if (access.op == Op::accumulate) {
    const Value amount = to_storage(value(operands.value()), var.type);
    store(combine(access.combine, var.type.scalar, load(stored, address), amount), address);
    return nullptr;
  }
  const Value given =
      access.op == Op::set ? to_storage(value(operands.value()), var.type) : nullptr;
  const Value mask = operands.mask() ? value(operands.mask()) : nullptr;
  if (const auto bounded = as_bounded(k_, operands.index(), var.imm - 1)) {
    address = b_.CreateGEP(stored, address, b_.CreateZExt(value(bounded->first), b_.getInt64Ty()));
    address = b_.CreateConstGEP1_64(stored, address, static_cast<std::uint64_t>(bounded->second));
  } else if (var.imm > 1) {
    Value index = value(operands.index());
    const Value last =
        llvm::ConstantInt::get(index->getType(), static_cast<std::uint64_t>(var.imm - 1));
    index = b_.CreateBinaryIntrinsic(llvm::Intrinsic::umin, index, last);
    if (index->getType()->isVectorTy()) {
      if (mask != nullptr) {
        const Value spare = b_.CreateAdd(last, llvm::ConstantInt::get(last->getType(), 1));
        index = b_.CreateSelect(as_bits(mask), index, spare);
      }
      llvm::Type* element = stored->getScalarType();
      Value found = llvm::PoisonValue::get(stored);
      for (unsigned lane = 0; lane < var.type.lanes; ++lane) {
        const Value row = b_.CreateZExt(b_.CreateExtractElement(index, lane), b_.getInt64Ty());
        const Value cell = b_.CreateConstGEP1_64(element, b_.CreateGEP(stored, address, row), lane);
        if (given != nullptr) {
          store(b_.CreateExtractElement(given, lane), cell);
        } else {
          found = b_.CreateInsertElement(found, load(element, cell), lane);
        }
      }
      return given != nullptr ? nullptr : from_storage(found, var.type);
    }
    address = b_.CreateGEP(stored, address, index);
  }
  if (given == nullptr) return from_storage(load(stored, address), var.type);
  store(mask != nullptr ? b_.CreateSelect(as_bits(mask), given, load(stored, address)) : given,
        address);
  return nullptr;
}

}  // namespace ly::codegen
