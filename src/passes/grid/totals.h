#pragma once

#include <map>
#include <tuple>

#include "ir/builder.h"
#include "support/grid_abi.h"

namespace ly::passes {

/// The reductions of one task. Each thread keeps a total for each element, and the totals of a
/// subgroup and of a block are combined, so that few atomics reach the element.
class Totals {
 public:
  Totals(ir::Builder& builder, const GridTarget& target, int block_size)
      : b_(builder), target_(target), block_size_(block_size) {}

  bool empty() const { return totals_.empty(); }

  // Both take an `atomic` whose indices are the same for all threads.

  /// Before the loop. The atomic's value is left off.
  void declare(const ir::Inst& update);
  void add(ir::Inst update);
  /// After the loop, where all threads of a block arrive. Returns how many threads are sure to
  /// share an atomic.
  int commit();

 private:
  struct Total {
    ir::Inst update;
    ir::Value var;
  };

  ir::Value combine(const ir::Inst& update, ir::Value a, ir::Value b);
  int commit(const Total& total, ir::Value thread);
  ir::Value across_subgroup(Combine how, ir::Value value);
  ir::Value across_block(const ir::Inst& update, ir::Value part, ir::Value thread, int group);

  ir::Builder& b_;
  const GridTarget& target_;
  int block_size_;
  std::int64_t shared_bytes_ = 0;
  std::map<std::tuple<std::int64_t, Combine, ir::Values>, Total> totals_;
};

}  // namespace ly::passes
