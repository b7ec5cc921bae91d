#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "analysis/lockstep.h"
#include "ir/builder.h"
#include "support/grid_abi.h"

namespace ly::passes {

/// The small arrays that a long loop only adds to, as a histogram does. Each block adds to a copy
/// in shared memory, and sends that on once.
class Bins {
 public:
  Bins(const analysis::LoopSummary& loop, const analysis::LockstepPlan& plan,
       const GridTarget& target, ir::Builder& builder, int block_size);

  bool empty() const { return copies_.empty(); }
  /// For people.
  std::vector<std::string> notes() const;

  // All threads of a block must come to these two, before the loop and after it.
  void clear();
  void commit();
  /// Returns whether the update now goes to a copy.
  bool redirect(ir::Inst& update) const;

 private:
  void for_bins(std::int64_t array, const std::function<void(const ir::Values&)>& visit);

  ir::Builder& b_;
  int block_size_;
  std::map<std::int64_t, int> copies_;
};

}  // namespace ly::passes
