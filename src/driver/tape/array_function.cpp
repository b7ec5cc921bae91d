#include "driver/tape/array_function.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <string_view>

#include "driver/engine.h"
#include "driver/tape/clearing.h"
#include "support/error.h"

namespace ly::driver {
namespace {

// Of shadows. The layers below are those of the user's tapes, and of the tapes within them.
constexpr int kGradientLayer = 16;
constexpr std::int64_t kNoBudget = std::numeric_limits<std::int64_t>::max();

std::size_t at(int number) { return static_cast<std::size_t>(number); }

bool may_hold_gradient(const Field& field) {
  return field.is_plain() && !field.holds_derivative && is_float(field.components()[0].element);
}

std::size_t digest_of(Store& store, runtime::Caller& caller) {
  const Saved saved = store.save(store.whole, caller);
  const std::span<const std::byte> bytes = saved.bytes();
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

bool is_zero(Store& store, runtime::Caller& caller) {
  const Saved saved = store.save(store.whole, caller);
  const std::span<const std::byte> bytes = saved.bytes();
  const auto unit = at(byte_size(store.element));
  for (std::size_t k = 0; k < bytes.size(); k += unit) {
    Bits bits = 0;
    std::copy_n(bytes.data() + k, unit, reinterpret_cast<std::byte*>(&bits));
    if (real_value(store.element, bits) != 0) return false;
  }
  return true;
}

}  // namespace

ArrayFunction::ArrayFunction(std::shared_ptr<Differentiable> kernel, Scalars scalars,
                             std::vector<bool> constant, bool feeds_fields)
    : kernel_(std::move(kernel)),
      scalars_(std::move(scalars)),
      parameters_(kernel_->kernel()->signature().arrays),
      constant_(std::move(constant)),
      feeds_fields_(feeds_fields),
      seed_(kernel_->kernel()->engine().next_seed()) {}

bool ArrayFunction::reads(std::size_t array) const {
  return std::ranges::count(kernel_->survey().reads, parameters_[array].array,
                            &autodiff::Reach::array) != 0;
}

bool ArrayFunction::draws_random_numbers() const { return uses_seed(*kernel_->kernel()); }

std::vector<std::uint64_t> ArrayFunction::identity() const {
  std::vector<std::uint64_t> words = {reinterpret_cast<std::uintptr_t>(kernel_.get())};
  for (const auto& [slot, bits] : scalars_) words.push_back(bits);
  return words;
}

std::vector<std::shared_ptr<const Field>> ArrayFunction::fields_in(
    const std::vector<autodiff::Reach>& reaches) const {
  const std::shared_ptr<Kernel> kernel = kernel_->kernel();
  std::vector<std::shared_ptr<const Field>> found;
  for (const autodiff::Reach& reach : reaches) {
    const int place = kernel_->sites()[at(reach.array)].place;
    if (place < 0 || at(place) >= kernel->signature().fields.size()) continue;
    const auto& field = kernel->signature().fields[at(place)];
    if (std::ranges::count(found, field) == 0) found.push_back(field);
  }
  return found;
}

TapeCall ArrayFunction::call_on(Tape& tape, std::span<const KeptArray> arrays,
                                runtime::Caller& caller) const {
  LY_ASSERT(arrays.size() == parameters_.size());
  clear_gradients(tangent_fields_, caller);
  for (const Field* field : tangent_fields_) field->note_write();
  TapeCall call{.kernel = kernel_, .scalars = scalars_, .seed = seed_};
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const KeptArray& array = arrays[k];
    const auto [begin, end] =
        runtime::span_of({array.data, parameters_[k].element, array.shape, array.strides});
    using enum Allocation::Kind;
    MemoryStore& store = tape.stores().of({begin,
                                           end - begin,
                                           parameters_[k].element,
                                           array.cuda_device < 0 ? settled : on_device,
                                           parameters_[k].name,
                                           {},
                                           {}});
    call.arrays.push_back({array, &store, constant_[k]});
  }
  // Within one call, overlapping arguments are seen to by their aliases.
  for (const TapeArray& array : call.arrays) {
    static_cast<MemoryStore*>(array.store)->overlaps_another = false;
  }
  return call;
}

void ArrayFunction::run_first(std::span<const KeptArray> arrays, runtime::Caller& caller) {
  auto tape = std::make_unique<Tape>(
      kernel_->program(),
      Tape::Options{.budget = kNoBudget, .layer = kGradientLayer, .must_repeat = true});
  Stores& stores = tape->stores();
  const auto written = fields_in(kernel_->survey().writes);
  for (const auto& field : fields_in(kernel_->survey().reads)) {
    Store& store = stores.of(*field, caller);
    if (store.whole.count() == 0 || field->components()[0].placement.level >= 0) continue;
    tape->start().keep(store, store.whole, caller);
    if (field->result_digest && *field->result_digest == digest_of(store, caller)) {
      past_->inherited.push_back(field);
    }
  }
  for (const auto& [tree, top] : kernel_->structures()) {
    Store& structure = stores.of(tree, top);
    tape->start().keep(structure, structure.whole, caller);
  }
  TapeCall call = call_on(*tape, arrays, caller);
  call.is_hidden = true;
  tape->run(call, caller);
  past_->tape = std::move(tape);

  Roles roles{.of = std::vector(kernel_->kernel()->signature().fields.size(), Role::constant)};
  for (std::size_t k = 0; k < parameters_.size(); ++k) {
    roles.of.push_back(is_float(parameters_[k].element) && !constant_[k] ? Role::active
                                                                         : Role::constant);
  }
  const auto& fields = kernel_->kernel()->signature().fields;
  for (const auto& field : written) field->result_digest.reset();
  for (const int place : kernel_->varied_by(roles)) {
    if (at(place) >= fields.size() || !may_hold_gradient(*fields[at(place)])) continue;
    fields[at(place)]->result_digest = digest_of(stores.of(*fields[at(place)], caller), caller);
  }
}

void ArrayFunction::run_again(Tape::Options options, runtime::Caller& caller,
                              const std::function<void(Tape&)>& work) const {
  options.budget = kNoBudget;
  options.layer = kGradientLayer;
  options.must_repeat = options.is_run_again = true;
  Tape tape(kernel_->program(), options);
  Checkpoint present;
  for (const auto& field : fields_in(kernel_->survey().writes)) {
    Store& store = tape.stores().of(*field, caller);
    store.has_own_gradient = false;
    if (store.whole.count() == 0 || field->components()[0].placement.level >= 0) continue;
    present.keep(store, store.whole, caller);
  }
  for (const auto& [tree, top] : kernel_->structures()) {
    Store& structure = tape.stores().of(tree, top);
    present.keep(structure, structure.whole, caller);
  }
  try {
    for (const Saved& saved : past_->tape ? past_->tape->start().saves() : std::vector<Saved>()) {
      if (saved.store->holds(saved, caller)) continue;
      present.keep(*saved.store, saved.box, caller);
      saved.store->restore(saved, caller);
    }
    work(tape);
  } catch (...) {
    present.restore(caller);
    throw;
  }
  present.restore(caller);
}

void ArrayFunction::run(std::span<const KeptArray> arrays, bool has_gradient,
                        runtime::Caller& caller) {
  const auto run_on = [&](Tape& tape) {
    TapeCall call = call_on(tape, arrays, caller);
    call.is_hidden = true;
    tape.run(call, caller);
  };
  if (past_->tape || order_ > 0) return run_again({}, caller, run_on);
  if (has_gradient && feeds_fields_) return run_first(arrays, caller);
  Tape tape(kernel_->program(),
            {.budget = kNoBudget, .layer = kGradientLayer, .must_repeat = has_gradient});
  run_on(tape);
}

void ArrayFunction::pull_back(std::span<const KeptArray> arrays,
                              std::span<const Gradient> gradients, runtime::Caller& caller) {
  const Tape::Options options{.uses_own_gradients = feeds_fields_, .skips_needless_calls = true};
  run_again(options, caller, [&](Tape& tape) {
    Stores& stores = tape.stores();
    for (const auto& field : past_->inherited) {
      stores.of(*field, caller).has_own_gradient = false;
      stores.vary(stores.of(*field, caller));
    }
    TapeCall call = call_on(tape, arrays, caller);
    for (std::size_t k = 0; k < gradients.size(); ++k) {
      call.arrays[k].gradient = gradients[k].array;
      call.arrays[k].is_only_a_seed = gradients[k].is_only_a_seed;
    }
    tape.run(call, caller);
    tape.run_backward(caller);
    for (const auto& field : past_->inherited) {
      Store* arrived = stores.of(*field, caller).shadow;
      if (arrived == nullptr || is_zero(*arrived, caller)) continue;
      throw Error(ErrorKind::runtime,
                  strf("the result of '{}' depends on what an earlier call left in {}, and no "
                       "gradient passes from call to call through a field; pass it as a tensor",
                       kernel_->kernel()->info().name, field->description()));
    }
  });
}

ArrayFunction ArrayFunction::tangent(const std::vector<bool>& varied) const {
  const std::shared_ptr<Kernel> kernel = kernel_->kernel();
  const auto& fields = kernel->signature().fields;
  Roles roles{.of = std::vector(fields.size(), Role::constant),
              .layer = ~(kGradientLayer + order_)};
  ArrayFunction result = *this;
  for (std::size_t k = 0; k < varied.size(); ++k) {
    roles.of.push_back(!varied[k] ? Role::constant : constant_[k] ? Role::sink : Role::shadowed);
    if (varied[k]) result.constant_.push_back(constant_[k]);
  }
  for (const int place : std::vector(kernel_->varied_by(roles))) {
    if (at(place) >= fields.size() || fields[at(place)]->holds_derivative) continue;
    roles.of[at(place)] = Role::shadowed;
    result.tangent_fields_.push_back(fields[at(place)]->shadow(roles.layer).get());
  }
  if (!kernel_->survey().deactivated.empty()) {
    throw Error(ErrorKind::runtime,
                "there is no second derivative through the deactivation of sparse cells");
  }
  result.kernel_ = kernel_->tangent(roles);
  result.parameters_ = result.kernel_->kernel()->signature().arrays;
  ++result.order_;
  return result;
}

}  // namespace ly::driver
