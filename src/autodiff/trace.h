#pragma once

// A trace holds the values that a kernel's gradient needs and that the kernel itself overwrites.
// Each is filed under its instruction and the iteration of every loop around that, so the reverse
// pass can ask in any order and any number of times. Where the host can bound the loops' lengths,
// the file is a dense block. Otherwise it is a hash table.

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "autodiff/reach.h"
#include "ir/builder.h"

namespace ly::autodiff {

/// Gives each read a location of its own, by which it is known in every later form of the kernel.
void label_reads(ir::Kernel& kernel);
/// Makes the last carried value of each `while` count its iterations.
void count_iterations(ir::Kernel& kernel);

struct TraceLayout {
  /// An array with an axis for its sites, and then one for each axis of the loops around them.
  struct Block {
    Scalar element = Scalar::none;
    int sites = 0;
    std::vector<Ranges::Id> lengths;
  };
  struct Site {
    int block = -1;  ///< -1 for the table.
    int number = 0;
  };

  TraceLayout() = default;
  TraceLayout(const Dataflow& flow, const ir::Values& reads, ReachFinder& finder,
              const Ranges& ranges);

  std::vector<Block> blocks;
  /// The i32 words in a row of the table, or 0 if there is none. Its rows start as zeros, and their
  /// number is a power of two.
  int row_words = 0;
  std::map<std::uint32_t, Site> sites;  ///< By location.
};

/// A layout, and its arrays in one kernel.
struct Trace {
  const TraceLayout& layout;
  std::vector<int> blocks;
  int table = -1;

  using Map = std::function<ir::Value(ir::Value)>;

  bool holds(const ir::Inst& inst) const {
    return has(inst.op, ir::Reads) && layout.sites.contains(inst.location);
  }
  /// Emits the lookup of a read. One that never ran gives 0, if it is in the table.
  ir::Value recall(ir::Builder& b, const Dataflow& flow, ir::Value read, const Map& map) const;
};

/// The values that say which iteration a read is in.
ir::Values iteration_of(const Dataflow& flow, ir::Value read);

/// Makes a kernel fill its trace. With a table it gets one more result, an i32: how many rows it
/// wanted. If that is more than half of the table's, it has to run again with a larger one.
void record_trace(ir::Kernel& kernel, const Trace& trace);

}  // namespace ly::autodiff
