#include "driver/tiered_code.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "driver/sampled_code.h"
#include "driver/shared_compilation.h"
#include "support/error.h"
#include "support/os/fault_guard.h"
#include "support/os/thread_clock.h"

namespace ly::driver {
namespace {

using runtime::Nanoseconds;

/// What the interpreter takes for a cycle of `TaskInfo::cost_per_unit`.
constexpr Nanoseconds kInterpretedCycle{4};
/// A part is hot once the interpreter has spent this share of what LLVM will. That is far less than
/// all of it, since the compiler has a core of its own, and programs repeat themselves.
constexpr double kHotShare = 1.0 / 8;
/// Past this share of it on each thread, the cores are better left to the compiler.
constexpr double kWaitingShare = 2.0 / 3;
/// Below this share, a time says more of cold caches than of the task.
constexpr double kTellingShare = 1.0 / 32;
constexpr std::uint32_t kHotLaunches = 3;

std::string key_of(const std::string& kernel, const codegen::Part& part) {
  return strf("{} from {}", kernel, part.first_task);
}

}  // namespace

TieredCode::TieredCode(const codegen::KernelImage& image, Source source, Tiers& tiers)
    : FirstTier(image.info.tasks.size()),
      info_{.name = image.info.name, .tasks = image.info.tasks},
      source_(std::move(source)),
      tiers_(tiers) {
  for (const codegen::Part& given : image.parts) {
    Part& part = parts_.emplace_back();
    static_cast<codegen::Part&>(part) = given;
    for (std::size_t number = part.first_task; number < part.end_task; ++number) {
      Task& task = tasks_.emplace_back();
      task.part = &part;
      task.info = image.info.tasks[number];
    }
  }
}

TieredCode::~TieredCode() {
  for (const Part& part : parts_) {
    if (part.job) part.job->cancel();
  }
  for (const auto& [loop, continuation] : continuations_) {
    if (continuation.job) continuation.job->cancel();
  }
}

runtime::CompiledKernel TieredCode::make(const codegen::KernelImage& image, const Lines& lines,
                                         Source source, Tiers& tiers, Waiter& waiter,
                                         CodeMap* map) {
  const bool is_new = source.deep != nullptr;
  const auto code = std::make_shared<TieredCode>(image, std::move(source), tiers);
  Source& own = code->source_;
  for (Part& part : code->parts_) {
    if (is_new || !tiers.may_compile()) break;
    const std::optional<std::string> object = own.cache.load(key_of(own.key, part));
    const ForkDelay delay;
    if (object) code->publish(part, *object);
  }
  const auto is_ready = [&](const Part& part) { return code->is_ready(part); };
  if (!is_new && (map != nullptr || !std::ranges::all_of(code->parts_, is_ready))) {
    std::optional<ir::Kernel> deep = decode_kernel(image.object, lines);
    if (!deep) LY_BUG("the stored IR of '{}' is damaged", image.info.name);
    own.deep = std::make_shared<const ir::Kernel>(*std::move(deep));
  }
  if (map == nullptr) code->assemble_missing();

  std::vector<Part*> needed;
  for (const Task& task : code->tasks_) {
    if (task.routines || code->is_ready(*task.part)) continue;
    code->request(*task.part);
    needed.push_back(task.part);
  }
  for (Part* part : needed) code->wait(*part, waiter);

  runtime::CompiledKernel kernel{.info = image.info, .entries = {}, .code = code};
  kernel.entries.resize(code->tasks_.size());
  if (!std::ranges::all_of(code->parts_, is_ready)) {
    kernel.first_tier = code.get();
    tiers.add(code);
    return kernel;
  }
  auto memory = std::make_shared<std::vector<std::shared_ptr<void>>>();
  for (const Part& part : code->parts_) {
    std::ranges::copy(part.code.entries, &kernel.entries[part.first_task]);
    memory->push_back(part.code.code);
    if (map != nullptr) map->spans.insert(map->spans.end(), part.spans.begin(), part.spans.end());
  }
  if (map != nullptr) map->deep = own.deep;
  kernel.code = std::move(memory);
  return kernel;
}

void TieredCode::assemble_missing() {
  std::vector<std::size_t> numbers;
  for (std::size_t number = 0; number < tasks_.size(); ++number) {
    if (compiled(number) == nullptr) numbers.push_back(number);
  }
  if (numbers.empty() || !tiers_.may_interpret()) return;
  const ForkDelay delay;
  auto made = codegen::interpreter::assemble(*source_.deep, numbers,
                                             codegen::model_for(source_.options.cpu));
  for (std::size_t k = 0; k < numbers.size(); ++k) tasks_[numbers[k]].routines = std::move(made[k]);
}

void TieredCode::publish(Part& part, const std::string& object) {
  part.code = codegen::load(object, part, info_);
  if (source_.options.maps_code) part.spans = map_code(object, part, part.code.entries[0].run);
  // The first comes last, since it stands for the part.
  for (std::size_t number = part.end_task; number-- > part.first_task;) {
    compiled_[number].store(&part.code.entries[number - part.first_task],
                            std::memory_order_release);
  }
}

std::shared_ptr<CompileJob> TieredCode::request(Part& part) {
  const std::lock_guard lock(mutex_);
  if (is_ready(part) || (part.job && !part.job->is_lost())) return part.job;
  const auto work = [weak = weak_from_this(), source = source_, own = &part,
                     tasks = codegen::Part(part),
                     threads = tiers_.threads()](const std::function<bool()>& is_cancelled) {
    codegen::CpuOptions options = source.options;
    options.is_cancelled = is_cancelled;
    const std::string object =
        compile_with_help(source.deep, tasks, options, options.maps_code ? 1 : threads);
    source.cache.store(key_of(source.key, tasks), object);
    if (const auto code = weak.lock()) code->publish(*own, object);
  };
  ++tiers_.counts.compiled_parts;
  return part.job = CompileJob::submit(work, tiers_.threads());
}

void TieredCode::request_all() {
  if (!tiers_.may_compile()) return;
  for (Part& part : parts_) request(part);
}

void TieredCode::wait(Part& part, Waiter& waiter) {
  const auto size = [this] { return describe_size(*source_.deep); };
  while (!is_ready(part)) {
    if (const auto job = request(part)) waiter.wait(*job, size);
  }
}

Nanoseconds TieredCode::pending_work() {
  const std::lock_guard lock(mutex_);
  Nanoseconds work{};
  for (const Part& part : parts_) {
    if (part.job && !is_ready(part)) work += part.compile_time();
  }
  return work;
}

void TieredCode::wait_for_any(Waiter& waiter) {
  std::unique_lock lock(mutex_);
  const auto part =
      std::ranges::find_if(parts_, [&](const Part& each) { return each.job && !is_ready(each); });
  lock.unlock();
  if (part != parts_.end()) wait(*part, waiter);
}

void TieredCode::wait_for(std::size_t task, runtime::Caller& caller) {
  Waiter waiter(caller, tiers_.hooks());
  request_all();  // The other cores have nothing better to do.
  wait(*tasks_[task].part, waiter);
  if (tiers_.hooks().timed) tiers_.hooks().timed(source_.deep->name, waiter.seconds());
}

void TieredCode::measure(std::size_t task, const std::uint64_t* slots, Host* host,
                         std::int64_t* out) {
  tasks_[task].routines->measure.measure(slots, host, out);
}

Nanoseconds TieredCode::outlay(const Task& task) {
  const Nanoseconds measured(task.nanoseconds);
  // A guess may be far too high, and then the loops themselves tell.
  Nanoseconds each = kInterpretedCycle *
                     static_cast<double>(task.info.cost_is_guess ? 0 : task.info.cost_per_unit);
  if (measured > kTellingShare * task.part->compile_time()) {
    each = measured / static_cast<double>(std::max<std::int64_t>(task.units_done, 1));
  }
  return Nanoseconds(task.part->interpreted_nanoseconds) +
         each * static_cast<double>(std::max<std::int64_t>(task.units_left, 0));
}

bool TieredCode::announce(std::size_t number, std::int64_t units) {
  Task& task = tasks_[number];
  task.units_left = units;
  const std::uint32_t launches = ++task.launches;
  if (launches == 1) task.first_round = tiers_.round();
  const bool is_in_loop = task.first_round != tiers_.round();
  if ((is_in_loop || launches >= kHotLaunches) && tiers_.may_compile()) {
    if (is_in_loop) tiers_.note_loop();
    const std::shared_ptr<CompileJob> job = request(*task.part);
    if (job && job->failure()) return true;  // Waiting throws it.
  }
  if (should_wait(number)) return true;
  ++tiers_.counts.interpreted_tasks;
  return false;
}

bool TieredCode::should_wait(std::size_t number) {
  const Task& task = tasks_[number];
  if (compiled(number) != nullptr || !tiers_.may_compile()) return false;
  const double share = outlay(task) / task.part->compile_time();
  if (share < kHotShare) return false;
  const std::shared_ptr<CompileJob> job = request(*task.part);
  const int threads = task.info.policy == ThreadPolicy::serial ? 1 : tiers_.threads();
  return share > threads * kWaitingShare && job && !job->has_ended();
}

void TieredCode::pause(std::size_t task) {
  if (const auto job = request(*tasks_[task].part)) job->wait_for(std::chrono::milliseconds(20));
}

void TieredCode::run(std::size_t number, const std::uint64_t* slots, Host* host, std::int64_t begin,
                     std::int64_t end) {
  if (const auto* entry = compiled(number)) return entry->run(slots, host, begin, end);
  Task& task = tasks_[number];
  // It is weighed against LLVM's processor time, so other processes must not count.
  const std::chrono::nanoseconds start = time_of_this_thread();
  task.routines->run.run(slots, host, begin, end, [&](const Loop& loop, Nanoseconds elapsed) {
    watch(task, loop, elapsed);
  });
  const std::int64_t time = (time_of_this_thread() - start).count();
  task.nanoseconds += time;
  task.units_done += end - begin;
  task.units_left -= end - begin;
  const Nanoseconds total(task.part->interpreted_nanoseconds += time);
  if (total < kHotShare * task.part->compile_time() || !tiers_.may_compile()) return;
  const Unguarded unguarded;
  request(*task.part);
}

// A call that lasts gets machine code for what it will next start on: another slice of the task,
// or else another iteration of each loop around it, from the outermost in.
void TieredCode::watch(const Task& task, const Loop& loop, Nanoseconds elapsed) {
  if (tiers_.takes_over_at_once()) {
    const Unguarded unguarded;
    const std::shared_ptr<CompileJob> job = request(task, loop);
    while (!job->wait_for(std::chrono::seconds(1))) {
    }
    return;
  }
  if (elapsed < kHotShare * task.part->compile_time() || !tiers_.may_compile()) return;
  const Unguarded unguarded;
  if (task.info.policy != ThreadPolicy::serial) {
    request(*task.part);
    if (!is_ready(*task.part) || elapsed < 2 * task.part->compile_time()) return;
  }
  const Loop* outermost = nullptr;
  for (const Loop* each = &loop; each != nullptr; each = each->outer) {
    if (each->continuation.load() == nullptr) outermost = each;
  }
  if (outermost != nullptr) request(task, *outermost);
}

std::shared_ptr<CompileJob> TieredCode::request(const Task& task, const Loop& loop) {
  const std::lock_guard lock(mutex_);
  auto& [job, loaded] = continuations_[&loop];
  if (job && !job->is_lost()) return job;
  const auto work = [weak = weak_from_this(), source = source_, routine = &task.routines->run,
                     own = &loop, kept = &loaded,
                     task = &task](const std::function<bool()>& is_cancelled) {
    std::shared_ptr<TieredCode> code = weak.lock();
    if (!code) return;
    const ir::Kernel rest =
        codegen::interpreter::continuation_of(*source.deep, *routine, own->value);
    code.reset();
    codegen::CpuOptions options = source.options;
    options.is_cancelled = is_cancelled;
    const codegen::Part whole{.end_task = 1};
    const std::string object = codegen::compile_part(rest, whole, options);
    code = weak.lock();
    if (!code) return;
    *kept =
        codegen::load(object, whole, {.name = code->info_.name + "::rest", .tasks = {task->info}});
    own->continuation.store(kept->entries[0].run, std::memory_order_release);
  };
  ++tiers_.counts.compiled_loops;
  return job = CompileJob::submit(work, tiers_.threads());
}

}  // namespace ly::driver
