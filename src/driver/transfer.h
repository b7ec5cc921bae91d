#pragma once

#include "driver/built_in_kernels.h"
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

/// Between fields of one shape, whose elements have equally many components. Nothing leaves a GPU.
void copy_field(const Field& to, const Field& from, Transfer transfer, runtime::Caller& caller);

// These join the launches that have been put off, as kernels, so as not to break their chain. They
// return false, with nothing done, if they cannot.

bool try_to_defer_copy(const Field& to, const Field& from, runtime::Caller& caller);
/// The array is as for `write_field`, and repeats one element.
bool try_to_defer_fill(const Field& field, const runtime::View& from, runtime::Caller& caller);

}  // namespace ly::driver
