#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "distribute/distribution.h"
#include "support/error.h"

namespace ly::distribute {

/// The nesting of a kernel in frontend IR, and what its instructions reach.
class Outline {
 public:
  /// A variable or an array, or one scalar of it if all of its indices are constants.
  struct Store {
    ir::Values accesses;  ///< In program order.
    ir::Values writes;
    ir::Value home{};  ///< The innermost loop that holds all accesses to a variable.
    bool is_whole = false;
  };
  /// An instruction at the top of the kernel's body. A scope that holds a loop is seen through.
  struct Item {
    ir::Value value;
    ir::Values reached;  ///< It, all within it, and the functions that those call.
    bool exits = false;  ///< Something in it leads past the next item.
  };

  Outline(const ir::Kernel& kernel, const Distribution& distribution);

  const ir::Kernel& kernel;
  const Distribution& distribution;
  /// The instructions of the kernel's body in program order, and then those of its functions.
  ir::Values order;
  std::vector<Store> stores;
  std::vector<Item> items;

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

  /// The number of the item that holds `v`, or -1.
  int item_of(ir::Value v) const { return facts_[v].item; }
  /// Whether a block is the body of a scope that is seen through.
  bool holds_items(const ir::Block& block) const;
  bool leaves_item(ir::Value v) const;
  /// An instruction, and if it is a call all that it may run.
  ir::Values reached_from(ir::Value v) const;
  bool share_an_item(ir::Value a, ir::Value b) const;

  /// The number in `stores` of what an instruction reaches, or -1.
  int store_number(ir::Value v) const { return facts_[v].store; }
  const Store& store_of(ir::Value v) const { return stores[std::size_t(store_number(v))]; }
  /// The field on a grid that an instruction reaches, or null.
  const Distribution::Field* field_of(ir::Value v) const;
  /// The field of particles that it reaches, or null.
  const Distribution::Field* attribute_of(ir::Value v) const;
  bool is_distributed(ir::Value v) const { return any_field_of(v) != nullptr; }

  /// Whether the program itself sees to it that only the right rank comes here.
  bool is_placed_by_hand(ir::Value v) const;
  bool is_wholly_by_hand() const { return !has_cut_ || distribution.asks_ownership; }
  bool has_cut() const { return has_cut_; }
  bool is_own_loop(ir::Value v) const;
  /// The outermost loop around `v` that visits only what this rank has, and its kind.
  ir::Value own_loop_of(ir::Value v) const { return facts_[v].own_loop; }
  std::optional<Distribution::OwnLoop::Kind> kind_of(ir::Value v) const;
  /// The index of such a loop around `v` that runs along an axis, or nothing. The extents may
  /// differ by `slack`.
  ir::Value own_index(ir::Value v, const Subdomain::Axis& axis, std::int64_t slack = 0) const;
  bool is_over_field(ir::Value loop) const;

  /// Stops the compilation, and blames the line of `v`.
  [[noreturn]] void refuse(ir::Value v, const std::string& reason) const;

 private:
  struct Facts {
    ir::Value parent;
    ir::Value loop;
    ir::Value own_loop{};
    std::size_t position = 0;
    int store = -1;
    int item = -1;
    bool is_in_function = false;
  };

  void scan(const ir::Block& block, Facts around);
  void find_stores();
  bool is_seen_through(ir::Value v) const;
  const Distribution::Field* any_field_of(ir::Value v) const;

  ir::ValueMap<Facts> facts_;
  bool has_cut_ = false;
};

}  // namespace ly::distribute
