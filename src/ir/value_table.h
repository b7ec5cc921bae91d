#pragma once

#include <cstdint>
#include <vector>

#include "ir/kernel.h"

namespace ly::ir {

/// A hash table of values that forgets the newest first, as scopes close.
class ValueTable {
 public:
  template <class Matches>
  Value find(std::uint64_t hash, const Matches& matches) const {
    for (std::uint32_t i = newest_[bucket(hash)]; i != 0; i = entries_[i - 1].older) {
      const Entry& entry = entries_[i - 1];
      if (entry.hash == hash && matches(entry.value)) return entry.value;
    }
    return {};
  }

  void add(std::uint64_t hash, Value value) {
    entries_.push_back({hash, value, 0});
    std::size_t first_unlinked = entries_.size() - 1;
    if (entries_.size() > newest_.size()) {
      newest_.assign(4 * newest_.size(), 0);
      first_unlinked = 0;
    }
    for (std::size_t i = first_unlinked; i < entries_.size(); ++i) {
      std::uint32_t& newest = newest_[bucket(entries_[i].hash)];
      entries_[i].older = newest;
      newest = static_cast<std::uint32_t>(i + 1);
    }
  }

  std::size_t size() const { return entries_.size(); }

  void shrink_to(std::size_t count) {
    for (; entries_.size() > count; entries_.pop_back()) {
      newest_[bucket(entries_.back().hash)] = entries_.back().older;
    }
  }

 private:
  struct Entry {
    std::uint64_t hash;
    Value value;
    std::uint32_t older;  // In the same bucket. Entries are numbered from 1.
  };

  std::size_t bucket(std::uint64_t hash) const { return hash & (newest_.size() - 1); }

  std::vector<Entry> entries_;
  std::vector<std::uint32_t> newest_ = std::vector<std::uint32_t>(256);
};

}  // namespace ly::ir
