#pragma once

#include <cstddef>
#include <vector>

#include "distribute/outline.h"

namespace ly::distribute {

/// What each part of a kernel's body needs in order to be right: its operands, the writes to the
/// variables that it reads, and whatever decides whether it runs. Arrays are not followed.
class Flow {
 public:
  /// A value, by its id, or something that keeps state: a variable or a stream of random numbers.
  using Node = std::size_t;

  explicit Flow(const Outline& outline);

  std::size_t size() const { return inputs_.size(); }
  const std::vector<Node>& inputs(Node node) const { return inputs_[node]; }
  /// The loop in each iteration of which a node starts afresh.
  ir::Value loop_of(Node node) const { return loops_[node]; }
  /// Stands for one iteration of a loop, where the loop itself stands for all of them.
  Node iteration_of(ir::Value loop) const;
  /// The value that a node is, or nothing.
  ir::Value value_of(Node node) const;

  /// Whether each node is among `roots` or is needed by one. Unless it `follows_totals`, an update
  /// of a variable needs only its own term.
  std::vector<bool> needed_by(const ir::Values& roots, bool follows_totals = true) const;
  /// Whether an instruction does something that outlasts the kernel, other than report.
  bool has_effect(ir::Value v) const;
  /// Whether it may print or fail.
  bool reports(ir::Value v) const;

 private:
  void connect(ir::Value v);
  Node add_state(ir::Value loop);
  /// Whether `test` holds of an instruction, or of one in the functions that it calls.
  bool does(ir::Value v, bool (*test)(const ir::Inst&)) const;

  const Outline& outline_;
  const ir::Kernel& kernel_;
  std::vector<std::vector<Node>> inputs_;
  ir::Values loops_;
  std::map<int, Node> variables_;
  std::map<ir::Value, Node> streams_;  // By parallel loop.
};

}  // namespace ly::distribute
