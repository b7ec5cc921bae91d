#include "bindings/recorded_call.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>
#include <memory_resource>
#include <string>
#include <utility>

#include "bindings/array_argument.h"
#include "bindings/hooks.h"
#include "bindings/python_caller.h"
#include "driver/engine.h"
#include "driver/field.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {

using driver::Role;

/// The derivatives of one binding, and the seeds of its launches.
class Derivatives {
 public:
  /// Hashes of the arguments of a launch.
  struct Identity {
    std::uint64_t scalars = 0;
    std::uint64_t addresses = 0;
  };

  static constexpr std::size_t kRememberedSeeds = 16384;

  Derivatives(const Binding& binding, std::shared_ptr<driver::Analyses> shared)
      : kernels(binding.program, binding.kernel, std::move(shared)),
        remembers_seeds(driver::may_replay_random_numbers(*kernels.kernel())),
        written_gradients(kernels.written_gradients()) {}

  void remember(Identity launch, std::uint64_t seed) {
    if (seeds_.size() == kRememberedSeeds) seeds_.pop_back();
    seeds_.emplace_front(launch, seed);
  }

  /// That of the latest launch with the same arguments, or else with the same scalars.
  std::optional<std::uint64_t> seed_of(Identity launch) const {
    std::optional<std::uint64_t> second_best;
    for (const auto& [earlier, seed] : seeds_) {
      if (earlier.scalars != launch.scalars) continue;
      if (earlier.addresses == launch.addresses) return seed;
      if (!second_best) second_best = seed;
    }
    return second_best;
  }

  driver::Differentiable kernels;
  const bool remembers_seeds;  ///< A later `kernel.grad` may want a call's random numbers.
  const std::vector<const driver::Field*> written_gradients;

 private:
  std::deque<std::pair<Identity, std::uint64_t>> seeds_;  // Latest first.
};

namespace {

constexpr std::size_t kStackBytes = 16384;

std::uint64_t hash_of(std::span<const std::pair<int, Bits>> scalars) {
  std::uint64_t hash = 0;
  for (const auto& [slot, bits] : scalars) hash = mix(hash + 1, bits);
  return hash;
}

/// The arrays of one launch, and their companions.
class Arrays {
 public:
  Arrays(const CallPlan& plan, const driver::Kernel& original,
         const std::vector<nb::object>& sources, std::pmr::memory_resource& memory)
      : plan_(plan),
        parameters_(original.signature().arrays),
        reader_(memory),
        passed_(&memory),
        members_(&memory) {
    passed_.reserve(2 * plan.arrays.size());
    for (const CallPlan::Array& step : plan.arrays) {
      const std::string& name = parameters_[members_.size()].name;
      PassedArray array = reader_.read(sources.at(step.argument).ptr(), name);
      passed_.push_back(step.is_gradient ? reader_.read_gradient(array, name) : std::move(array));
      for (const std::int64_t offset : step.member_offsets) {
        members_.push_back(passed_.back());
        members_.back().data += offset;
      }
    }
  }

  driver::Roles roles_in(driver::Kernel& original, const char* kind) const {
    driver::Roles roles;
    roles.of.reserve(original.signature().fields.size() + parameters_.size());
    for (const auto& field : original.signature().fields) {
      const auto& companion = kind[0] == 'd' ? field->dual : field->adjoint;
      roles.of.push_back(companion && companion->is_placed() ? Role::active : Role::constant);
    }
    for (const driver::ArrayParameter& parameter : parameters_) {
      const auto argument = static_cast<std::size_t>(parameter.argument);
      const CallPlan::Array& step = plan_.arrays[argument];
      const bool is_active =
          !step.is_gradient && !step.is_constant && is_float(parameter.element) &&
          nb::cast<bool>(hook("has_companion")(nb::handle(passed_[argument].source), kind));
      roles.of.push_back(is_active ? Role::active : Role::constant);
    }
    driver::find_aliases(original, members_, roles);
    return roles;
  }

  std::uint64_t hash_of_addresses() const {
    std::uint64_t hash = 0;
    for (const PassedArray& array : passed_) {
      hash = mix(hash, reinterpret_cast<std::uintptr_t>(array.data));
    }
    return hash;
  }

  void pass(const driver::Kernel& kernel, std::span<const Role> roles, const char* kind,
            driver::Invocation& invocation) {
    const std::vector<driver::ArrayParameter>& all = kernel.signature().arrays;
    for (std::size_t k = 0; k < members_.size(); ++k) {
      invocation.set_array(k, members_[k]);
      if (all[k].is_written) ArrayReader::note_write(owner_of(k));
    }
    for (std::size_t k = 0, next = members_.size(); next < all.size(); ++k) {
      if (roles.last(members_.size())[k] == Role::constant) continue;
      const PassedArray& own = owner_of(k);
      const std::string& name = all[next].name;
      nb::object found =
          hook("companion_of")(nb::handle(own.source), kind, name, !parameters_[k].is_written);
      driver::ArrayArgument companion =
          passed_.emplace_back(reader_.read_companion(own, std::move(found), name));
      companion.data += members_[k].data - owner_of(k).data;
      if (all[next].is_written) ArrayReader::note_write(passed_.back());
      invocation.set_array(next++, companion);
    }
  }

  void write_back() const { reader_.write_back(); }

 private:
  const PassedArray& owner_of(std::size_t member) const {
    return passed_[static_cast<std::size_t>(parameters_[member].argument)];
  }

  const CallPlan& plan_;
  const std::vector<driver::ArrayParameter>& parameters_;
  ArrayReader reader_;
  std::pmr::vector<PassedArray> passed_;  // As the kernel's draft has them, and then companions.
  std::pmr::vector<driver::ArrayArgument> members_;
};

/// Notes where a derivative writes to the companions of fields, so that only those need clearing.
void note_writes(driver::Differentiable& kernels, const driver::Kernel& original,
                 std::span<const Role> roles, bool is_dual, const Bits* slots) {
  const autodiff::Survey& survey = kernels.survey();
  const auto& fields = original.signature().fields;
  thread_local std::vector<autodiff::Bounds> values;
  survey.ranges.evaluate(slots, values);
  for (const auto* reaches : {&survey.reads, &survey.writes}) {
    for (const autodiff::Reach& reach : *reaches) {
      const auto place =
          static_cast<std::size_t>(kernels.sites()[static_cast<std::size_t>(reach.array)].place);
      if (place >= fields.size() || roles[place] != Role::active) continue;
      const driver::Field& companion = is_dual ? *fields[place]->dual : *fields[place]->adjoint;
      driver::Field::Writes& writes = companion.writes();
      writes.are_seeds = true;
      if (writes.are_anywhere) continue;
      const std::vector<layout::Axis>& axes = companion.components()[0].placement.axes;
      driver::Box whole;
      whole.rank = axes.size();
      for (std::size_t k = 0; k < axes.size(); ++k) whole.sides[k] = {0, axes[k].extent};
      driver::Box box;
      if (!find_box(reach, survey.ranges, values, whole, box)) continue;
      writes.box ? writes.box->grow_to_hold(box) : void(writes.box = box);
    }
  }
}

}  // namespace

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15ULL;
  return hash ^ (hash >> 29U);
}

void prepare_for_derivatives(Binding& binding, std::shared_ptr<driver::Analyses>& shared) {
  if (!shared) shared = driver::Differentiable::new_analyses();
  binding.derivatives = std::make_shared<Derivatives>(binding, shared);
  binding.is_always_recorded =
      binding.derivatives->remembers_seeds || !binding.derivatives->written_gradients.empty();
}

RecordedCall::RecordedCall(std::shared_ptr<Specialization> specialization,
                           std::shared_ptr<Binding> binding, std::span<PyObject* const> leaves,
                           std::span<const std::pair<int, Bits>> captured,
                           std::vector<nb::object> arrays)
    : arrays(std::move(arrays)),
      specialization_(std::move(specialization)),
      binding_(std::move(binding)),
      scalars_(captured.begin(), captured.end()) {
  const CallPlan& plan = specialization_->plan;
  if (plan.values.empty()) return;
  std::array<std::byte, 1024> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  const auto slots =
      static_cast<std::size_t>(binding_->derivatives->kernels.kernel()->info().slot_count);
  Bits* const packed = std::pmr::polymorphic_allocator<Bits>(&memory).allocate(slots);
  scalars_.reserve(scalars_.size() + plan.values.size());
  for (const CallPlan::Value& value : plan.values) {
    PyObject* const given = leaves[value.argument];
    const auto count = static_cast<int>(value.layout.pack(given, packed) - packed);
    for (int k = 0; k < count; ++k) scalars_.emplace_back(value.slot + k, packed[k]);
    if (PyLong_CheckExact(given) || PyFloat_CheckExact(given)) continue;
    unusual_values.push_back({nb::borrow(given), value.slot, count});
  }
}

std::shared_ptr<driver::Differentiable> RecordedCall::differentiable() const {
  return {binding_, &binding_->derivatives->kernels};
}

void RecordedCall::note_launch(std::uint64_t hash_of_addresses) {
  Derivatives& derivatives = *binding_->derivatives;
  if (!seed_) seed_ = derivatives.kernels.kernel()->engine().next_seed();
  for (const driver::Field* gradient : derivatives.written_gradients) gradient->note_write();
  if (!derivatives.remembers_seeds) return;
  derivatives.remember({hash_of(scalars_), hash_of_addresses}, *seed_);
}

std::vector<Bits> RecordedCall::launch(Mode mode) {
  std::array<std::byte, kStackBytes> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  Derivatives& derivatives = *binding_->derivatives;
  const std::shared_ptr<driver::Kernel> original = derivatives.kernels.kernel();
  Arrays passed(specialization_->plan, *original, arrays, memory);
  const char* const kind = mode == Mode::forward ? "dual" : "grad";
  const driver::Roles roles =
      mode == Mode::plain ? driver::Roles{} : passed.roles_in(*original, kind);
  std::vector<autodiff::Note> warnings;
  const std::shared_ptr<driver::Kernel> kernel =
      mode == Mode::plain     ? original
      : mode == Mode::forward ? derivatives.kernels.forward_mode(roles)
                              : derivatives.kernels.reverse_mode(roles, warnings);
  for (const auto& [text, where] : warnings) {
    nb::module_::import_("warnings")
        .attr("warn_explicit")(text, nb::handle(PyExc_RuntimeWarning), where.file, where.line);
  }

  if (mode != Mode::reverse) {
    note_launch(passed.hash_of_addresses());
  } else if (!seed_ && derivatives.remembers_seeds) {
    seed_ = derivatives.seed_of({hash_of(scalars_), passed.hash_of_addresses()});
    if (!seed_ && driver::uses_seed(*kernel)) {
      throw Error(ErrorKind::runtime,
                  strf("the gradient of '{}' needs the random numbers of a call with the same "
                       "arguments, and none of its last {} had them; call it first, or use a "
                       "ti.ad.Tape",
                       original->info().name, Derivatives::kRememberedSeeds));
    }
  }

  PythonCaller<driver::Invocation> invocation(*kernel, memory);
  for (const auto& [slot, bits] : scalars_) invocation.set_scalar(slot, bits);
  passed.pass(*kernel, roles.of, kind, invocation);
  if (mode != Mode::plain) {
    note_writes(derivatives.kernels, *original, roles.of, mode == Mode::forward,
                invocation.scalars_from(0));
  }
  invocation.run(seed_.value_or(0));
  passed.write_back();

  std::vector<Bits> results(kernel->info().results.size());
  for (std::size_t k = 0; k < results.size(); ++k) results[k] = invocation.result(k);
  return results;
}

std::vector<Bits> RecordedCall::run() { return launch(Mode::plain); }
std::vector<Bits> RecordedCall::run_forward_mode() { return launch(Mode::forward); }
void RecordedCall::run_reverse_mode() { launch(Mode::reverse); }

}  // namespace ly::bindings
