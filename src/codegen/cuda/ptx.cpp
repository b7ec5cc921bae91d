// What only a GPU has is written as PTX within the LLVM module, since PTX is stable while LLVM's
// intrinsics and its treatment of atomics change with each release.

#include "codegen/cuda/ptx.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <numbers>

#include "analysis/alignment.h"
#include "analysis/effects.h"
#include "analysis/indices.h"
#include "analysis/waiting.h"
#include "codegen/cuda/bundles.h"
#include "codegen/cuda/warp_emitter.h"
#include "codegen/llvm/machines.h"
#include "codegen/llvm/targets.h"
#include "ir/views.h"
#include "runtime/devices/cuda/entry.h"
#include "support/error.h"

namespace ly::codegen {
namespace {

using ir::Op;

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
constexpr const char* kTriple = "nvptx64-nvidia-cuda";

/// PTX's name for an atomic, or nothing if it takes a loop.
std::string native_atomic(Combine how, Scalar type) {
  const int bits = bit_width(type);
  if (bits < 32 || how == Combine::mul || (is_float(type) && how != Combine::add)) return {};
  switch (how) {
    case Combine::add: return strf("add.{}{}", is_float(type) ? 'f' : 'u', bits);
    case Combine::min:
    case Combine::max:
      return strf("{}.{}{}", name_of(how), is_signed_integer(type) ? 's' : 'u', bits);
    case Combine::bit_and: return strf("and.b{}", bits);
    case Combine::bit_or: return strf("or.b{}", bits);
    default: return strf("xor.b{}", bits);
  }
}

bool has_vector_additions(const GridTarget& target) {
  return (target.extensions & runtime::cuda::kVectorAdditions) != 0;
}

class PtxEmitter final : public WarpEmitter {
 public:
  PtxEmitter(const ir::Kernel& kernel, llvm::Module& module, const GridInfo& grid,
             const GridOptions& options)
      : WarpEmitter(kernel, module, {.has_fma = true}),
        grid_(grid),
        fast_math_(options.fast_math),
        has_vector_additions_(has_vector_additions(options.target)) {
    for (const ir::Function& function : kernel.functions) {
      ir::walk(kernel, function.body, [&](ir::Value, const ir::Inst& inst) {
        functions_use_slots_ |= is_array_access(inst);
      });
      ir::for_each_use(kernel, function.body,
                       [&](ir::Value v) { functions_use_slots_ |= kernel[v].op == Op::arg; });
    }
  }

 private:
  // Functions.

  llvm::Function* define(const std::string& name, llvm::Type* result,
                         const std::vector<llvm::Type*>& params) {
    auto* function = llvm::Function::Create(llvm::FunctionType::get(result, params, false),
                                            llvm::GlobalValue::ExternalLinkage, name, module_);
    function->addFnAttr(llvm::Attribute::NoUnwind);
    if (fast_math_) function->addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
    return function;
  }

  llvm::Function* declare(const std::string& name, llvm::Type* result,
                          std::vector<llvm::Type*> params) override {
    params.insert(params.begin(), 2, b_.getPtrTy());
    return define(name, result, params);
  }

  /// Makes ptxas keep to as many registers as a block of this size can have. A small block can have
  /// them all, and the promise would only make ptxas spill to fit one more block.
  void promise_block_size(llvm::Function* entry, int threads) {
    constexpr int kThreadsWithAllRegisters = 256;
    if (threads <= kThreadsWithAllRegisters) return;
#if LLVM_VERSION_MAJOR >= 21
    entry->addFnAttr("nvvm.maxntid", std::to_string(threads));
#else
    llvm::Metadata* const note[] = {
        llvm::ValueAsMetadata::get(entry), llvm::MDString::get(b_.getContext(), "maxntidx"),
        llvm::ValueAsMetadata::get(b_.getInt32(static_cast<unsigned>(threads)))};
    module_.getOrInsertNamedMetadata("nvvm.annotations")
        ->addOperand(llvm::MDNode::get(b_.getContext(), note));
#endif
  }

  void emit_task(const ir::Inst& task, std::size_t number) override {
    llvm::Function* entry =
        define(runtime::cuda::entry_name(k_.name, number), b_.getVoidTy(), {b_.getPtrTy()});
    entry->setCallingConv(llvm::CallingConv::PTX_Kernel);
    entry->addFnAttr(llvm::Attribute::Convergent);
    promise_block_size(entry, grid_.tasks[number].block_size);
    if (k_.slot_count <= runtime::cuda::kMostParameterSlots) {
      auto* slots = llvm::ArrayType::get(b_.getInt64Ty(), static_cast<unsigned>(k_.slot_count));
      entry->addParamAttr(0, llvm::Attribute::getWithByValType(b_.getContext(), slots));
      entry->addParamAttr(0, llvm::Attribute::getWithAlignment(b_.getContext(), llvm::Align(8)));
    }
    in_task_ = true;
    shared_offsets_.clear();
    shared_bytes_ = 0;
    written_slots_.clear();
    for (const std::int64_t array : analysis::EffectTable(k_).of(task.body()).writes) {
      written_slots_.insert(k_.arrays[static_cast<std::size_t>(array)].slot);
    }
    open_function(entry);
    emit_block(task.body());
    b_.CreateRetVoid();
    close_function();
  }

  // Taking the address of the slots would copy them all to local memory.
  Values call_context() override {
    const Value null = llvm::ConstantPointerNull::get(b_.getPtrTy());
    return {functions_use_slots_ ? b_.GetInsertBlock()->getParent()->getArg(0) : null, null};
  }

  // Arithmetic.

  /// Null unless it is a library operation that was left to the hardware.
  Value fast_function(const ir::Inst& inst) {
    if ((inst.flags & ir::Fast) == 0 || inst.type != Scalar::f32) return nullptr;
    const auto approximate = [&](std::string_view name, Value x) {
      return instruction(strf("{}.approx.ftz.f32 $0, $1", name), x->getType(), {x}, true);
    };
    const auto times = [&](Value x, double factor) {
      return b_.CreateFMul(x, llvm::ConstantFP::get(x->getType(), factor));
    };
    switch (inst.op) {
      case Op::rsqrt: return approximate("rsqrt", value(ir::Unary{inst}.operand()));
      case Op::exp:
        return approximate("ex2", times(value(ir::Unary{inst}.operand()), std::numbers::log2e));
      case Op::log:
        return times(approximate("lg2", value(ir::Unary{inst}.operand())), std::numbers::ln2);
      default: return nullptr;
    }
  }

  Value emit_real(Op op, const Values& args) override {
    if (op != Op::min && op != Op::max) return Emitter::emit_real(op, args);
    return b_.CreateBinaryIntrinsic(
        op == Op::min ? llvm::Intrinsic::minnum : llvm::Intrinsic::maxnum, args[0], args[1]);
  }

  // Memory.

  Value array_address(const ir::Inst& access) override {
    const ir::Array& array = k_.array_of(access);
    if (!array.shared) {
      const Value address = slot(array.slot, b_.getInt64Ty());
      return b_.CreateIntToPtr(address, b_.getPtrTy(kGlobalSpace));
    }
    if (shared_ == nullptr) {  // Sized at launch, which alone allows more than 48 KiB.
      shared_ = new llvm::GlobalVariable(module_, llvm::ArrayType::get(b_.getInt8Ty(), 0), false,
                                         llvm::GlobalValue::ExternalLinkage, nullptr, "ly_shared",
                                         nullptr, llvm::GlobalValue::NotThreadLocal, kSharedSpace);
      shared_->setAlignment(llvm::Align(kSharedAlignment));
    }
    const auto [entry, is_new] = shared_offsets_.try_emplace(access.imm, shared_bytes_);
    if (is_new) shared_bytes_ += shared_room(array.size() * byte_size(array.element));
    return b_.CreateConstGEP1_64(b_.getInt8Ty(), shared_,
                                 static_cast<std::uint64_t>(entry->second));
  }

  void emit_move(const ir::Inst& access) {
    const ir::Array& array = k_.array_of(access);
    const bool reads = access.op == Op::read;
    const ir::OffsetAccess elements{access};
    const auto count = static_cast<unsigned>(elements.count());
    const bool is_fixed =
        in_task_ && !array.shared && array.alias_group < 0 && !written_slots_.contains(array.slot);
    // A cached load would never see the write of the thread that is waited for.
    const bool is_volatile = waiting_.contains(&access);
    for (unsigned first = 0, length = 0; first < count; first += length) {
      length = analysis::aligned_run(k_, access, first);
      llvm::Type* type = storage_type(array.element);
      if (length > 1) type = llvm::FixedVectorType::get(type, length);
      const llvm::Align alignment(std::uint64_t{length} * byte_size(array.element));
      const Value address = element_address(access, value(elements.offset()), first);
      if (!reads) {
        Value all = llvm::PoisonValue::get(type);
        for (unsigned k = 0; k < length; ++k) {
          const Value one = to_storage(value(elements.values()[first + k]), array.element);
          all = length > 1 ? b_.CreateInsertElement(all, one, k) : one;
        }
        b_.CreateAlignedStore(all, address, alignment, is_volatile);
        continue;
      }
      llvm::LoadInst* all = b_.CreateAlignedLoad(type, address, alignment, is_volatile);
      if (is_fixed) {
        all->setMetadata(llvm::LLVMContext::MD_invariant_load,
                         llvm::MDNode::get(b_.getContext(), {}));
      }
      for (unsigned k = 0; k < length; ++k) {
        made_[access.results[first + k]] =
            from_storage(length > 1 ? b_.CreateExtractElement(all, k) : all, array.element);
      }
    }
  }

  const char* space_of(const ir::Inst& access) const {
    return k_.array_of(access).shared ? "shared" : "global";
  }

  /// Replaces an element by `change` of it, and returns what it held. One of under 32 bits is
  /// changed within its word.
  Value exchange(const ir::Inst& access, Value address, const std::function<Value(Value)>& change) {
    const Scalar type = k_.array_of(access).element;
    llvm::Type* stored = storage_type(type);
    llvm::IntegerType* bits = b_.getIntNTy(stored->getScalarSizeInBits());
    llvm::IntegerType* word = b_.getIntNTy(std::max(bits->getBitWidth(), 32U));
    Value shift = llvm::ConstantInt::get(word, 0);
    if (bits != word) {
      const Value within = b_.CreateAnd(as_integer(address), 3);
      shift = b_.CreateShl(b_.CreateTrunc(within, word), 3);
      address = b_.CreateGEP(b_.getInt8Ty(), address, b_.CreateNeg(within));
    }
    const auto part_of = [&](Value whole) {
      return bits == word ? whole : b_.CreateTrunc(b_.CreateLShr(whole, shift), bits);
    };
    const auto element_of = [&](Value whole) {
      return from_storage(b_.CreateBitCast(part_of(whole), stored), type);
    };
    const std::string swap =
        strf("atom.{}.cas.b{} $0, [$1], $2, $3", space_of(access), word->getBitWidth());
    const Value first = b_.CreateAlignedLoad(word, address, llvm::Align(word->getBitWidth() / 8),
                                             /*isVolatile=*/true);
    const Values last = repeat({first}, [&](const Values& seen) {
      Value wanted = as_integer(to_storage(change(element_of(seen[0])), type));
      if (bits != word) {
        const Value flips = b_.CreateZExt(b_.CreateXor(wanted, part_of(seen[0])), word);
        wanted = b_.CreateXor(seen[0], b_.CreateShl(flips, shift));
      }
      const auto attempt = [&]() -> Values {
        const Value found = instruction(swap, word, {address, seen[0], wanted});
        return {b_.CreateICmpNE(found, seen[0]), found};
      };
      return branch(b_.CreateICmpNE(wanted, seen[0]), attempt,
                    [&] { return Values{b_.getFalse(), seen[0]}; });
    });
    return element_of(last[0]);
  }

  Value emit_atomic(const ir::Inst& modify, Value address, Value amount) override {
    if ((modify.flags & ir::Plain) != 0) return Emitter::emit_atomic(modify, address, amount);
    const Scalar type = k_.array_of(modify).element;
    const std::string native = native_atomic(modify.combine, type);
    if (native.empty()) {
      return exchange(modify, address,
                      [&](Value before) { return combine(modify.combine, type, before, amount); });
    }
    if (modify.results.empty()) {
      return instruction(strf("red.{}.{} [$0], $1", space_of(modify), native), nullptr,
                         {address, amount});
    }
    return instruction(strf("atom.{}.{} $0, [$1], $2", space_of(modify), native), amount->getType(),
                       {address, amount});
  }

  /// How many members from `first` on one instruction can add.
  std::size_t vector_length(std::span<const Bundle::Member> members) const {
    const ir::Inst& first = *members[0].update;
    const ir::Array& array = k_.array_of(first);
    if (!has_vector_additions_ || array.element != Scalar::f32 ||
        !(array.padded || array.aligned)) {
      return 1;
    }
    const int zeros = analysis::IndexAnalysis(k_).low_zeros(ir::OffsetAccess{first}.offset());
    std::int64_t length = 1 << std::min(zeros, 2);
    while (length > std::ssize(members) || members[0].position % length != 0 ||
           members[static_cast<std::size_t>(length) - 1].position !=
               members[0].position + length - 1) {
      length /= 2;
    }
    return static_cast<std::size_t>(length);
  }

  void emit_additions(std::span<const Bundle::Member> members, std::span<const Value> amounts) {
    for (std::size_t first = 0, length = 0; first < members.size(); first += length) {
      const ir::Inst& update = *members[first].update;
      const Value address = element_address(update, value(ir::OffsetAccess{update}.offset()));
      length = vector_length(members.subspan(first));
      if (length == 1) {
        emit_atomic(update, address, amounts[first]);
        continue;
      }
      Values operands = {address};
      for (const Value amount : amounts.subspan(first, length)) operands.push_back(amount);
      instruction(length == 2 ? "red.global.add.v2.f32 [$0], {$1, $2}"
                              : "red.global.add.v4.f32 [$0], {$1, $2, $3, $4}",
                  nullptr, operands);
    }
  }

  void emit_bundle(const Bundle& bundle) {
    Values amounts;
    for (const Bundle::Member& member : bundle.members) {
      amounts.push_back(value(ir::OffsetAccess{*member.update}.values()[0]));
    }
    if (bundle.leader == nullptr) return emit_additions(bundle.members, amounts);
    const auto [known, is_new] = runs_.try_emplace(bundle.leader);
    if (is_new) known->second = find_runs(value(ir::OffsetAccess{*bundle.leader}.offset()));
    const Values sums =
        sum_runs(known->second, k_.array_of(*bundle.members[0].update).element, amounts);
    const auto add = [&] {
      emit_additions(bundle.members, sums);
      return Values{};
    };
    branch(known->second.is_first, add, [] { return Values{}; });
  }

  Value emit_compare_exchange(const ir::Inst& swap) override {
    const ir::OffsetAccess access{swap};
    const Value address = element_address(swap, value(access.offset()));
    const Value expected = value(access.expected());
    const Value desired = value(access.desired());
    if (const int bits = bit_width(swap.type.scalar); bits >= 32) {
      return instruction(strf("atom.{}.cas.b{} $0, [$1], $2, $3", space_of(swap), bits),
                         expected->getType(), {address, expected, desired});
    }
    return exchange(swap, address, [&](Value found) {
      return b_.CreateSelect(b_.CreateICmpEQ(as_integer(found), as_integer(expected)), desired,
                             found);
    });
  }

  void emit_instruction(ir::Value v) override {
    const ir::Inst& inst = k_[v];
    switch (inst.op) {
      case Op::thread_index: made_[v] = special_register("tid.x"); return;
      case Op::block_index: made_[v] = special_register("ctaid.x"); return;
      case Op::block_count: made_[v] = special_register("nctaid.x"); return;
      case Op::read:
      case Op::write: return emit_move(inst);
      default: break;
    }
    if (bundles_.has(inst)) {
      if (const Bundle* bundle = bundles_.ending_at(inst)) emit_bundle(*bundle);
    } else if (ir::has(inst.op, ir::Convergent)) {
      made_[v] = emit_meeting(inst);
    } else if (const Value quick = fast_function(inst)) {
      made_[v] = quick;
    } else {
      Emitter::emit_instruction(v);
    }
  }

  const GridInfo& grid_;
  bool fast_math_;
  bool has_vector_additions_;
  const Bundles bundles_{k_};
  std::map<const ir::Inst*, Runs> runs_;  // By leader.
  const std::set<const ir::Inst*> waiting_ = analysis::accesses_while_waiting(k_);
  bool functions_use_slots_ = false;
  llvm::GlobalVariable* shared_ = nullptr;

  // Of the open task.
  bool in_task_ = false;
  std::set<int> written_slots_;
  std::map<std::int64_t, std::int64_t> shared_offsets_;
  std::int64_t shared_bytes_ = 0;
};

/// The driver compiles PTX for any later device, so a few targets serve all, with old drivers too.
std::unique_ptr<llvm::TargetMachine> machine_for(const GridTarget& device) {
  initialize_llvm();
#if LLVM_VERSION_MAJOR >= 21
  const llvm::Triple triple(kTriple);
#else
  const std::string triple = kTriple;
#endif
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) LY_BUG("{}", problem);
  const auto [name, version] = has_vector_additions(device) ? std::pair{"sm_90", "+ptx81"}
                               : device.version >= 90       ? std::pair{"sm_90", "+ptx78"}
                               : device.version >= 80       ? std::pair{"sm_80", "+ptx70"}
                                                            : std::pair{"sm_70", "+ptx64"};
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, name, version, {}, std::nullopt, std::nullopt, llvm::CodeGenOptLevel::Less));
}

}  // namespace

std::string emit_ptx(const ir::Kernel& kernel, const GridInfo& grid, const GridOptions& options) {
  const std::unique_ptr<llvm::TargetMachine> machine = machine_for(options.target);
  llvm::LLVMContext context;
  llvm::Module module("kernel", context);
  module.setDataLayout(machine->createDataLayout());
#if LLVM_VERSION_MAJOR >= 21
  module.setTargetTriple(machine->getTargetTriple());
#else
  module.setTargetTriple(kTriple);
#endif
  PtxEmitter(kernel, module, grid, options).emit_kernel();

  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  if (options.shows("llvm")) {
    module.print(stream, nullptr);
    options.show("llvm", std::string(text));
    text.clear();
  }
  if (options.verify && llvm::verifyModule(module, &stream)) LY_BUG("{}", std::string(text));
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile)) {
    LY_BUG("LLVM cannot write PTX");
  }
  run_cancellably(passes, module, options.is_cancelled);
  std::string ptx(text);
  for (const std::string_view stage : {"ptx", "asm"}) {
    if (options.shows(stage)) options.show(stage, ptx);
  }
  return ptx;
}

}  // namespace ly::codegen
