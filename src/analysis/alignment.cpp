#include "analysis/alignment.h"

#include <algorithm>

#include "analysis/indices.h"
#include "ir/views.h"

namespace ly::analysis {

unsigned aligned_run(const ir::Kernel& kernel, const ir::Inst& access, std::int64_t first) {
  const ir::Array& array = kernel.array_of(access);
  if (!array.padded && !array.aligned) return 1;
  constexpr int kLongestRunBits = 2;
  const ir::OffsetAccess elements{access};
  const auto count = static_cast<std::int64_t>(elements.count());
  const std::int64_t start =
      array.offset + kernel.integer(elements.displacement()).value_or(0) + first;
  const int zeros = std::min(IndexAnalysis(kernel).low_zeros(elements.offset()), kLongestRunBits);
  std::int64_t length = std::min(1 << zeros, kAlignedBytes / byte_size(array.element));
  while (start % length != 0 || first + length > count) length /= 2;
  return static_cast<unsigned>(length);
}

}  // namespace ly::analysis
