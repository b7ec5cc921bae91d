#pragma once

#include <cstddef>
#include <random>
#include <string>
#include <vector>

namespace ly::testing {

/// How many inputs a fuzz test tries: `usual` times the number in `LIANGYI_FUZZ_SCALE`.
unsigned fuzz_rounds(unsigned usual);

/// Seeded random edits. The same seed makes the same edits on every platform.
class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t count) { return count == 0 ? 0 : random_() % count; }

  template <class Item>
  const Item& one_of(const std::vector<Item>& items) {
    return items.at(below(items.size()));
  }

  /// Flips, overwrites, inserts, repeats or removes bytes, or cuts the end off.
  void edit_bytes(std::string& bytes);

 private:
  std::mt19937 random_;
};

}  // namespace ly::testing
