// The forward direction: what each entry keeps, and when segments begin.

#include "driver/tape/tape.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "driver/engine.h"
#include "driver/program.h"
#include "support/error.h"
#include "support/os/pages.h"

namespace ly::driver {
namespace {

constexpr std::int64_t kLeastUsualBudget = std::int64_t{512} << 20;
/// The usual budget has room for this many copies of all that the calls write.
constexpr std::int64_t kUsualStates = 32;
/// A sweep may keep so many whatever its budget, which bounds how often a call is run again.
constexpr std::size_t kLeastCheckpoints = 8;
/// Segments start short, and grow when their checkpoints fill the room. What a short one keeps is
/// still in the processor's cache when the reverse pass reads it.
constexpr std::int64_t kStatesInFirstSegments = 16;
/// A gradient of this many elements or fewer is cleared whole.
constexpr std::int64_t kFewElements = 4096;
constexpr std::int64_t kMostTableRows = std::int64_t{1} << 30;

std::size_t at(int number) { return static_cast<std::size_t>(number); }

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> serial = 0;
  return ++serial;
}

[[noreturn]] void refuse_tangents() {
  throw Error(ErrorKind::runtime,
              "there is no second derivative through the deactivation of sparse cells");
}

}  // namespace

Tape::Extra& Tape::Entry::more() {
  if (!extra) extra = std::make_unique<Extra>();
  return *extra;
}

std::span<const TapeArray> Tape::Entry::arrays() const {
  return extra ? std::span<const TapeArray>(extra->arrays) : std::span<const TapeArray>();
}

Tape::Tape(const std::shared_ptr<Program>& program, const Options& options)
    : options_(options),
      serial_(next_serial()),
      engine_(program->engine()),
      pool_(engine_->accelerator(), options.layer == 0 ? program->spare_blocks() : nullptr),
      stores_(program, pool_,
              {options.layer, options.uses_own_gradients, options.clears_ndarrays}) {
  pool_.limit = budget();
}

Tape::~Tape() = default;

Tape::Usage Tape::usage() const { return {pool_.peak(), usage_.calls, usage_.calls_run_again}; }

std::int64_t Tape::budget() const {
  static const auto most = static_cast<std::int64_t>(machine_memory_bytes() / 2);
  return options_.budget > 0
             ? options_.budget
             : std::min(most, std::max(kLeastUsualBudget, kUsualStates * written_bytes_));
}

std::uint64_t Tape::next_seed() {
  return options_.seed ? ++*options_.seed * 0x9E3779B97F4A7C15ULL : engine_->next_seed();
}

void Tape::run(TapeCall& call, runtime::Caller& caller, std::vector<Bits>* results) {
  if (options_.carries_tangents) add_tangents(call, caller);
  record(call, caller, results);
}

void Tape::record(TapeCall& call, runtime::Caller& caller, std::vector<Bits>* results) {
  Bound& bound = bind(call.kernel, caller);
  const autodiff::Survey& survey = *bound.survey;
  if (options_.carries_tangents && !survey.deactivated.empty()) {
    for (const int array : survey.deactivated) {
      if (bound.structures[at((*bound.sites)[at(array)].structure)]->is_used) refuse_tangents();
    }
  }
  Entry made{.bound = &bound,
             .first_scalar = scalars_.size(),
             .scalars = static_cast<std::uint32_t>(call.scalars.size()),
             .is_hidden = call.is_hidden,
             .seed = call.seed};
  scalars_.insert(scalars_.end(), call.scalars.begin(), call.scalars.end());
  if (!call.arrays.empty()) made.more().arrays = call.arrays;

  std::vector<std::pair<Store*, Box>> watched;
  if (stores_.any_watched()) {
    evaluate(made, survey.ranges);
    for (const auto* reaches : {&survey.writes, &survey.reads}) {
      for (const autodiff::Reach& reach : *reaches) {
        Box box;
        Store* store = find(made, reach, survey.ranges, box);
        if (store == nullptr || !store->is_watched) continue;
        look(*store, box, /*is_hidden=*/false, caller);
        if (reaches == &survey.writes) watched.emplace_back(store, box);
      }
    }
  }

  begin_entry(first_, entries_.size(), false);
  made.route = &route_of(bound, call);
  // Such a call is exact now, and will run again with its values apart.
  if (made.route->reversal && made.route->reversal->stores_vectors && !options_.is_run_again &&
      first_.segments.empty()) {
    begin_entry(first_, entries_.size(), true);
    made.route = &route_of(bound, call);
  }
  ++usage_.calls;
  try {
    advance(entries_.emplace_back(std::move(made)), first_, caller, results);
  } catch (...) {
    has_failed_ = true;
    throw;
  }
  for (const auto& [store, box] : watched) look_again(*store, box, caller);
}

void Tape::record(Action action, bool is_hidden, runtime::Caller& caller) {
  begin_entry(first_, entries_.size(), false);
  Entry& entry = entries_.emplace_back();
  entry.is_hidden = is_hidden;
  entry.more().action = std::make_unique<Action>(std::move(action));
  advance(entry, first_, caller, nullptr);
}

void Tape::insert(Step step, runtime::Caller& caller) {
  record(Action{.step = std::move(step)}, false, caller);
}

void Tape::deactivate(const std::shared_ptr<FieldTree>& tree, layout::NodeId node,
                      runtime::Caller& caller) {
  if (tree->state() != FieldTree::State::allocated) return;
  const layout::NodeId above = top_sparse_node(*tree, node);
  for (layout::NodeId top = 1; top < tree->nodes().size(); ++top) {
    const bool is_cleared = above >= 0 ? top == above : tree->nodes().is_under(top, node);
    if (!is_cleared || top_sparse_node(*tree, top) != top) continue;
    StructureStore& structure = stores_.of(tree, top);
    if (options_.carries_tangents && structure.is_used) refuse_tangents();
    const layout::NodeId cleared = above >= 0 ? node : top;
    const auto run = [&structure, cleared](runtime::Caller& each) {
      structure.deactivate(cleared, each);
    };
    if (structure.is_gradient) {
      run(caller);
    } else {
      record(Action{.store = &structure, .box = structure.whole, .deactivates = true, .run = run},
             false, caller);
    }
  }
}

void Tape::begin_entry(Sweep& sweep, std::size_t number, bool must_be_in_segment) {
  std::vector<Segment>& segments = sweep.segments;
  if (segments.empty()) {
    if (sweep.kept == 0 && !must_be_in_segment && sweep.is_first) return;
    if (sweep.is_first) {
      pool_.limit = budget();
      sweep.room = budget() / 2;
      sweep.checkpoint_room = budget() / 4;
      sweep.segment_cost = std::min(budget() / 4, kStatesInFirstSegments * written_bytes_);
    }
    if (must_be_in_segment || sweep.kept >= sweep.room) segments.push_back({number});
    return;
  }
  if (segments.back().cost < std::max<std::int64_t>(sweep.segment_cost, 1)) return;
  const auto held = [&] {
    std::int64_t bytes = 0;
    for (const Segment& each : segments) bytes += each.checkpoint.bytes();
    return bytes;
  };
  if (segments.size() >= kLeastCheckpoints && held() >= sweep.checkpoint_room) {
    std::vector<Segment> fewer;
    for (std::size_t k = 0; k < segments.size(); ++k) {
      if (k % 2 == 0) {
        fewer.push_back(std::move(segments[k]));
        continue;
      }
      fewer.back().checkpoint.absorb(std::move(segments[k].checkpoint));
      fewer.back().cost += segments[k].cost;
    }
    segments = std::move(fewer);
    sweep.segment_cost = std::max(2 * sweep.segment_cost, segments[0].cost);
    // What is written only once, as a history is, stays however few the checkpoints are.
    sweep.checkpoint_room = std::max(sweep.checkpoint_room, held() + held() / 2);
  }
  segments.push_back({number});
}

void Tape::before_write(Entry& entry, Sweep& sweep, Store& store, const Box& box,
                        runtime::Caller& caller) {
  if (store.is_gradient) return;
  if (!std::exchange(store.is_written, true)) written_bytes_ += store.bytes_of(store.whole);
  if (options_.keeps_start) start_.keep(store, box, caller);
  if (!sweep.segments.empty()) sweep.segments.back().checkpoint.keep(store, box, caller);
  if (store.needed.is_empty()) return;
  const std::optional<Box> lost = store.needed.take(box);
  if (!lost) return;
  if (sweep.segments.empty()) entry.more().saved.push_back(store.save(*lost, caller));
  (sweep.segments.empty() ? sweep.kept : sweep.segments.back().cost) += store.bytes_of(*lost);
}

void Tape::advance(Entry& entry, Sweep& sweep, runtime::Caller& caller,
                   std::vector<Bits>* results) {
  if (entry.bound != nullptr) return advance_call(entry, sweep, caller, results);
  const Action& action = *entry.extra->action;
  if (action.store == nullptr) return;
  before_write(entry, sweep, *action.store, action.box, caller);
  action.run(caller);
  // Which cells are left says which gradients are.
  if (action.deactivates && action.store->is_used) action.store->needed.add(action.box);
}

bool Tape::needs_trace(const Entry& entry) {
  const autodiff::Reversal& reversal = *entry.route->reversal;
  if (!reversal.untraced) return !reversal.traced.trace.sites.empty();
  for (const autodiff::Reach& read : reversal.contested) {
    Box needed;
    const Store* store = find(entry, read, reversal.ranges, needed);
    for (const autodiff::Reach& write : entry.bound->survey->writes) {
      Box box;
      if (store != nullptr && find(entry, write, reversal.ranges, box) == store &&
          box.meets(needed)) {
        return true;
      }
    }
  }
  return false;
}

/// Returns its size.
std::int64_t Tape::make_trace(Entry& entry, bool only_measures) {
  const autodiff::Reversal& reversal = *entry.route->reversal;
  std::int64_t total = 0;
  const auto add = [&](Scalar element, layout::Shape shape, bool must_be_zeros) {
    KeptArray array;
    array.is_ndarray = true;
    array.strides.resize(shape.size());
    std::int64_t bytes = byte_size(element);
    for (std::size_t k = shape.size(); k-- > 0; bytes *= shape[k]) {
      runtime::Buffer::require_room(shape[k], bytes);
      array.strides[k] = bytes;
    }
    total += bytes;
    if (only_measures) return;
    Block block = pool_.take(bytes, must_be_zeros);
    array.data = block->data();
    array.shape = std::move(shape);
    entry.more().trace.emplace_back(std::move(block), std::move(array));
  };
  for (const autodiff::TraceLayout::Block& block : reversal.traced.trace.blocks) {
    layout::Shape shape = {block.sites};
    for (const autodiff::Ranges::Id length : block.lengths) {
      shape.push_back(std::max<std::int64_t>(reversal.ranges.at(length, values_).high, 1));
    }
    add(block.element, std::move(shape), false);
  }
  const int words = reversal.traced.trace.row_words;
  if (words != 0) add(Scalar::i32, {entry.route->table_rows, words}, true);
  return total;
}

void Tape::launch_with_table(Entry& entry, Sweep& sweep, runtime::Caller& caller,
                             std::vector<Bits>* results) {
  Route& route = *entry.route;
  const autodiff::Ranges& ranges = route.reversal->ranges;
  Checkpoint before;
  for (const autodiff::Reach& reach : entry.bound->survey->writes) {
    Box box;
    if (Store* store = find(entry, reach, ranges, box)) before.keep(*store, box, caller);
  }
  for (bool is_run_again = !sweep.is_first || options_.is_run_again;; is_run_again = true) {
    const std::int64_t bytes = make_trace(entry, false);
    const std::int64_t rows = route.table_rows;
    const auto kernel = entry.bound->kernel->forward(route, true, is_run_again);
    const auto wanted = static_cast<std::int64_t>(launch(*kernel, entry, {}, caller, results));
    route.table_rows = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(wanted * 5 / 2 + 16));
    if (wanted <= rows / 2) {
      sweep.kept += bytes;
      return;
    }
    if (route.table_rows > kMostTableRows) {
      route.table_rows = rows;
      throw Error(ErrorKind::memory,
                  strf("'{}' overwrites {} values that its gradient needs, which is too many for "
                       "one call; spread its work over several",
                       kernel->info().name, wanted));
    }
    entry.extra->trace.clear();
    before.restore(caller);
    evaluate(entry, ranges);
  }
}

void Tape::advance_call(Entry& entry, Sweep& sweep, runtime::Caller& caller,
                        std::vector<Bits>* results) {
  Bound& bound = *entry.bound;
  const autodiff::Survey& survey = *bound.survey;
  const autodiff::Reversal* reversal = entry.route->reversal.get();
  const autodiff::Ranges& ranges = reversal != nullptr ? reversal->ranges : survey.ranges;
  const bool has_gradient = reversal != nullptr && !entry.route->written.empty();
  const bool keeps = sweep.segments.empty();
  evaluate(entry, ranges);

  Box box;
  for (const autodiff::Reach& reach : survey.writes) {
    if (Store* store = find(entry, reach, ranges, box))
      before_write(entry, sweep, *store, box, caller);
  }
  for (const TapeArray& array : entry.arrays()) {
    const auto* memory = dynamic_cast<const MemoryStore*>(array.store);
    if (memory == nullptr || !memory->overlaps_another || !memory->is_written) continue;
    throw Error(ErrorKind::runtime,
                strf("{} shares memory with an array of another owner, and a kernel writes to one "
                     "of them; a tape needs both to be views of one array",
                     memory->description()));
  }
  entry.is_traced = has_gradient && needs_trace(entry);
  if (has_gradient) {
    const auto& demands = entry.is_traced      ? reversal->traced
                          : reversal->untraced ? *reversal->untraced
                                               : reversal->traced;
    for (const autodiff::Reach& reach : demands.memory) {
      Store* store = find(entry, reach, ranges, box);
      if (store == nullptr) continue;
      store->needed.add(box);
      if ((*bound.sites)[at(reach.array)].structure >= 0) store->is_used = true;
    }
  }
  for (const int array : survey.deactivated) {
    Store& structure = *bound.structures[at((*bound.sites)[at(array)].structure)];
    if (structure.is_used) structure.needed.add(structure.whole);
  }
  for (const auto* reaches : {&survey.writes, &survey.reads}) {
    if (!has_gradient || !sweep.is_first) break;
    for (const autodiff::Reach& reach : *reaches) {
      const auto [place, structure] = (*bound.sites)[at(reach.array)];
      if (place < 0 || entry.route->roles.of[at(place)] != Role::active) continue;
      Store& store = store_at(bound, entry.arrays(), place);
      if (structure >= 0 || store.whole.count() <= kFewElements) {
        if (!store.touched) store.touched = store.whole;
      } else if (find(entry, reach, ranges, box) != nullptr) {
        store.touched ? store.touched->grow_to_hold(box) : void(store.touched = box);
      }
    }
  }

  if (entry.is_traced && keeps && reversal->traced.trace.row_words != 0) {
    return launch_with_table(entry, sweep, caller, results);
  }
  if (entry.is_traced)
    (keeps ? sweep.kept : sweep.segments.back().cost) += make_trace(entry, !keeps);
  // A call that runs only for its gradient need not, if that takes nothing from what it writes.
  const auto is_overwritten = [&](const autodiff::Reach& write) {
    const Store* store = find(entry, write, ranges, box);
    return store != nullptr && !store->needed.is_empty();
  };
  if (options_.skips_needless_calls && !entry.is_traced &&
      std::ranges::none_of(survey.writes, is_overwritten)) {
    return;
  }
  const bool is_run_again = !sweep.is_first || options_.is_run_again;
  launch(*bound.kernel->forward(*entry.route, entry.is_traced && keeps, is_run_again), entry, {},
         caller, results);
}

void Tape::run_again(runtime::Caller& caller) {
  for (Entry& entry : entries_) {
    if (entry.is_hidden) continue;
    if (entry.bound != nullptr) {
      launch(*entry.bound->kernel->forward(*entry.route, false, true), entry, {}, caller, nullptr);
    } else if (const Action& action = *entry.extra->action; action.run) {
      action.run(caller);
    } else if (action.step.forward) {
      action.step.forward();
    }
    caller.check_interrupt();
  }
}

void Tape::rewind(runtime::Caller& caller) { start_.restore(caller); }

}  // namespace ly::driver
