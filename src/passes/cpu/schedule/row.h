#pragma once

#include <functional>

#include "ir/builder.h"

namespace ly::passes {

/// One run of the loop whose iterations are lanes, or of the last axis of a scalar loop.
struct Row {
  ir::Value begin;
  ir::Value end;
  int lanes = 1;
  std::int64_t body_size = 0;

  /// Whether the tests that allow lanes hold for the whole loop.
  ir::Value together{};
  /// Otherwise, whether they hold within the group of lanes that starts at an index. May be empty.
  std::function<ir::Value(ir::Value first)> group_is_together{};

  /// Whether stores marked `Streaming` should bypass the caches; nothing if there are none.
  ir::Value streams{};
  /// If so, how many iterations come before those stores reach the start of a cache line, as an
  /// i64.
  ir::Value head{};
};

/// Emits an iteration, for an index. It is called once for each copy of the body.
using EmitIteration = std::function<void(ir::Value index, bool in_lanes)>;

void emit_row(ir::Builder& b, const Row& row, const EmitIteration& emit_iteration);

}  // namespace ly::passes
