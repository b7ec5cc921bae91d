#pragma once

#include <cstdint>

#include "driver/signature.h"
#include "runtime/copy.h"

namespace ly::driver {

/// The memory that an array argument covers in one launch, read from its slots. An axis of extent
/// 1 has stride 0 there.
class Footprint {
 public:
  Footprint(const ArrayParameter& parameter, const std::uint64_t* slots)
      : parameter_(&parameter), slots_(slots), unit_(byte_size(parameter.element)) {
    begin_ = address();
    end_ = begin_ + unit_;
    for (int axis = 0; axis < axes(); ++axis) {
      if (extent(axis) == 0) {
        begin_ = end_ = address();
        return;
      }
      (stride(axis) < 0 ? begin_ : end_) += (extent(axis) - 1) * stride(axis) * unit_;
    }
  }

  const ArrayParameter& parameter() const { return *parameter_; }
  int axes() const { return parameter_->axes(); }
  std::int64_t address() const { return slot(parameter_->slot); }
  std::int64_t stride(int axis) const { return slot(parameter_->stride_slot(axis)); }
  std::int64_t extent(int axis) const {
    return axis < parameter_->rank
               ? slot(parameter_->extent_slot(axis))
               : parameter_->element_shape[static_cast<std::size_t>(axis - parameter_->rank)];
  }

  /// The first byte that it reaches, and the end.
  std::int64_t begin() const { return begin_; }
  std::int64_t end() const { return end_; }
  bool is_empty() const { return begin_ == end_; }
  /// Whether it spans `elements` or more, from its lowest element to its highest.
  bool spans(std::int64_t elements) const { return end_ - begin_ >= elements * unit_; }
  bool meets(std::int64_t begin, std::int64_t end) const { return begin_ < end && begin < end_; }
  bool meets(const Footprint& other) const { return meets(other.begin_, other.end_); }

  /// Whether every index names the same scalar in both.
  bool is_same_array(const Footprint& other) const;
  /// True only when the two have no byte in common, though their spans meet.
  bool interleaves_with(const Footprint& other) const;
  /// False only when each index has an element of its own.
  bool may_overlap_itself() const;
  bool is_broadcast() const;

 private:
  struct Interval {
    std::int64_t begin;
    std::int64_t length;
  };

  std::int64_t slot(int number) const { return static_cast<std::int64_t>(slots_[number]); }
  /// Bytes that cover all of the array's, when addresses are taken modulo `period`.
  Interval within_period(std::int64_t period) const;

  const ArrayParameter* parameter_;
  const std::uint64_t* slots_;
  std::int64_t unit_;
  std::int64_t begin_;
  std::int64_t end_;
};

runtime::View view_of(const Footprint& array);

}  // namespace ly::driver
