#include "codegen/cpu/compile.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <set>

#include "codegen/llvm/emitter.h"
#include "codegen/source/c.h"
#include "codegen/source/system_compiler.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "passes/pipeline.h"
#include "support/error.h"

namespace ly::codegen {
namespace {

void initialize_llvm() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  // This copy of LLVM is ours alone. Our passes have already hoisted what is worth hoisting, and
  // LLVM's would take quadratic time and move the load out of a loop that waits for another thread.
  const std::array flags = {"liangyi", "-disable-lsr", "-disable-machine-licm"};
  llvm::cl::ParseCommandLineOptions(static_cast<int>(flags.size()), flags.data(), "",
                                    &llvm::errs());
}

/// Making a machine costs as much as compiling a small kernel, so each thread keeps its last.
llvm::TargetMachine& machine_for(const Cpu& cpu) {
  static std::once_flag initialized;
  std::call_once(initialized, initialize_llvm);
  thread_local std::unique_ptr<llvm::TargetMachine> machine;
  if (machine && machine->getTargetTriple().str() == cpu.triple &&
      machine->getTargetCPU() == cpu.name && machine->getTargetFeatureString() == cpu.features) {
    return *machine;
  }
#if LLVM_VERSION_MAJOR >= 21
  const llvm::Triple triple(cpu.triple);
#else
  const std::string& triple = cpu.triple;
#endif
  std::string problem;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) {
    throw Error(ErrorKind::value, strf("cannot compile for '{}': {}", cpu.triple, problem));
  }
  machine.reset(target->createTargetMachine(triple, cpu.name, cpu.features, {}, llvm::Reloc::PIC_,
                                            llvm::CodeModel::Small, llvm::CodeGenOptLevel::Less));
  return *machine;
}

std::pair<passes::Target, MachineTraits> describe(const llvm::TargetMachine& machine) {
  passes::Target target{.vector_bits = 128, .has_fma = true};
  MachineTraits traits;
  if (machine.getTargetTriple().isX86()) {
    const auto has = [&](const char* feature) {
      return machine.getMCSubtargetInfo()->checkFeatures(feature);
    };
    traits.has_mask_registers = has("+avx512f,+avx512vl,+avx512bw,+avx512dq");
    traits.has_masked_moves = has("+avx");
    target.vector_bits = traits.has_mask_registers ? 512 : has("+avx2") ? 256 : 128;
    target.has_fma = has("+fma");
  }
  traits.has_fma = target.has_fma;
  return {target, traits};
}

std::string machine_code(const ir::Kernel& kernel, llvm::TargetMachine& machine,
                         const CpuOptions& options, llvm::CodeGenFileType kind, bool show_llvm) {
  llvm::LLVMContext context;
  llvm::Module module("kernel", context);
  module.setDataLayout(machine.createDataLayout());
#if LLVM_VERSION_MAJOR >= 21
  module.setTargetTriple(machine.getTargetTriple());
#else
  module.setTargetTriple(machine.getTargetTriple().str());
#endif
  Emitter(kernel, module, describe(machine).second).emit_kernel();

  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  if (show_llvm) {
    module.print(stream, nullptr);
    options.show("llvm", std::string(text));
    text.clear();
  }
  if (options.verify && llvm::verifyModule(module, &stream)) LY_BUG("{}", std::string(text));
  llvm::legacy::PassManager passes;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, kind)) {
    LY_BUG("LLVM cannot write code for this processor");
  }
  passes.run(module);
  return std::string(text);
}

}  // namespace

const Cpu& Cpu::host() {
  static const Cpu cpu = [] {
    std::set<std::string> features;  // Sorted, as they are part of the cache key.
    for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
      features.insert((feature.second ? "+" : "-") + feature.first().str());
    }
    std::string list;
    for (const std::string& feature : features) list += (list.empty() ? "" : ",") + feature;
    return Cpu{llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(), list};
  }();
  return cpu;
}

KernelImage compile_for_cpu(ir::Kernel kernel, const CpuOptions& options) {
  const auto wanted = [&](std::string_view stage) {
    return options.show &&
           std::ranges::find(options.show_stages, stage) != options.show_stages.end();
  };
  llvm::TargetMachine& machine = machine_for(options.cpu);
  passes::Target target = describe(machine).first;
  target.lanes = options.c_compiler.empty() ? options.lanes : 1;
  target.one_thread = options.one_thread;
  target.atomic_scatter = options.atomic_scatter;
  passes::lower_for_cpu(kernel, target, [&](std::string_view step, const ir::Kernel& lowered) {
    if (wanted(step)) options.show(step, ir::print(lowered));
    if (options.verify) ir::verify(lowered);
  });

  KernelImage image{.info = kernel, .loops = {}, .object = {}};
  image.info.tasks.clear();  // Some were found to do nothing.
  for (const ir::Value v : kernel.body.body) {
    const auto task = static_cast<std::size_t>(kernel[v].imm);
    image.info.tasks.push_back(kernel.tasks[task]);
    if (kernel[v].op == ir::Op::range_for) image.loops.push_back(kernel.reports[task]);
  }
  if (!options.c_compiler.empty()) {
    const std::string source =
        write_c({{&kernel, ""}}, {.has_fma = target.has_fma, .one_thread = options.one_thread});
    if (wanted("c")) options.show("c", source);
    image.object = compile_c(options.c_compiler, source);
    return image;
  }
  image.object =
      machine_code(kernel, machine, options, llvm::CodeGenFileType::ObjectFile, wanted("llvm"));
  if (wanted("asm")) {
    options.show(
        "asm", machine_code(kernel, machine, options, llvm::CodeGenFileType::AssemblyFile, false));
  }
  return image;
}

}  // namespace ly::codegen
