// macOS neither counts untouched pages nor limits a process's addresses, so a plain mapping will
// do.

#include "support/os/growing_pages.h"

#include "support/os/pages.h"

namespace ly {

std::byte* set_aside_pages(std::size_t bytes) { return map_pages(bytes, /*only_reserve=*/true); }

void release_pages(std::byte* start, std::size_t bytes) { unmap_pages(start, bytes); }

bool commit_pages(std::byte*, std::size_t) { return true; }

bool is_address_space_limited() { return false; }

}  // namespace ly
