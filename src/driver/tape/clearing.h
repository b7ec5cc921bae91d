#pragma once

#include <vector>

#include "driver/field.h"
#include "runtime/caller.h"

namespace ly::driver {

/// Sets derivatives to zero, where they may have been written since they last were.
void clear_gradients(std::vector<const Field*> fields, runtime::Caller& caller);

/// The part of a field's `view` that is a box.
runtime::View view_of(const Field& field, const Box& box);

}  // namespace ly::driver
