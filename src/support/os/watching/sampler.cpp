#include "support/os/sampler.h"

#include <mutex>
#include <vector>

#include "support/os/fork.h"
#include "support/os/watching/watch.h"

namespace ly {
namespace {

constexpr std::size_t kMostSamples = 4096;

class ThreadSampler final : public Watch {
 public:
  ThreadSampler() : Watch(std::chrono::milliseconds(1)) {}

  static ThreadSampler& of_this_thread() {
    static thread_local ThreadSampler* own = nullptr;
    // A forked child inherits no watcher.
    if (own == nullptr || own->generation_ != fork_generation()) own = new ThreadSampler;
    return *own;
  }

  void start() {
    {
      const std::lock_guard lock(mutex_);
      addresses_.clear();
      weight_ = 1;
      skipped_ = 0;
    }
    ++changes_;
    wake();
  }

  Samples stop() {
    ++changes_;
    const std::lock_guard lock(mutex_);
    return {addresses_, weight_};
  }

 private:
  bool look(const OtherThread& thread) override {
    const std::uint64_t stretch = changes_;
    if (stretch % 2 == 0) return false;
    const std::optional<std::uintptr_t> address = thread.next_instruction();
    const std::lock_guard lock(mutex_);
    if (address && changes_ == stretch) add(*address);
    return true;
  }

  void add(std::uintptr_t address) {
    if (++skipped_ < weight_) return;
    skipped_ = 0;
    addresses_.push_back(address);
    if (addresses_.size() < kMostSamples) return;
    for (std::size_t k = 0; k < kMostSamples / 2; ++k) addresses_[k] = addresses_[2 * k];
    addresses_.resize(kMostSamples / 2);
    weight_ *= 2;
  }

  const std::uint32_t generation_ = fork_generation();
  std::atomic<std::uint64_t> changes_ = 0;  // Odd during a stretch.
  ForkSafeMutex mutex_;
  std::vector<std::uintptr_t> addresses_;
  std::int64_t weight_ = 1;
  std::int64_t skipped_ = 0;
};

}  // namespace

void start_sampling() { ThreadSampler::of_this_thread().start(); }

Samples stop_sampling() { return ThreadSampler::of_this_thread().stop(); }

}  // namespace ly
