// How a call meets a tape: the stores of its places, its derivative, and the boxes that it reaches.

#include <algorithm>
#include <array>
#include <bit>
#include <memory_resource>

#include "driver/tape/tape.h"
#include "support/error.h"

namespace ly::driver {
namespace {

constexpr std::size_t kStackBytes = 16384;

std::size_t at(int number) { return static_cast<std::size_t>(number); }

/// A launch of the user's own code, for a caller.
class Launch final : public Invocation {
 public:
  Launch(Kernel& kernel, std::pmr::memory_resource& memory, runtime::Caller& caller)
      : Invocation(kernel, memory), caller_(caller) {}

  void unlock() noexcept override { caller_.unlock(); }
  void relock() noexcept override { caller_.relock(); }
  void check_interrupt() override { caller_.check_interrupt(); }
  bool may_interrupt() const noexcept override { return caller_.may_interrupt(); }
  void print(std::string_view text) override { caller_.print(text); }

 private:
  runtime::Caller& caller_;
};

bool find_bytes(const TapeArray& array, const ArrayParameter& parameter,
                const autodiff::Reach& reach, const autodiff::Ranges& ranges,
                const std::vector<autodiff::Bounds>& values, Box& box) {
  std::int64_t lowest = 0;
  std::int64_t end = byte_size(parameter.element);
  if (array.strides.size() < at(parameter.axes())) end *= layout::product(parameter.element_shape);
  for (std::size_t k = 0; k < array.strides.size(); ++k) {
    autodiff::Bounds side{0, array.shape[k] - 1};
    if (k < reach.axes.size()) {
      const autodiff::Bounds& bounds = ranges.at(reach.axes[k], values);
      side = {std::max(side.low, bounds.low), std::min(side.high, bounds.high)};
    }
    if (side.low > side.high) return false;
    lowest += std::min(side.low * array.strides[k], side.high * array.strides[k]);
    end += std::max(side.low * array.strides[k], side.high * array.strides[k]);
  }
  box = static_cast<const MemoryStore*>(array.store)->box_of(array.data + lowest, array.data + end);
  return true;
}

}  // namespace

Tape::Bound& Tape::bind(const std::shared_ptr<Differentiable>& kernel, runtime::Caller& caller) {
  if (kernel->last_tape.first == serial_) return *static_cast<Bound*>(kernel->last_tape.second);
  if (!bound_to_.contains(kernel.get())) {
    const std::shared_ptr<Kernel> own = kernel->kernel();
    Bound made{.kernel = kernel, .sites = &kernel->sites(), .survey = &kernel->survey()};
    for (const auto& field : own->signature().fields)
      made.fields.push_back(&stores_.of(*field, caller));
    for (const auto& [tree, top] : kernel->structures()) {
      made.structures.push_back(&stores_.of(tree, top));
    }
    made.parameters = own->signature().arrays;
    made.slots.resize(at(own->info().slot_count));
    for (const BoundBuffer& each : own->signature().buffers) {
      made.slots[at(each.slot)] = std::bit_cast<Bits>(each.buffer->data());
    }
    bound_to_[kernel.get()] = &bounds_.emplace_back(std::move(made));
  }
  Bound* bound = bound_to_.at(kernel.get());
  kernel->last_tape = {serial_, bound};
  return *bound;
}

Store& Tape::store_at(const Bound& bound, std::span<const TapeArray> arrays, int place) {
  return at(place) < bound.fields.size() ? *bound.fields[at(place)]
                                         : *arrays[at(place) - bound.fields.size()].store;
}

/// With a `companion`, the places that have that. Otherwise those that have gradients.
Roles Tape::roles_of(Bound& bound, const TapeCall& call, Store* Store::* companion) {
  const auto role_of = [&](const Store& store, bool is_constant) {
    if (store.is_gradient) return Role::gradient;
    if (companion == nullptr && store.has_own_gradient) {
      return is_constant ? Role::constant : Role::active;
    }
    const bool is_varied = companion == nullptr ? store.is_varied : store.*companion != nullptr;
    return !is_varied ? Role::constant : is_constant ? Role::sink : Role::shadowed;
  };
  Roles roles{.layer = companion == nullptr ? options_.layer : stores_.tangent_layer()};
  for (const Store* store : bound.fields) roles.of.push_back(role_of(*store, call.is_hidden));
  std::vector<ArrayArgument> arguments;
  for (const TapeArray& array : call.arrays) {
    const bool is_constant = call.is_hidden || array.is_constant;
    Role role = role_of(*array.store, is_constant);
    if (array.gradient && companion == nullptr && !is_constant) {
      role = array.is_only_a_seed ? Role::seed : Role::active;
    }
    const bool is_real = is_float(bound.parameters[arguments.size()].element);
    roles.of.push_back(is_real || role == Role::gradient ? role : Role::constant);
    arguments.push_back(array.argument());
  }
  find_aliases(*bound.kernel->kernel(), arguments, roles);
  return roles;
}

Tape::Route& Tape::route_of(Bound& bound, const TapeCall& call) {
  const bool must_repeat = options_.must_repeat || !first_.segments.empty();
  if (call.arrays.empty() && bound.generation == stores_.generation() &&
      bound.was_hidden == call.is_hidden && bound.route->roles.must_repeat == must_repeat) {
    return *bound.route;
  }
  // A place may become varied by another that shares its memory, and the rest in turn by that.
  Roles roles;
  do {
    bound.generation = stores_.generation();
    roles = roles_of(bound, call, nullptr);
    if (call.is_hidden) break;
    for (const int place : bound.kernel->varied_by(roles)) {
      const std::size_t number = at(place) - bound.fields.size();
      const bool is_array = at(place) >= bound.fields.size();
      if (is_array && (call.arrays[number].gradient || call.arrays[number].is_constant)) continue;
      stores_.vary(store_at(bound, call.arrays, place));
    }
  } while (bound.generation != stores_.generation());

  for (int place = 0; const Role role : roles.of) {
    store_at(bound, call.arrays, place++).is_used |= has_companion(role);
  }
  roles.must_repeat = must_repeat;
  bound.route = &bound.kernel->route(roles);
  if (options_.is_run_again && bound.route->reversal && bound.route->reversal->stores_vectors) {
    roles.splits_values = true;
    bound.route = &bound.kernel->route(roles);
  }
  bound.was_hidden = call.is_hidden;
  return *bound.route;
}

bool Tape::varies_results(const TapeCall& call, runtime::Caller& caller) {
  if (call.is_hidden) return false;
  const Roles roles = roles_of(bind(call.kernel, caller), call, nullptr);
  return std::ranges::any_of(roles.of, has_companion);
}

void Tape::add_tangents(TapeCall& call, runtime::Caller& caller) {
  Bound& bound = bind(call.kernel, caller);
  Roles roles;
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    roles = roles_of(bound, call, &Store::tangent);
    for (const int place : bound.kernel->varied_by(roles)) {
      Store& store = store_at(bound, call.arrays, place);
      if (store.tangent != nullptr || store.is_gradient) continue;
      stores_.tangent_of(store, caller);
      has_grown = true;
    }
  }
  if (std::ranges::none_of(roles.of, has_companion)) return;
  call.kernel = bound.kernel->tangent(roles);
  for (std::size_t k = 0; k < bound.parameters.size(); ++k) {
    if (!has_companion(roles.of[bound.fields.size() + k])) continue;
    Store& store = *call.arrays[k].store;
    call.arrays.push_back({Stores::moved(call.arrays[k], store, *store.tangent), store.tangent});
  }
}

void Tape::evaluate(const Entry& entry, const autodiff::Ranges& ranges) {
  std::vector<Bits>& slots = entry.bound->slots;
  for (const auto& [slot, bits] : std::span(scalars_).subspan(entry.first_scalar, entry.scalars)) {
    slots[at(slot)] = bits;
  }
  for (std::size_t k = 0; const TapeArray& array : entry.arrays()) {
    const ArrayParameter& parameter = entry.bound->parameters[k++];
    for (int axis = 0; axis < parameter.rank; ++axis) {
      slots[at(parameter.extent_slot(axis))] = static_cast<Bits>(array.shape[at(axis)]);
    }
  }
  ranges.evaluate(slots.data(), values_);
}

Store* Tape::find(const Entry& entry, const autodiff::Reach& reach, const autodiff::Ranges& ranges,
                  Box& box) const {
  const Bound& bound = *entry.bound;
  const auto [place, structure] = (*bound.sites)[at(reach.array)];
  if (structure >= 0) {
    box.rank = 0;
    return bound.structures[at(structure)];
  }
  if (place < 0) return nullptr;
  Store* store = &store_at(bound, entry.arrays(), place);
  if (at(place) >= bound.fields.size()) {
    const std::size_t number = at(place) - bound.fields.size();
    const TapeArray& array = entry.arrays()[number];
    const auto* field = dynamic_cast<const FieldStore*>(store);
    if (field == nullptr) {
      return find_bytes(array, bound.parameters[number], reach, ranges, values_, box) ? store
                                                                                      : nullptr;
    }
    if (!field->is_same_as(array)) {
      return find_box({}, ranges, values_, store->whole, box) ? store : nullptr;
    }
  }
  return find_box(reach, ranges, values_, store->whole, box) ? store : nullptr;
}

Bits Tape::launch(Kernel& kernel, const Entry& entry, std::span<const KeptArray> companions,
                  runtime::Caller& caller, std::vector<Bits>* results) {
  std::array<std::byte, kStackBytes> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  Launch call(kernel, memory, caller);
  for (const auto& [slot, bits] : std::span(scalars_).subspan(entry.first_scalar, entry.scalars)) {
    call.set_scalar(slot, bits);
  }
  if (entry.extra) {
    std::size_t next = 0;
    for (const TapeArray& array : entry.extra->arrays) call.set_array(next++, array.argument());
    for (const KeptArray& array : companions) call.set_array(next++, array.argument());
    for (const auto& block : entry.extra->trace) {
      if (next < kernel.signature().arrays.size()) call.set_array(next++, block.second.argument());
    }
  }
  call.run(entry.seed);
  const std::size_t count = kernel.info().results.size();
  if (results != nullptr) results->resize(count);
  for (std::size_t k = 0; results != nullptr && k < count; ++k) (*results)[k] = call.result(k);
  return count == 0 ? 0 : call.result(count - 1);
}

}  // namespace ly::driver
