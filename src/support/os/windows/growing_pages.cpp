#include "support/os/growing_pages.h"

#include "support/os/pages.h"
#include "support/os/windows/reservations.h"

namespace ly {

std::byte* set_aside_pages(std::size_t bytes) { return reserve_pages(bytes); }

void release_pages(std::byte* start, std::size_t bytes) { unmap_pages(start, bytes); }

bool commit_pages(std::byte* start, std::size_t bytes) { return commit_reserved(start, bytes); }

bool is_address_space_limited() { return false; }

}  // namespace ly
