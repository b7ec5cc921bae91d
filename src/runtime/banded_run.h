#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/band_plan.h"
#include "runtime/executor.h"

namespace ly::runtime {

/// Tasks, of one launch or of many, that run by `plan_bands`. It can be paused between any two of
/// its short steps.
class BandedRun {
 public:
  explicit BandedRun(Executor& executor) : executor_(executor) {}

  /// Whether both have all of their machine code. If not, it is asked for.
  static bool is_compiled(const Executable& plain, const Executable& banded);

  /// Adds some tasks of a launch that `may_be_banded`, or else none of them: their arguments may
  /// rule it out. `banded` is the variant that `is_banded`. All must outlive the run.
  bool add(Executable& plain, Executable& banded, std::span<const std::uint64_t> slots, Span tasks);

  bool has_started() const { return has_started_; }
  bool is_done() const { return has_started_ && next_ == stages_.size(); }
  /// Works for about so long, or to the end. Throws, and is then done, on a memory fault.
  void advance(Nanoseconds time);
  /// Of each task that was added: its share of the time that the run has taken.
  std::vector<Nanoseconds> times() const;

 private:
  struct Member {
    Executable* plain;
    Executable* banded;
    std::size_t task;
    const std::uint64_t* slots;
    std::int64_t units = 0;
    std::int64_t iterations = 0;
    int max_threads = 1;
    Nanoseconds time{};
    bool is_banded = false;
  };
  /// Units of one member.
  struct Piece {
    std::size_t member;
    Span units;
    Nanoseconds time{};
  };
  /// A `Phase` that is ready to run.
  struct Stage {
    std::vector<Span> strands;  // What is left of each, as places in `pieces_`.
    bool is_banded;
    int threads;
  };

  /// False if its code does not suit this launch.
  bool measure(Member& member) const;
  void plan();
  void add_stage(const Phase& phase, int threads);
  void run_stage(Stage& stage, Clock::time_point deadline);
  void run_piece(Piece& piece, bool is_banded);
  void finish();

  Executor& executor_;
  std::vector<Member> members_;
  std::vector<Sweep> sweeps_;  // One for each member.
  std::vector<Piece> pieces_;
  std::vector<Stage> stages_;
  std::size_t next_ = 0;
  Nanoseconds elapsed_{};
  bool has_started_ = false;
};

}  // namespace ly::runtime
