#pragma once

#include "ir/builder.h"

namespace ly::passes {

/// The elements from an axis's first to the given index, in the type of `index`.
ir::Value offset_along(ir::Builder& b, const ir::Axis& axis, ir::Value index);

}  // namespace ly::passes
