#pragma once

// Memory for generated code, which no thread can both write and run at one time.

#include <cstddef>
#include <string_view>

namespace ly {

/// Whole pages, which `unmap_pages` gives back; or null.
std::byte* map_code_pages(std::size_t bytes);
/// Fills them, once, with code that any thread may then run. False if the system forbids that.
bool publish_code(std::byte* start, std::string_view code);

}  // namespace ly
