#include "geometry/facing.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace ly::geometry {
namespace {

constexpr std::int32_t kNone = -1;

std::size_t at(std::int32_t number) { return static_cast<std::size_t>(number); }

/// Side `3 t + k` of a mesh runs from corner `k` of triangle `t` to the next.
std::size_t next_corner(std::size_t side) { return side % 3 == 2 ? side - 2 : side + 1; }

/// For each side, the only other one between the same vertices, or `kNone`.
std::vector<std::int32_t> twins_of(std::span<const std::int32_t> corners, std::int32_t vertices) {
  const auto ends = [&](std::size_t side) {
    return std::minmax(corners[side], corners[next_corner(side)]);
  };
  std::vector<std::int32_t> starts(at(vertices) + 1);
  for (std::size_t side = 0; side < corners.size(); ++side) ++starts[at(ends(side).first)];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  using Side = std::pair<std::int32_t, std::int32_t>;  // Its higher vertex, and its number.
  std::vector<Side> sides(corners.size());
  for (std::size_t side = 0; side < corners.size(); ++side) {
    const auto [low, high] = ends(side);
    sides[at(--starts[at(low)])] = {high, static_cast<std::int32_t>(side)};
  }

  std::vector<std::int32_t> twins(corners.size(), kNone);
  for (std::size_t vertex = 0; vertex < at(vertices); ++vertex) {
    const auto end = sides.begin() + starts[vertex + 1];
    auto run = sides.begin() + starts[vertex];
    std::sort(run, end);
    while (run != end) {
      const auto after =
          std::find_if(run, end, [&](Side side) { return side.first != run->first; });
      if (after - run == 2) {
        twins[at(run[0].second)] = run[1].second;
        twins[at(run[1].second)] = run[0].second;
      }
      run = after;
    }
  }
  return twins;
}

}  // namespace

std::vector<std::int8_t> facing_signs(std::span<const std::int32_t> corners,
                                      std::int32_t vertices) {
  const std::vector<std::int32_t> twins = twins_of(corners, vertices);
  std::vector<std::int8_t> signs(corners.size() / 3);
  std::vector<std::size_t> surface;
  for (std::size_t seed = 0; seed < signs.size(); ++seed) {
    if (signs[seed] != 0) continue;
    signs[seed] = 1;
    surface.assign(1, seed);
    std::int64_t votes = 0;
    for (std::size_t reached = 0; reached < surface.size(); ++reached) {
      const std::size_t triangle = surface[reached];
      const bool is_kept = signs[triangle] > 0;
      votes += is_kept ? 1 : -1;
      for (std::size_t side = 3 * triangle; side < 3 * triangle + 3; ++side) {
        if (twins[side] == kNone || signs[at(twins[side]) / 3] != 0) continue;
        // Triangles that face alike run along their common edge in opposite directions.
        const bool face_alike = corners[side] != corners[at(twins[side])];
        surface.push_back(at(twins[side]) / 3);
        signs[surface.back()] = face_alike == is_kept ? 1 : -1;
      }
    }
    if (votes >= 0) continue;
    for (const std::size_t triangle : surface) signs[triangle] = signs[triangle] > 0 ? -1 : 1;
  }
  return signs;
}

}  // namespace ly::geometry
