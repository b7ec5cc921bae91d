#pragma once

// How the work of a launch follows from the kernel's IR, its slots and its counters.

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "ir/array.h"
#include "support/source_location.h"

namespace ly::passes {

/// A number of runs: `scale` times a counter's value, or `scale` alone.
struct Count {
  int counter = -1;
  double scale = 1;
};

struct Operations {
  double f32 = 0;  ///< With f16.
  double f64 = 0;
  double other = 0;  ///< On integers and masks, less those that only make addresses.

  bool is_none() const { return f32 == 0 && f64 == 0 && other == 0; }
};

/// Accesses that reach the same elements, or neighbouring ones as those of a stencil do.
struct AccessStream {
  std::vector<Count> reads;
  std::vector<Count> writes;
  std::vector<Count> reach;  ///< Their product is the most elements that the indices can name.
};

/// The part of an array that some fixed indices select.
struct ArraySlice {
  std::vector<ir::Quantity> extents;  ///< Of the other axes.
  std::vector<AccessStream> streams;
};

struct ArrayUse {
  double element_bytes = 0;  ///< A fraction, for a quantised field.
  std::vector<ir::Quantity> extents;
  std::vector<ArraySlice> slices;
};

/// One parallel loop, or all code outside them.
struct TaskPlan {
  Count iterations;
  SourceLocation where{};  ///< Of the loop.
  std::vector<std::pair<Count, Operations>> blocks;
  std::map<int, ArrayUse> arrays;  ///< By their numbers in the kernel.
};

/// Bytes are distinct ones: what must move if the caches hold all that the task uses again.
struct TaskWork {
  double iterations = 0;
  double read = 0;  ///< Only read.
  double written = 0;
  double updated = 0;  ///< Both read and written.
  Operations operations;
};

struct LaunchWork {
  /// Each is the most that any one task reaches.
  struct ArrayBytes {
    double read = 0;
    double written = 0;
    double touched = 0;
  };

  std::vector<TaskWork> tasks;
  std::map<int, ArrayBytes> arrays;
};

struct WorkPlan {
  std::vector<TaskPlan> tasks;
  /// How many i64 counters follow the kernel's own results. With none, no launch has to count.
  int counters = 0;
  bool counts_in_loops = false;  ///< So counting takes time.

  std::vector<int> size_slots;   ///< Those that decide extents and the lengths of outer loops.
  std::vector<int> input_slots;  ///< All that the counters depend on.
  bool depends_on_data = false;  ///< They also depend on memory or on random numbers.

  bool estimates_bytes = false;  ///< Some indices may or may not name the same element.
  bool estimates_flops = false;  ///< A library operation stands for a typical count.

  bool is_made_of_stencils = false;  ///< See passes/work/hindrances.h.

  LaunchWork evaluate(std::span<const std::int64_t> counted, const std::uint64_t* slots) const;
};

}  // namespace ly::passes
