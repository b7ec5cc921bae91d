#include "driver/compile_job.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "support/float_mode.h"
#include "support/os/fork.h"
#include "support/os/futex.h"
#include "support/os/thread.h"

namespace ly::driver {
namespace {

/// Passes recurse on the nesting of regions.
constexpr std::size_t kStackBytes = std::size_t{16} << 20;

constinit std::atomic<bool> is_stopping = false;

}  // namespace

struct CompileJob::Queue {
  struct Worker {
    ThreadHandle thread{};
    std::shared_ptr<CompileJob> first;
    bool has_ended = false;
  };

  /// One that the parent of this process made is abandoned, since its threads are gone.
  static Queue& get() {
    static constinit std::atomic<Queue*> present = nullptr;
    Queue* queue = present;
    if (queue != nullptr && queue->generation == fork_generation()) return *queue;
    auto fresh = std::make_unique<Queue>();
    return present.compare_exchange_strong(queue, fresh.get()) ? *fresh.release() : *queue;
  }

  static void* work(void* argument) {
    name_this_thread("ly-compiler");
    FloatMode::standard(false).apply();  // A launch may have started it, in the kernel's mode.
    Worker& own = *static_cast<Worker*>(argument);
    for (std::shared_ptr<CompileJob> job = std::move(own.first); job; job = get().next_for(own)) {
      job->run();
    }
    return nullptr;
  }

  std::shared_ptr<CompileJob> next_for(Worker& worker) {
    const std::lock_guard lock(mutex);
    if (waiting.empty() || running > threads) {
      worker.has_ended = true;
      --running;
      return nullptr;
    }
    std::shared_ptr<CompileJob> job = std::move(waiting.front());
    waiting.pop_front();
    return job;
  }

  /// Under the lock. False if the system allows no more threads.
  bool start(const std::shared_ptr<CompileJob>& job) {
    std::erase_if(workers, [](const std::unique_ptr<Worker>& worker) {
      if (worker->has_ended) join_thread(worker->thread);
      return worker->has_ended;
    });
    Worker& worker = *workers.emplace_back(new Worker{.first = job});
    const auto thread = start_worker_thread(work, &worker, kStackBytes);
    if (!thread) {
      workers.pop_back();
      return false;
    }
    worker.thread = *thread;
    ++running;
    return true;
  }

  const std::uint32_t generation = fork_generation();
  std::mutex mutex;
  std::deque<std::shared_ptr<CompileJob>> waiting;
  std::vector<std::unique_ptr<Worker>> workers;
  std::atomic<int> running = 0;
  int threads = 1;
};

std::shared_ptr<CompileJob> CompileJob::submit(Work work, int threads) {
  auto job = std::make_shared<CompileJob>();
  job->work_ = std::move(work);
  job->generation_ = fork_generation();
  Queue& queue = Queue::get();
  std::unique_lock lock(queue.mutex);
  queue.threads = std::max(threads, 1);
  if (queue.running < queue.threads && queue.start(job)) return job;
  if (queue.running > 0) return queue.waiting.emplace_back(std::move(job));
  lock.unlock();
  const FloatModeScope exact(FloatMode::standard(false));
  job->run();
  return job;
}

void CompileJob::hurry() {
  Queue& queue = Queue::get();
  const std::lock_guard lock(queue.mutex);
  const auto own = std::ranges::find(queue.waiting, this, &std::shared_ptr<CompileJob>::get);
  if (own != queue.waiting.end() && queue.start(*own)) queue.waiting.erase(own);
}

void CompileJob::stop_all() {
  is_stopping = true;
  // One function of a kernel may take long, but not as long as this.
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (Queue::get().running > 0 && std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void CompileJob::run() {
  const ForkDelay delay;  // A child could otherwise find LLVM's locks held for ever.
  try {
    const Work work = std::exchange(work_, nullptr);
    work([this] { return is_cancelled_ || is_stopping; });
  } catch (...) {
    failure_ = std::current_exception();
  }
  has_ended_.store(1, std::memory_order_release);
  futex_wake_all(has_ended_);
}

bool CompileJob::wait_for(std::chrono::nanoseconds limit) const {
  if (!has_ended()) futex_wait(has_ended_, 0, limit);
  return has_ended();
}

bool CompileJob::is_lost() const { return generation_ != fork_generation() && !has_ended(); }

}  // namespace ly::driver
