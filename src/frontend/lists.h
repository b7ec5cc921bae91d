#pragma once

#include <span>

#include "frontend/place.h"

namespace ly::frontend {

/// Adds an element to the list at `subscripts` of a dynamic node's lengths, and gives the old
/// length. `members` are the scalars of its cells, of which one with no array is not stored.
Tensor append(Emitter& e, const std::shared_ptr<const Container>& lengths,
              std::span<const Subscript> subscripts, const std::vector<Access::Component>& members,
              const std::vector<Tensor>& scalars);

}  // namespace ly::frontend
