#pragma once

#include <cstddef>
#include <cstdint>

namespace ly {

constexpr std::size_t kHugePage = std::size_t{2} << 20U;

/// Zeroed memory straight from the system, which costs nothing until it is touched; or null.
std::byte* map_pages(std::size_t bytes, bool only_reserve = false);
void unmap_pages(std::byte* start, std::size_t bytes);
/// Asks for huge pages for the whole ones within a range. The system may decline.
void prefer_huge_pages(std::byte* start, std::size_t bytes);

std::int64_t physical_memory_bytes();
/// Physical memory and swap together.
std::int64_t machine_memory_bytes();

}  // namespace ly
