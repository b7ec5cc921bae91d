#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "runtime/executor.h"
#include "support/scalar.h"

namespace ly::runtime {

/// An array in host memory, with any strides and any alignment.
struct View {
  std::byte* data = nullptr;
  Scalar element = Scalar::none;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  ///< In bytes.
};

/// A row-major view of `data`.
View packed_view(std::byte* data, Scalar element, std::vector<std::int64_t> shape);

/// The first byte that a view reaches, and the end.
std::pair<std::byte*, std::byte*> span_of(const View& view);

/// Whether the spans of memory that two views reach have a byte in common.
bool may_overlap(const View& a, const View& b);

/// Copies between views of one shape that do not overlap, converting the scalars. A large copy is
/// shared among the executor's threads.
void copy(const View& to, const View& from, Executor& executor, Caller& caller);

}  // namespace ly::runtime
