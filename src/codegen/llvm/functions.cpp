// Functions, types and the values that belong to no block.

#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/TargetParser/Triple.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <algorithm>

#include "analysis/effects.h"
#include "codegen/llvm/emitter.h"
#include "codegen/llvm/symbols.h"
#include "ir/views.h"
#include "support/error.h"

namespace ly::codegen {

using ir::Op;

Emitter::Emitter(const ir::Kernel& kernel, llvm::Module& module, const MachineModel& machine)
    : k_(kernel),
      module_(module),
      machine_(machine),
      b_(module.getContext()),
      functions_(kernel.functions.size()),
      made_(kernel),
      uses_(analysis::count_uses(kernel)),
      weights_(kernel),
      entry_(module.getContext()) {
  if (llvm::Triple(module.getTargetTriple()).isAArch64()) signals_ = analysis::find_signals(kernel);
}

void Emitter::emit_tasks(std::size_t first, std::size_t end) {
  for (std::size_t i = first; i < end; ++i) emit_task(k_[k_.body.body[i]], i);
  while (!undefined_functions_.empty()) {
    const std::size_t index = undefined_functions_.back();
    undefined_functions_.pop_back();
    emit_function(index);
  }
}

llvm::Function* Emitter::function_numbered(std::size_t index) {
  if (functions_[index] != nullptr) return functions_[index];
  const ir::Function& function = k_.functions[index];
  std::vector<llvm::Type*> params;
  std::vector<llvm::Type*> results;
  params.reserve(function.params.size());
  results.reserve(function.results.size());
  for (const ir::Type type : function.params) params.push_back(passed_type(type));
  for (const ir::Type type : function.results) results.push_back(passed_type(type));
  functions_[index] =
      declare(strf("function{}", index), llvm::StructType::get(b_.getContext(), results), params);
  functions_[index]->setLinkage(llvm::GlobalValue::InternalLinkage);
  undefined_functions_.push_back(index);
  return functions_[index];
}

llvm::Type* Emitter::passed_type(ir::Type type) {
  return type.is_vector() ? storage_type(type) : type_of(type);
}

Emitter::Value Emitter::to_passed(ir::Value v) {
  return k_.type(v).is_vector() ? to_storage(value(v), k_.type(v)) : value(v);
}

Emitter::Value Emitter::from_passed(Value passed, ir::Type type) {
  return type.is_vector() ? from_storage(passed, type) : passed;
}

// Every function takes the launch's slots and the host first.
llvm::Function* Emitter::declare(const std::string& name, llvm::Type* result,
                                 std::vector<llvm::Type*> params) {
  params.insert(params.begin(), 2, b_.getPtrTy());
  auto* function = llvm::Function::Create(llvm::FunctionType::get(result, params, false),
                                          llvm::GlobalValue::ExternalLinkage, name, module_);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  // LLVM's refined estimates turn 1 / sqrt(0) and 1 / sqrt(inf) into NaN, and vary with the width.
  function->addFnAttr("reciprocal-estimates", "none");
  // For Windows LLVM always probes, by a call, and would take "inline-asm" for the function's name.
  if (!llvm::Triple(module_.getTargetTriple()).isOSWindows()) {
    function->addFnAttr("probe-stack", "inline-asm");
  }
  function->addFnAttr("prefer-vector-width", "512");
  // Keeps spilled vectors within cache lines.
  function->addFnAttr(
      llvm::Attribute::getWithStackAlignment(b_.getContext(), register_alignment()));
  return function;
}

void Emitter::open_function(llvm::Function* function) {
  auto* entry = llvm::BasicBlock::Create(b_.getContext(), "", function);
  auto* first = llvm::BasicBlock::Create(b_.getContext(), "", function);
  entry_.SetInsertPoint(entry);
  entry_.SetInsertPoint(entry_.CreateBr(first));
  b_.SetInsertPoint(first);
  mark({});
}

void Emitter::begin_function(llvm::Function* function, const ir::Block& body) {
  open_function(function);
  weigh(body);
  std::map<unsigned, int> uses;  // By the bits of what is compared or chosen.
  ir::walk(k_, body, [&](ir::Value, const ir::Inst& inst) {
    const bool meets_mask =
        inst.op == Op::select || ir::info(inst.op).signature == ir::Signature::compare;
    if (!meets_mask || !inst.type.is_vector()) return;
    const Scalar type = k_.type(inst.args.back()).scalar;
    ++uses[is_integer(type) && type != Scalar::u1 ? bit_width(type)
                                                  : std::max(bit_width(type), 32)];
  });
  mask_bits_ = 32;
  for (const unsigned bits : {64U, 16U, 8U}) {
    if (uses[bits] > uses[mask_bits_]) mask_bits_ = bits;
  }
  if (machine_.has_mask_registers) mask_bits_ = 1;
}

void Emitter::end_function() {
  close_function();
  emit_pieces();
}

void Emitter::close_function() {
  std::erase_if(registers_, [](llvm::AllocaInst* room) { return !llvm::isAllocaPromotable(room); });
  if (!registers_.empty()) {
    llvm::DominatorTree dominators(*b_.GetInsertBlock()->getParent());
    llvm::PromoteMemToReg(registers_, dominators);
  }
  registers_.clear();
  floating_.clear();
  slots_.clear();
  free_spills_.clear();
}

void Emitter::emit_task(const ir::Inst& task, std::size_t number) {
  if (task.op == Op::range_for) {
    llvm::Function* measure = declare(measure_symbol(number), b_.getVoidTy(), {b_.getPtrTy()});
    begin_function(measure, ir::RangeFor{task}.measure());
    std::uint64_t position = 0;
    for (const Value measured : emit_block(ir::RangeFor{task}.measure())) {
      store(measured, b_.CreateConstGEP1_64(b_.getInt64Ty(), measure->getArg(2), position++));
    }
    b_.CreateRetVoid();
    end_function();
  }
  const ir::Block& body = task.body();
  llvm::Function* run =
      declare(run_symbol(number), b_.getVoidTy(), {b_.getInt64Ty(), b_.getInt64Ty()});
  begin_function(run, body);
  bind(body.params, {run->getArg(2), run->getArg(3)});
  emit_block(body);
  bool streams = false;
  ir::walk(k_, body, [&](ir::Value, const ir::Inst& inst) {
    streams |= inst.op == Op::vwrite && (inst.flags & ir::NonTemporal) != 0;
  });
  // Nothing else orders those stores before the one that tells another thread of the task's end.
  if (streams) b_.CreateIntrinsic(b_.getVoidTy(), llvm::Intrinsic::x86_sse_sfence, {});
  b_.CreateRetVoid();
  end_function();
}

void Emitter::emit_function(std::size_t index) {
  llvm::Function* function = functions_[index];
  const ir::Block& body = k_.functions[index].body;
  begin_function(function, body);
  for (unsigned i = 0; i < body.params.size(); ++i) {
    made_[body.params[i]] = from_passed(function->getArg(i + 2), k_.type(body.params[i]));
  }
  emit_block(body);
  Value results = llvm::PoisonValue::get(function->getReturnType());
  unsigned position = 0;
  for (const ir::Value result : body.yields) {
    results = b_.CreateInsertValue(results, to_passed(result), position++);
  }
  b_.CreateRet(results);
  end_function();
}

Emitter::Values Emitter::call_context() {
  llvm::Function* caller = b_.GetInsertBlock()->getParent();
  return {caller->getArg(0), caller->getArg(1)};
}

void Emitter::emit_call(const ir::Inst& call) {
  Values args = call_context();
  for (const ir::Value arg : call.args) args.push_back(to_passed(arg));
  const Value results = b_.CreateCall(function_numbered(static_cast<std::size_t>(call.imm)), args);
  for (unsigned i = 0; i < call.results.size(); ++i) {
    made_[call.results[i]] =
        from_passed(b_.CreateExtractValue(results, i), k_.type(call.results[i]));
  }
}

void Emitter::emit_report(const ir::Inst& report) {
  llvm::Type* word = b_.getInt64Ty();
  const Value words = allocate(llvm::ArrayType::get(word, report.args.size() + 1));
  for (std::size_t i = 0; i < report.args.size(); ++i) {
    const Value v = value(report.args[i]);
    const Value bits = b_.CreateBitCast(v, b_.getIntNTy(v->getType()->getScalarSizeInBits()));
    store(b_.CreateZExt(bits, word), b_.CreateConstGEP1_64(word, words, i));
  }
  const Value host = b_.GetInsertBlock()->getParent()->getArg(1);
  auto* signature = llvm::FunctionType::get(b_.getVoidTy(),
                                            {b_.getPtrTy(), b_.getInt32Ty(), b_.getPtrTy()}, false);
  b_.CreateCall(signature, b_.CreateLoad(b_.getPtrTy(), host),
                {host, b_.getInt32(static_cast<std::uint32_t>(report.imm)), words});
}

llvm::Type* Emitter::type_of(ir::Type type) {
  llvm::Type* element = nullptr;
  switch (type.scalar) {
    case Scalar::f16: element = b_.getHalfTy(); break;
    case Scalar::f32: element = b_.getFloatTy(); break;
    case Scalar::f64: element = b_.getDoubleTy(); break;
    case Scalar::u1: element = b_.getIntNTy(type.is_vector() ? mask_bits_ : 1); break;
    default: element = b_.getIntNTy(static_cast<unsigned>(bit_width(type.scalar)));
  }
  return type.is_vector() ? llvm::FixedVectorType::get(element, type.lanes) : element;
}

llvm::Type* Emitter::storage_type(ir::Type type) {
  return type_of(type.scalar == Scalar::u1 ? type.with(Scalar::u8) : type);
}

Emitter::Value Emitter::to_storage(Value v, ir::Type type) {
  return type.scalar == Scalar::u1 ? b_.CreateZExt(as_bits(v), storage_type(type)) : v;
}

Emitter::Value Emitter::from_storage(Value v, ir::Type type) {
  return type.scalar == Scalar::u1 ? as_mask(b_.CreateIsNotNull(v)) : v;
}

llvm::AllocaInst* Emitter::allocate(llvm::Type* type) {
  llvm::AllocaInst* room = entry_.CreateAlloca(type);
  room->setAlignment(std::min(room->getAlign(), register_alignment()));
  return room;
}

Emitter::Value Emitter::slot(int number, llvm::Type* type) {
  Value& known = slots_[{number, type}];
  if (known == nullptr) {
    const Value slots = b_.GetInsertBlock()->getParent()->getArg(0);
    auto* loaded = entry_.CreateLoad(
        type, entry_.CreateConstGEP1_64(b_.getInt64Ty(), slots, static_cast<unsigned>(number)));
    loaded->setMetadata(llvm::LLVMContext::MD_invariant_load,
                        llvm::MDNode::get(b_.getContext(), {}));
    known = loaded;
  }
  return known;
}

Emitter::Value Emitter::floating(const ir::Inst& inst) {
  llvm::Type* type = type_of(inst.type);
  switch (inst.op) {
    case Op::constant: {
      if (inst.type.scalar == Scalar::u1 && inst.imm != 0) {
        return llvm::Constant::getAllOnesValue(type);
      }
      llvm::Type* bits = type->getWithNewType(b_.getIntNTy(type->getScalarSizeInBits()));
      return b_.CreateBitCast(llvm::ConstantInt::get(bits, static_cast<Bits>(inst.imm)), type);
    }
    // An undefined scalar may still decide a branch, which LLVM does not allow of its own.
    case Op::undef:
      return inst.type.is_vector() ? llvm::UndefValue::get(type)
                                   : llvm::Constant::getNullValue(type);
    case Op::arg: {
      const Value stored = slot(static_cast<int>(inst.imm), storage_type(inst.type));
      return inst.type == Scalar::u1 ? entry_.CreateIsNotNull(stored) : stored;
    }
    case Op::var: {
      llvm::Type* element = storage_type(inst.type);
      if (inst.imm == 1) return registers_.emplace_back(allocate(element));
      // Inactive lanes write to a spare last entry.
      const std::int64_t entries = inst.imm + (inst.type.is_vector() ? 1 : 0);
      return allocate(llvm::ArrayType::get(element, static_cast<std::uint64_t>(entries)));
    }
    default: LY_BUG("'{}' has no value yet", ir::info(inst.op).name);
  }
}

Emitter::Value Emitter::value(ir::Value v) {
  if (made_[v] != nullptr) return made_[v];
  const bool is_own_variable =
      k_[v].op == Op::var && llvm::isa_and_nonnull<llvm::AllocaInst>(frame_);
  if (cells_.contains(v) && !is_own_variable) return from_frame(v);
  Value& known = floating_[v];
  if (known == nullptr) known = floating(k_[v]);
  return known;
}

Emitter::Values Emitter::values(ir::ValueSpan list) {
  Values result;
  for (const ir::Value v : list) result.push_back(value(v));
  return result;
}

void Emitter::bind(const ir::Values& list, const Values& made) {
  for (std::size_t i = 0; i < list.size(); ++i) made_[list[i]] = made.at(i);
}

}  // namespace ly::codegen
