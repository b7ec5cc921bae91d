#include "runtime/banded_run.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <exception>
#include <mutex>
#include <utility>

#include "runtime/contest.h"
#include "runtime/launch.h"
#include "runtime/sharing.h"
#include "runtime/task_code.h"
#include "runtime/task_history.h"
#include "runtime/team.h"
#include "support/error.h"

namespace ly::runtime {
namespace {

bool has_machine_code(const CompiledKernel& kernel) {
  for (std::size_t task = 0; task < kernel.entries.size(); ++task) {
    if (!TaskCode(kernel, task).is_first_tier()) continue;
    kernel.first_tier->request_all();
    return false;
  }
  return true;
}

}  // namespace

bool BandedRun::is_compiled(const Executable& plain, const Executable& banded) {
  const bool has_plain = has_machine_code(plain.kernel());
  return has_machine_code(banded.kernel()) && has_plain;
}

bool BandedRun::add(Executable& plain, Executable& banded, std::span<const std::uint64_t> slots,
                    Span tasks) {
  const KernelInfo& info = banded.info();
  LY_ASSERT(!has_started_ && info.tasks.size() == plain.info().tasks.size() + 1);
  std::vector<std::byte> records(static_cast<std::size_t>(info.tasks.back().sweep_at));
  std::vector<std::uint64_t> own_slots(slots.begin(), slots.end());
  own_slots.resize(static_cast<std::size_t>(info.slot_count));
  own_slots.back() = std::bit_cast<std::uint64_t>(records.data());
  TaskCode(banded.kernel(), info.tasks.size() - 1).run(own_slots.data(), nullptr, 0, 1);

  const std::size_t before = members_.size();
  for (auto task = static_cast<std::size_t>(tasks.begin); std::cmp_less(task, tasks.end); ++task) {
    const std::byte* at = records.data() + info.tasks[task].sweep_at;
    SweepRecord record{};
    std::memcpy(&record, at, sizeof record);
    Member member{&plain, &banded, task, slots.data()};
    if (record.is_unsafe != 0 || plain.contests_[task].wants_rival() || !measure(member)) {
      members_.resize(before);
      sweeps_.resize(before);
      return false;
    }
    std::vector<TouchRecord> touches(static_cast<std::size_t>(record.touches));
    std::ranges::copy_n(at + sizeof record, std::ssize(std::as_bytes(std::span(touches))),
                        std::as_writable_bytes(std::span(touches)).begin());
    const Sweep& sweep = sweeps_.emplace_back(member.units == 0 ? Sweep() : Sweep(record, touches));
    LY_ASSERT(member.units == 0 || (sweep.slabs != 0 && member.units % sweep.slabs == 0));
    members_.push_back(member);
  }
  return true;
}

bool BandedRun::measure(Member& member) const {
  const TaskInfo& task = member.banded->info().tasks[member.task];
  LY_ASSERT(task.may_be_banded && task.scatters.empty());
  member.units = member.iterations = 1;
  if (task.policy == ThreadPolicy::serial) return true;

  NoCaller caller;
  Launch launch(member.banded->info(), member.banded->flush_denormals_, 0, caller);
  std::array<std::int64_t, kMeasureHeader> measured{};
  launch.guard(task, [&] {
    TaskCode(member.banded->kernel(), member.task)
        .measure(member.slots, launch.host(), measured.data());
  });
  launch.finish();
  member.units = measured[kMeasureUnits];
  member.iterations = measured[kMeasureIterations];
  member.max_threads = thread_limit(task, measured.data(), executor_.threads());
  member.plain->history_[member.task].note_iterations(member.iterations);
  return member.units >= 0 && measured[kMeasureOneThread] == 0;
}

void BandedRun::advance(Nanoseconds time) {
  const Clock::time_point start = Clock::now();
  const auto deadline = start + std::chrono::duration_cast<Clock::duration>(time);
  try {
    if (!std::exchange(has_started_, true)) plan();
    while (next_ < stages_.size() && Clock::now() < deadline) {
      run_stage(stages_[next_], deadline);
      if (std::ranges::all_of(stages_[next_].strands, &Span::is_empty)) ++next_;
    }
  } catch (...) {
    next_ = stages_.size();
    throw;
  }
  elapsed_ += Clock::now() - start;
  if (is_done()) finish();
}

void BandedRun::plan() {
  if (members_.empty()) return;
  // Strands run parts of one task at once, which its code must allow.
  int threads = executor_.threads();
  for (std::size_t k = 0; k < members_.size(); ++k) {
    if (sweeps_[k].slabs > 1) threads = std::min(threads, members_[k].max_threads);
  }
  for (const Phase& phase : plan_bands(sweeps_, members_[0].plain->cache_bytes_, threads)) {
    add_stage(phase, threads);
  }
}

void BandedRun::add_stage(const Phase& phase, int threads) {
  Stage& stage = stages_.emplace_back(Stage{{}, phase.is_banded, threads});
  const auto units_of = [&](const Step& step) {
    const std::int64_t each = members_[step.sweep].units / sweeps_[step.sweep].slabs;
    return Span{step.slabs.begin * each, step.slabs.end * each};
  };
  if (phase.is_banded) {
    for (const Strand& strand : phase.strands) {
      stage.strands.push_back({std::ssize(pieces_), std::ssize(pieces_) + std::ssize(strand)});
      for (const Step& step : strand) {
        pieces_.push_back({step.sweep, units_of(step)});
        members_[step.sweep].is_banded = true;
      }
    }
    return;
  }
  const Step& step = phase.strands[0][0];
  const Member& member = members_[step.sweep];
  const Span units = units_of(step);
  const Workload work{.units = units.size(),
                      .time = member.plain->history_[member.task].per_unit() * units.size(),
                      .max_threads = member.max_threads};
  stage.threads = choose_sharing(work, {.always_share = executor_.options().always_share}).threads;
  const std::int64_t chunk = balanced_chunk_units(work, stage.threads);
  for (std::int64_t first = units.begin; first < units.end; first += chunk) {
    stage.strands.push_back({std::ssize(pieces_), std::ssize(pieces_) + 1});
    pieces_.push_back({step.sweep, units.within({first, first + chunk})});
  }
}

void BandedRun::run_stage(Stage& stage, Clock::time_point deadline) {
  std::exception_ptr failure;
  std::atomic<bool> has_failed = false;
  const auto run_strand = [&](Span& left) {
    try {
      for (; !left.is_empty() && !has_failed && Clock::now() < deadline; ++left.begin) {
        run_piece(pieces_[static_cast<std::size_t>(left.begin)], stage.is_banded);
      }
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  };
  const int threads = std::min(stage.threads, static_cast<int>(stage.strands.size()));
  if (threads > 1 && executor_.team().try_lock()) {
    Team& team = executor_.team();
    const std::lock_guard lease(team, std::adopt_lock);
    team.queue.reset(0, static_cast<std::uint32_t>(stage.strands.size()), threads);
    const auto job = [&](int thread) {
      ChunkQueue::Taker taker(team.queue, thread);
      while (const auto taken = taker.next()) run_strand(stage.strands[*taken]);
    };
    team.pool.run(threads, job, [] {});
  } else {
    std::ranges::for_each(stage.strands, run_strand);
  }
  if (failure) std::rethrow_exception(failure);
}

void BandedRun::run_piece(Piece& piece, bool is_banded) {
  const Clock::time_point start = Clock::now();
  const Member& member = members_[piece.member];
  const Executable& code = is_banded ? *member.banded : *member.plain;
  NoCaller caller;
  Launch launch(code.info(), code.flush_denormals_, 0, caller);
  launch.guard(code.info().tasks[member.task], [&] {
    TaskCode(code.kernel(), member.task)
        .run(member.slots, launch.host(), piece.units.begin, piece.units.end);
  });
  launch.finish();
  piece.time = Clock::now() - start;
}

void BandedRun::finish() {
  Nanoseconds busy{1};
  for (const Piece& piece : pieces_) busy += piece.time;
  for (const Piece& piece : pieces_) members_[piece.member].time += piece.time * (elapsed_ / busy);
  for (const Member& member : members_) {
    if (member.units == 0) continue;
    executor_.banded_tasks += member.is_banded ? 1 : 0;
    // A record in the rival's turn would end its trial unseen.
    Contest& contest = member.plain->contests_[member.task];
    if (member.plain->info().tasks[member.task].has_rival && !contest.wants_rival()) {
      contest.record(/*was_rival=*/false, member.time, member.iterations);
    }
  }
}

std::vector<Nanoseconds> BandedRun::times() const {
  std::vector<Nanoseconds> all;
  all.reserve(members_.size());
  for (const Member& member : members_) all.push_back(member.time);
  return all;
}

}  // namespace ly::runtime
