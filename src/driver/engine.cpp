#include "driver/engine.h"

#include <xxhash.h>

#include <chrono>
#include <mutex>
#include <optional>
#include <utility>

#include "codegen/source/system_compiler.h"
#include "ir/text.h"
#include "support/format.h"

namespace ly::driver {
namespace {

codegen::CpuOptions cpu_options(const Options& options) {
  const ForkDelay delay;  // The first call asks LLVM about the processor.
  codegen::CpuOptions cpu;
  cpu.lanes = options.lanes;
  cpu.verify = options.verify;
  if (options.backend == Backend::cc) cpu.c_compiler = codegen::find_c_compiler();
  return cpu;
}

/// A child that was forked meanwhile could find LLVM's locks held for ever, so forks wait.
codegen::KernelImage compile(ir::Kernel kernel, codegen::CpuOptions cpu, const Options& options) {
  std::optional<ForkDelay> delay(std::in_place);
  if (options.hooks.show) {
    cpu.show_stages = options.show_stages;
    std::erase(cpu.show_stages, kLayoutStage);
    cpu.show = [&, name = kernel.name](std::string_view stage, const std::string& text) {
      delay.reset();  // The hook may wait for a thread that is forking.
      options.hooks.show(name, stage, text);
      delay.emplace();
    };
  }
  return codegen::compile_for_cpu(std::move(kernel), cpu);
}

runtime::CompiledKernel load_image(const codegen::KernelImage& image) {
  const ForkDelay delay;
  return codegen::load(image);
}

/// A digest of all that an image depends on, apart from the build of the compiler.
std::string key_of(const ir::Kernel& kernel, const codegen::CpuOptions& options) {
  std::string text = ir::print(kernel);
  const auto add = [&](const SourceLocation& where) {
    text += strf("{}:{}:{}\n", where.file, where.line, where.function);
  };
  for (const SourceLocation& where : kernel.locations) add(where);
  for (const Message& message : kernel.messages) add(message.where);
  text += strf("{} {} {} {} {} {}", options.cpu.triple, options.cpu.name, options.cpu.features,
               options.lanes, options.one_thread, options.atomic_scatter);
  if (!options.c_compiler.empty()) text += codegen::describe_c_compiler(options.c_compiler);
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return strf("{:016x}{:016x}", hash.high64, hash.low64);
}

/// The finaliser of SplitMix64.
std::uint64_t mix(std::uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

}  // namespace

Engine::Engine(Options options)
    : options_(std::move(options)),
      executor_({.max_threads = options_.max_threads, .always_share = options_.always_share}) {}

// No lock is held while compiling. Two threads may then compile one kernel, and the first wins.
std::shared_ptr<runtime::Executable> Engine::executable_for(ir::Kernel kernel,
                                                            bool atomic_scatter) {
  codegen::CpuOptions cpu = cpu_options(options_);
  cpu.one_thread = executor_.threads() == 1;
  cpu.atomic_scatter = atomic_scatter;
  const std::string key = key_of(kernel, cpu);
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = executables_.find(key); known != executables_.end()) {
      return known->second;
    }
  }
  const auto start = std::chrono::steady_clock::now();
  const auto make = [&] { return compile(std::move(kernel), cpu, options_); };
  const Hooks& hooks = options_.hooks;
  const codegen::KernelImage image = hooks.cache ? hooks.cache(key, make) : make();
  if (hooks.compiled) hooks.compiled(image);
  auto executable = std::make_shared<runtime::Executable>(load_image(image), options_.fast_math);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  if (hooks.timed) hooks.timed(image.info.name, taken.count());
  const std::lock_guard lock(mutex_);
  return executables_.try_emplace(key, std::move(executable)).first->second;
}

std::size_t Engine::executable_count() {
  const std::lock_guard lock(mutex_);
  return executables_.size();
}

std::uint64_t Engine::next_seed() {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15U;
  const std::uint64_t launch = launches_.fetch_add(1, std::memory_order_relaxed) + 1;
  return mix(mix(options_.random_seed) + launch * kGoldenRatio);
}

}  // namespace ly::driver
