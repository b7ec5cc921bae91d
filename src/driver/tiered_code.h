#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "codegen/cpu/code_map.h"
#include "codegen/interpreter/routine.h"
#include "driver/encoding.h"
#include "driver/tiers.h"
#include "driver/waiter.h"
#include "runtime/first_tier.h"

namespace ly::driver {

struct CodeMap;

/// A lowered kernel on its way to machine code. Its tasks are interpreted until they prove hot, and
/// LLVM then takes each part of it on a thread of its own. It may die on such a thread.
class TieredCode final : public runtime::FirstTier,
                         public std::enable_shared_from_this<TieredCode> {
 public:
  /// What the compiler's threads need.
  struct Source {
    std::shared_ptr<const ir::Kernel> deep;
    codegen::CpuOptions options;
    CodeCache cache;
    std::string key;
  };

  /// Code that can be launched, which takes from the cache the parts that are there. Without deep
  /// IR, that is in the image's `object`. With `maps_code` it is all machine code, and fills `map`.
  static runtime::CompiledKernel make(const codegen::KernelImage& image, const Lines& lines,
                                      Source source, Tiers& tiers, Waiter& waiter,
                                      CodeMap* map = nullptr);

  TieredCode(const codegen::KernelImage& image, Source source, Tiers& tiers);
  ~TieredCode();
  TieredCode(const TieredCode&) = delete;
  TieredCode& operator=(const TieredCode&) = delete;

  /// An estimate of what LLVM needs for the parts that have been requested and are not ready.
  runtime::Nanoseconds pending_work();
  /// For one of those.
  void wait_for_any(Waiter& waiter);

  void measure(std::size_t task, const std::uint64_t* slots, Host* host,
               std::int64_t* out) override;
  bool announce(std::size_t task, std::int64_t units) override;
  bool should_wait(std::size_t task) override;
  void pause(std::size_t task) override;
  void request_all() override;
  void wait_for(std::size_t task, runtime::Caller& caller) override;
  void run(std::size_t task, const std::uint64_t* slots, Host* host, std::int64_t begin,
           std::int64_t end) override;

 private:
  using Loop = codegen::interpreter::Loop;

  struct Part : codegen::Part {
    runtime::Nanoseconds compile_time() const { return std::chrono::microseconds(microseconds); }

    std::atomic<std::int64_t> interpreted_nanoseconds = 0;
    std::shared_ptr<CompileJob> job{};
    runtime::CompiledKernel code{};
    std::vector<codegen::CodeSpan> spans{};
  };

  struct Task {
    Part* part = nullptr;
    TaskInfo info;
    std::unique_ptr<codegen::interpreter::InterpretedTask> routines{};
    std::atomic<std::uint32_t> launches = 0;
    std::atomic<std::uint64_t> first_round = 0;  ///< See `Tiers::round`.
    // Launches that overlap confuse these, which only decide when to compile.
    std::atomic<std::int64_t> units_left = 0;
    std::atomic<std::int64_t> units_done = 0;
    std::atomic<std::int64_t> nanoseconds = 0;
  };

  struct Continuation {
    std::shared_ptr<CompileJob> job;
    runtime::CompiledKernel code;
  };

  bool is_ready(const Part& part) const { return compiled(part.first_task) != nullptr; }
  void assemble_missing();
  void publish(Part& part, const std::string& object);
  std::shared_ptr<CompileJob> request(Part& part);
  void wait(Part& part, Waiter& waiter);
  /// What the interpreter has spent on the task's part, and would on the rest of this launch.
  static runtime::Nanoseconds outlay(const Task& task);
  void watch(const Task& task, const Loop& loop, runtime::Nanoseconds elapsed);
  std::shared_ptr<CompileJob> request(const Task& task, const Loop& loop);

  KernelInfo info_;  // Only what names the code.
  Source source_;
  Tiers& tiers_;  // Outlives every launch and wait, but not every job.
  std::deque<Part> parts_;
  std::deque<Task> tasks_;

  ForkSafeMutex mutex_;  // Guards the jobs.
  std::map<const Loop*, Continuation> continuations_;
};

}  // namespace ly::driver
