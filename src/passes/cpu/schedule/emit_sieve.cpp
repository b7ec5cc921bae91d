#include <utility>

#include "ir/views.h"
#include "passes/cpu/schedule/queuer.h"

namespace ly::passes {

using namespace ir;

namespace {

constexpr std::int64_t kRows = 1024;
/// How many entries are tested before the queue's length is looked at.
constexpr std::int64_t kPart = 256;

}  // namespace

void Queuer::sift(const Sieve& sieve, const LoopSchedule& schedule,
                  const std::vector<Combine>& combines) {
  std::vector<Type> types;
  for (const Value input : sieve.inputs) types.push_back(old.type(input));
  OpenSieve open{sieve, schedule, combines, {}, Queue(b, std::move(types), kRows)};
  for (const Value initial : sieve.initial) {
    open.state.push_back(b.variable(old.type(initial)));
    b.set(open.state.back(), map(initial));
  }
  sieve_ = &open;
  if (sieve.nest == sieve.loop) {
    emit_tests(open);
  } else {
    copy(sieve.nest);
    emit_work(open, schedule.sifted_lanes);
  }
  sieve_ = nullptr;
  for (std::size_t k = 0; k < open.state.size(); ++k) bind(sieve.results[k], b.get(open.state[k]));
}

// The nest keeps its shape, and hands on a state that nothing changes.
bool Queuer::rewrite_in_sieve(Value v) {
  if (sieve_ == nullptr) return false;
  const Sieve& sieve = sieve_->sieve;
  if (v == sieve.loop) {
    emit_tests(*sieve_);
    bind(old[v].results, map(For{old[v]}.initial()));
  } else if (v == sieve.test) {
    const If test{old[v]};
    const Value condition = map(test.condition());
    sieve_->queue.add(sieve.holds ? condition : b.bit_not(condition), map(sieve.inputs));
    bind(old[v].results, map(test.arm(!sieve.holds).yields));
  }
  return v == sieve.loop || v == sieve.test;
}

void Queuer::emit_tests(OpenSieve& open) {
  const Inst& inst = old[open.sieve.loop];
  const For loop{inst};
  in_parts(map(loop.begin()), map(loop.end()), kPart, [&](Value begin, Value end) {
    bind(loop.carried(), map(loop.initial()));
    in_lanes(loop.index(), begin, end, open.schedule.lanes, [&] { rewrite_body(inst.body()); });
    if (open.sieve.nest == open.sieve.loop) return emit_work(open, open.schedule.sifted_lanes);
    // A second copy of the work, so the one that is quick to compile.
    b.when(b.lt(b.i32(kRows - kPart), open.queue.length()), [&] { emit_work(open, 1); }, Unlikely);
  });
}

void Queuer::emit_work(OpenSieve& open, int lanes) {
  const Sieve& sieve = open.sieve;
  const ValueSpan state = For{old[sieve.loop]}.carried();
  const Values inputs_before = map(sieve.inputs);
  const bool outer = std::exchange(has_lanes_, lanes > 1);
  open.queue.take_all(lanes, [&](const Values& row) {
    bind(sieve.inputs, row);
    for (std::size_t k = 0; k < state.size(); ++k) {
      const Type type = old.type(state[k]);
      bind(state[k], lanes == 1 ? b.get(open.state[k])
                                : b.constant(type, identity_of(open.combines[k], type.scalar)));
    }
    OpenSieve* const around = std::exchange(sieve_, nullptr);
    rewrite_body(If{old[sieve.test]}.arm(sieve.holds));
    sieve_ = around;
    for (std::size_t k = 0; k < state.size(); ++k) {
      const Value next = map(sieve.next[k]);
      if (lanes == 1) {
        b.set(open.state[k], next);
      } else {
        b.emit({.op = Op::accumulate, .combine = open.combines[k], .args = {open.state[k], next}});
      }
    }
  });
  has_lanes_ = outer;
  bind(sieve.inputs, inputs_before);
}

}  // namespace ly::passes
