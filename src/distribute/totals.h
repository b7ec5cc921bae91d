#pragma once

#include <map>
#include <optional>
#include <vector>

#include "distribute/owners.h"

namespace ly::distribute {

/// The writes to variables and ordinary arrays that go with distributed fields. One rank makes each
/// run of such a write, into a part of its own. The parts are combined before the target is next
/// used, and every rank merges the whole into its target.
class Totals {
 public:
  /// Writes of one item that share a part.
  struct Group {
    Combine combine = Combine::none;  ///< `none` for assignments.
    ir::Values writes;
    /// The one element that they all reach, if the arguments decide that.
    std::optional<std::vector<Form>> element{};
  };
  struct Term {
    std::size_t group = 0;
    ir::Value value;  ///< What the write combines or assigns.
    bool is_subtracted = false;
    Owner owner;
  };

  /// Throws for a write, in a loop over a field or over particles, that would differ among ranks.
  Totals(const Outline& outline, const Flow& flow, Forms& forms, const Owners& owners);

  /// Whether nothing that matters takes the value of an instruction.
  bool is_unused(ir::Value v) const { return !is_used_[v.id]; }

  std::vector<Group> groups;  ///< In program order.
  std::map<ir::Value, Term> terms;
  bool leaves_parts = false;  ///< A loop over this rank's cells writes what is no total.

 private:
  struct Update {
    Combine combine = Combine::none;
    ir::Value value;
    ir::Value read{};  ///< Of `s = s + v`.
    bool is_subtracted = false;
  };

  Update update_of(ir::Value write) const;
  void add(const ir::Values& accesses);
  std::optional<Owner> owner_of_assignments(const ir::Values& writes);
  bool is_told_apart(ir::Value term, const ir::Values& writes);
  std::optional<std::vector<Form>> fixed_element(ir::Value write);
  void judge_leftover(ir::Value write, ir::Value where);

  const Outline& outline_;
  const ir::Kernel& kernel_;
  Forms& forms_;
  const Owners& owners_;
  std::vector<bool> is_used_;
  std::vector<int> users_;
};

/// The indices of an access to a variable or to an array.
ir::Values indices_of(const ir::Inst& access);

}  // namespace ly::distribute
