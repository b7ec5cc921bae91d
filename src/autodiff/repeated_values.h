#pragma once

// Where `svd` or `sym_eig` has a repeated value, the gradient of a smooth function holds a quotient
// of two zeros: how the loss changes as the vectors turn, over the gap between the values. Its
// limit is the slope of that numerator as the values part, which forward mode finds.

#include <map>

#include "autodiff/activity.h"
#include "ir/builder.h"

namespace ly::autodiff {

/// Whether this is a decomposition whose vectors have derivatives.
bool has_active_vectors(const Activity& active, const ir::Inst& inst);

/// Marks in a gradient kernel where values part, and where a slope is wanted.
class Slopes {
 public:
  Slopes(ir::Builder& b, const Problem& problem);

  /// Emits a decomposition whose values part, and returns its results.
  ir::Values decompose(ir::Inst inst, const std::vector<ir::Type>& types);
  /// How fast each of `values`, which have one type, changes as they do.
  ir::Values of(const ir::Values& values);
  /// Computes the slopes in the finished kernel.
  void resolve(ir::Kernel& kernel) const;

 private:
  int add_marker(Scalar type);

  ir::Builder& b_;
  Problem problem_;
  std::size_t own_arrays_;
};

/// Whether vectors leave the iteration that made them, or meet values that have. No slope follows
/// them there.
bool stores_decomposition(const Activity& active);

/// Makes each decomposition whose vectors have derivatives one of a nearby matrix, if its values
/// are repeated.
void split_values(ir::Kernel& kernel, const Problem& problem);

}  // namespace ly::autodiff
