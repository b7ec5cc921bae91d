#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "distribute/demands.h"
#include "distribute/plan.h"

namespace ly::distribute {

/// An end of the range of a loop's index, within which the loop reads no ghost.
struct Margin {
  ir::Value index;
  bool is_upper = false;
  std::int64_t limit = 0;  ///< The first index within, or the first beyond.
};

/// How far the accesses to distributed fields go from the cells of the rank that makes them.
class Stencils {
 public:
  Stencils(const Outline& outline, Forms& forms, const Demands& demands)
      : outline_(outline), kernel_(outline.kernel), forms_(forms), demands_(demands) {}

  const Reach& of(ir::Value access);
  bool may_reach_ghosts(ir::Value access);
  /// As `Plan::widths`.
  std::map<int, std::vector<std::set<std::int64_t>>> widths();
  /// For an item that is a parallel loop whose iterations may run in any order, and each read
  /// ghosts only at a known distance.
  std::optional<std::vector<Margin>> margins_of(const Outline::Item& item);

 private:
  Range beyond_the_seam(ir::Value access, std::size_t axis);
  Range offsets_on(ir::Value access, std::size_t axis);
  /// `is_cell` says that the centre lies on the axis.
  Range between(const Form& index, const Form& centre, const Subdomain::Axis& axis, bool is_cell,
                int depth = 0);
  Range range_of(const Form& form);
  bool has_free_order(const Outline::Item& item);
  bool stay_apart(const std::vector<std::optional<Form>>& a,
                  const std::vector<std::optional<Form>>& b, ir::Value loop) const;

  const Outline& outline_;
  const ir::Kernel& kernel_;
  Forms& forms_;
  const Demands& demands_;
  std::map<ir::Value, Reach> reaches_;
};

}  // namespace ly::distribute
