#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "distribute/demands.h"

namespace ly::distribute {

/// Builds, in a kernel's rewriting, the arithmetic that says what falls to this rank.
class Territory {
 public:
  using Span = std::pair<ir::Value, ir::Value>;  ///< The first index and the end.

  /// `map` leads from an argument, a constant or a loop's index to the same in the new kernel.
  Territory(const Outline& outline, Forms& forms, const Demands& demands, ir::Builder& builder,
            std::function<ir::Value(ir::Value)> map)
      : outline_(outline),
        old_(outline.kernel),
        forms_(forms),
        demands_(demands),
        b_(builder),
        map_(std::move(map)) {}

  ir::Value compute(const Form& form);
  /// Whether this rank is among those of a demand.
  ir::Value has(const Demand& demand);
  /// The least part of the range of a loop's index that holds all iterations which this rank needs.
  Span narrowed(const Demand& demand, ir::Value index, Span range);
  /// Where those iterations lie at both ends of a loop over one period: a short range that holds
  /// them, modulo the period.
  std::optional<Span> across_the_seam(const Demand& demand, ir::Value index, Span range);

 private:
  ir::Value owns(const Subdomain::Axis& axis, ir::Value index);
  Span clipped(Span range, ir::Value index, const Coordinate& coordinate);
  /// Anew, since the original may come later or lie in a block that has closed.
  ir::Value compute(ir::Value term, std::map<ir::Value, ir::Value>& copies);

  const Outline& outline_;
  const ir::Kernel& old_;
  Forms& forms_;
  const Demands& demands_;
  ir::Builder& b_;
  std::function<ir::Value(ir::Value)> map_;
};

}  // namespace ly::distribute
