// The parts of `ti.geometry` and `ti.linalg` that follow links on the host.

#include "bindings/geometry.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include "geometry/box_tree.h"
#include "geometry/cell_grid.h"
#include "geometry/facing.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

template <class T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<T> span_of(const Array<T>& array) {
  return {array.data(), array.size()};
}

template <class T>
nb::bytes bytes_of(const std::vector<T>& numbers) {
  return nb::bytes(numbers.data(), numbers.size() * sizeof(T));
}

using Cells = Array<const std::uint8_t>;
using Strides = std::vector<std::int32_t>;

geometry::CellGrid grid_of(const Cells& cells, const Strides& strides) {
  return {{reinterpret_cast<const geometry::Cell*>(cells.data()), cells.size()}, strides};
}

nb::list coarsen_cells(const Cells& cells, const Strides& strides, std::int32_t coarsest) {
  nb::list levels;
  for (const geometry::CoarseLevel& level : geometry::coarsen(grid_of(cells, strides), coarsest)) {
    levels.append(nb::make_tuple(bytes_of(level.groups), bytes_of(level.member_starts),
                                 bytes_of(level.members), bytes_of(level.link_starts),
                                 bytes_of(level.neighbours), bytes_of(level.weights),
                                 bytes_of(level.anchors)));
  }
  return levels;
}

}  // namespace

void bind_geometry(nb::module_& module) {
  module.attr("LEAF_COUNT_BITS") = geometry::kCountBits;
  module.attr("MOST_BOXES") = geometry::kMostBoxes;
  module.def(
      "build_box_tree", [](const Array<const double>& bounds, int width, int leaf_size, int depth) {
        const auto tree = geometry::build_box_tree(span_of(bounds), {width, leaf_size, depth});
        return nb::make_tuple(bytes_of(tree.children), bytes_of(tree.order), tree.levels);
      });
  module.def("facing_signs", [](const Array<const std::int32_t>& corners, std::int32_t vertices) {
    return bytes_of(geometry::facing_signs(span_of(corners), vertices));
  });
  module.def("label_sealed_regions",
             [](const Cells& cells, const Strides& strides, const Array<std::int32_t>& labels) {
               return geometry::label_sealed_regions(grid_of(cells, strides), span_of(labels));
             });
  module.def("coarsen_cells", coarsen_cells);
}

}  // namespace ly::bindings
