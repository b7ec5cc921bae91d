#pragma once

#include <optional>
#include <set>
#include <vector>

#include "ir/kernel.h"

namespace ly::analysis {

/// For each value that a loop carries, the one commutative operation that its body folds other
/// values in with, perhaps under conditions or in inner loops. An iteration that starts from that
/// operation's identity then yields its own share. Nothing if the body uses one in any other way,
/// or if regrouping would change a float that fast maths does not cover.
std::optional<std::vector<Combine>> reductions_of(const ir::Kernel& kernel, const ir::Inst& loop);

/// For a loop that has them: the values that hold the total which is its carried value `k`.
std::set<ir::Value> holders_of_total(const ir::Kernel& kernel, const ir::Inst& loop, std::size_t k);

}  // namespace ly::analysis
