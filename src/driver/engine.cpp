#include "driver/engine.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "codegen/grid.h"
#include "codegen/source/system_compiler.h"
#include "driver/encoding.h"
#include "driver/pointwise_chain.h"
#include "driver/recorder.h"
#include "driver/sampled_code.h"
#include "driver/tiered_code.h"
#include "runtime/grid_executable.h"
#include "runtime/launch_queue.h"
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

/// A kernel that has no more instructions is lowered sooner than anyone could press Ctrl-C.
constexpr std::size_t kQuickToLower = 4000;

/// Applies `compiler` to a kernel, which it may change, on a thread that the caller can walk away
/// from.
template <class Wanted, class Compiler>
codegen::KernelImage compile_apart(const Compiler& compiler, ir::Kernel& kernel, Wanted wanted,
                                   const Engine& engine, Waiter& waiter) {
  std::string size = describe_size(kernel);
  const auto state = std::make_shared<std::pair<ir::Kernel, codegen::KernelImage>>();
  state->first = std::move(kernel);
  const auto work = [=](const std::function<bool()>& is_cancelled) mutable {
    wanted.is_cancelled = is_cancelled;
    state->second = compiler(state->first, wanted);
  };
  const auto cancel = [](CompileJob* job) { job->cancel(); };
  for (bool has_ended = false; !has_ended;) {
    const std::shared_ptr<CompileJob> job = CompileJob::submit(work, engine.threads());
    const std::unique_ptr<CompileJob, decltype(cancel)> abandoned(job.get(), cancel);
    has_ended = waiter.wait(*job, [&] { return size; });
  }
  kernel = std::move(state->first);
  return std::move(state->second);
}

/// The same, but on this thread if it `is_quick` or if stages are shown.
template <class Wanted, class Compiler>
codegen::KernelImage compile(const Compiler& compiler, ir::Kernel& kernel, Wanted wanted,
                             bool is_quick, const Engine& engine, Waiter& waiter) {
  const Options& options = engine.options();
  if (!is_quick && !options.hooks.show) {
    return compile_apart(compiler, kernel, std::move(wanted), engine, waiter);
  }
  // A child that was forked meanwhile could find LLVM's locks held for ever, so forks wait.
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
  return compiler(kernel, wanted);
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
  return strf("{} {} {} {} {} {} {} {} {} {} {} {} {}{}", options.cpu.triple, options.cpu.name,
              options.cpu.features, options.cpu.cache_bytes, options.lanes, options.schedule_seed,
              options.one_thread, options.fallbacks.atomic_scatter,
              options.fallbacks.checks_in_loops, options.fallbacks.keeps_order,
              options.fallbacks.is_rival, options.fallbacks.is_banded, options.deterministic,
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

std::string describe(const Lines& lines) {
  std::string text;
  for (const auto& [file, line] : lines.all()) text += strf("{}:{}\n", file, line);
  return digest_of(text);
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
                 .deterministic = options_.deterministic,
                 .stack_bytes = options_.stack_bytes}),
      chain_(std::make_unique<PointwiseChain>(*this)) {
  if (accelerator_ == nullptr) return;
  runtime::Accelerator::Turn(*accelerator_).device().set_recursion_stack(options_.stack_bytes);
}

Engine::~Engine() = default;

void Engine::start_deferred_launches() {
  runtime::run_deferred_launches();
  if (accelerator_ != nullptr) runtime::Accelerator::Turn(*accelerator_).device().submit();
}

// No lock is held while compiling. Two threads may then compile one kernel, and the first wins.
template <class Loaded, class Compile, class Load>
std::shared_ptr<Loaded> Engine::find_or_make(ByKey<Loaded>& known, const ir::Kernel& kernel,
                                             const std::string& target, bool is_watched,
                                             const Compile& compile, const Load& load) {
  const auto start = std::chrono::steady_clock::now();
  Lines lines;
  const std::string code = digest_of(encode(kernel, lines) + target);
  const std::string key = code + describe(lines);
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = known.find(key); found != known.end()) return found->second;
  }
  const Hooks& hooks = options_.hooks;
  // The reports that these see have the numbers of lines in their text.
  const std::string& stored_key = hooks.compiled || recorder_ ? key : code;
  const CodeCache& cache = options_.cache;
  std::optional<codegen::KernelImage> stored =
      decode_image(cache.load(stored_key).value_or(""), lines);
  const bool is_stored = stored.has_value();
  const codegen::KernelImage image = is_stored ? *std::move(stored) : compile(lines);
  if (!is_stored && cache.is_on()) cache.store(stored_key, encode(image, lines));
  if (is_watched && hooks.compiled) hooks.compiled(image);
  std::shared_ptr<Loaded> loaded = load(image, lines, stored_key);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  if (is_watched && hooks.timed) hooks.timed(image.info.name, taken.count());
  std::vector<std::shared_ptr<Loaded>> forgotten;  // Freed once the lock has been released.
  const std::lock_guard lock(mutex_);
  forget_idle(known, forgotten);
  return known.try_emplace(key, std::move(loaded)).first->second;
}

std::shared_ptr<runtime::Executable> Engine::executable_for(ir::Kernel kernel, Fallbacks fallbacks,
                                                            Waiter& waiter, bool is_watched,
                                                            Probing probing) {
  codegen::CpuOptions cpu = cpu_options(options_);
  cpu.deterministic = options_.deterministic;
  cpu.one_thread = executor_.threads() == 1 && !cpu.deterministic;
  cpu.fallbacks = fallbacks;
  cpu.maps_code = probing != Probing::none;
  cpu.counts_lanes = probing == Probing::counting_lanes;
  if (executor_.profiler() != nullptr) tiers_.stop_interpreting();
  const bool is_whole = options_.backend == Backend::cc || options_.hooks.show;
  std::shared_ptr<const ir::Kernel> deep;

  const auto make_image = [&](Lines& lines) {
    if (is_whole) {
      const auto compiler = [](ir::Kernel& source, const codegen::CpuOptions& wanted) {
        return codegen::compile_for_cpu(std::move(source), wanted);
      };
      return compile(compiler, kernel, cpu, false, *this, waiter);
    }
    const bool is_quick = kernel.insts.size() <= kQuickToLower && kernel.functions.empty();
    codegen::KernelImage image =
        compile(codegen::lower_for_cpu, kernel, cpu, is_quick, *this, waiter);
    deep = std::make_shared<const ir::Kernel>(std::move(kernel));
    image.parts = codegen::parts_of(*deep);
    if (options_.cache.is_on()) image.object = encode(*deep, lines);
    return image;
  };
  const auto load = [&](const codegen::KernelImage& image, const Lines& lines,
                        const std::string& key) -> std::shared_ptr<runtime::Executable> {
    if (cpu.maps_code) {
      CodeMap map;
      auto code =
          TieredCode::make(image, lines, {deep, cpu, options_.cache, key}, tiers_, waiter, &map);
      return std::make_shared<SampledCode>(std::move(code), options_.fast_math, cpu.cpu.cache_bytes,
                                           std::move(map));
    }
    return std::make_shared<runtime::Executable>(
        is_whole ? load_image(image)
                 : TieredCode::make(image, lines, {deep, cpu, options_.cache, key}, tiers_, waiter),
        options_.fast_math, cpu.cpu.cache_bytes);
  };
  const std::string target =
      strf("{} {}{}", describe(cpu), static_cast<int>(probing), is_whole ? " whole" : "");
  return find_or_make(executables_, kernel, target, is_watched, make_image, load);
}

std::shared_ptr<runtime::GridExecutable> Engine::grid_executable_for(ir::Kernel kernel,
                                                                     Waiter& waiter,
                                                                     bool is_watched) {
  const codegen::GridOptions grid = grid_options(options_, accelerator_->description().target);
  const auto compiler = [](ir::Kernel& source, const codegen::GridOptions& wanted) {
    return codegen::compile_for_grid(std::move(source), wanted);
  };
  return find_or_make(
      grid_executables_, kernel, describe(grid), is_watched,
      [&](Lines&) { return compile(compiler, kernel, grid, false, *this, waiter); },
      [&](const codegen::KernelImage& image, const Lines&, const std::string&) {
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
