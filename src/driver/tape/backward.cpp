// The reverse pass.

#include <algorithm>
#include <limits>
#include <ranges>

#include "driver/tape/tape.h"
#include "support/error.h"

namespace ly::driver {
namespace {

std::size_t at(int number) { return static_cast<std::size_t>(number); }

/// A segment that would keep no more than so many checkpoints is not worth dividing.
constexpr std::int64_t kCheckpointsWorthSaving = 8;

}  // namespace

void Tape::put_back(const std::vector<Saved>& saves, runtime::Caller& caller) {
  for (const Saved& saved : saves | std::views::reverse) {
    end_.keep(*saved.store, saved.box, caller);
    saved.store->restore(saved, caller);
  }
}

// Gradients in the structure's own cells have gone with those.
void Tape::undo_deactivation(StructureStore& structure, runtime::Caller& caller) {
  if (!structure.is_used) return;
  for (const auto& field : structure.fields) {
    Store* store = stores_.find(*field);
    if (store == nullptr || !store->is_used || !(store->has_own_gradient || store->shadow))
      continue;
    const Field& gradient = *static_cast<FieldStore&>(stores_.gradient_of(*store, caller)).field;
    const Field::Component& first = gradient.components()[0];
    if (stores_.find(*first.tree, top_sparse_node(*first.tree, first.node)) == &structure) continue;
    clear_inactive(*field, gradient, caller);
  }
}

void Tape::undo_call(Entry& entry, runtime::Caller& caller) {
  const Bound& bound = *entry.bound;
  Route& route = *entry.route;
  for (const int array : bound.survey->deactivated) {
    undo_deactivation(*bound.structures[at((*bound.sites)[at(array)].structure)], caller);
  }
  const auto has_arrived = [&](int place) {
    return route.roles.of[at(place)] < Role::shadowed ||
           store_at(bound, entry.arrays(), place).shadow != nullptr;
  };
  if (std::ranges::none_of(route.written, has_arrived)) return;
  for (std::size_t place = 0; route.has_shadows && place < bound.fields.size(); ++place) {
    if (route.roles.of[place] >= Role::shadowed) stores_.gradient_of(*bound.fields[place], caller);
  }
  const std::shared_ptr<Kernel> kernel = bound.kernel->reverse(route, entry.is_traced);
  std::vector<KeptArray> companions;
  for (std::size_t place = bound.fields.size(); const TapeArray& array : entry.arrays()) {
    const Role role = route.roles.of[place++];
    if (!has_companion(role)) continue;
    const std::size_t parameter = entry.arrays().size() + companions.size();
    companions.push_back(
        array.gradient && role < Role::shadowed
            ? array.gradient(kernel->signature().arrays[parameter].is_written)
            : Stores::moved(array, *array.store, stores_.gradient_of(*array.store, caller)));
  }
  launch(*kernel, entry, companions, caller, nullptr);
}

void Tape::undo_entry(Entry& entry, runtime::Caller& caller) {
  if (entry.bound != nullptr) {
    undo_call(entry, caller);
  } else if (const Action& action = *entry.extra->action; action.deactivates) {
    undo_deactivation(static_cast<StructureStore&>(*action.store), caller);
  } else if (action.undo) {
    action.undo(caller);
  } else if (action.step.backward) {
    action.step.backward();
  }
  if (entry.extra) put_back(entry.extra->saved, caller);
  caller.check_interrupt();  // A tape of short launches would otherwise never heed Ctrl-C.
}

void Tape::undo_segment(Segment& segment, std::size_t end, runtime::Caller& caller) {
  // Going back to the checkpoint and forward again deactivates cells that hold gradients.
  std::map<StructureStore*, std::vector<Saved::Piece>> gradients;
  for (const Saved& saved : segment.checkpoint.saves()) {
    auto* structure = dynamic_cast<StructureStore*>(saved.store);
    if (structure != nullptr) gradients[structure] = structure->list_gradients(caller);
  }
  put_back(segment.checkpoint.saves(), caller);

  const std::int64_t left = std::max<std::int64_t>(budget() - pool_.in_use(), 0);
  const bool fits =
      segment.cost <= std::max(left, kCheckpointsWorthSaving * segment.checkpoint.bytes());
  Sweep sweep{.is_first = false,
              .room = fits ? std::numeric_limits<std::int64_t>::max() : 0,
              .segment_cost = left / 2,
              .checkpoint_room = left / 2};
  for (const auto& store : stores_.all()) store->needed.clear();
  for (std::size_t number = segment.begin; number < end; ++number) {
    Entry& entry = entries_[number];
    if (entry.bound != nullptr && entry.route->reversal) {
      const autodiff::Reversal& reversal = *entry.route->reversal;
      if (const auto& note = reversal.unrepeatable) {
        throw Error(ErrorKind::runtime, note->text, note->where);
      }
      if (fits && reversal.stores_vectors) {
        Roles roles = entry.route->roles;
        roles.splits_values = true;
        entry.route = &entry.bound->kernel->route(roles);
      }
    }
    begin_entry(sweep, number, false);
    advance(entry, sweep, caller, nullptr);
    usage_.calls_run_again += entry.bound != nullptr ? 1 : 0;
    caller.check_interrupt();
  }
  if (sweep.segments.size() == 1) sweep.segments[0].cost = 0;  // It cannot be divided.
  for (const auto& [structure, lists] : gradients) structure->put_gradients(lists, caller);
  gradients.clear();

  undo(sweep, segment.begin, end, caller);
  for (std::size_t number = end; number-- > segment.begin;) {
    if (!entries_[number].extra) continue;
    entries_[number].extra->saved.clear();
    entries_[number].extra->trace.clear();
  }
  put_back(segment.checkpoint.saves(), caller);
}

void Tape::undo(Sweep& sweep, std::size_t begin, std::size_t end, runtime::Caller& caller) {
  for (; !sweep.segments.empty(); sweep.segments.pop_back()) {
    undo_segment(sweep.segments.back(), end, caller);
    end = sweep.segments.back().begin;
  }
  while (end > begin) undo_entry(entries_[--end], caller);
}

void Tape::run_backward(runtime::Caller& caller) {
  if (has_failed_) {
    throw Error(ErrorKind::runtime,
                "the tape has no gradient, since one of its kernels ended in an error");
  }
  for (std::size_t k = 0; k < stores_.all().size(); ++k) {
    Store& store = *stores_.all()[k];
    const auto* memory = dynamic_cast<const MemoryStore*>(&store);
    if (memory != nullptr && memory->allocation.check) memory->allocation.check();
    for (const auto& [slab, saved] : std::map(store.seen)) look(store, saved->box, false, caller);
    if (!store.has_own_gradient || !store.touched) continue;
    std::optional<Box>& written = static_cast<FieldStore&>(store).field->adjoint->writes().box;
    written ? written->grow_to_hold(*store.touched) : void(written = store.touched);
  }
  try {
    undo(first_, 0, entries_.size(), caller);
  } catch (...) {
    try {
      std::exchange(end_, {}).restore(caller);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the memory itself is gone.
    }
    throw;
  }
  std::exchange(end_, {}).restore(caller);
  for (const auto& store : stores_.all()) {
    if (!store->has_own_gradient || !store->is_used) continue;
    static_cast<FieldStore&>(*store).field->adjoint->writes().are_seeds = false;
  }
}

}  // namespace ly::driver
