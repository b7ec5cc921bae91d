#include "runtime/launch_queue.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <mutex>
#include <set>
#include <utility>

#include "runtime/banded_run.h"
#include "runtime/profiler.h"
#include "support/os/fork.h"

namespace ly::runtime {
namespace {

/// The gain has long levelled off by then.
constexpr std::size_t kMostLaunches = 128;
constexpr Nanoseconds kTurn = std::chrono::milliseconds(50);

struct Batch {
  struct Entry {
    DeferredLaunch launch;
    std::vector<std::uint64_t> scratch;
  };

  explicit Batch(std::shared_ptr<Executor> executor_)
      : executor(std::move(executor_)), run(*executor) {
    // Whoever runs it claims the batch itself too.
    const auto* self = reinterpret_cast<const std::byte*>(this);
    reaches.push_back({self, self + 1, /*writes=*/true});
  }

  void add(std::span<const Reach> more) {
    for (const Reach& reach : more) {
      const auto same = std::ranges::find_if(reaches, [&](const Reach& known) {
        return known.begin == reach.begin && known.end == reach.end;
      });
      same == reaches.end() ? reaches.push_back(reach) : void(same->writes |= reach.writes);
    }
  }

  /// The queue must not keep many arrays alive that the program has dropped.
  bool keeps_memory_alive() const {
    return std::ranges::any_of(buffers, [](const auto& buffer) { return buffer.use_count() == 1; });
  }

  void tell_profiler() const {
    Profiler* profiler = executor->profiler();
    if (profiler == nullptr) return;
    const std::vector<Nanoseconds> times = run.times();
    for (std::span rest = times; const Entry& entry : entries) {
      const Executable& plain = *entry.launch.plain;
      profiler->record(plain.info(), plain.serial(), rest.first(plain.info().tasks.size()));
      rest = rest.subspan(plain.info().tasks.size());
    }
  }

  std::shared_ptr<Executor> executor;
  std::deque<Entry> entries;
  std::set<std::shared_ptr<Buffer>> buffers;
  std::vector<Reach> reaches;
  BandedRun run;
};

// A claim within a launch is made without the callers' lock, so the pointer has one of its own. The
// batch does not change while any claim is held. It is never freed at exit.
constinit ForkSafeMutex mutex;
std::shared_ptr<Batch>& queued = *new std::shared_ptr<Batch>;

std::shared_ptr<Batch> present_batch() {
  const std::lock_guard lock(mutex);
  return queued;
}

void run_batch(const std::shared_ptr<Batch>& batch);

void settle(std::span<const Reach> reaches) {
  const std::shared_ptr<Batch> batch = present_batch();
  if (batch && reaches.data() != batch->reaches.data() && conflict(reaches, batch->reaches)) {
    run_batch(batch);
  }
}

/// Returns whether `expected` was there to be replaced.
bool replace(const std::shared_ptr<Batch>& expected, std::shared_ptr<Batch> next) {
  const std::lock_guard lock(mutex);
  if (queued != expected) return false;
  queued = std::move(next);
  Claim::settle_through(queued ? settle : nullptr);
  return true;
}

void run_batch(const std::shared_ptr<Batch>& batch) {
  const Claim claim(batch->reaches);
  const auto retire = [&](Batch* self) {
    if (self->run.is_done() && replace(batch, nullptr)) self->tell_profiler();
  };
  const std::unique_ptr<Batch, decltype(retire)> running(batch.get(), retire);
  // A signal handler that looks at a field may finish the run, between two turns.
  while (!batch->run.is_done()) Claim::run_unlocked([&] { batch->run.advance(kTurn); });
}

}  // namespace

bool defer(const std::shared_ptr<Executor>& executor, DeferredLaunch launch,
           std::span<const Reach> reaches) {
  if (Claim::are_held()) return false;
  std::shared_ptr<Batch> batch = present_batch();
  if (batch && (batch->executor != executor || batch->run.has_started())) return false;
  const bool is_new = batch == nullptr;
  if (is_new) batch = std::make_shared<Batch>(executor);

  auto& [own, scratch] = batch->entries.emplace_back(Batch::Entry{std::move(launch), {}});
  const KernelInfo& info = own.plain->info();
  scratch.resize(static_cast<std::size_t>(info.scratch_bytes) / sizeof(std::uint64_t) + 1);
  own.slots[kScratchSlot] = std::bit_cast<std::uint64_t>(scratch.data());
  if (!batch->run.add(*own.plain, *own.banded, own.slots, {0, std::ssize(info.tasks)})) {
    batch->entries.pop_back();
    return false;
  }
  batch->add(reaches);
  const std::size_t known = batch->buffers.size();
  for (auto& buffer : std::exchange(own.buffers, {})) batch->buffers.insert(std::move(buffer));
  if (is_new) replace(nullptr, batch);
  ++executor->deferred_launches;

  const bool is_growing = batch->buffers.size() != known && batch->keeps_memory_alive();
  if (is_growing || batch->entries.size() >= kMostLaunches) run_batch(batch);
  return true;
}

bool has_deferred_launches() { return Claim::has_settler(); }

void run_deferred_launches() { Claim::settle_all(); }

void drop_deferred_launches(const Executor& executor) {
  const std::shared_ptr<Batch> batch = present_batch();
  if (batch && batch->executor.get() == &executor) replace(batch, nullptr);
}

}  // namespace ly::runtime
