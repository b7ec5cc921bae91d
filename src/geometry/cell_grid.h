#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ly::geometry {

enum class Cell : std::uint8_t { free, solid, fixed };

/// Up to three axes, row-major. No free cell lies on the border.
struct CellGrid {
  std::span<const Cell> cells;
  std::span<const std::int32_t> strides;
};

/// Numbers from 1 the sealed regions: the sets of free cells, joined by faces, that touch no fixed
/// cell. All other cells get 0. Returns how many regions there are.
std::int32_t label_sealed_regions(const CellGrid& grid, std::span<std::int32_t> labels);

/// A Laplacian whose nodes are groups of those of a finer one. Node 0 is none, and has no links.
struct CoarseLevel {
  std::vector<std::int32_t> groups;  ///< For each finer node.
  std::vector<std::int32_t> member_starts;
  std::vector<std::int32_t> members;

  std::vector<std::int32_t> link_starts;
  std::vector<std::int32_t> neighbours;
  std::vector<float> weights;  ///< How many faces of cells a link stands for.
  std::vector<float> anchors;  ///< How many lie between a node and fixed cells.
};

/// Levels until one has at most `coarsest` nodes. Each halves every axis, but a group holds only
/// nodes that are linked within their block, so none reaches through a wall.
std::vector<CoarseLevel> coarsen(const CellGrid& grid, std::int32_t coarsest);

}  // namespace ly::geometry
