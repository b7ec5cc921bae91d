#include "passes/cpu/schedule/wavefront.h"

#include <algorithm>

#include "analysis/dependence.h"
#include "ir/views.h"
#include "passes/cpu/schedule/tile.h"

namespace ly::passes {

using namespace ir;
using analysis::LoopSummary;
using analysis::Site;

namespace {

constexpr std::size_t kMostAccesses = 64;  // Each pair is compared.
constexpr std::int64_t kFarthest = 1 << 16;

/// How much greater `counter` is in `second` than in `first` where the two reach one element, if
/// some axis follows that counter alone.
std::optional<std::int64_t> distance_along(Value counter, const Site& first, const Site& second) {
  for (std::size_t axis = 0; axis < first.forms.size(); ++axis) {
    const auto& x = first.forms[axis];
    const auto& y = second.forms[axis];
    if (!x || !y || x->strides != y->strides || x->strides.size() != 1 ||
        !x->strides.contains(counter)) {
      continue;
    }
    const std::int64_t stride = x->strides.at(counter).constant().value_or(0);
    const auto gap = (x->base - y->base).constant();
    if (stride != 0 && gap && *gap > -kFarthest && *gap < kFarthest && *gap % stride == 0) {
      return *gap / stride;
    }
  }
  return std::nullopt;
}

/// Whether a lag keeps two accesses in order, of which `first` comes first in the text.
bool order(LoopSummary& nest, const Site& first, const Site& second, Wavefront& front) {
  using Kind = analysis::Dependence::Kind;
  if (analysis::dependence(nest, first, second).kind <= Kind::same_iteration) return true;
  const auto rows = distance_along(nest.indices[0], first, second);
  if (!rows || *rows == 0) return rows.has_value();
  const analysis::Positions& positions = nest.facts.positions;
  const bool first_is_inside = positions.is_inside(first.value, front.columns);
  const bool second_is_inside = positions.is_inside(second.value, front.columns);
  // All rows enter the inner loop together, and leave it together.
  if (!first_is_inside || !second_is_inside)
    return first_is_inside != second_is_inside && *rows > 0;
  const auto columns = distance_along(For{nest.facts.kernel[front.columns]}.index(), first, second);
  if (!columns) return false;
  front.distances.push_back({std::abs(*rows), *rows > 0 ? *columns : -*columns});
  return true;
}

}  // namespace

std::int64_t Wavefront::least_lag(int block) const {
  std::int64_t lag = 0;
  for (const auto& [rows, ahead] : distances)
    lag = std::max(lag, (block - ahead + rows - 1) / rows);
  return lag;
}

std::optional<Wavefront> find_wavefront(LoopSummary& rows) {
  const Kernel& k = rows.facts.kernel;
  const Values& body = k[rows.loop].body().body;
  const auto is_loop = [&](Value v) { return has_loops(k, {.body = {v}}); };
  if (std::ranges::count_if(body, is_loop) != 1 || rows.accesses.size() > kMostAccesses ||
      !rows.prints.empty() || rows.through_calls != analysis::Effects{}) {
    return std::nullopt;
  }
  Wavefront front{*std::ranges::find_if(body, is_loop)};
  const Inst& inner = k[front.columns];
  const auto is_invariant = [&](Value v) { return rows.is_invariant(v); };
  if (!is_plain_loop(k, inner) || has_loops(k, inner.body()) ||
      !std::ranges::all_of(Loop{inner}.bounds(), is_invariant) ||
      k.type(For{inner}.index()) != Scalar::i32 || k.type(rows.indices[0]) != Scalar::i32) {
    return std::nullopt;
  }
  for (auto first = rows.accesses.begin(); first != rows.accesses.end(); ++first) {
    const Inst& access = k[first->value];
    if (k.array_of(access).level >= 0 || k.array_of(access).alias_group >= 0) return std::nullopt;
    for (auto second = first; second != rows.accesses.end(); ++second) {
      const bool may_meet = k[second->value].imm == access.imm && (first->writes || second->writes);
      if (may_meet && !order(rows, *first, *second, front)) return std::nullopt;
    }
  }
  return front;
}

bool runs_across_lanes(LoopSummary& lanes, Value lane_index, Value loop) {
  constexpr double kLongestRecord = 4;
  const Kernel& k = lanes.facts.kernel;
  if (!is_plain_loop(k, k[loop]) || has_loops(k, k[loop].body()) || lanes.is_ragged(k[loop])) {
    return false;
  }
  return std::ranges::any_of(lanes.accesses, [&](const Site& site) {
    if (std::ranges::count(k[loop].body().body, site.value) == 0 || !site.is_affine()) return false;
    const double along = lanes.stride_of(site, For{k[loop]}.index()).value_or(0);
    const auto across = lanes.stride_of(site, lane_index);
    return along >= 1 && along <= kLongestRecord && (!across || *across > kLongestRecord);
  });
}

}  // namespace ly::passes
