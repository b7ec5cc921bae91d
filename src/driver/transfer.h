#pragma once

#include "driver/field.h"
#include "runtime/copy.h"

namespace ly::driver {

/// False only when the array has no byte in the buffers of the field.
bool may_share_memory(const Field& field, const runtime::View& array);

// Both take an array of the field's shape followed by its element's, and convert the scalars.
// Of a sparse field they reach only the active cells.

/// The array may be a view of the field itself.
void write_field(const Field& field, const runtime::View& from, runtime::Caller& caller);
void read_field(const Field& field, const runtime::View& to, runtime::Caller& caller);

}  // namespace ly::driver
