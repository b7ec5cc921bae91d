#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/chunk_queue.h"
#include "runtime/private_copies.h"
#include "runtime/thread_pool.h"
#include "support/os/fork.h"

namespace ly::runtime {

/// All that it takes to share a task among threads. One launch at a time holds it, by `try_lock`;
/// a launch that finds it taken works alone meanwhile.
struct Team {
  Team(int threads, int most_copies, std::int64_t copy_budget)
      : queue(threads), copies(most_copies, copy_budget) {}

  bool try_lock() { return !taken.exchange(true, std::memory_order_acquire); }
  void unlock() { taken.store(false, std::memory_order_release); }

  const std::uint32_t generation = fork_generation();
  std::atomic<bool> taken{false};
  Clock::time_point last_wanted;  ///< When a task last could have used spinning workers.
  ThreadPool pool;
  ChunkQueue queue;
  PrivateCopies copies;
};

}  // namespace ly::runtime
