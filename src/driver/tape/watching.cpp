// Writes that no call makes: to a NumPy array or a tensor, or through a view of a field. The tape
// keeps a copy of what its calls have reached there, and compares before the next one does.

#include <algorithm>
#include <cstring>
#include <ranges>

#include "driver/tape/tape.h"
#include "support/error.h"

namespace ly::driver {
namespace {

constexpr std::int64_t kSlabBytes = 16384;

/// Calls `visit(number, box)` for each slab of whole rows that a box meets.
template <class Visit>
void for_each_slab(const Store& store, const Box& box, const Visit& visit) {
  Box slab = store.whole;
  if (slab.rank == 0) return visit(0, slab);
  slab.sides[0] = {0, 1};
  const std::int64_t rows = std::max<std::int64_t>(kSlabBytes / store.bytes_of(slab), 1);
  for (std::int64_t number = box.sides[0].begin / rows; number * rows < box.sides[0].end;
       ++number) {
    slab.sides[0] = {number * rows, std::min((number + 1) * rows, store.whole.sides[0].end)};
    visit(number, slab);
  }
}

}  // namespace

void Tape::look(Store& store, const Box& box, bool is_hidden, runtime::Caller& caller) {
  for_each_slab(store, box, [&](std::int64_t number, const Box& slab) {
    const std::shared_ptr<const Saved> before = store.seen[number];
    if (before && store.holds(*before, caller)) return;
    const auto after = std::make_shared<const Saved>(store.save(slab, caller));
    store.seen[number] = after;
    if (!before) return;
    // The change is made again, where the tape sees it.
    store.restore(*before, caller);
    Action change{.store = &store, .box = slab};
    change.run = [after](runtime::Caller& each) { after->store->restore(*after, each); };
    if (store.tangent != nullptr) {
      change.run(caller);
      throw Error(
          ErrorKind::runtime,
          strf("there is no second derivative through {}, which was changed outside kernels",
               store.description()));
    }
    if (store.is_used && !(is_hidden && store.has_own_gradient)) {
      change.undo = [this, before, after, was_varied = store.is_varied && !is_hidden](auto& each) {
        undo_change(*after->store, *before, *after, was_varied, each);
      };
    }
    record(std::move(change), is_hidden, caller);
  });
}

void Tape::look_again(Store& store, const Box& box, runtime::Caller& caller) {
  for_each_slab(store, box, [&](std::int64_t number, const Box& slab) {
    store.seen[number] = std::make_shared<const Saved>(store.save(slab, caller));
  });
}

void Tape::watch(const Field& field, runtime::Caller& caller) {
  Store* store = stores_.find(field);
  if (store == nullptr || store->is_watched || store->is_gradient || store->whole.count() == 0)
    return;
  stores_.watch(*store);
  look(*store, store->whole, false, caller);
}

void Tape::look_before_read(Store& store, const Box& box, runtime::Caller& caller) {
  if (store.is_watched && box.count() != 0) look(store, box, /*is_hidden=*/false, caller);
}

void Tape::look_after_step(runtime::Caller& caller) {
  for (std::size_t k = 0; k < stores_.watched_fields().size(); ++k) {
    Store& store = *stores_.watched_fields()[k];
    for (const auto& [slab, saved] : std::map(store.seen)) look(store, saved->box, true, caller);
  }
}

// A fill is a constant. Any other new value may have been computed from the old one.
void Tape::undo_change(Store& store, const Saved& before, const Saved& after, bool was_varied,
                       runtime::Caller& caller) {
  if (!store.has_own_gradient && store.shadow == nullptr) return;
  Store& gradient = stores_.gradient_of(store, caller);
  const Saved arrived = gradient.save(after.box, caller);
  const auto unit = static_cast<std::size_t>(byte_size(store.element));
  const std::size_t count = after.bytes().size() / unit;
  const auto scalar = [&](std::span<const std::byte> bytes, std::size_t k) {
    Bits bits = 0;
    std::memcpy(&bits, bytes.data() + k * unit, unit);
    return bits;
  };
  const std::span<const std::byte> old_values = before.bytes();
  const std::span<const std::byte> new_values = after.bytes();
  const std::span<std::byte> gradients = arrived.bytes();
  std::vector<std::size_t> changed;
  for (std::size_t k = 0; k < count; ++k) {
    if (scalar(old_values, k) != scalar(new_values, k)) changed.push_back(k);
  }
  const Bits first = scalar(new_values, changed[0]);
  const auto is_first = [&](std::size_t k) { return scalar(new_values, k) == first; };
  const bool is_fill = std::ranges::all_of(changed, is_first) && first == 0;
  for (const std::size_t k : changed) {
    if (was_varied && !is_fill && real_value(store.element, scalar(gradients, k)) != 0) {
      throw Error(ErrorKind::runtime,
                  strf("cannot differentiate a change to {} that no kernel made: the tape cannot "
                       "tell how the new values follow from the old; change it in a kernel",
                       store.description()));
    }
    std::memset(gradients.data() + k * unit, 0, unit);
  }
  // Elements that were zero already have most likely been cleared with the rest.
  for (std::size_t k = changed.front(); is_fill && k < changed.back(); ++k) {
    if (is_first(k)) std::memset(gradients.data() + k * unit, 0, unit);
  }
  if (is_fill && std::ranges::all_of(std::views::iota(std::size_t{0}, count), is_first)) {
    std::ranges::fill(gradients, std::byte{0});
  }
  gradient.restore(arrived, caller);
}

}  // namespace ly::driver
