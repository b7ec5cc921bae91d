#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/clock.h"

namespace ly::driver {
struct Recorder;
}

namespace ly::bindings {

/// Learns for a profile where Python reads and writes single elements. The interpreter's lock
/// guards it.
struct ElementWatch {
  struct Line {
    std::int64_t accesses = 0;
    runtime::Nanoseconds time{};  ///< With the Python between them.
  };

  explicit ElementWatch(std::shared_ptr<driver::Recorder> of) : recorder(std::move(of)) {}
  ~ElementWatch() { stop(); }
  ElementWatch(const ElementWatch&) = delete;
  ElementWatch& operator=(const ElementWatch&) = delete;

  void start() { present = this; }
  void stop() const {
    if (present == this) present = nullptr;
  }

  /// Tells the watch that is on, if any.
  static void note(bool writes) {
    if (present != nullptr) [[unlikely]] {
      present->add(writes);
    }
  }

  void add(bool writes);

  static inline ElementWatch* present = nullptr;

  std::shared_ptr<driver::Recorder> recorder;
  /// Stretches between two launches that had reads, and those that had writes.
  std::array<std::int64_t, 2> rounds{};
  std::vector<std::int64_t> observed;  ///< The launches that such a stretch came before.
  std::map<std::pair<std::string, int>, Line> lines{};

  std::array<std::int64_t, 2> last_round{-1, -1};
  std::int64_t accesses = 0;
  std::int64_t round_of_sample = -1;
  runtime::Clock::time_point sampled{};
};

}  // namespace ly::bindings
