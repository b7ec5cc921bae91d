#pragma once

#include "driver/field.h"
#include "runtime/copy.h"

namespace ly::driver {

// Both take an array of the field's shape followed by its element's, and convert the scalars.

/// The array may be a view of the field itself.
void write_field(const Field& field, const runtime::View& from, runtime::Caller& caller);
void read_field(const Field& field, const runtime::View& to, runtime::Caller& caller);

}  // namespace ly::driver
