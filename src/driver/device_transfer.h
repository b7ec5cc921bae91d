#pragma once

// Bulk transfers that need no help from the host's copy of a field on a GPU. Each says whether it
// could be made: the field's scalars must fill a stretch of memory, as the other side's do.

#include "driver/field.h"
#include "runtime/copy.h"

namespace ly::driver {

/// Also fills, from an array that repeats one scalar.
bool write_directly(const Field& field, const runtime::View& from, runtime::Caller& caller);
bool read_directly(const Field& field, const runtime::View& to, runtime::Caller& caller);
bool copy_directly(const Field& to, const Field& from);

}  // namespace ly::driver
