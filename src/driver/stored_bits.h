#pragma once

#include <cstddef>
#include <memory>

#include "driver/field.h"
#include "driver/kernel_draft.h"

namespace ly::driver {

/// A run of the bits that hold a component of a quantised field, as a field of u64.
Access add_stored_bits(KernelDraft& draft, const std::shared_ptr<const Field>& field,
                       std::size_t component, int shift, int count);

}  // namespace ly::driver
