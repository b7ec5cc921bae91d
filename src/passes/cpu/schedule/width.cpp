#include "passes/cpu/schedule/width.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "analysis/cost.h"
#include "ir/views.h"
#include "passes/cpu/schedule/lane_costs.h"

namespace ly::passes {

using namespace analysis;
using namespace ir;

namespace {

/// Up to this size a loop's body always gains from two registers a value.
constexpr std::int64_t kSmallBody = 160;
// The most that a body's size times its registers may come to, for two registers and for more.
constexpr std::int64_t kSizeBudgetForTwo = 1700;
constexpr std::int64_t kSizeBudgetForMore = 800;
constexpr std::int64_t kMostNarrowElements = 384;

/// The cycles of one iteration through a block, for one register a value.
class Timing {
 public:
  Timing(const MachineModel& machine, LoopSummary& loop, Value index, const Block& block,
         ValueSpan carried)
      : machine_(machine), loop_(loop), k_(loop.facts.kernel), index_(index) {
    for (const Value v : carried) ready_[v.id] = {0, 0};
    visit(block);
    for (const Value v : block.yields) recurrence_ = std::max(recurrence_, of(v).since_carried);
    overlap_ = std::min(1.0, static_cast<double>(code_size(k_, block)) / machine.reorder_window);
  }

  /// How many registers a value would keep the arithmetic units busy.
  double idleness() const {
    const double busy =
        std::max({machine_.arithmetic.interval * arithmetic_, machine_.access.interval * accesses_,
                  machine_.division.interval * divisions_, 0.5});
    return std::max(recurrence_, longest_ * overlap_) / busy;
  }

 private:
  struct Ready {
    double since_start = 0;
    double since_carried = -HUGE_VAL;
  };

  Ready of(Value v) const {
    const auto found = ready_.find(v.id);
    return found == ready_.end() ? Ready{} : found->second;
  }

  Ready latest(const Values& values, Ready so_far) const {
    for (const Value v : values) {
      so_far = {std::max(so_far.since_start, of(v).since_start),
                std::max(so_far.since_carried, of(v).since_carried)};
    }
    return so_far;
  }

  /// Counts an instruction's work, and returns its latency.
  double issue(Value v, const Inst& inst) {
    const double cost = info(inst.op).cost;
    const bool is_real = is_float(inst.type.scalar);
    const bool fuses = is_real && inst.op == Op::mul && loop_.facts.uses[v] == 1;
    if (fuses || !inst.regions.empty() || loop_.usual_step(v, index_) == 0) return 0;
    if (is_array_access(inst)) {
      ++accesses_;
      return machine_.access.latency;
    }
    if (inst.op == Op::div || inst.op == Op::sqrt || inst.op == Op::rsqrt) {
      ++divisions_;
      return machine_.division.latency;
    }
    arithmetic_ += cost;
    if (has(inst.op, Library)) return machine_.library_latency * cost;
    return is_real || inst.op == Op::mul ? machine_.arithmetic.latency : cost;
  }

  void visit(const Block& block) {
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      Ready ready = latest(inst.args, {});
      for (const Block& region : usual_regions(inst)) {
        visit(region);
        ready = latest(region.yields, ready);
      }
      const double latency = issue(v, inst);
      ready = {ready.since_start + latency, ready.since_carried + latency};
      longest_ = std::max(longest_, ready.since_start);
      ready_[v.id] = ready;
      for (const Value result : inst.results) ready_[result.id] = ready;
    }
  }

  const MachineModel& machine_;
  LoopSummary& loop_;
  const Kernel& k_;
  Value index_;
  std::unordered_map<std::uint32_t, Ready> ready_;
  double arithmetic_ = 0;
  double accesses_ = 0;
  double divisions_ = 0;
  double longest_ = 0;
  double recurrence_ = 0;
  double overlap_ = 1;
};

/// The innermost loop that takes most of the time of each one around it, if there is any.
Value hottest_loop(const Kernel& k, const Block& block) {
  const double half = run_time(k, block).count / 2;
  for (const Value v : block.body) {
    for (const Block& region : k[v].regions) {
      if (run_time(k, region).count * assumed_trip_count(k, k[v]) <= half) continue;
      const Value inner = hottest_loop(k, region);
      return inner || k[v].op == Op::if_ ? inner : v;
    }
  }
  return {};
}

class Sizer {
 public:
  Sizer(LoopSummary& loop, const LockstepPlan& plan, Value index, const MachineModel& machine)
      : loop_(loop),
        plan_(plan),
        k_(loop.facts.kernel),
        body_(k_[loop.loop].body()),
        index_(index),
        machine_(machine),
        hottest_(hottest_loop(k_, body_)) {}

  int lanes() {
    const std::int64_t usual = std::int64_t{2} * lanes_in_register(k_, body_, machine_);
    const std::int64_t in_register = usual / 2 * narrowness();
    std::int64_t lanes = std::min<std::int64_t>(in_register * registers(), kMostLanes);
    // No instruction masks narrow accesses, so the last group of a row makes them lane by lane.
    while (in_register > usual / 2 && lanes > usual &&
           lanes * std::ssize(loop_.accesses) > kMostNarrowElements) {
      lanes /= 2;
    }
    const Range& range = loop_.range(index_);
    if (const auto last = (range.high - range.low).constant()) {
      const std::int64_t length = std::clamp<std::int64_t>(*last, 0, INT32_MAX) + 1;
      while (lanes > usual && 5 * ((length + lanes - 1) / lanes * lanes) > 6 * length) lanes /= 2;
      lanes = std::min<std::int64_t>(lanes, std::bit_ceil<std::uint64_t>(length));
    }
    for (const Site& site : loop_.accesses) lanes = std::min(lanes, most_lanes_for(site));
    return static_cast<int>(lanes);
  }

 private:
  /// How many times the lanes a register holds, if all data have 8 or 16 bits and lie side by side.
  std::int64_t narrowness() {
    int widest = 0;
    for (const Site& site : loop_.accesses) {
      if (loop_.stride_of(site, index_) == 0 && !site.writes) continue;
      widest = std::max(widest, bit_width(k_.array_of(k_[site.value]).element));
      if (widest > 16 || goes_lane_by_lane(site)) return 1;
    }
    walk(k_, body_, [&](Value v, const Inst& inst) {
      if (inst.type.scalar == Scalar::none || loop_.usual_step(v, index_)) return;
      widest = std::max(widest, is_float(inst.type.scalar) ? 32 : bit_width(inst.type.scalar));
    });
    return widest == 0 || widest > 16 ? 1 : widest > 8 ? 2 : 4;
  }

  std::int64_t most_lanes_for(const Site& site) {
    const Array& array = k_.array_of(k_[site.value]);
    // Lanes should not straddle the blocks of a tiled layout.
    for (std::size_t axis = 0; axis < site.indices.size(); ++axis) {
      const auto& digits = array.axes[axis].digits;
      const auto tile = static_cast<std::uint64_t>(digits.back().size);
      if (site.indices[axis] == index_ && digits.size() > 1 && tile >= 4) {
        return static_cast<std::int64_t>(std::bit_floor(tile));
      }
    }
    // When each lane has a row of its own, rows that lie a power of two apart evict each other.
    const auto stride = loop_.stride_of(site, index_);
    const bool may_collide =
        !stride || (*stride > 0 && std::fmod(*stride, machine_.conflict_stride) == 0);
    return (site.in_inner_loop || stride) && site.is_affine() && may_collide
               ? machine_.first_cache_ways
               : kMostLanes;
  }

  bool goes_lane_by_lane(const Site& site) {
    const auto contention = plan_.contention.find(site.value);
    const bool collides = contention != plan_.contention.end() &&
                          contention->second >= Contention::scatter &&
                          !plan_.conflict_free.contains(site.value);
    return collides || loop_.stride_of(site, index_).value_or(HUGE_VAL) > 4;
  }

  /// What the body's shape allows, however long its chains are.
  std::int64_t most_registers() {
    constexpr std::int64_t kSizeOfGather = 3;
    const auto irregular =
        std::ranges::count_if(loop_.accesses, [&](const Site& s) { return goes_lane_by_lane(s); });
    const std::int64_t size = code_size(k_, body_) + kSizeOfGather * irregular;
    // Each lane would be one more stream for the processor to follow.
    const auto is_extra_stream = [&](const Site& site) {
      return is_own_stream(loop_, site) && !loop_.stride_of(site, index_);
    };
    if (2 * size > kSizeBudgetForTwo || std::ranges::any_of(loop_.accesses, is_extra_stream))
      return 1;
    bool is_regular = k_[loop_.loop].op == Op::parallel && plan_.tier <= Tier::tested &&
                      plan_.keys.empty() && irregular == 0;
    walk(k_, body_, [&](Value, const Inst& inst) {
      if (!is_serial_loop(inst)) return;
      const auto is_uniform = [&](Value v) { return loop_.usual_step(v, index_) == 0; };
      is_regular &= inst.op == Op::for_ && is_uniform(For{inst}.continues()) &&
                    is_uniform(For{inst}.begin()) && is_uniform(For{inst}.end());
    });
    if (!is_regular) return 2;

    const std::int64_t live =
        hottest_ ? std::max<std::int64_t>(std::ssize(k_[hottest_].results), 1) : 3;
    const std::int64_t most = std::min(kSizeBudgetForMore / std::max<std::int64_t>(size, 1),
                                       machine_.free_registers / live);
    return static_cast<std::int64_t>(
        std::bit_floor<std::uint64_t>(std::max<std::int64_t>(most, 2)));
  }

  std::int64_t registers() {
    const Block& hot = hottest_ ? k_[hottest_].body() : body_;
    const ValueSpan carried = hottest_ ? Loop{k_[hottest_]}.carried() : ValueSpan{};
    double wanted = Timing(machine_, loop_, index_, hot, carried).idleness();
    // A large body with little waiting would only spill a second register.
    if (code_size(k_, hot) > kSmallBody && wanted < 2) return 1;
    wanted = std::max(wanted, 2.0);
    // Updates of overlapping elements wait for each other's stores.
    if (plan_.conflict_free.size() > 1) wanted = std::max(wanted, 4.0);
    const auto whole = static_cast<std::uint64_t>(std::ceil(0.85 * std::min(wanted, 8.0)));
    return std::min(static_cast<std::int64_t>(std::bit_ceil(whole)), most_registers());
  }

  LoopSummary& loop_;
  const LockstepPlan& plan_;
  const Kernel& k_;
  const Block& body_;
  Value index_;
  const MachineModel& machine_;
  Value hottest_;
};

}  // namespace

int lanes_in_register(const Kernel& kernel, const Block& block, const MachineModel& machine) {
  int wide = 0;
  int narrow = 0;
  walk(kernel, block, [&](Value, const Inst& inst) {
    if (inst.type.scalar == Scalar::f64) ++wide;
    if (inst.type.scalar == Scalar::f32) ++narrow;
  });
  return machine.vector_bits / (wide > narrow ? 64 : 32);
}

int lanes_for(LoopSummary& loop, const LockstepPlan& plan, Value index,
              const MachineModel& machine) {
  return Sizer(loop, plan, index, machine).lanes();
}

}  // namespace ly::passes
