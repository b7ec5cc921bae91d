#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "driver/kernel.h"
#include "runtime/caller.h"
#include "runtime/claim.h"

namespace ly::runtime {
struct SlotMemory;
struct View;
}  // namespace ly::runtime

namespace ly::driver {

class RecordedLaunch;

/// The memory of an array argument, whose type has been checked against its parameter.
struct ArrayArgument {
  std::byte* data = nullptr;
  std::span<const std::int64_t> shape;
  /// In bytes. Those of an element's axes may be left off when its components are packed.
  std::span<const std::int64_t> strides;
  bool is_read_only = false;
  int cuda_device = -1;     ///< Whose memory it is in, or -1 for the host's.
  bool is_ndarray = false;  ///< One of our own, which lives wherever kernels run.
};

/// What a launch has worked out from its arrays.
struct PlacedArrays {
  std::vector<std::uint64_t> slots;
  std::vector<runtime::Reach> reaches;
  const Kernel::Variant* variant = nullptr;
};

/// One call of a kernel: set each argument, run it, and read the results. It takes all of its
/// memory from the resource that it is given. A subclass says what a host does for a launch.
class Invocation : public runtime::Caller {
 public:
  Invocation(Kernel& kernel, std::pmr::memory_resource& memory);

  void set_scalar(int slot, Bits value) { slots_[static_cast<std::size_t>(slot)] = value; }
  /// For filling the slots from `slot` on, as `set_scalar` would.
  Bits* scalars_from(int slot) { return slots_.data() + slot; }
  /// `parameter` counts through `Signature::arrays`.
  void set_array(std::size_t parameter, const ArrayArgument& argument);
  /// Not on a GPU, whose launch rewrites the slots, nor while a profile chooses the variant.
  bool can_be_repeated() const;
  /// After such a `run`, on nothing but our own ndarrays.
  PlacedArrays placed_arrays() const;
  /// Sets all arrays as another launch of this kernel had them. It comes before any scalar.
  void set_arrays(const PlacedArrays& placed);
  /// Compiles the variant that the arrays call for, if need be, and launches it once other threads
  /// have finished with its memory. With a `seed`, it draws the random numbers of an earlier
  /// launch.
  void run(std::optional<std::uint64_t> seed = std::nullopt);
  /// In place of `run`, if it returns true: queues the launch until something could observe it. All
  /// arrays must lie in `fields`, apart from those of the signature.
  bool try_to_defer(std::span<const Field* const> fields);
  /// In place of `run`: has the compiler start on that variant's machine code. Scalars need not be
  /// set.
  void compile_ahead();
  Bits result(std::size_t number) const;

 protected:
  ~Invocation() = default;

 private:
  const runtime::CompiledKernel& variant_with(Fallbacks fallbacks) final;
  runtime::Executable* banded_variant() final;
  runtime::LaunchWatcher* watcher() noexcept final;
  void note_cut_short() noexcept final { was_cut_short_ = true; }
  runtime::Executable& executable_with(Fallbacks fallbacks);
  std::span<const runtime::Reach> reaches() const;
  const Kernel::Variant& variant(const VariantKey& key, Fallbacks fallbacks);
  /// The variant for `key`, unless a recording prefers its twin.
  const Kernel::Variant& variant_to_launch(const VariantKey& key);
  const Kernel::Variant& variant_for_arrays();
  void note_unaligned(std::size_t parameter, const ArrayArgument& argument);
  void run_claimed(std::optional<std::uint64_t> seed);
  void run_realigned(std::optional<std::uint64_t> seed);
  void run_recorded(std::optional<std::uint64_t> seed);
  // interpreted_invocation.cpp
  bool is_interpreted() const;
  void run_interpreted(std::optional<std::uint64_t> seed);
  // grid_invocation.cpp
  void note_device_array(const ArrayParameter& parameter, const ArrayArgument& argument);
  VariantKey choose_grid_variant();
  /// `scattered` keeps the views that the result points to.
  std::pmr::vector<runtime::SlotMemory> memory_of_slots(std::pmr::list<runtime::View>& scattered);
  void set_grid_seed(std::optional<std::uint64_t> seed);
  bool try_to_chain(std::span<const Field* const> fields);
  void launch_on_grid(std::optional<std::uint64_t> seed);
  void run_on_grid(std::optional<std::uint64_t> seed);

  Kernel& kernel_;
  std::pmr::memory_resource& memory_;
  std::pmr::vector<std::uint64_t> slots_;
  std::pmr::vector<int> device_slots_{&memory_};  ///< Those that hold a device's own address.
  std::pmr::vector<runtime::Reach> reaches_{&memory_};
  /// The strides in bytes of each unaligned array, which its slots cannot hold, by parameter.
  std::map<std::size_t, std::vector<std::int64_t>> unaligned_;
  const PlacedArrays* placed_ = nullptr;
  const Kernel::Variant* running_ = nullptr;
  const std::byte* scratch_ = nullptr;
  runtime::Claim* claim_ = nullptr;  ///< While it runs.
  RecordedLaunch* recorded_ = nullptr;
  std::uint64_t host_arrays_ = 0;      ///< As `RecordedLaunch::end` takes them.
  std::optional<std::uint64_t> seed_;  ///< Drawn by an attempt to defer it.
  bool was_cut_short_ = false;
};

}  // namespace ly::driver
