#include "bindings/recorded_call.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>
#include <list>
#include <memory_resource>
#include <string>
#include <utility>

#include "bindings/array_argument.h"
#include "bindings/hooks.h"
#include "bindings/python_caller.h"
#include "driver/engine.h"
#include "support/error.h"

namespace nb = nanobind;

namespace ly::bindings {

using driver::Derivation;
using driver::Role;

/// The kernels that have been derived from one binding, and the seeds of its launches.
class Derivatives {
 public:
  struct Entry {
    Derivation derivation;
    std::vector<Role> roles;
    std::weak_ptr<driver::Kernel> kernel;
    std::vector<autodiff::Note> notes;
    bool uses_seed = false;
  };

  /// Hashes of the arguments of a launch.
  struct Identity {
    std::uint64_t scalars = 0;
    std::uint64_t addresses = 0;
  };

  static constexpr std::size_t kRememberedSeeds = 16384;

  explicit Derivatives(std::weak_ptr<driver::Program> program) : program_(std::move(program)) {}
  Derivatives(const Derivatives&) = delete;
  Derivatives& operator=(const Derivatives&) = delete;

  ~Derivatives() {
    const auto program = program_.lock();
    for (const Entry& entry : entries_) {
      if (program) program->drop(entry.kernel.lock());
    }
  }

  const Entry& find_or_derive(const driver::Kernel& kernel, Derivation derivation,
                              std::span<const Role> roles) {
    for (const Entry& entry : entries_) {
      if (entry.derivation == derivation && std::ranges::equal(entry.roles, roles)) return entry;
    }
    auto [draft, notes] = driver::derive(kernel, derivation, roles);
    for (std::size_t k = 0; derivation == Derivation::reverse && k < notes.size(); ++k) {
      const auto& [text, where] = notes[k];
      nb::module_::import_("warnings")
          .attr("warn_explicit")(text, nb::handle(PyExc_RuntimeWarning), where.file, where.line);
    }
    const auto made = program_.lock()->add_kernel(std::move(draft));
    entries_.push_back({derivation,
                        {roles.begin(), roles.end()},
                        made,
                        std::move(notes),
                        driver::uses_seed(*made.lock())});
    return entries_.back();
  }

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

 private:
  std::weak_ptr<driver::Program> program_;
  std::list<Entry> entries_;
  std::deque<std::pair<Identity, std::uint64_t>> seeds_;  // Latest first.
};

namespace {

constexpr std::size_t kStackBytes = 16384;

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15ULL;
  return hash ^ (hash >> 29U);
}

/// The parameters for one `add_array` of a kernel's draft.
auto members_of(const driver::Kernel& kernel, std::size_t argument) {
  return std::ranges::equal_range(kernel.signature().arrays, static_cast<int>(argument), {},
                                  &driver::ArrayParameter::argument);
}

bool is_written(const driver::Kernel& kernel, std::size_t argument) {
  return std::ranges::any_of(members_of(kernel, argument), &driver::ArrayParameter::is_written);
}

/// The arrays of one launch, and their companions.
class Arrays {
 public:
  Arrays(const CallPlan& plan, const driver::Kernel& original,
         const std::vector<nb::object>& sources, std::pmr::memory_resource& memory)
      : plan_(plan), reader_(memory), passed_(&memory), roles_(&memory) {
    passed_.reserve(2 * plan.arrays.size());
    for (const CallPlan::Array& step : plan.arrays) {
      const std::string& name = members_of(original, passed_.size()).front().name;
      PassedArray array = reader_.read(sources.at(step.argument).ptr(), name);
      passed_.push_back(step.is_gradient ? reader_.read_gradient(array, name) : std::move(array));
      require_fit(passed_.back(), members_of(original, passed_.size() - 1).front());
    }
  }

  std::span<const Role> find_roles(const char* kind, const SuppliedCompanions* supplied) {
    for (const CallPlan::Array& step : plan_.arrays) {
      const nb::handle source = passed_[roles_.size()].source;
      if (step.is_gradient || step.is_constant) {
        roles_.push_back(Role::constant);
      } else if (supplied != nullptr) {
        roles_.push_back(supplied->roles.at(step.argument));
      } else {
        const bool has = nb::cast<bool>(hook("has_companion")(source, kind));
        roles_.push_back(has ? Role::active : Role::constant);
      }
    }
    return roles_;
  }

  std::uint64_t hash_of_addresses() const {
    std::uint64_t hash = 0;
    for (const PassedArray& array : passed_) {
      hash = mix(hash, reinterpret_cast<std::uintptr_t>(array.data));
    }
    return hash;
  }

  void pass(const driver::Kernel& kernel, const char* kind, const SuppliedCompanions* supplied,
            driver::Invocation& invocation) {
    const std::size_t count = plan_.arrays.size();
    for (std::size_t k = 0; k < count; ++k) pass(passed_[k], plan_.arrays[k], invocation);
    for (std::size_t k = 0; parameter_ < kernel.signature().arrays.size(); ++k) {
      if (roles_[k] == Role::constant) continue;
      const CallPlan::Array& step = plan_.arrays[k];
      const std::string& name = kernel.signature().arrays[parameter_].name;
      nb::object companion =
          supplied != nullptr ? supplied->supply(step.argument, is_written(kernel, passed_.size()))
                              : hook("companion_of")(nb::handle(passed_[k].source), kind, name);
      pass(passed_.emplace_back(reader_.read_companion(passed_[k], std::move(companion), name)),
           step, invocation);
    }
    for (std::size_t k = 0; k < passed_.size(); ++k) {
      if (is_written(kernel, k)) ArrayReader::note_write(passed_[k]);
    }
  }

  void write_back() const { reader_.write_back(); }

 private:
  /// A tensor's type or rank can be changed in place after the call has been recorded.
  static void require_fit(const PassedArray& array, const driver::ArrayParameter& parameter) {
    const auto rank = static_cast<std::size_t>(parameter.rank);
    if (array.struct_dtype != nullptr ||
        (array.element == parameter.element && array.shape.size() >= rank &&
         std::ranges::equal(array.shape.subspan(rank), parameter.element_shape))) {
      return;
    }
    throw Error(ErrorKind::value,
                strf("the array for '{}' has changed its type or its axes since the kernel's call",
                     parameter.name));
  }

  void pass(driver::ArrayArgument argument, const CallPlan::Array& step,
            driver::Invocation& invocation) {
    std::byte* const data = argument.data;
    for (const std::int64_t offset : step.member_offsets) {
      argument.data = data + offset;
      invocation.set_array(parameter_++, argument);
    }
  }

  const CallPlan& plan_;
  ArrayReader reader_;
  std::pmr::vector<PassedArray> passed_;  // As the kernel's draft has them.
  std::pmr::vector<Role> roles_;
  std::size_t parameter_ = 0;
};

std::shared_ptr<driver::Kernel> living(const std::weak_ptr<driver::Kernel>& kernel) {
  if (auto locked = kernel.lock()) return locked;
  throw Error(ErrorKind::runtime,
              "a recorded kernel cannot run, because ti.init(), ti.reset() or the destroy() of a "
              "tree has come since its call");
}

}  // namespace

void prepare_for_derivatives(Binding& binding) {
  binding.derivatives = std::make_shared<Derivatives>(binding.program);
  binding.remembers_seeds = driver::may_replay_random_numbers(*binding.kernel.lock());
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
  std::vector<Bits> packed(static_cast<std::size_t>(original()->info().slot_count));
  scalars_.reserve(scalars_.size() + plan.values.size());
  for (const CallPlan::Value& value : plan.values) {
    const Bits* const end = value.layout.pack(leaves[value.argument], packed.data());
    for (int k = 0; packed.data() + k != end; ++k) scalars_.emplace_back(value.slot + k, packed[k]);
  }
}

std::shared_ptr<driver::Kernel> RecordedCall::original() const { return living(binding_->kernel); }

std::vector<Bits> RecordedCall::launch(std::optional<Derivation> derivation,
                                       const SuppliedCompanions* supplied) {
  std::array<std::byte, kStackBytes> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  std::shared_ptr<driver::Kernel> kernel = original();
  Derivatives& derivatives = *binding_->derivatives;
  Arrays passed(specialization_->plan, *kernel, arrays, memory);
  const char* const kind = derivation == Derivation::forward ? "dual" : "grad";
  const Derivatives::Entry* derived =
      derivation
          ? &derivatives.find_or_derive(*kernel, *derivation, passed.find_roles(kind, supplied))
          : nullptr;

  if (!seed_) {
    Derivatives::Identity identity;
    if (binding_->remembers_seeds) {
      for (const auto& [slot, bits] : scalars_) identity.scalars = mix(identity.scalars + 1, bits);
      identity.addresses = passed.hash_of_addresses();
    }
    if (derivation != Derivation::reverse) {
      seed_ = kernel->engine().next_seed();
      if (binding_->remembers_seeds) derivatives.remember(identity, *seed_);
    } else if (seed_ = derived->uses_seed ? derivatives.seed_of(identity) : 0; !seed_) {
      throw Error(ErrorKind::runtime,
                  strf("the gradient of '{}' needs the random numbers of a call with the same "
                       "arguments, and none of its last {} had them; call it first, or use a "
                       "ti.ad.Tape",
                       kernel->info().name, Derivatives::kRememberedSeeds));
    }
  }

  if (derived != nullptr) kernel = living(derived->kernel);
  PythonCaller<driver::Invocation> invocation(*kernel, memory);
  for (const auto& [slot, bits] : scalars_) invocation.set_scalar(slot, bits);
  passed.pass(*kernel, kind, supplied, invocation);
  invocation.run(seed_);
  passed.write_back();

  std::vector<Bits> results(kernel->info().results.size());
  for (std::size_t k = 0; k < results.size(); ++k) results[k] = invocation.result(k);
  if (derivation == Derivation::run_with_checksums) {
    checksums_.assign(results.end() - std::ssize(derived->notes), results.end());
  } else if (derivation == Derivation::checksums && derived->notes.size() == checksums_.size()) {
    const auto differs =
        std::mismatch(checksums_.begin(), checksums_.end(), results.end() - std::ssize(checksums_));
    if (differs.first != checksums_.end()) {
      const auto& [text, where] =
          derived->notes[static_cast<std::size_t>(differs.first - checksums_.begin())];
      throw Error(ErrorKind::assertion, text, where);
    }
  }
  return results;
}

std::vector<Bits> RecordedCall::run() { return launch(std::nullopt, nullptr); }

std::vector<Bits> RecordedCall::run_with_checksums() {
  return launch(Derivation::run_with_checksums, nullptr);
}

std::vector<Bits> RecordedCall::run_forward_mode() { return launch(Derivation::forward, nullptr); }

void RecordedCall::run_reverse_mode(const SuppliedCompanions* supplied) {
  if (!checksums_.empty()) launch(Derivation::checksums, supplied);
  launch(Derivation::reverse, supplied);
}

bool RecordedCall::reads(std::size_t array) const {
  const auto& steps = specialization_->plan.arrays;
  const auto step = std::ranges::find(steps, array, &CallPlan::Array::argument);
  return driver::reads_argument(*original(), static_cast<int>(step - steps.begin()));
}

bool RecordedCall::writes(std::size_t array) const {
  const auto& steps = specialization_->plan.arrays;
  const auto step = std::ranges::find(steps, array, &CallPlan::Array::argument);
  return is_written(*original(), static_cast<std::size_t>(step - steps.begin()));
}

}  // namespace ly::bindings
