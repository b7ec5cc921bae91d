#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "analysis/indices.h"
#include "distribute/outline.h"

namespace ly::distribute {

/// An integer that any rank can compute, since it depends on nothing in memory. Each term is a
/// loop's index, an argument, or a pure function of such.
struct Form {
  std::map<ir::Value, std::int64_t> terms{};
  std::int64_t constant = 0;

  /// `*this + factor * other`.
  Form plus(const Form& other, std::int64_t factor = 1) const;
  auto operator<=>(const Form&) const = default;
};

/// Picks out the indices whose polynomials are forms.
class Forms {
 public:
  explicit Forms(const Outline& outline);

  std::optional<Form> of(ir::Value v) { return expand(v, 0); }
  /// The index of an access on one axis of its array, apart from whole periods.
  std::optional<Form> index_of(ir::Value access, std::size_t axis);
  /// Looks through variables that are assigned once.
  ir::Value resolved(ir::Value v) const;

  /// The innermost loop on whose indices a term depends.
  ir::Value loop_of(ir::Value term) const;
  /// Whether a form has one value throughout an iteration of `loop`, or for none throughout the
  /// kernel.
  bool is_fixed_in(const Form& form, ir::Value loop) const;
  /// The first value of a loop's index, and the last.
  std::pair<std::optional<Form>, std::optional<Form>> range_of(ir::Value index);
  /// The least or the greatest value that a form takes in the kernel, on any rank.
  std::optional<Form> extreme(const Form& form, bool is_greatest);

 private:
  std::optional<Form> expand(ir::Value v, int depth);
  bool is_term(ir::Value v, int depth);

  const Outline& outline_;
  const ir::Kernel& kernel_;
  analysis::IndexAnalysis indices_;
  std::map<ir::Value, bool> are_terms_;
  std::map<ir::Value, ir::Value> loops_;  // Of the terms that are operations.
};

}  // namespace ly::distribute
