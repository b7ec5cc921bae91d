#pragma once

// What a second stack needs and POSIX leaves open.

#include <cstddef>

namespace ly {

void call_on_stack(void (*function)(), std::byte* lowest, std::size_t bytes);
/// Lets the system take back the memory of pages, which stay mapped.
void discard_pages(std::byte* start, std::size_t bytes);

}  // namespace ly
