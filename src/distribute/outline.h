#pragma once

#include <cstddef>
#include <vector>

#include "distribute/distribute.h"

namespace ly::distribute {

/// The nesting of a kernel in frontend IR, and what its instructions reach.
class Outline {
 public:
  /// A variable or an array, or one scalar of it if all of its indices are constants.
  struct Store {
    ir::Values accesses;  ///< In program order.
    ir::Values writes;
    ir::Value home{};  ///< The innermost loop that holds all accesses to a variable.
  };

  Outline(const ir::Kernel& kernel, const Distribution& distribution);

  const ir::Kernel& kernel;
  const Distribution& distribution;
  /// The instructions of the kernel's body in program order, and then those of its functions.
  ir::Values order;
  std::vector<Store> stores;

  /// The construct around an instruction, or the one that has a parameter or gives a result.
  ir::Value parent(ir::Value v) const { return facts_[v].parent; }
  /// The innermost loop in each iteration of which `v` is made anew.
  ir::Value loop_of(ir::Value v) const { return facts_[v].loop; }
  /// The outermost loop around `v`, or else `v`.
  ir::Value nest_of(ir::Value v) const;
  /// Whether `inner` is `outer` or a loop within it. No loop at all stands for the whole kernel.
  bool is_within(ir::Value inner, ir::Value outer) const;
  ir::Value common_loop(ir::Value a, ir::Value b) const;
  bool is_in_function(ir::Value v) const { return facts_[v].is_in_function; }
  bool precedes(ir::Value a, ir::Value b) const { return facts_[a].position < facts_[b].position; }
  /// The construct that a `break` or a `continue` leads out of.
  ir::Value target_of(ir::Value exit) const;

  /// The number in `stores` of what an instruction reaches, or -1.
  int store_number(ir::Value v) const { return facts_[v].store; }
  const Store& store_of(ir::Value v) const { return stores[std::size_t(store_number(v))]; }
  /// The split field that an instruction reaches, or null.
  const Distribution::Field* field_of(ir::Value v) const;
  /// Whether the program itself sees to it that only the right rank comes here.
  bool is_placed_by_hand(ir::Value v) const;
  bool is_wholly_by_hand() const { return !has_cut_ || distribution.asks_ownership; }
  bool is_over_field(ir::Value loop) const;

 private:
  struct Facts {
    ir::Value parent;
    ir::Value loop;
    std::size_t position = 0;
    int store = -1;
    bool is_in_function = false;
    bool is_in_own_loop = false;
  };

  void scan(const ir::Block& block, Facts around);
  void find_stores();

  ir::ValueMap<Facts> facts_;
  bool has_cut_ = false;
};

}  // namespace ly::distribute
