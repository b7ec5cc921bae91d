#include "runtime/parallel_task.h"

#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/contest.h"
#include "runtime/launch_watcher.h"
#include "runtime/panels.h"
#include "runtime/team.h"
#include "support/error.h"

namespace ly::runtime {
namespace {

/// About what one thread merges in `kWorkPerThread`.
constexpr std::int64_t kMergeBytesPerThread = 49152;

}  // namespace

ParallelTask::ParallelTask(Executor& executor, Launch& launch, const CompiledKernel& kernel,
                           std::size_t number, TaskHistory& history, std::span<std::uint64_t> slots)
    : executor_(executor),
      launch_(launch),
      number_(number),
      info_(&kernel.info.tasks[number]),
      entry_(kernel, number),
      history_(&history),
      slots_(slots) {}

void ParallelTask::run(Contest* contest) {
  fallbacks_.is_rival = contest != nullptr && contest->wants_rival();
  if (fallbacks_.is_rival) {
    fall_back();
    history_ = &contest->history_of_rival;
    if (!history_->is_measured()) history_->start_from(*info_);
  } else {
    measure();
  }
  while (units_ < 0) {
    (units_ == kNeedsChecks ? fallbacks_.checks_in_loops : fallbacks_.keeps_order) = true;
    fall_back();
  }
  if (units_ <= 0 || !entry_.prepare(launch_, units_, /*is_hot=*/fallbacks_.is_rival)) return;

  if (info_->panels_slot != 0 && try_panels()) return;

  history_->note_iterations(measured_[kMeasureIterations]);
  per_unit_ = history_->per_unit();
  if (executor_.options().deterministic && (!info_->scatters.empty() || info_->max_threads == 1)) {
    run_in_fixed_parts();
    return;
  }
  is_sample_ = entry_.is_first_tier() || history_->count_launch();
  const bool surely_short = !info_->cost_is_guess && per_unit_ * units_ < 2 * kWorkPerThread;
  if (surely_short && !is_sample_ && !executor_.options().always_share) {
    run_units(slots_.data(), 0, units_);
    return;
  }

  const Clock::time_point start = contest != nullptr ? Clock::now() : Clock::time_point();
  while (done_ < units_ && !launch_.must_stop() && !try_to_share()) run_slice_alone();
  if (entry_.is_first_tier() || launch_.must_stop()) return;
  if (!fallbacks_.atomic_scatter) history_->record(timed_, timed_units_);
  if (contest != nullptr) {
    contest->record(fallbacks_.is_rival, Clock::now() - start, measured_[kMeasureIterations]);
  }
}

void ParallelTask::measure() {
  for (const ScatterTarget& target : info_->scatters) {
    slots_[target.private_slot] = slots_[target.shared_slot];
  }
  if (info_->panels_slot != 0) slots_[info_->panels_slot] = most_panels_;
  const std::size_t count = measure_count(info_->scatters.size());
  if (count > few_measures_.size()) many_measures_.resize(count);
  measured_ = count > few_measures_.size() ? many_measures_.data() : few_measures_.data();

  launch_.guard(*info_, [this] { entry_.measure(slots_.data(), launch_.host(), measured_); });
  units_ = launch_.must_stop() ? 0 : measured_[kMeasureUnits];
}

void ParallelTask::fall_back() {
  const CompiledKernel* variant = launch_.variant_with(fallbacks_);
  if (variant == nullptr) {
    units_ = 0;
    return;
  }
  if (variant->info.slot_count > std::ssize(slots_)) {
    std::vector<std::uint64_t> more(slots_.begin(), slots_.end());
    more.resize(static_cast<std::size_t>(variant->info.slot_count));
    slots_ = more_slots_ = std::move(more);
  }
  info_ = &variant->info.tasks.at(number_);
  LY_ASSERT(!fallbacks_.atomic_scatter || info_->scatters.empty());
  entry_ = {*variant, number_};
  launch_.use_messages_of(variant->info);
  measure();
}

void ParallelTask::run_units(const std::uint64_t* slots, std::int64_t begin, std::int64_t end) {
  if (!entry_.give_way(launch_)) return;
  if (LaunchWatcher* watcher = launch_.watcher()) [[unlikely]] {
    const auto run_other = [&](RunFunction code, const std::uint64_t* its_slots) {
      launch_.work(*info_, [&] { code(its_slots, launch_.host(), begin, end); });
    };
    if (watcher->substitute(*info_, slots, run_other)) return;
  }
  launch_.work(*info_, [&] { entry_.run(slots, launch_.host(), begin, end); });
}

void ParallelTask::run_slice_alone() {
  std::int64_t slice = std::min(slice_units(per_unit_), units_ - done_);
  if (info_->cost_is_guess) {
    // Its inner loops may be far longer than last time, so try a part before trusting the rest.
    const std::int64_t trial = history_->is_measured() ? divide_up(units_, 9) : 1;
    slice = std::min(slice, std::max(trial, 8 * done_));
  }
  launch_.expect(workload().time_is_unknown ? Launch::kLongWork : per_unit_ * (units_ - done_));

  const Clock::time_point start = Clock::now();
  run_units(slots_.data(), done_, done_ + slice);
  const Clock::time_point end = Clock::now();

  done_ += slice;
  timed_ += end - start;
  timed_units_ += slice;
  if (end - start > kWorkPerThread) per_unit_ = Nanoseconds(end - start) / slice;
  if (done_ < units_) launch_.poll(end);
}

Workload ParallelTask::workload() const {
  const std::int64_t left = units_ - done_;
  Workload work{.units = left,
                .time = per_unit_ * left,
                .time_is_unknown = info_->cost_is_guess && !history_->is_measured(),
                .max_threads = thread_limit(*info_, measured_, executor_.threads()),
                .scatter_bytes = scatter_footprint(*info_, measured_)};
  if (!info_->scatters.empty()) work.reach = measured_[measure_reach(info_->scatters.size())];
  const double iterations = static_cast<double>(measured_[kMeasureIterations]) *
                            static_cast<double>(left) / static_cast<double>(units_);
  for (const ScatterTarget& target : info_->scatters) {
    work.scatter_updates += iterations * static_cast<double>(target.updates_per_iteration);
  }
  return work;
}

// Each slice adds its own totals to memory, so even the slices must not depend on a clock.
void ParallelTask::run_in_fixed_parts() {
  const Workload work = workload();
  const int parts =
      fixed_parts(*info_, measured_, work.scatter_bytes, executor_.options().copy_budget);
  const std::int64_t slice = fixed_slice_units(*info_);
  const auto poll = [this] { launch_.poll(Clock::now()); };
  const auto run_part = [&](std::int64_t part, const std::uint64_t* slots, bool polls) {
    const std::int64_t end = std::min((part + 1) * divide_up(units_, parts), units_);
    for (std::int64_t begin = part * divide_up(units_, parts); begin < end; begin += slice) {
      if (launch_.must_stop()) return;
      run_units(slots, begin, std::min(begin + slice, end));
      if (polls && begin + slice < units_) poll();
    }
  };
  launch_.expect(work.time_is_unknown || parts > 1 ? Launch::kLongWork : work.time);
  if (parts == 1) return run_part(0, slots_.data(), true);

  Team& team = executor_.team();
  while (!team.try_lock()) std::this_thread::yield();
  const std::lock_guard lease(team, std::adopt_lock);
  if (!team.copies.begin(*info_, measured_, slots_, parts)) {
    throw Error(ErrorKind::memory, "there is no memory for the copies of a deterministic sum");
  }
  const int threads = std::min(parts, work.max_threads);
  team.queue.reset(0, static_cast<std::uint32_t>(parts), threads);
  const auto job = [&](int thread) {
    launch_.float_mode().apply();
    ChunkQueue::Taker taker(team.queue, thread);
    while (const auto part = taker.next()) {
      run_part(*part, *part == 0 ? slots_.data() : team.copies.enter(static_cast<int>(*part)),
               thread == 0);
    }
  };
  team.pool.run(threads, job, poll);
  merge(team, threads);
}

bool ParallelTask::try_panels() {
  Team& team = executor_.team();
  if (!team.try_lock()) return false;
  const std::lock_guard lease(team, std::adopt_lock);
  const std::int64_t strips = units_;
  most_panels_ = executor_.threads();
  measure();
  if (units_ == strips) return false;
  if (units_ <= 0 || !entry_.prepare(launch_, units_)) return true;

  launch_.expect(Launch::kLongWork);
  run_in_panels(team.pool, launch_, strips, static_cast<int>(units_ / strips),
                [&](std::int64_t tile) { run_units(slots_.data(), tile, tile + 1); });
  return true;
}

bool ParallelTask::try_to_share() {
  const ExecutorOptions& options = executor_.options();
  const Workload work = workload();
  // A run with atomics says nothing of the plain cost, so samples do without them.
  const bool may_use_atomics = done_ == 0 && (options.always_share || !is_sample_);
  const Sharing sharing = choose_sharing(work, {.copy_budget = options.copy_budget,
                                                .may_use_atomics = may_use_atomics,
                                                .always_share = options.always_share});
  if (sharing.threads == 1) return false;
  if (sharing.atomic) {
    fallbacks_.atomic_scatter = true;
    fall_back();
    if (units_ <= 0 || !entry_.prepare(launch_, units_)) return true;
  }

  Team& team = executor_.team();
  if (!team.try_lock()) return false;
  const std::lock_guard lease(team, std::adopt_lock);

  // Waking the workers is worth it for a short task only if more are coming.
  const bool is_short = work.time < kWorkToWake && !work.time_is_unknown && !options.always_share;
  if (is_short && done_ == 0 && team.pool.is_asleep()) {
    const Clock::time_point now = Clock::now();
    if (now - std::exchange(team.last_wanted, now) > ThreadPool::kSpinTime) return false;
  }

  const bool has_copies = !info_->scatters.empty() && !sharing.in_turns;
  if (has_copies && !team.copies.begin(*info_, measured_, slots_, sharing.threads)) return false;
  launch_.expect(work.time_is_unknown ? Launch::kLongWork : work.time / sharing.threads);
  const std::int64_t chunk = chunk_units(sharing);
  share(team, sharing, chunk, 0);
  if (sharing.in_turns) share(team, sharing, chunk, 1);
  if (has_copies) merge(team, sharing.threads);
  return true;
}

std::int64_t ParallelTask::chunk_units(const Sharing& sharing) const {
  const Workload work = workload();
  if (info_->policy == ThreadPolicy::blocks) {
    return block_units(units_, measured_[kMeasureIterations], work.max_threads);
  }
  const auto balanced = sharing.in_turns ? turn_chunk_units : balanced_chunk_units;
  return std::max(balanced(work, sharing.threads), units_ >> 30);
}

void ParallelTask::share(Team& team, const Sharing& sharing, std::int64_t chunk, int turn) {
  const int threads = sharing.threads;
  const int turns = sharing.in_turns ? 2 : 1;
  const bool has_copies = !info_->scatters.empty() && !sharing.in_turns;
  const std::int64_t slice =
      std::min(slice_units(per_unit_), workload().time_is_unknown ? divide_up(chunk, 64) : chunk);
  team.queue.reset(static_cast<std::uint32_t>(done_ / chunk / turns),
                   static_cast<std::uint32_t>(divide_up(divide_up(units_, chunk), turns)), threads);

  // Returns how many units it ran.
  const auto take_chunks = [&](int thread, const auto& after_slice) {
    const std::uint64_t* slots = thread == 0 || !has_copies ? slots_.data() : nullptr;
    std::int64_t ran = 0;
    ChunkQueue::Taker taker(team.queue, thread);
    while (const auto taken = taker.next()) {
      if (slots == nullptr) slots = team.copies.enter(thread);
      const std::int64_t first = (std::int64_t{*taken} * turns + turn) * chunk;
      const std::int64_t end = std::min(first + chunk, units_);
      for (std::int64_t begin = std::max(first, done_); begin < end; begin += slice) {
        if (launch_.must_stop()) return ran;
        const std::int64_t count = std::min(slice, end - begin);
        run_units(slots, begin, begin + count);
        ran += count;
        after_slice();
      }
    }
    return ran;
  };

  const auto poll = [this] { launch_.poll(Clock::now()); };
  const auto job = [&](int thread) {
    if (thread != 0) {
      launch_.float_mode().apply();
      take_chunks(thread, [] {});
      return;
    }
    const Clock::time_point start = Clock::now();
    timed_units_ += take_chunks(0, poll);
    timed_ += Clock::now() - start;
  };
  team.pool.run(threads, job, poll);
}

void ParallelTask::merge(Team& team, int threads) {
  PrivateCopies& copies = team.copies;
  if (std::ranges::any_of(info_->scatters, &ScatterTarget::farthest_end)) {
    launch_.guard(*info_, [this] { entry_.measure(slots_.data(), launch_.host(), measured_); });
    copies.extend(measured_);
  }
  const std::int64_t worthwhile = copies.merge_bytes() / kMergeBytesPerThread;
  if (copies.targets_overlap()) threads = 1;
  threads = static_cast<int>(std::clamp<std::int64_t>(worthwhile, 1, threads));

  team.queue.reset(0, copies.merge_pieces(), threads);
  const auto job = [&](int thread) {
    launch_.float_mode().apply();
    ChunkQueue::Taker taker(team.queue, thread);
    while (const auto piece = taker.next()) {
      if (launch_.has_faulted()) return;
      launch_.guard(*info_, [&] { copies.merge(*piece); });
    }
  };
  team.pool.run(threads, job, [] {});
  if (launch_.has_faulted()) copies.discard();
}

}  // namespace ly::runtime
