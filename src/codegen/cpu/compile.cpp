#include "codegen/cpu/compile.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <memory>
#include <set>

#include "codegen/cpu/bundle.h"
#include "codegen/cpu/shards.h"
#include "codegen/llvm/emitter.h"
#include "codegen/llvm/instruction_marks.h"
#include "codegen/llvm/machines.h"
#include "codegen/source/c.h"
#include "codegen/source/system_compiler.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "passes/pipeline.h"
#include "support/error.h"
#include "support/os/cpu_limits.h"

namespace ly::codegen {
namespace {

bool has_features(const Cpu& cpu, const char* features) {
  const BorrowedMachine machine(cpu);
  return machine->getTargetTriple().isX86() &&
         machine->getMCSubtargetInfo()->checkFeatures(features);
}

/// An instruction set that code can be held to: a level of the x86-64 ABI.
struct Level {
  std::string_view name;
  const char* cpu;
  const char* features;
};

constexpr Level kLevels[] = {
    {"sse4", "x86-64-v2", "+sse4.2,+popcnt"},
    {"avx2", "x86-64-v3", "+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe"},
    {"avx512", "x86-64-v4", "+avx512f,+avx512vl,+avx512bw,+avx512dq,+avx512cd"}};

bool shows(const CpuOptions& options, std::string_view stage) {
  return options.show && std::ranges::find(options.show_stages, stage) != options.show_stages.end();
}

/// Leaves only this shard's functions with bodies. Each, from the largest down, goes to the shard
/// that has least.
void keep_shard(llvm::Module& module, Shard shard) {
  std::vector<std::pair<std::int64_t, llvm::Function*>> functions;
  for (llvm::Function& function : module) {
    if (!function.isDeclaration())
      functions.emplace_back(function.getInstructionCount(), &function);
  }
  std::ranges::sort(functions, {}, [](const auto& each) {
    return std::pair(-each.first, each.second->getName());
  });
  std::vector<std::int64_t> loads(static_cast<std::size_t>(shard.count));
  for (const auto& [size, function] : functions) {
    const auto least = std::ranges::min_element(loads);
    *least += size;
    function->setLinkage(llvm::GlobalValue::ExternalLinkage);
    if (least - loads.begin() != shard.number) function->deleteBody();
  }
}

/// Of all tasks, unless there is a `part`.
std::string machine_code(const std::vector<CKernel>& kernels, const Part* part,
                         const CpuOptions& options, llvm::CodeGenFileType kind, bool show_llvm,
                         Shard shard = {}) {
  const MachineModel model = model_for(options.cpu);
  const BorrowedMachine borrowed(options.cpu);
  llvm::TargetMachine& machine = *borrowed;
  llvm::LLVMContext context;
  llvm::Module module(kernels[0].prefix.empty() ? "kernel" : "liangyi_exported", context);
  module.setDataLayout(machine.createDataLayout());
#if LLVM_VERSION_MAJOR >= 21
  module.setTargetTriple(machine.getTargetTriple());
#else
  module.setTargetTriple(machine.getTargetTriple().str());
#endif
  const auto marks = options.maps_code ? std::make_unique<InstructionMarks>(module) : nullptr;
  for (const auto& [kernel, prefix] : kernels) {
    const auto earlier = static_cast<std::ptrdiff_t>(module.size());
    Emitter emitter(*kernel, module, model);
    emitter.marks = marks.get();
    part != nullptr ? emitter.emit_tasks(part->first_task, part->end_task) : emitter.emit_kernel();
    for (auto& made : llvm::make_range(std::next(module.begin(), earlier), module.end())) {
      if (!made.isDeclaration()) made.setName(prefix + made.getName().str());
    }
  }
  if (marks) marks->finish();
  if (shard.count > 1) keep_shard(module, shard);
  // An export knows its own files by that name, which only ELF would keep.
  if (!kernels[0].prefix.empty() && !machine.getTargetTriple().isOSBinFormatELF()) {
    llvm::IRBuilder<>(context).CreateGlobalString(module.getName(), "", 0, &module);
  }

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
  run_cancellably(passes, module, options.is_cancelled);
  return std::string(text);
}

/// Of deep IR, without the tasks that were found to do nothing.
KernelInfo info_of(const ir::Kernel& kernel) {
  KernelInfo info = kernel;
  info.tasks.clear();
  for (const ir::Value v : kernel.body.body) {
    info.tasks.push_back(kernel.tasks[static_cast<std::size_t>(kernel[v].imm)]);
  }
  return info;
}

std::string schedules_of(const ir::Kernel& kernel) {
  std::string text;
  for (const ir::LoopReport& report : kernel.reports) text += report.schedule;
  return text;
}

std::vector<CKernel> lower_all(std::vector<BundledKernel>& kernels, passes::Target target,
                               Bundle& bundle) {
  // No compiler is at hand when a launch fails a test.
  target.fallbacks = {.checks_in_loops = true, .keeps_order = true};
  std::vector<CKernel> lowered;
  for (auto& [kernel, prefix] : kernels) {
    passes::lower_for_cpu(kernel, target, [](std::string_view, const ir::Kernel&) {});
    ir::verify(kernel);
    bundle.infos.push_back(info_of(kernel));
    lowered.push_back({&kernel, prefix});
  }
  return lowered;
}

Cpu processor_named(const std::string& name) {
  if (name == "native") return Cpu::host();
  const Cpu x86{"x86_64-unknown-linux-gnu", "x86-64", ""};
  Cpu arm{"aarch64-unknown-linux-gnu", "generic", ""};
  if (name == "aarch64") return arm;
  const auto knows = [&](const Cpu& family) {
    return BorrowedMachine(family)->getMCSubtargetInfo()->isCPUStringValid(name);
  };
  if (name != "generic" && knows(arm)) return {arm.triple, name, ""};
  if (knows(x86) && has_features({x86.triple, name, ""}, "+64bit")) {
    return {x86.triple, name, ""};
  }
  throw Error(ErrorKind::value,
              strf("'{}' is no 64-bit processor that LLVM knows; give native, x86-64, x86-64-v3, "
                   "aarch64, or a model such as znver4 or neoverse-n1",
                   name));
}

}  // namespace

MachineModel model_for(const Cpu& cpu) {
  // Arm's cores notice by themselves when stores should bypass the caches.
  if (!BorrowedMachine(cpu)->getTargetTriple().isX86()) return model_of(InstructionSet::neon);
  MachineModel model =
      model_of(has_features(cpu, "+avx512f,+avx512vl,+avx512bw,+avx512dq") ? InstructionSet::avx512
               : has_features(cpu, "+avx2")                                ? InstructionSet::avx2
                                                                           : InstructionSet::sse4);
  // Some processors lie between two sets.
  model.has_masked_moves = has_features(cpu, "+avx");
  model.has_fma = has_features(cpu, "+fma");
  model.cache_bytes = cpu.cache_bytes;
  return model;
}

const Cpu& Cpu::host() {
  static const Cpu cpu = [] {
    std::set<std::string> features;  // Sorted, as they are part of the cache key.
    for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
      features.insert((feature.second ? "+" : "-") + feature.first().str());
    }
    std::string list;
    for (const std::string& feature : features) list += (list.empty() ? "" : ",") + feature;
    Cpu host{llvm::sys::getProcessTriple(), llvm::sys::getHostCPUName().str(), list};
    host.cache_bytes = usable_cache_bytes(usable_cpus()).value_or(host.cache_bytes);
    return host;
  }();
  return cpu;
}

Cpu Cpu::host_with(std::string_view instruction_set) {
  if (instruction_set == "native") return host();
  const auto* level = std::ranges::find(kLevels, instruction_set, &Level::name);
  if (level == std::end(kLevels) || !has_features(host(), level->features)) {
    std::string known = "native";
    for (const std::string& name : host_instruction_sets()) known += ", " + name;
    throw Error(ErrorKind::value,
                strf("this processor has no instruction set '{}'; choose one of {}",
                     instruction_set, known));
  }
  return {host().triple, level->cpu, "", host().cache_bytes};
}

std::vector<std::string> host_instruction_sets() {
  std::vector<std::string> names;
  for (const Level& level : kLevels) {
    if (has_features(Cpu::host(), level.features)) names.emplace_back(level.name);
  }
  return names;
}

KernelImage lower_for_cpu(ir::Kernel& kernel, const CpuOptions& options) {
  passes::Target target{.machine = model_for(options.cpu)};
  target.lanes = options.c_compiler.empty() ? options.lanes : 1;
  target.schedule_seed = options.schedule_seed;
  target.one_thread = options.one_thread;
  target.fallbacks = options.fallbacks;
  target.deterministic = options.deterministic;
  const auto observe = [&](std::string_view step, const ir::Kernel& lowered) {
    if (shows(options, step)) options.show(step, ir::print(lowered));
    if (step == "schedule_loops" && shows(options, "schedule"))
      options.show("schedule", schedules_of(lowered));
    if (options.verify) ir::verify(lowered);
    if (options.is_cancelled && options.is_cancelled()) throw Cancelled();
  };
  passes::lower_for_cpu(kernel, target, observe, options.counts_lanes);

  KernelImage image{.info = info_of(kernel), .loops = {}, .object = {}};
  for (const ir::Value v : kernel.body.body) {
    const auto task = static_cast<std::size_t>(kernel[v].imm);
    if (kernel[v].op == ir::Op::range_for) image.loops.push_back(kernel.reports[task]);
  }
  for (const ir::Value v : kernel.body.body) {
    const ir::LoopReport& report = kernel.reports[static_cast<std::size_t>(kernel[v].imm)];
    if (kernel[v].op == ir::Op::serial && report.order == ir::Order::all) {
      image.loops.push_back(report);
    }
  }
  return image;
}

std::string compile_shard(const ir::Kernel& kernel, const Part& part, Shard shard,
                          const CpuOptions& options) {
  if (options.is_cancelled && options.is_cancelled()) throw Cancelled();
  return machine_code({{&kernel, ""}}, &part, options, llvm::CodeGenFileType::ObjectFile, false,
                      shard);
}

std::string compile_part(const ir::Kernel& kernel, const Part& part, const CpuOptions& options) {
  return compile_shard(kernel, part, {}, options);
}

KernelImage compile_for_cpu(ir::Kernel kernel, const CpuOptions& options) {
  KernelImage image = lower_for_cpu(kernel, options);
  if (!options.c_compiler.empty()) {
    const std::string source = write_c({{&kernel, ""}}, {.has_fma = model_for(options.cpu).has_fma,
                                                         .one_thread = options.one_thread});
    if (shows(options, "c")) options.show("c", source);
    image.object = compile_c(options.c_compiler, source);
    return image;
  }
  image.object = machine_code({{&kernel, ""}}, nullptr, options, llvm::CodeGenFileType::ObjectFile,
                              shows(options, "llvm"));
  if (shows(options, "asm")) {
    options.show("asm", machine_code({{&kernel, ""}}, nullptr, options,
                                     llvm::CodeGenFileType::AssemblyFile, false));
  }
  return image;
}

Cpu cpu_named(const std::string& name, const std::string& system) {
  Cpu cpu = processor_named(name);
  const llvm::Triple host(Cpu::host().triple);
  const std::string own = host.isOSWindows() ? "windows" : host.isOSDarwin() ? "macos" : "linux";
  const std::string& wanted = system == "native" ? own : system;
  if (name == "native" && wanted == own) return cpu;
  const bool is_x86 = llvm::Triple(cpu.triple).isX86();
  if (wanted == "linux") {
    cpu.triple = is_x86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu";
  } else if (wanted == "macos") {
    cpu.triple = is_x86 ? "x86_64-apple-macosx11.0" : "arm64-apple-macosx11.0";
  } else if (wanted == "windows" && is_x86) {
    cpu.triple = "x86_64-w64-windows-gnu";
  } else {
    throw Error(ErrorKind::value,
                strf("there are no objects for '{}' on {}; give linux or macos, or "
                     "windows with an x86 processor",
                     wanted, name));
  }
  return cpu;
}

Bundle bundle_as_object(std::vector<BundledKernel> kernels, const Cpu& cpu, bool one_thread) {
  const passes::Target target{.machine = model_for(cpu), .one_thread = one_thread};
  Bundle bundle;
  bundle.code = machine_code(lower_all(kernels, target, bundle), nullptr, {.cpu = cpu},
                             llvm::CodeGenFileType::ObjectFile, false);
  // Those that both GCC and Clang have long been able to test for.
  for (const std::string feature :
       {"ssse3",      "sse4.2",      "popcnt",     "avx",          "avx2",
        "fma",        "fma4",        "xop",        "bmi",          "bmi2",
        "avx512f",    "avx512vl",    "avx512bw",   "avx512dq",     "avx512cd",
        "avx512vbmi", "avx512vbmi2", "avx512vnni", "avx512bitalg", "avx512vpopcntdq",
        "gfni"}) {
    if (has_features(cpu, ("+" + feature).c_str())) bundle.features.push_back(feature);
  }
  return bundle;
}

Bundle bundle_as_c(std::vector<BundledKernel> kernels, bool one_thread) {
  Bundle bundle;
  const passes::Target target{.machine = {.has_fma = false}, .lanes = 1, .one_thread = one_thread};
  bundle.code = write_c(lower_all(kernels, target, bundle), {.one_thread = one_thread});
  return bundle;
}

}  // namespace ly::codegen
