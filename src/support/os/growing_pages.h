#pragma once

// Memory that never moves, and takes address space only as it grows. Reserving all that a pool may
// ever need would break under `ulimit -v`, and where the system does not overcommit.

#include <cstddef>

namespace ly {

/// Sets aside a range of addresses, to be touched only where `commit_pages` has been; or null.
std::byte* set_aside_pages(std::size_t bytes);
/// Gives back all of such a range, or of what `map_pages` gave.
void release_pages(std::byte* start, std::size_t bytes);

/// Maps zeros at those of these bytes that have none yet, and returns false if the system refuses.
/// It does nothing to memory that was not set aside.
bool commit_pages(std::byte* start, std::size_t bytes);

/// Whether the process has a limit on its address space, as from `ulimit -v`.
bool is_address_space_limited();

}  // namespace ly
