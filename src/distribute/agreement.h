#pragma once

#include "distribute/demands.h"
#include "distribute/plan.h"

namespace ly::distribute {

/// Follows back all that ranks share out among themselves. What a rank does to its own cells in a
/// loop over them is its own affair.
Agreement find_agreement(const Outline& outline, const Demands& demands);

}  // namespace ly::distribute
