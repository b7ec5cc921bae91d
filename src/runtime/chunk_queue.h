#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

namespace ly::runtime {

/// Deals numbered chunks of work to threads. Each thread has a contiguous share, the same at every
/// launch, so its data stays in its core's cache. Having finished, it steals from the far end of
/// the others' shares.
class ChunkQueue {
 public:
  explicit ChunkQueue(int max_threads) : shares_(max_threads) {}

  /// Not while chunks are being taken.
  void reset(std::uint32_t first, std::uint32_t end, int threads) {
    threads_ = threads;
    const auto boundary = [&](int thread) {
      const std::uint64_t chunks = end - first;
      return first + static_cast<std::uint32_t>((chunks * thread + threads - 1) / threads);
    };
    for (int thread = 0; thread < threads; ++thread) {
      shares_[thread].left.store({boundary(thread), boundary(thread + 1)},
                                 std::memory_order_relaxed);
    }
  }

  /// One thread's place in the queue.
  class Taker {
   public:
    Taker(ChunkQueue& queue, int thread) : queue_(queue), thread_(thread) {}

    std::optional<std::uint32_t> next() {
      for (; emptied_ < queue_.threads_; ++emptied_) {
        std::atomic<Range>& share = queue_.shares_[(thread_ + emptied_) % queue_.threads_].left;
        Range left = share.load(std::memory_order_relaxed);
        while (left.first < left.end) {
          const bool own = emptied_ == 0;
          const Range rest =
              own ? Range{left.first + 1, left.end} : Range{left.first, left.end - 1};
          if (share.compare_exchange_weak(left, rest, std::memory_order_relaxed)) {
            return own ? left.first : rest.end;
          }
        }
      }
      return std::nullopt;
    }

   private:
    ChunkQueue& queue_;
    int thread_;
    int emptied_ = 0;  ///< Shares found empty, counting on from the thread's own.
  };

 private:
  struct alignas(8) Range {
    std::uint32_t first;
    std::uint32_t end;
  };
  struct alignas(128) Share {
    std::atomic<Range> left;
  };

  std::vector<Share> shares_;
  int threads_ = 0;
};

}  // namespace ly::runtime
