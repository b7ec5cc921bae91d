#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "driver/box.h"

namespace ly::driver {

/// Some of an array's elements, as a few boxes. When they become many, it errs to one side.
class Regions {
 public:
  enum class Errs : std::uint8_t { toward_more, toward_fewer };

  explicit Regions(Errs errs) : errs_(errs) {}

  bool is_empty() const { return boxes_.empty(); }
  void clear() { boxes_.clear(); }
  void add(const Box& box);
  /// False may also mean that it takes several boxes.
  bool covers(const Box& box) const;
  /// Removes what lies in a box, or some of that, and returns a box around all of it.
  std::optional<Box> take(const Box& box);

 private:
  Errs errs_;
  std::vector<Box> boxes_;
};

}  // namespace ly::driver
