#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/source_location.h"

namespace ly::ir {

/// What allows a loop to run in lock step; a later tier asks for more care.
enum class Tier : std::uint8_t {
  independent = 1,  ///< Proved so, or only combined into by one commutative operation.
  tested,           ///< Independent whenever a run-time test holds.
  ordered,          ///< Only written or added to; the effects are committed in iteration order.
  by_rows,          ///< Independent within a row, and each thread takes its rows in order.
  interleaved,      ///< May meet, in ways that need no order in a long loop; see analysis/races.h.
  sequential,       ///< Anything else: scalar code.
};

/// Which of a loop's iterations are certain to run in the order of the source, on any threads.
enum class Order : std::uint8_t { none, along_some_axes, in_panels, all };

/// A decision about one access.
struct Remark {
  enum class Kind : std::uint8_t {
    gather,
    scatter,
    reduction,
    private_copy,
    atomic,
    per_lane,
    banded,
    streamed,
    bounds_check,
    bounds_at_launch,
    recurrence,
    filtered,
    refilled,
    fused,     ///< The loop on this line has become part of the one that is reported.
    unfused,   ///< It has not, for the reason that is the subject.
    bandable,  ///< See `TaskInfo::may_be_banded`.
    unbanded,  ///< The subject says why not.
  };

  Kind kind = Kind::gather;
  std::string subject;  ///< The array's or the operation's name.
  SourceLocation where;

  bool operator==(const Remark&) const = default;
};

/// What the compiler made of one parallel loop, for `liangyi explain`.
struct LoopReport {
  SourceLocation where;
  int lanes = 1;
  SourceLocation lane_loop;  ///< The loop whose iterations are lanes: this one or an inner one.
  Tier tier = Tier::independent;
  Order order = Order::none;
  std::string reason;  ///< Why the loop has this tier, or why it stayed scalar.
  std::vector<Remark> remarks;
  std::string schedule;  ///< On a CPU, the task's `TaskSchedule` as text.
};

}  // namespace ly::ir
