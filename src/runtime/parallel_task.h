#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/executor.h"
#include "runtime/launch.h"
#include "runtime/sharing.h"
#include "runtime/task_code.h"
#include "runtime/task_history.h"

namespace ly::runtime {

class Contest;
struct Team;

/// One run of a parallel task. The caller works through it alone, a slice at a time, until what is
/// left is worth sharing and the team is free. For long work that is at once.
class ParallelTask {
 public:
  ParallelTask(Executor& executor, Launch& launch, const CompiledKernel& kernel, std::size_t number,
               TaskHistory& history, std::span<std::uint64_t> slots);

  /// `contest` is null unless the task has a rival.
  void run(Contest* contest);

 private:
  void measure();
  /// Turns to the variant with `fallbacks_`.
  void fall_back();
  void run_units(const std::uint64_t* slots, std::int64_t begin, std::int64_t end);
  void run_slice_alone();
  Workload workload() const;

  void run_in_fixed_parts();
  bool try_panels();

  bool try_to_share();
  std::int64_t chunk_units(const Sharing& sharing) const;
  /// Runs all chunks, or with `in_turns` those whose number has the parity of `turn`.
  void share(Team& team, const Sharing& sharing, std::int64_t chunk, int turn);
  void merge(Team& team, int threads);

  Executor& executor_;
  Launch& launch_;
  const std::size_t number_;
  const TaskInfo* info_;
  TaskCode entry_;
  TaskHistory* history_;
  std::span<std::uint64_t> slots_;
  std::vector<std::uint64_t> more_slots_;  ///< For a variant with further private copies.

  std::int64_t* measured_ = nullptr;  ///< Points into one of the next two.
  std::array<std::int64_t, 32> few_measures_;
  std::vector<std::int64_t> many_measures_;
  std::int64_t units_ = 0;
  int most_panels_ = 1;  ///< See `TaskInfo::panels_slot`.

  bool is_sample_ = false;  ///< This launch must refresh the history.
  Fallbacks fallbacks_;
  Nanoseconds per_unit_{};
  std::int64_t done_ = 0;  ///< Units that the caller ran alone, which are the first ones.
  Nanoseconds timed_{};
  std::int64_t timed_units_ = 0;
};

}  // namespace ly::runtime
