#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "driver/tape/tape.h"

namespace ly::driver {

/// A call of a kernel, as a function of its arrays, for another library's autograd. A gradient runs
/// the kernel again where it needs to, so it takes only what the arrays held before the call.
class ArrayFunction {
 public:
  using Scalars = std::vector<std::pair<int, Bits>>;

  /// Where the gradient of an array is, if it has one; see `TapeArray`.
  struct Gradient {
    std::function<KeptArray(bool)> array;
    bool is_only_a_seed = false;
  };

  /// `constant` has an entry for each array. Fields that it only reads get their own gradients, if
  /// it `feeds_fields`.
  ArrayFunction(std::shared_ptr<Differentiable> kernel, Scalars scalars, std::vector<bool> constant,
                bool feeds_fields);

  const std::vector<ArrayParameter>& parameters() const { return parameters_; }
  bool reads(std::size_t array) const;
  bool draws_random_numbers() const;
  /// Equal for two that are the same function, as long as both live.
  std::vector<std::uint64_t> identity() const;

  /// The first run that `has_gradient` notes what the fields hold. Later ones and gradients start
  /// from that, and leave the fields as they find them.
  void run(std::span<const KeptArray> arrays, bool has_gradient, runtime::Caller& caller);
  /// May overwrite the arrays that the kernel writes to.
  void pull_back(std::span<const KeptArray> arrays, std::span<const Gradient> gradients,
                 runtime::Caller& caller);
  /// Its forward mode, which also takes a tangent for each array that is `varied`.
  ArrayFunction tangent(const std::vector<bool>& varied) const;

 private:
  /// What the first run found.
  struct Past {
    std::unique_ptr<Tape> tape;
    /// Fields that still held what another function had computed.
    std::vector<std::shared_ptr<const Field>> inherited;
  };

  TapeCall call_on(Tape& tape, std::span<const KeptArray> arrays, runtime::Caller& caller) const;
  std::vector<std::shared_ptr<const Field>> fields_in(
      const std::vector<autodiff::Reach>& reaches) const;
  void run_first(std::span<const KeptArray> arrays, runtime::Caller& caller);
  /// Calls `work` on a tape, with the fields as the first run found them.
  void run_again(Tape::Options options, runtime::Caller& caller,
                 const std::function<void(Tape&)>& work) const;

  std::shared_ptr<Differentiable> kernel_;
  Scalars scalars_;
  std::vector<ArrayParameter> parameters_;
  std::vector<bool> constant_;
  bool feeds_fields_;
  std::uint64_t seed_;
  int order_ = 0;
  std::vector<const Field*> tangent_fields_;  // The kernel keeps them alive.
  std::shared_ptr<Past> past_ = std::make_shared<Past>();
};

}  // namespace ly::driver
