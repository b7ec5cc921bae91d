#pragma once

// Windows counts memory against its limit when it is committed, touched or not. So a mapping that
// may stay mostly unused is only reserved, and is committed where it is first touched.

#include <cstddef>

namespace ly {

std::byte* reserve_pages(std::size_t bytes);

/// Commits those of the pages around these bytes that lie in such a reservation, if it holds
/// `start`. False if the system refuses.
bool commit_reserved(const std::byte* start, std::size_t bytes);

/// Whether the fault at this address was such a first touch, and can now be tried again.
bool mend_fault(const void* address);

}  // namespace ly
