#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/builder.h"

namespace ly::passes {

/// Rows of values that lanes leave for later, so that the next loop can take them in full groups.
class Queue {
 public:
  /// Emits the start of an empty one. It must never be given more than `capacity` rows.
  Queue(ir::Builder& b, std::vector<ir::Type> types, std::int64_t capacity);

  /// Inside a `lanes` loop.
  void add(ir::Value condition, const ir::Values& row);
  ir::Value length() { return b_.get(length_); }
  /// Empties the queue, and emits a loop over the rows that it had. Each iteration may add one row.
  void take_all(int lanes, const std::function<void(const ir::Values& row)>& emit);

 private:
  ir::Builder& b_;
  std::vector<ir::Type> types_;
  ir::Values columns_;
  ir::Value length_;
};

}  // namespace ly::passes
