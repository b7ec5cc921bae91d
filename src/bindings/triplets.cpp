// Sums a sparse matrix builder's triplets into compressed lines: rows or columns.

#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>

#include "bindings/bindings.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {
namespace {

template <class T, class Shape = nb::ndim<1>>
using Array = nb::ndarray<T, Shape, nb::c_contig, nb::device::cpu>;
using Places = Array<const std::int32_t, nb::shape<-1, 3>>;

/// The first triplet that lies outside the matrix, or -1.
std::int64_t find_stray(const Places& places, std::int32_t rows, std::int32_t columns) {
  const auto place = places.view();
  for (std::size_t k = 0; k < place.shape(0); ++k) {
    if (place(k, 0) < 0 || place(k, 0) >= rows || place(k, 1) < 0 || place(k, 1) >= columns) {
      return static_cast<std::int64_t>(k);
    }
  }
  return -1;
}

template <class Real>
void sort_if_short(std::int32_t* index, Real* entry, std::int32_t begin, std::int32_t end) {
  constexpr std::int32_t kLongest = 96;  // Insertion is quadratic; the caller sorts what is left.
  if (end - begin > kLongest) return;
  for (std::int32_t next = begin + 1; next < end; ++next) {
    for (std::int32_t k = next; k > begin && index[k - 1] > index[k]; --k) {
      std::swap(index[k - 1], index[k]);
      std::swap(entry[k - 1], entry[k]);
    }
  }
}

/// Needs: no strays; zeros in `starts`, which has one for each line and one more; zeros in `seen`,
/// which has one for each position along a line. Returns the number of distinct entries.
template <class Real>
std::int32_t compress(const Places& places, const Array<const Real>& values, int line_axis,
                      const Array<std::int32_t>& starts, const Array<std::int32_t>& indices,
                      const Array<Real>& entries, const Array<std::int32_t>& seen) {
  const std::size_t count = places.shape(0);
  LY_ASSERT(values.size() == count && indices.size() == count && entries.size() == count);
  const std::size_t lines = starts.size() - 1;
  const auto place = places.view();
  std::int32_t* const start = starts.data();
  std::int32_t* const index = indices.data();
  std::int32_t* const end_of_last = seen.data();
  Real* const entry = entries.data();

  // A counting sort by line, which leaves each line's end in `start`.
  for (std::size_t k = 0; k < count; ++k) ++start[place(k, line_axis) + 1];
  std::partial_sum(start, start + lines + 1, start);
  for (std::size_t k = 0; k < count; ++k) {
    const std::int32_t slot = start[place(k, line_axis)]++;
    index[slot] = place(k, 1 - line_axis);
    entry[slot] = values.data()[k];
  }

  std::int32_t kept = 0;
  std::int32_t next = 0;
  for (std::size_t line = 0; line < lines; ++line) {
    const std::int32_t end = std::exchange(start[line], kept);
    for (; next < end; ++next) {
      std::int32_t& after = end_of_last[index[next]];
      if (after > start[line]) {
        entry[after - 1] += entry[next];
      } else {
        index[kept] = index[next];
        entry[kept] = entry[next];
        after = ++kept;
      }
    }
    sort_if_short(index, entry, start[line], kept);
  }
  start[lines] = kept;
  return kept;
}

}  // namespace

void bind_triplets(nb::module_& module) {
  module.def("find_stray_triplet", find_stray);
  module.def("compress_triplets", compress<float>);
  module.def("compress_triplets", compress<double>);
}

}  // namespace ly::bindings
