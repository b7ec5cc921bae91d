#include "fake_kernel.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

namespace ly::runtime {
namespace {

constexpr int kSlotCount = 16;
constexpr int kAtomicTask = 2;

template <int kTask>
CompiledKernel::Entry entry() {
  return {.run =
              [](const std::uint64_t* slots, Host* host, std::int64_t begin, std::int64_t end) {
                pointer_in<FakeTask>(slots, kFirstFreeSlot + kTask)->body(slots, host, begin, end);
              },
          .measure =
              [](const std::uint64_t* slots, Host*, std::int64_t* out) {
                const FakeTask& task = *pointer_in<FakeTask>(slots, kFirstFreeSlot + kTask);
                out[kMeasureUnits] = out[kMeasureIterations] = task.units;
                out[kMeasureOneThread] = task.one_thread ? 1 : 0;
                std::ranges::copy(task.scatter_ranges, out + kMeasureHeader);
                if (!task.scatter_ranges.empty()) {
                  out[measure_reach(task.info.scatters.size())] = task.reach;
                }
              }};
}

CompiledKernel compile(const std::vector<FakeTask>& tasks, std::vector<Message> messages) {
  CompiledKernel kernel{
      .info = {.name = "fake", .slot_count = kSlotCount, .messages = std::move(messages)}};
  const std::array entries = {entry<0>(), entry<1>()};
  for (const FakeTask& task : tasks) {
    kernel.entries.push_back(entries.at(kernel.entries.size()));
    kernel.info.tasks.push_back(task.info);
  }
  return kernel;
}

}  // namespace

FakeKernel::FakeKernel(std::vector<FakeTask> tasks, std::vector<Message> messages,
                       bool flush_denormals)
    : tasks(std::move(tasks)),
      slots(kSlotCount),
      executable_(compile(this->tasks, std::move(messages)), flush_denormals) {}

void FakeKernel::launch(Executor& executor) {
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    slots[kFirstFreeSlot + i] = reinterpret_cast<std::uint64_t>(&tasks[i]);
  }
  slots[kFirstFreeSlot + kAtomicTask] = reinterpret_cast<std::uint64_t>(&atomic_task);
  try {
    executor.launch(executable_, slots.data(), *this);
  } catch (...) {
    EXPECT_TRUE(locked_);
    throw;
  }
  EXPECT_TRUE(locked_);
}

void FakeKernel::unlock() noexcept {
  EXPECT_TRUE(locked_);
  locked_ = false;
  ++unlocks;
}

void FakeKernel::relock() noexcept {
  EXPECT_FALSE(locked_);
  locked_ = true;
}

void FakeKernel::check_interrupt() {
  EXPECT_TRUE(locked_);
  on_check();
}

void FakeKernel::print(std::string_view text) {
  EXPECT_TRUE(locked_);
  output += text;
}

const CompiledKernel& FakeKernel::variant_with(Fallbacks fallbacks) {
  EXPECT_TRUE(locked_);
  EXPECT_TRUE(fallbacks.atomic_scatter);
  ++variant_requests;
  variant_ = executable_.kernel();
  variant_.info.tasks[0] = atomic_task.info;
  variant_.entries[0] = entry<kAtomicTask>();
  return variant_;
}

void Rendezvous::arrive() {
  static thread_local std::uint64_t last_arrived_at = 0;
  if (last_arrived_at == serial_) return;
  last_arrived_at = serial_;
  --missing_;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (missing_ > 0) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline) << "a thread never came";
    std::this_thread::yield();
  }
}

std::uint64_t Rendezvous::next_serial() {
  static std::atomic<std::uint64_t> count{0};
  return ++count;
}

}  // namespace ly::runtime
