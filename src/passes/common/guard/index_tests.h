#pragma once

#include <compare>
#include <cstdint>
#include <map>

#include "ir/builder.h"
#include "passes/emit/polynomial_value.h"

namespace ly::passes {

/// The comparisons that keep some accesses in range. Indices that differ by constants, as those of
/// a particle's 27 nodes do, take one comparison for each axis.
class IndexTests {
 public:
  IndexTests() = default;
  /// Those of one access.
  IndexTests(const ir::Kernel& kernel, const ir::Inst& access);

  /// Adds the tests of other accesses, and says whether this now asks for more.
  bool merge(const IndexTests& other);
  /// What the indices are constants away from.
  ir::Values bases() const;
  /// Emits whether any index is out of range.
  ir::Value any_fails(ir::Builder& b, const MapValue& map) const;

  auto operator<=>(const IndexTests&) const = default;

 private:
  struct Subject {
    ir::Value base;
    std::int64_t first = 0;
    std::int64_t extent = 0;
    int extent_slot = -1;

    auto operator<=>(const Subject&) const = default;
  };
  /// The least and the greatest constant that is added to the base.
  struct Reach {
    std::int64_t low = 0;
    std::int64_t high = 0;

    auto operator<=>(const Reach&) const = default;
  };

  std::map<Subject, Reach> reaches_;
};

}  // namespace ly::passes
