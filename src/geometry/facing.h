#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ly::geometry {

/// For each triangle 1, or -1 if it must be turned over to face as most of its surface does. A
/// surface goes on across each edge that exactly two triangles share.
std::vector<std::int8_t> facing_signs(std::span<const std::int32_t> corners, std::int32_t vertices);

}  // namespace ly::geometry
