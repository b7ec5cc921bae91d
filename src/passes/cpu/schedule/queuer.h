#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "passes/cpu/schedule/lane_order.h"
#include "passes/cpu/schedule/refills.h"
#include "passes/cpu/schedule/schedule.h"
#include "passes/cpu/schedule/sieve.h"
#include "passes/emit/queue.h"

namespace ly::passes {

/// A rewriter that passes iterations through queues, so that few lanes are idle.
class Queuer : public LaneOrderer {
 protected:
  using LaneOrderer::LaneOrderer;

  // emit_sieve.cpp
  /// Rewrites a sieve's nest. `combines` are the reductions of its state, if its work has lanes.
  void sift(const Sieve& sieve, const LoopSchedule& schedule, const std::vector<Combine>& combines);
  /// Rewrites the loop or the test of the open sieve, and returns false for all else.
  bool rewrite_in_sieve(ir::Value v);

  // emit_refills.cpp
  /// Emits one row of a parallel loop in stages.
  void emit_with_refills(ir::Value loop, const LoopSchedule& schedule, const Refills& refills,
                         ir::Value begin, ir::Value end);

  /// Calls `emit` with the bounds of each part of a range, none longer than `length`.
  void in_parts(ir::Value begin, ir::Value end, std::int64_t length,
                const std::function<void(ir::Value begin, ir::Value end)>& emit);
  /// Emits a `lanes` loop, with the old value `index` bound to its own.
  void in_lanes(ir::Value index, ir::Value begin, ir::Value end, int lanes,
                const std::function<void()>& emit);

  bool has_lanes_ = false;  ///< Of the code that is being emitted.

 private:
  struct OpenSieve {
    const Sieve& sieve;
    const LoopSchedule& schedule;
    const std::vector<Combine>& combines;
    ir::Values state;  // Variables.
    Queue queue;
  };

  void emit_tests(OpenSieve& open);
  void emit_work(OpenSieve& open, int lanes);

  using Emit = std::function<void()>;
  /// Emits a loop over the iterations that wait for a stage, given what emits its body.
  using Source = std::function<void(const Emit&)>;
  class Station;
  struct OpenRefills {
    const LoopSchedule& schedule;
    const Refills& refills;
    std::int64_t batch;
  };

  void emit_stages(const OpenRefills& open, Source source, const ir::Block& block,
                   const Emit& leave);
  void cut_branch(const OpenRefills& open, const Source& source, const ir::Inst& branch,
                  Station& after);
  void cut_loop(const OpenRefills& open, const Source& source, const ir::Inst& loop,
                Station& after);

  OpenSieve* sieve_ = nullptr;
};

}  // namespace ly::passes
