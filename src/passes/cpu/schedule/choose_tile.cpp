#include "passes/cpu/schedule/choose_tile.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "analysis/cost.h"
#include "ir/views.h"
#include "passes/cpu/schedule/lane_costs.h"
#include "passes/cpu/schedule/width.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::LoopSummary;
using analysis::Site;

constexpr std::int64_t kLargestSums = 256;  // Together. Each is compiled once for each row.
constexpr std::int64_t kLargestUnrolled = 12;
constexpr int kUnroll = 4;
/// With fewer rows, columns or terms, copying to the panel costs more than it saves.
constexpr int kShortestSide = 8;
/// Each row takes a scalar register for its address.
constexpr int kMostRows = 8;
constexpr int kHighestStrip = 256;
/// The panel fills half of the first cache, and the rows stream through the rest.
constexpr int kPanelBytes = 16 << 10;
constexpr int kBytesOfTotals = 32 << 10;

class TileChooser {
 public:
  explicit TileChooser(TaskAnalysis& task)
      : task_(task),
        k_(task.kernel),
        machine_(task.target.machine),
        costs_(task, Leaning::none),
        nest_(task.summary(task.parallel)) {}

  std::optional<LoopSchedule> run(Notes& notes) {
    for (const auto& [cost, axis] : axes_for_lanes()) {
      for (std::size_t rows = nest_.indices.size(); rows-- > 0;) {
        if (rows == axis) continue;
        if (auto found = attempt({.axis = axis, .strip_axis = rows})) return found;
      }
      for (const Value loop : task_.loops | std::views::drop(1)) {
        if (auto found = attempt({.axis = axis, .tile = {.loop = loop}})) return found;
      }
    }
    if (problem_ != nullptr) notes[sum_] = std::string("this loop has no tiles, since ") + problem_;
    return std::nullopt;
  }

 private:
  /// The panel makes any read contiguous, so the accesses outside inner loops decide.
  std::multimap<double, std::size_t> axes_for_lanes() {
    std::multimap<double, std::size_t> axes;  // By cost.
    for (std::size_t axis = nest_.indices.size(); axis-- > 0;) {
      double cost = 0;
      for (const Site& site : nest_.accesses) {
        if (!site.in_inner_loop) cost += costs_.access_cost(site, nest_.indices[axis], nest_);
      }
      axes.emplace(cost, axis);
    }
    return axes;
  }

  /// A loop in `rows` that runs through some data for each row, and through others for each lane.
  Value find_reuse(Value rows, Value row, Value lane) {
    const analysis::Positions& positions = task_.facts.positions;
    for (const Value loop : task_.loops) {
      if (!positions.is_inside(loop, rows)) continue;
      const auto reads_along = [&](Value moving, Value fixed) {
        return std::ranges::any_of(nest_.accesses, [&](const Site& site) {
          return !site.writes && positions.is_inside(site.value, loop) &&
                 nest_.stride_of(site, fixed) == 0 && nest_.stride_of(site, moving) != 0 &&
                 nest_.stride_of(site, For{k_[loop]}.index()) != 0;
        });
      };
      if (reads_along(row, lane) && reads_along(lane, row)) return loop;
    }
    return {};
  }

  std::optional<LoopSchedule> attempt(LoopSchedule own) {
    const Value rows = own.strip_axis ? task_.parallel : own.tile.loop;
    const Value row = CountedLoop{k_[rows]}.index(own.strip_axis.value_or(0));
    const Value sum = find_reuse(rows, row, nest_.indices[own.axis]);
    if (!sum) return std::nullopt;
    const char* problem = task_.why_no_tiles();
    if (problem == nullptr) problem = task_.tile(own).problem;
    if (problem == nullptr) problem = why_no_gain(task_.tile(own), own);
    if (problem == nullptr) problem = size(task_.tile(own), own);
    if (problem == nullptr) return own;
    if (problem_ == nullptr) {
      problem_ = problem;
      sum_ = sum;
    }
    return std::nullopt;
  }

  bool is_short(Value loop, std::size_t axis) const {
    const auto begin = k_.integer(CountedLoop{k_[loop]}.begin(axis));
    const auto end = k_.integer(CountedLoop{k_[loop]}.end(axis));
    return begin && end && analysis::Wide{*end} - *begin < kShortestSide;
  }

  const char* why_no_gain(const Tile& tile, const LoopSchedule& own) const {
    const auto is_asked = [&](Value loop) { return costs_.asked_of(loop) != 0; };
    if (std::ranges::any_of(task_.loops, is_asked)) return "a number of lanes was asked for";
    const auto is_invariant = [&](Value v) { return nest_.is_invariant(v); };
    if (!own.strip_axis && !std::ranges::all_of(Loop{k_[tile.loop]}.bounds(), is_invariant)) {
      return "the number of rows varies";
    }
    double terms = 0;
    double all_reads = 0;
    for (const Site& site : nest_.accesses) {
      all_reads += site.repeats;
      const auto holds_it = [&](Value v) { return task_.facts.positions.is_inside(site.value, v); };
      if (std::ranges::none_of(tile.sums, holds_it)) continue;
      terms += site.repeats;
      if (!tile.per_row.contains(site.value)) continue;
      if (tile.per_lane.contains(site.value)) return "it also reads what nothing shares";
      if (axes_to_check(k_, k_[site.value]) != 0) return "each row's indices must be tested";
    }
    if (is_short(task_.parallel, own.axis) || is_short(tile.loop, own.strip_axis.value_or(0)) ||
        terms < 2 * kShortestSide) {
      return "the nest is too small";
    }
    if (3 * terms < 2 * all_reads) return "it is too small a part of the work";
    const bool is_large = analysis::code_size(k_, {.body = tile.sums}) > kLargestSums;
    return is_large ? "its arithmetic far outweighs its reads" : nullptr;
  }

  /// The totals of a tile fill the registers, two for each value if that leaves enough rows.
  const char* size(const Tile& tile, LoopSchedule& own) const {
    const Block sums{.body = tile.sums};
    int carried = 1;
    int kept = 0;
    for (const Value sum : tile.sums) {
      for (const Value first : Loop{k_[sum]}.initial()) {
        const auto gives_it = [&](Value v) { return std::ranges::count(k_[v].results, first); };
        if (task_.facts.uses[first] != 1 || std::ranges::none_of(tile.sums, gives_it)) ++kept;
      }
      carried = std::max(carried, static_cast<int>(k_[sum].results.size()));
    }
    const int registers = machine_.free_registers >= 6 * carried ? 2 : 1;
    const int rows = std::min(machine_.free_registers / (registers * carried), kMostRows);
    const int bytes = registers * machine_.vector_bits / 8;
    const int strip = std::min(kHighestStrip, kBytesOfTotals / (bytes * std::max(kept, 1)));
    if (rows < 2 || strip < kShortestSide) return "it carries more values than registers hold";

    std::int64_t innermost = 0;
    walk(k_, sums, [&](Value, const Inst& inst) {
      if (inst.op != Op::for_ || has_loops(k_, inst.body())) return;
      innermost += analysis::code_size(k_, inst.body());
    });
    own.lanes = registers * lanes_in_register(k_, sums, machine_);
    own.tile = {.rows = rows,
                .loop = own.tile.loop,
                .strip = (strip + rows - 1) / rows * rows,
                .panel = kPanelBytes / bytes,
                .unroll = innermost <= kLargestUnrolled ? kUnroll : 1,
                .shortest = kShortestSide};
    return nullptr;
  }

  TaskAnalysis& task_;
  const Kernel& k_;
  const MachineModel& machine_;
  LaneCosts costs_;
  LoopSummary& nest_;
  const char* problem_ = nullptr;  // With the first nest that has reuse.
  Value sum_;
};

}  // namespace

std::optional<LoopSchedule> choose_tile(TaskAnalysis& task, Notes& notes) {
  constexpr std::size_t kMostLoops = 24;  // Each pair is looked at.
  if (task.loops.size() < 2 || task.loops.size() > kMostLoops) return std::nullopt;
  return TileChooser(task).run(notes);
}

}  // namespace ly::passes
