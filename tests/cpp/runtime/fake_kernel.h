#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "runtime/executor.h"

namespace ly::runtime {

/// A task whose code is a closure.
struct FakeTask {
  using Body = std::function<void(const std::uint64_t* slots, Host* host, std::int64_t begin,
                                  std::int64_t end)>;

  TaskInfo info{.policy = ThreadPolicy::balanced};
  std::int64_t units = 1;
  bool one_thread = false;
  std::vector<std::int64_t> scatter_ranges;
  std::int64_t reach = 0;
  Body body;
};

/// A kernel of up to two fake tasks, which is also its own caller and keeps a log of the calls.
class FakeKernel final : public Caller {
 public:
  static constexpr int kFreeSlot = 8;

  explicit FakeKernel(std::vector<FakeTask> tasks, std::vector<Message> messages = {},
                      bool flush_denormals = false);

  void launch(Executor& executor);

  void unlock() noexcept override;
  void relock() noexcept override;
  void check_interrupt() override;
  void print(std::string_view text) override;
  const CompiledKernel& variant_with(Fallbacks fallbacks) override;

  std::vector<FakeTask> tasks;
  std::vector<std::uint64_t> slots;
  FakeTask atomic_task;  ///< Stands for the first task in the atomic variant.
  std::function<void()> on_check = [] {};

  std::string output;
  int unlocks = 0;
  int variant_requests = 0;

 private:
  Executable executable_;
  CompiledKernel variant_;
  bool locked_ = true;
};

template <class T>
T* pointer_in(const std::uint64_t* slots, int slot) {
  return reinterpret_cast<T*>(slots[slot]);
}

/// Makes the tasks of a test overlap: returns once `count` threads have arrived.
class Rendezvous {
 public:
  explicit Rendezvous(int count) : missing_(count) {}
  void arrive();

 private:
  std::atomic<int> missing_;
  const std::uint64_t serial_ = next_serial();
  static std::uint64_t next_serial();
};

}  // namespace ly::runtime
