#pragma once

#include <compare>
#include <optional>
#include <vector>

#include "distribute/flow.h"
#include "distribute/forms.h"

namespace ly::distribute {

/// A cell's place on an axis that is cut. Without an index it is anywhere on the axis.
struct Coordinate {
  Subdomain::Axis axis;
  std::optional<Form> index;
  bool is_arbitrary = false;  ///< The index only serves to choose one rank.

  auto operator<=>(const Coordinate&) const = default;
};

/// The ranks that own a cell: just one if each coordinate has an index, and all if there are no
/// coordinates. What lies beyond a wall belongs to the rank at the wall.
using Owner = std::vector<Coordinate>;

/// Chooses the one rank that carries out each run of an instruction.
class Owners {
 public:
  Owners(const Outline& outline, const Flow& flow, Forms& forms);

  /// Of the cell that an access reaches, or nothing if data decide which cell that is.
  std::optional<Owner> of_cell(ir::Value access) const;
  /// For what belongs to no cell, such as a term of a sum: an owner who holds the cells that it is
  /// made from, if there is such a one. Nothing where no split field is involved, or if it
  /// `needs_source` and is made from none. The instructions lie in one loop.
  std::optional<Owner> choose_for(const ir::Values& all, bool needs_source = false) const;

 private:
  std::optional<Owner> centre_of(const ir::Values& accesses, ir::Value loop) const;
  Form centre_on(const Subdomain::Axis& axis, std::vector<Form> indices) const;
  Form unclamped(const Form& index) const;

  const Outline& outline_;
  const Flow& flow_;
  Forms& forms_;
  std::map<ir::Value, std::optional<Owner>> cells_;  // By access.
};

}  // namespace ly::distribute
