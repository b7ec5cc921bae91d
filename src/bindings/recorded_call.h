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

/// A call of a kernel, to be made, differentiated or given to a tape. Its scalars, given or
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
  std::vector<Bits> run_forward_mode();

  /// A call that has not run takes the random numbers of the latest like it.
  void run_reverse_mode();

  /// A scalar, vector or struct argument that is no plain number, and so may carry a gradient.
  struct Value {
    nanobind::object given;
    int slot = 0;
    int scalars = 0;
  };
  std::vector<Value> unusual_values;
  /// After a tape has run it: the arrays through which its float results have gradients, or null.
  nanobind::object result_cells;

 private:
  friend class CallRecorder;

  enum class Mode : std::uint8_t { plain, forward, reverse };

  std::shared_ptr<driver::Differentiable> differentiable() const;
  /// Takes a seed, and notes what later gradients must know; see `Binding::is_always_recorded`.
  void note_launch(std::uint64_t hash_of_addresses);
  std::vector<Bits> launch(Mode mode);

  std::shared_ptr<Specialization> specialization_;
  std::shared_ptr<Binding> binding_;
  std::vector<std::pair<int, Bits>> scalars_;  ///< Each with its slot.
  std::optional<std::uint64_t> seed_;
};

/// Sets up a new binding's `derivatives` and `is_always_recorded`.
void prepare_for_derivatives(Binding& binding, std::shared_ptr<driver::Analyses>& shared);

/// Mixes a number into a hash.
std::uint64_t mix(std::uint64_t hash, std::uint64_t value);

}  // namespace ly::bindings
