#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace ly::geometry {

inline std::size_t at(std::int32_t number) { return static_cast<std::size_t>(number); }

/// Disjoint sets, in which a parent has a lower number than its child. All start in the set of 0.
class Forest {
 public:
  explicit Forest(std::span<std::int32_t> parents) : parents_(parents) {
    std::ranges::fill(parents, 0);
  }

  /// Gives a member, which nothing has joined yet, a set of its own.
  void separate(std::int32_t member) { parents_[at(member)] = member; }

  void join(std::int32_t a, std::int32_t b) {
    if (parents_[at(a)] == parents_[at(b)]) return;
    a = root_of(a);
    b = root_of(b);
    parents_[at(std::max(a, b))] = std::min(a, b);
  }

  /// Replaces each parent by the number of its set, and returns the highest. That of 0 stays 0.
  std::int32_t number_sets() {
    std::int32_t count = 0;
    for (std::int32_t member = 1; member < std::ssize(parents_); ++member) {
      const std::int32_t parent = parents_[at(member)];
      parents_[at(member)] = parent == member ? ++count : parents_[at(parent)];
    }
    return count;
  }

 private:
  std::int32_t root_of(std::int32_t member) {
    while (parents_[at(member)] != member) {
      member = parents_[at(member)] = parents_[at(parents_[at(member)])];
    }
    return member;
  }

  std::span<std::int32_t> parents_;
};

}  // namespace ly::geometry
