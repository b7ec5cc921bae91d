#include "passes/cpu/schedule/row_plan.h"

#include <utility>

#include "analysis/cost.h"

namespace ly::passes {

using namespace ir;

Value tests_hold(Builder& b, const std::set<analysis::Test>& tests, const MapValue& map) {
  Value all = b.boolean(true);
  for (const analysis::Test& test : tests) {
    Value any = b.boolean(false);
    for (const auto& conditions : test) {
      Value these = b.boolean(true);
      for (const auto& positive : conditions) {
        these = b.bit_and(these, b.lt(b.i64(0), value_of(b, positive, map)));
      }
      any = b.bit_or(any, these);
    }
    all = b.bit_and(all, any);
  }
  return all;
}

RowPlan::RowPlan(Builder& b, MapValue map, const analysis::LoopSummary& loop,
                 const analysis::LoopChoice& choice, const analysis::Effects& task,
                 Value iterations, const Target& target)
    : b_(b),
      map_(std::move(map)),
      loop_(loop.loop),
      index_(loop.indices[choice.axis]),
      choice_(choice),
      is_deterministic_(target.deterministic) {
  const Kernel& k = loop.facts.kernel;
  row_.lanes = choice.lanes;
  row_.body_size = analysis::code_size(k, k[loop_].regions[0]);
  if (choice.lanes == 1) return;
  row_.together = tests_hold(b, choice.plan.tests, map_);
  if (choice.strip_axis) return;
  StreamedStores stores(loop, index_, task);
  const Value is_large = stores.outgrow(b, iterations, target.cache_bytes);
  if (b.kernel().is_integer(is_large, 0)) return;
  row_.streams = is_large;
  streams_.emplace(std::move(stores));
}

MapValue RowPlan::map_with(Value from, Value to) const {
  return [this, from, to](Value v) { return v == from ? to : map_(v); };
}

void RowPlan::emit(Value begin, Value end, const EmitIteration& emit_iteration) {
  Row row = row_;
  row.begin = begin;
  row.end = end;
  const auto& group_tests = choice_.group_tests;
  if (group_tests && row.lanes > 1 && !b_.kernel().is_integer(row.together, 1)) {
    row.group_is_together = [this, &tests = *group_tests](Value first) {
      return tests_hold(b_, tests, map_with(loop_, first));
    };
  }
  // In a deterministic run, an address must not decide which lane adds what to a total.
  if (streams_ && !is_deterministic_) {
    row.head = streams_->iterations_before_line(b_, map_with(index_, begin));
  }
  emit_row(b_, row, emit_iteration);
}

}  // namespace ly::passes
