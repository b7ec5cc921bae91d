#include "driver/engine.h"

#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "codegen/grid.h"
#include "codegen/source/system_compiler.h"
#include "driver/recorder.h"
#include "ir/text.h"
#include "runtime/grid_executable.h"
#include "support/format.h"

namespace ly::driver {
namespace {

codegen::CpuOptions cpu_options(const Options& options) {
  const ForkDelay delay;  // The first call asks LLVM about the processor.
  codegen::CpuOptions cpu;
  cpu.cpu = codegen::Cpu::host_with(options.instruction_set);
  cpu.lanes = options.lanes;
  cpu.schedule_seed = options.schedule_seed;
  cpu.verify = options.verify;
  if (options.cache_bytes > 0) cpu.cpu.cache_bytes = options.cache_bytes;
  if (options.backend == Backend::cc) cpu.c_compiler = codegen::find_c_compiler();
  return cpu;
}

/// A child that was forked meanwhile could find LLVM's locks held for ever, so forks wait.
template <class Wanted>
codegen::KernelImage compile(codegen::KernelImage (*compiler)(ir::Kernel, const Wanted&),
                             ir::Kernel kernel, Wanted wanted, const Options& options) {
  std::optional<ForkDelay> delay(std::in_place);
  if (options.hooks.show) {
    wanted.show_stages = options.show_stages;
    std::erase(wanted.show_stages, kLayoutStage);
    wanted.show = [&, name = kernel.name](std::string_view stage, const std::string& text) {
      delay.reset();  // The hook may wait for a thread that is forking.
      options.hooks.show(name, stage, text);
      delay.emplace();
    };
  }
  return compiler(std::move(kernel), wanted);
}

runtime::CompiledKernel load_image(const codegen::KernelImage& image) {
  const ForkDelay delay;
  return codegen::load(image);
}

codegen::GridOptions grid_options(const Options& options, const GridTarget& device) {
  codegen::GridOptions grid{
      .target = device, .fast_math = options.fast_math, .verify = options.verify};
  if (options.block_size > 0) {
    grid.target.default_block_size = std::min(options.block_size, device.max_block_size);
  }
  return grid;
}

std::string describe(const codegen::CpuOptions& options) {
  return strf("{} {} {} {} {} {} {} {} {} {} {} {}{}", options.cpu.triple, options.cpu.name,
              options.cpu.features, options.cpu.cache_bytes, options.lanes, options.schedule_seed,
              options.one_thread, options.fallbacks.atomic_scatter,
              options.fallbacks.checks_in_loops, options.fallbacks.keeps_order,
              options.fallbacks.is_rival, options.deterministic,
              options.c_compiler.empty() ? "" : codegen::describe_c_compiler(options.c_compiler));
}

std::string describe(const codegen::GridOptions& options) {
  // Names every member, so that a new one cannot be forgotten.
  const auto& [backend, version, extensions, f64, fma, wide, recursion, subgroup, reductions, block,
               largest_block, shared] = options.target;
  return strf("{} {} {} {} {} {} {} {} {} {} {} {} {}", name_of(backend), version, extensions, f64,
              fma, wide, recursion, subgroup, static_cast<int>(reductions), block, largest_block,
              shared, options.fast_math);
}

/// A digest of all that an image depends on, apart from the build of the compiler.
std::string key_of(const ir::Kernel& kernel, const std::string& target) {
  std::string text = ir::print(kernel);
  const auto add = [&](const SourceLocation& where) {
    text += strf("{}:{}:{}:{}:{}\n", where.file, where.line, where.function, where.loop_name,
                 where.loop_lanes);
  };
  for (const SourceLocation& where : kernel.locations) add(where);
  for (const Message& message : kernel.messages) add(message.where);
  text += target;
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return strf("{:016x}{:016x}", hash.high64, hash.low64);
}

/// Code that no kernel uses is kept for an equal kernel to come, but not without bound.
template <class Map, class List>
void forget_idle(Map& known, List& forgotten) {
  constexpr std::ptrdiff_t kMostIdle = 256;
  const auto is_idle = [](const auto& entry) { return entry.second.use_count() == 1; };
  if (std::ranges::count_if(known, is_idle) < kMostIdle) return;
  for (auto& entry : known) {
    if (is_idle(entry)) forgotten.push_back(std::move(entry.second));
  }
  std::erase_if(known, [](const auto& entry) { return entry.second == nullptr; });
}

}  // namespace

Engine::Engine(Options options)
    : options_(std::move(options)),
      accelerator_(is_gpu(options_.backend) ? &runtime::Accelerator::of(options_.backend)
                                            : nullptr),
      executor_({.max_threads = options_.max_threads,
                 .always_share = options_.always_share,
                 .deterministic = options_.deterministic}) {
  if (accelerator_ == nullptr) return;
  runtime::Accelerator::Turn(*accelerator_).device().set_recursion_stack(options_.stack_bytes);
}

// No lock is held while compiling. Two threads may then compile one kernel, and the first wins.
template <class Loaded, class Compile, class Load>
std::shared_ptr<Loaded> Engine::find_or_make(ByKey<Loaded>& known, const std::string& key,
                                             bool is_watched, const Compile& compile,
                                             const Load& load) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = known.find(key); found != known.end()) return found->second;
  }
  const auto start = std::chrono::steady_clock::now();
  const Hooks& hooks = options_.hooks;
  const codegen::KernelImage image = hooks.cache ? hooks.cache(key, compile) : compile();
  if (is_watched && hooks.compiled) hooks.compiled(image);
  std::shared_ptr<Loaded> loaded = load(image);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  if (is_watched && hooks.timed) hooks.timed(image.info.name, taken.count());
  std::vector<std::shared_ptr<Loaded>> forgotten;  // Freed once the lock has been released.
  const std::lock_guard lock(mutex_);
  forget_idle(known, forgotten);
  return known.try_emplace(key, std::move(loaded)).first->second;
}

std::shared_ptr<runtime::Executable> Engine::executable_for(ir::Kernel kernel, Fallbacks fallbacks,
                                                            bool is_watched) {
  codegen::CpuOptions cpu = cpu_options(options_);
  cpu.deterministic = options_.deterministic;
  cpu.one_thread = executor_.threads() == 1 && !cpu.deterministic;
  cpu.fallbacks = fallbacks;
  return find_or_make(
      executables_, key_of(kernel, describe(cpu)), is_watched,
      [&] { return compile(codegen::compile_for_cpu, std::move(kernel), cpu, options_); },
      [&](const codegen::KernelImage& image) {
        return std::make_shared<runtime::Executable>(load_image(image), options_.fast_math);
      });
}

std::shared_ptr<runtime::GridExecutable> Engine::grid_executable_for(ir::Kernel kernel,
                                                                     bool is_watched) {
  const codegen::GridOptions grid = grid_options(options_, accelerator_->description().target);
  return find_or_make(
      grid_executables_, key_of(kernel, describe(grid)), is_watched,
      [&] { return compile(codegen::compile_for_grid, std::move(kernel), grid, options_); },
      [&](const codegen::KernelImage& image) {
        return std::make_shared<runtime::GridExecutable>(*accelerator_, image.info, image.grid,
                                                         image.object);
      });
}

const std::shared_ptr<Recorder>& Engine::start_recording() {
  // A GPU's launches are timed by its own clock, which the profiler of tasks reads.
  if (accelerator_ != nullptr && executor_.profiler() == nullptr) executor_.start_profiling();
  return recorder_ = std::make_shared<Recorder>();
}

std::size_t Engine::executable_count() {
  const std::lock_guard lock(mutex_);
  return executables_.size() + grid_executables_.size();
}

std::uint64_t Engine::next_seed() {
  const std::uint64_t launch = launches_.fetch_add(1, std::memory_order_relaxed) + 1;
  return ly_launch_seed(seed_.load(std::memory_order_relaxed), launch);
}

}  // namespace ly::driver
