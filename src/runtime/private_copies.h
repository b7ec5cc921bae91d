#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/merge.h"
#include "support/kernel_abi.h"

namespace ly::runtime {

/// The bytes that one thread's copies of a task's scatter targets take.
std::int64_t scatter_footprint(const TaskInfo& task, const std::int64_t* measured);

/// The workers' copies of the memory that a task scatters into; thread 0 writes in place. Merging
/// leaves a copy full of the identity, so the next task that needs that identity starts at once.
class PrivateCopies {
 public:
  /// Keeps about `budget` bytes at most between tasks.
  PrivateCopies(int max_threads, std::int64_t budget);
  ~PrivateCopies();
  PrivateCopies(const PrivateCopies&) = delete;
  PrivateCopies& operator=(const PrivateCopies&) = delete;

  /// Reserves copies for threads 1 to `threads - 1`. Returns false if memory is short.
  bool begin(const TaskInfo& task, const std::int64_t* measured,
             std::span<const std::uint64_t> slots, int threads);

  /// Readies a worker's copies, on the worker, and returns slots that lead to them.
  const std::uint64_t* enter(int thread);

  /// Takes in the pools' new ends, from a measure made after the task.
  void extend(const std::int64_t* measured);

  /// Merging is cut into pieces, which must all run. They may run at once unless targets overlap.
  std::uint32_t merge_pieces() const;
  bool targets_overlap() const;
  void merge(std::uint32_t piece);
  /// The bytes that all pieces together read.
  std::int64_t merge_bytes() const;

  /// Frees everything. Needed when the copies were not merged, or a wild write may have hit them.
  void discard();

 private:
  class Buffer;
  struct Member;

  struct Target {
    std::byte* shared;   ///< The first byte that may be updated.
    std::int64_t first;  ///< Its distance from the address in the slot.
    std::int64_t bytes;
    std::int64_t room;    ///< What `bytes` may grow to.
    std::int64_t offset;  ///< Of its image in a buffer.
    int private_slot;
    int element_bytes;
    Bits identity;
    MergeFunction merge;
    std::uint32_t pieces;
  };

  bool reserve(Member& member);

  std::vector<Member> members_;
  std::vector<Target> targets_;
  std::span<const std::uint64_t> slots_;
  int threads_ = 0;
  std::int64_t budget_;
};

}  // namespace ly::runtime
