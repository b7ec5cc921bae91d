#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "bindings/specializations.h"
#include "driver/derivative.h"

namespace ly::bindings {

/// Stands in for the `.grad` of a call's arrays, as PyTorch's autograd must.
struct SuppliedCompanions {
  std::vector<driver::Role> roles;  ///< One for each of the call's arrays.
  nanobind::object supply;          ///< `(position, will be written)` to an array.
};

/// A call of a kernel that can be made again, or differentiated. Its scalars, given or
/// captured, are copies, and its arrays and fields are references. Whatever is launched for it gets
/// the same random numbers.
class RecordedCall {
 public:
  /// `leaves` are the call's arguments, with argpacks flattened.
  RecordedCall(std::shared_ptr<Specialization> specialization, std::shared_ptr<Binding> binding,
               std::span<PyObject* const> leaves, std::span<const std::pair<int, Bits>> captured,
               std::vector<nanobind::object> arrays);

  std::vector<nanobind::object> arrays;

  /// Sets a further scalar, or the random numbers, before it first runs.
  void add_scalar(int slot, Bits value) { scalars_.emplace_back(slot, value); }
  void set_seed(std::uint64_t seed) { seed_ = seed; }
  std::span<const std::pair<int, Bits>> scalars() const { return scalars_; }

  /// Each of these gives the kernel's results.
  std::vector<Bits> run();
  std::vector<Bits> run_with_checksums();
  std::vector<Bits> run_forward_mode();

  /// Throws if the call ran with checksums, and memory no longer holds what it read. A call that
  /// has not run takes the random numbers of the latest like it.
  void run_reverse_mode(const SuppliedCompanions* supplied = nullptr);

  bool reads(std::size_t array) const;
  bool writes(std::size_t array) const;

 private:
  std::shared_ptr<driver::Kernel> original() const;
  std::vector<Bits> launch(std::optional<driver::Derivation> derivation,
                           const SuppliedCompanions* supplied);

  std::shared_ptr<Specialization> specialization_;
  std::shared_ptr<Binding> binding_;
  std::vector<std::pair<int, Bits>> scalars_;  ///< Each with its slot.
  std::optional<std::uint64_t> seed_;
  std::vector<Bits> checksums_;
};

/// Sets up a new binding's `derivatives` and `remembers_seeds`.
void prepare_for_derivatives(Binding& binding);

}  // namespace ly::bindings
