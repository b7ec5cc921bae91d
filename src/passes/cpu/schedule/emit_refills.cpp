#include <algorithm>
#include <bit>
#include <list>
#include <utility>

#include "ir/views.h"
#include "passes/cpu/schedule/queuer.h"

namespace ly::passes {

using namespace ir;

namespace {

/// The last rounds of a batch have few iterations left, so it should be long. Its queues lie on the
/// stack, and should stay in the caches.
constexpr std::int64_t kLongestBatch = 1024;
constexpr std::int64_t kBytesOfQueues = 192 << 10;

}  // namespace

/// The queue in which iterations wait at a `Stop`.
class Queuer::Station {
 public:
  Station(Queuer& owner, const OpenRefills& open, const Stop& stop)
      : owner_(owner),
        stop_(stop),
        lanes_(open.schedule.lanes),
        queue_(owner.b, types_of(owner.old, stop.columns), open.batch) {}

  void join(Value condition) { queue_.add(condition, owner_.map(stop_.columns)); }
  Value is_occupied() { return owner_.b.lt(owner_.b.i32(0), queue_.length()); }

  Source source() {
    return [this](const Emit& emit) {
      const bool outer = std::exchange(owner_.has_lanes_, true);
      queue_.take_all(lanes_, [&](const Values& row) {
        owner_.bind(stop_.columns, row);
        for (const Value v : stop_.remade) owner_.visit(v);
        emit();
      });
      owner_.has_lanes_ = outer;
    };
  }

 private:
  static std::vector<Type> types_of(const Kernel& kernel, const Values& values) {
    std::vector<Type> types;
    for (const Value v : values) types.push_back(kernel.type(v));
    return types;
  }

  Queuer& owner_;
  const Stop& stop_;
  int lanes_;
  Queue queue_;
};

void Queuer::emit_with_refills(Value loop, const LoopSchedule& schedule, const Refills& refills,
                               Value begin, Value end) {
  const auto affordable = static_cast<std::int64_t>(
      std::bit_floor<std::uint64_t>(kBytesOfQueues / std::max<std::int64_t>(refills.bytes(), 1)));
  const OpenRefills open{schedule, refills,
                         std::clamp<std::int64_t>(affordable, schedule.lanes, kLongestBatch)};
  const Value index = CountedLoop{old[loop]}.index(schedule.axis);
  in_parts(begin, end, open.batch, [&](Value first, Value last) {
    const auto source = [&](const Emit& emit) {
      in_lanes(index, first, last, schedule.lanes, emit);
    };
    emit_stages(open, source, old[loop].body(), [] {});
  });
}

void Queuer::emit_stages(const OpenRefills& open, Source source, const Block& block,
                         const Emit& leave) {
  std::list<Station> stations;
  Block stage;
  const Source through_stage = [&](const Emit& then) {
    source([&] {
      rewrite_body(stage);
      then();
    });
  };
  for (const Value v : block.body) {
    if (!open.schedule.refills.contains(v)) {
      stage.body.push_back(v);
      continue;
    }
    const std::uint32_t outer = std::exchange(b.location, old[v].location);
    Station& after = stations.emplace_back(*this, open, open.refills.after(v));
    if (old[v].op == Op::if_) {
      cut_branch(open, through_stage, old[v], after);
    } else {
      cut_loop(open, through_stage, old[v], after);
    }
    b.location = outer;
    source = after.source();
    stage.body.clear();
  }
  through_stage(leave);
}

void Queuer::cut_branch(const OpenRefills& open, const Source& source, const Inst& branch,
                        Station& after) {
  std::list<std::pair<const Block*, Station>> arms;
  for (const Block& arm : branch.regions) {
    if (!arm.body.empty()) arms.emplace_back(&arm, Station(*this, open, open.refills.before(arm)));
  }
  source([&] {
    Value condition = map(If{branch}.condition());
    auto next = arms.begin();
    for (const Block& arm : branch.regions) {
      if (arm.body.empty()) bind(branch.results, map(arm.yields));
      (arm.body.empty() ? after : next++->second).join(condition);
      condition = b.bit_not(condition);
    }
  });
  for (auto& [arm, station] : arms) {
    const ValueSpan yields = arm->yields;
    emit_stages(open, station.source(), *arm, [&] {
      bind(branch.results, map(yields));
      after.join(b.boolean(true));
    });
  }
}

void Queuer::cut_loop(const OpenRefills& open, const Source& source, const Inst& inst,
                      Station& after) {
  const Loop loop{inst};
  const bool counts = inst.op == Op::for_;
  Station inside(*this, open, open.refills.before(inst.body()));
  const auto go_on = [&](Value condition, const Values& carried, Value index) {
    bind(inst.results, carried);
    after.join(b.bit_not(condition));
    bind(loop.carried(), carried);
    if (counts) bind(For{inst}.index(), index);
    inside.join(condition);
  };
  source([&] {
    const Value begin = counts ? map(For{inst}.begin()) : Value{};
    go_on(counts ? b.lt(begin, map(For{inst}.end())) : b.boolean(true), map(loop.initial()), begin);
  });

  const bool shares_index = counts && open.refills.is_shared(For{inst}.index());
  const Values first = shares_index ? Values{map(For{inst}.begin())} : Values{};
  const Values round = b.open(b.types(first));
  if (shares_index) bind(For{inst}.index(), round[0]);
  emit_stages(open, inside.source(), inst.body(), [&] {
    if (!counts) return go_on(map(loop.continues()), map(loop.next()), {});
    const Value index = map(For{inst}.index());
    const Value step = map(For{inst}.step());
    // Past the last round the index may overflow.
    const Scalar distance = integer_type(bit_width(b.type(index).scalar), false);
    const Value left = b.cast(distance, b.sub(map(For{inst}.end()), index));
    go_on(b.bit_and(map(loop.continues()), b.lt(b.cast(distance, step), left)), map(loop.next()),
          b.add(index, step));
  });
  Values yields = {inside.is_occupied()};
  if (shares_index) yields.push_back(b.add(round[0], map(For{inst}.step())));
  b.while_(first, b.close(yields));
}

}  // namespace ly::passes
