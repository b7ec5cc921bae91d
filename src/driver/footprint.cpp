#include "driver/footprint.h"

#include <bit>
#include <cstdlib>

namespace ly::driver {

bool Footprint::is_same_array(const Footprint& other) const {
  if (address() != other.address() || parameter_->element != other.parameter_->element ||
      parameter_->rank != other.parameter_->rank || axes() != other.axes()) {
    return false;
  }
  for (int axis = 0; axis < axes(); ++axis) {
    if (extent(axis) != other.extent(axis) || stride(axis) != other.stride(axis)) return false;
  }
  return true;
}

Footprint::Interval Footprint::within_period(std::int64_t period) const {
  Interval interval{address(), unit_};
  for (int axis = 0; axis < axes(); ++axis) {
    if (stride(axis) * unit_ % period == 0) continue;
    const std::int64_t reach = (extent(axis) - 1) * stride(axis) * unit_;
    if (reach < 0) interval.begin += reach;
    interval.length += std::abs(reach);
  }
  return interval;
}

// Different columns of one table repeat with the period of its rows, and do not meet within it.
bool Footprint::interleaves_with(const Footprint& other) const {
  for (int axis = 0; axis < axes(); ++axis) {
    const std::int64_t period = std::abs(stride(axis)) * unit_;
    if (period == 0) continue;
    const Interval mine = within_period(period);
    const Interval theirs = other.within_period(period);
    const std::int64_t gap = ((theirs.begin - mine.begin) % period + period) % period;
    if (gap >= mine.length && gap + theirs.length <= period) return true;
  }
  return false;
}

// Elements are distinct if each axis steps past all that the finer axes reach.
bool Footprint::may_overlap_itself() const {
  for (int axis = 0; axis < axes(); ++axis) {
    if (extent(axis) <= 1) continue;
    const std::int64_t step = std::abs(stride(axis));
    std::int64_t finer_reach = 0;
    for (int other = 0; other < axes(); ++other) {
      const std::int64_t other_step = std::abs(stride(other));
      if (other != axis && other_step <= step) finer_reach += (extent(other) - 1) * other_step;
    }
    if (step <= finer_reach) return true;
  }
  return false;
}

bool Footprint::is_broadcast() const {
  for (int axis = 0; axis < axes(); ++axis) {
    if (extent(axis) > 1 && stride(axis) == 0) return true;
  }
  return false;
}

runtime::View view_of(const Footprint& array) {
  const Scalar element = array.parameter().element;
  runtime::View view{std::bit_cast<std::byte*>(array.address()), element, {}, {}};
  for (int axis = 0; axis < array.axes(); ++axis) {
    view.shape.push_back(array.extent(axis));
    view.strides.push_back(array.stride(axis) * byte_size(element));
  }
  return view;
}

}  // namespace ly::driver
