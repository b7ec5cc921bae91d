#pragma once

#include <cstdint>

#include "ir/kernel.h"

namespace ly::analysis {

/// A stretch of the program, in instructions counted in program order.
struct Span {
  std::uint32_t first = UINT32_MAX;
  std::uint32_t last = 0;

  bool contains(const Span& other) const { return first <= other.first && other.last <= last; }
  bool overlaps(const Span& other) const { return first <= other.last && other.first <= last; }
};

/// Where each value lives: an instruction with its regions; the point where a parameter or a
/// result is defined; all the uses of a variable. Other floating values are at position 0.
class Positions {
 public:
  explicit Positions(const ir::Kernel& kernel);

  const Span& operator[](ir::Value v) const { return spans_[v]; }
  /// Whether a value is defined, or a variable is only used, within the regions of `construct`.
  bool is_inside(ir::Value v, ir::Value construct) const {
    return v != construct && spans_[construct].contains(spans_[v]);
  }

 private:
  void number(const ir::Kernel& kernel, const ir::Block& block);

  ir::ValueMap<Span> spans_;
  std::uint32_t next_ = 1;
};

}  // namespace ly::analysis
