#pragma once

// Where the indices of a task lie as its slowest index moves, in values that are known at launch.
// Unlike a polynomial, a track follows an index through clamps, wraps and choices.

#include <map>
#include <optional>
#include <vector>

#include "analysis/loop_summary.h"
#include "ir/builder.h"

namespace ly::passes {

/// Finds the values that follow from a launch's slots alone, and so from no memory.
class LaunchValues {
 public:
  explicit LaunchValues(const ir::Kernel& kernel) : k_(kernel) {}

  bool contains(ir::Value v);
  /// Computes one again, in the open block of a builder of the same kernel.
  ir::Value emit(ir::Builder& b, ir::Value v);

 private:
  const ir::Kernel& k_;
  std::map<ir::Value, bool> known_;
  std::map<ir::Value, ir::Value> emitted_;
};

/// Values of the slowest index, from `first` to before `end`. These and what follows are i64.
struct Stretch {
  ir::Value first;
  ir::Value end;
};

/// Along a stretch, an integer is from `step * index + low` to `step * index + high`.
struct Track {
  Stretch along;
  ir::Value step;
  ir::Value low;
  ir::Value high;
};

/// An integer is always on one of these. Nothing if it may be anywhere.
using Tracks = std::optional<std::vector<Track>>;

class Tracker {
 public:
  /// `index` goes along `whole`. With no index, nothing moves.
  Tracker(analysis::Facts& facts, LaunchValues& launch, ir::Builder& b, ir::Value task,
          ir::Value index, Stretch whole);

  const Tracks& tracks_of(ir::Value v);
  bool is_still(const Track& track) const { return b_.kernel().is_integer(track.step, 0); }
  /// The part of a stretch in which a condition can have this outcome.
  Stretch where(ir::Value condition, bool holds, Stretch within);
  /// The part of a track on which it can lie between two limits, either of which may be missing.
  Stretch where_between(const Track& track, ir::Value least, ir::Value most);
  Stretch common(Stretch a, Stretch b);
  /// Whether some track that has been given is false, because its arithmetic wraps round.
  ir::Value overflows() const { return overflows_; }

 private:
  /// The counter of a loop, or a result of an `if`.
  struct Origin {
    ir::Value construct;
    std::size_t position;
  };

  Tracks find(ir::Value v);
  Tracks follow(const ir::Inst& inst);
  Tracks from_origin(const Origin& origin);
  Tracks sum(const Tracks& left, const Tracks& right);
  Tracks scaled(Tracks tracks, ir::Value factor);
  Tracks clamped(Tracks tracks, ir::Value limit, bool is_ceiling);
  Tracks wrapped(const Tracks& tracks, ir::Value period);
  Tracks chosen(ir::Value condition, ir::Value if_true, ir::Value if_false);
  Tracks still(ir::Value low, ir::Value high);
  std::pair<ir::Value, ir::Value> extremes(const Track& track);
  ir::Value wide(ir::Value launch_value);

  analysis::Facts& facts_;
  const ir::Kernel& k_;
  LaunchValues& launch_;
  ir::Builder& b_;
  ir::Value index_;
  Stretch whole_;
  ir::Value overflows_;
  std::map<ir::Value, Origin> origins_;
  std::map<ir::Value, Tracks> tracks_;
  int depth_ = 0;
};

}  // namespace ly::passes
