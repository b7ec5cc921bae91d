#include "geometry/cell_grid.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <utility>

#include "geometry/forest.h"
#include "support/error.h"

namespace ly::geometry {
namespace {

using Position = std::array<std::int32_t, 3>;

Position halved(const Position& position) {
  return {position[0] >> 1, position[1] >> 1, position[2] >> 1};
}

/// The finest level, as a graph.
class Cells {
 public:
  explicit Cells(const CellGrid& grid) : grid_(grid) {}

  std::int32_t size() const { return static_cast<std::int32_t>(grid_.cells.size()); }

  Position position(std::int32_t cell) const {
    Position position{};
    for (std::size_t axis = 0; axis < grid_.strides.size(); ++axis) {
      position[axis] = cell / grid_.strides[axis] - 1;
      cell %= grid_.strides[axis];
    }
    return position;
  }

  bool has_links(std::int32_t cell) const {
    return is_free(cell) && std::ranges::any_of(grid_.strides, [&](std::int32_t stride) {
             return is_free(cell - stride) || is_free(cell + stride);
           });
  }

  /// The linked nodes in the same block that have lower numbers.
  template <class Visit>
  void each_sibling(std::int32_t cell, const Visit& visit) const {
    const Position own = position(cell);
    for (std::size_t axis = 0; axis < grid_.strides.size(); ++axis) {
      const std::int32_t before = cell - grid_.strides[axis];
      if (own[axis] % 2 == 1 && is_free(before)) visit(before);
    }
  }

  /// Returns the node's anchor.
  template <class Visit>
  float each_link(std::int32_t cell, const Visit& visit) const {
    int anchor = 0;
    for (const std::int32_t stride : grid_.strides) {
      for (const std::int32_t other : {cell - stride, cell + stride}) {
        if (is_free(other)) visit(other, 1.0F);
        if (grid_.cells[at(other)] == Cell::fixed) ++anchor;
      }
    }
    return static_cast<float>(anchor);
  }

 private:
  bool is_free(std::int32_t cell) const { return grid_.cells[at(cell)] == Cell::free; }

  CellGrid grid_;
};

/// A coarse level, with the same interface.
class Nodes {
 public:
  Nodes(const CoarseLevel& level, std::vector<Position> positions)
      : level_(level), positions_(std::move(positions)) {}

  std::int32_t size() const { return static_cast<std::int32_t>(positions_.size()); }
  Position position(std::int32_t node) const { return positions_[at(node)]; }
  bool has_links(std::int32_t node) const {
    return level_.link_starts[at(node)] < level_.link_starts[at(node) + 1];
  }

  template <class Visit>
  void each_sibling(std::int32_t node, const Visit& visit) const {
    each_link(node, [&](std::int32_t other, float) {
      if (other < node && halved(position(other)) == halved(position(node))) visit(other);
    });
  }

  template <class Visit>
  float each_link(std::int32_t node, const Visit& visit) const {
    for (auto k = at(level_.link_starts[at(node)]); k < at(level_.link_starts[at(node) + 1]); ++k) {
      visit(level_.neighbours[k], level_.weights[k]);
    }
    return level_.anchors[at(node)];
  }

 private:
  const CoarseLevel& level_;
  std::vector<Position> positions_;
};

/// A node with no links joins no group, since smoothing solves it.
template <class Graph>
void form_groups(const Graph& fine, CoarseLevel& level) {
  level.groups.resize(at(fine.size()));
  Forest groups(level.groups);
  for (std::int32_t node = 0; node < fine.size(); ++node) {
    if (!fine.has_links(node)) continue;
    groups.separate(node);
    fine.each_sibling(node, [&](std::int32_t other) { groups.join(node, other); });
  }
  std::vector<std::int32_t>& starts = level.member_starts;
  starts.resize(at(groups.number_sets()) + 2);
  for (const std::int32_t group : level.groups) starts[at(group)] += group == 0 ? 0 : 1;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  level.members.resize(at(starts.back()));
  for (std::int32_t node = fine.size(); node-- > 0;) {
    const std::int32_t group = level.groups[at(node)];
    if (group != 0) level.members[at(--starts[at(group)])] = node;
  }
}

/// Fills `level`, and returns the positions of its nodes.
template <class Graph>
std::vector<Position> coarsen_once(const Graph& fine, CoarseLevel& level) {
  form_groups(fine, level);
  const std::size_t count = level.member_starts.size() - 1;
  std::vector<Position> positions(count);
  std::vector<std::int32_t> latest_links(count, -1);  // By the neighbour that each leads to.
  level.anchors.resize(count);
  level.link_starts = {0, 0};
  for (std::size_t group = 1; group < count; ++group) {
    const auto add_link = [&](std::int32_t other, float weight) {
      const std::int32_t neighbour = level.groups[at(other)];
      if (at(neighbour) == group) return;
      std::int32_t& link = latest_links[at(neighbour)];
      if (link < level.link_starts.back()) {
        link = static_cast<std::int32_t>(level.neighbours.size());
        level.neighbours.push_back(neighbour);
        level.weights.push_back(0);
      }
      level.weights[at(link)] += weight;
    };
    const std::size_t first = at(level.member_starts[group]);
    for (std::size_t k = first; k < at(level.member_starts[group + 1]); ++k) {
      level.anchors[group] += fine.each_link(level.members[k], add_link);
    }
    if (level.neighbours.size() > std::numeric_limits<std::int32_t>::max() / 2) {
      throw Error(ErrorKind::memory, "the grid has too many cells for its coarse levels");
    }
    level.link_starts.push_back(static_cast<std::int32_t>(level.neighbours.size()));
    positions[group] = halved(fine.position(level.members[first]));
  }
  return positions;
}

}  // namespace

std::int32_t label_sealed_regions(const CellGrid& grid, std::span<std::int32_t> labels) {
  // The first cell lies on the border, so it can be the root of all that is not sealed.
  Forest regions(labels);
  for (std::int32_t cell = 0; cell < std::ssize(grid.cells); ++cell) {
    if (grid.cells[at(cell)] != Cell::free) continue;
    regions.separate(cell);
    for (const std::int32_t stride : grid.strides) {
      if (grid.cells[at(cell - stride)] != Cell::solid) regions.join(cell, cell - stride);
      if (grid.cells[at(cell + stride)] == Cell::fixed) regions.join(cell, 0);
    }
  }
  return regions.number_sets();
}

std::vector<CoarseLevel> coarsen(const CellGrid& grid, std::int32_t coarsest) {
  std::vector<CoarseLevel> levels(1);
  std::vector<Position> positions = coarsen_once(Cells(grid), levels[0]);
  while (std::ssize(positions) > coarsest) {
    CoarseLevel next;
    positions = coarsen_once(Nodes(levels.back(), std::move(positions)), next);
    levels.push_back(std::move(next));
  }
  return levels;
}

}  // namespace ly::geometry
