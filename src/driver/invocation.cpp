#include "driver/invocation.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "debug/shadows.h"
#include "driver/built_in_kernels.h"
#include "driver/engine.h"
#include "driver/field.h"
#include "driver/footprint.h"
#include "driver/realignment.h"
#include "driver/recorded_launch.h"
#include "driver/waiter.h"
#include "runtime/banded_run.h"
#include "runtime/buffer.h"
#include "runtime/first_tier.h"
#include "runtime/launch_queue.h"
#include "support/error.h"

namespace ly::driver {
namespace {

/// Room for the slots that the compiler adds, so that they seldom move the others.
constexpr std::size_t kSpareSlots = 8;

/// Stands in for an empty array, whose own address may be anything.
std::byte* nowhere() {
  alignas(64) static std::array<std::byte, 256> bytes;
  return bytes.data() + bytes.size() / 2;
}

[[noreturn]] void refuse(const ArrayParameter& parameter, const char* pattern) {
  throw Error(ErrorKind::value, strf(pattern, parameter.name, byte_size(parameter.element)));
}

}  // namespace

Invocation::Invocation(Kernel& kernel, std::pmr::memory_resource& memory)
    : kernel_(kernel),
      memory_(memory),
      slots_(static_cast<std::size_t>(kernel.info().slot_count) + kSpareSlots, &memory) {
  const Signature& signature = kernel.signature();
  reaches_.reserve(signature.buffers.size() + signature.arrays.size());
  const bool is_sparse = !kernel.frontend().levels.empty();  // Even its loops write, to lists.
  for (const BoundBuffer& bound : signature.buffers) {
    const std::byte* data = bound.buffer->data();
    set_scalar(bound.slot, std::bit_cast<Bits>(data));
    reaches_.push_back({data, data + bound.buffer->bytes(), bound.is_written || is_sparse});
  }
}

void Invocation::set_array(std::size_t parameter, const ArrayArgument& argument) {
  const ArrayParameter& to = kernel_.signature().arrays[parameter];
  const int shift = std::countr_zero(static_cast<unsigned>(byte_size(to.element)));
  auto low_bits = std::bit_cast<std::int64_t>(argument.data);
  bool is_empty = false;
  std::int64_t packed = byte_size(to.element);
  std::int64_t lowest = 0;
  std::int64_t end = packed;
  for (int axis = to.axes() - 1; axis >= 0; --axis) {
    const auto k = static_cast<std::size_t>(axis);
    const std::int64_t extent = axis < to.rank
                                    ? argument.shape[k]
                                    : to.element_shape[static_cast<std::size_t>(axis - to.rank)];
    std::int64_t stride = k < argument.strides.size() ? argument.strides[k] : packed;
    if (extent <= 1) stride = 0;  // It is never used, and so may be anything.
    if (axis < to.rank) set_scalar(to.extent_slot(axis), static_cast<Bits>(extent));
    set_scalar(to.stride_slot(axis), static_cast<Bits>(stride >> shift));
    (stride < 0 ? lowest : end) += (extent - 1) * stride;
    packed *= extent;
    low_bits |= stride;
    is_empty |= extent == 0;
  }
  set_scalar(to.slot, std::bit_cast<Bits>(is_empty ? nowhere() : argument.data));
  if (argument.cuda_device >= 0) {
    note_device_array(to, argument);
  } else if (!argument.is_ndarray) {
    host_arrays_ |= std::uint64_t{1} << std::min<std::size_t>(parameter, 63);
  }
  if (to.is_accessed && !is_empty && claim_ == nullptr) {
    const auto* data = std::bit_cast<const std::byte*>(slots_[static_cast<std::size_t>(to.slot)]);
    reaches_.push_back({data + lowest, data + end, to.is_written});
  }

  if (!is_empty && (low_bits & (byte_size(to.element) - 1)) != 0) [[unlikely]] {
    note_unaligned(parameter, argument);
  }
  if (to.is_written && argument.is_read_only) {
    refuse(to, "the kernel writes to '{}', but the array is read-only; pass a writable copy");
  }
}

bool Invocation::can_be_repeated() const {
  return kernel_.engine().accelerator() == nullptr && kernel_.engine().recorder() == nullptr &&
         kernel_.debugging() == nullptr;
}

PlacedArrays Invocation::placed_arrays() const {
  return {{slots_.begin(), slots_.begin() + kernel_.info().slot_count},
          {reaches_.begin(), reaches_.end()},
          running_};
}

void Invocation::set_arrays(const PlacedArrays& placed) {
  std::ranges::copy(placed.slots, slots_.begin());
  placed_ = &placed;
}

void Invocation::note_unaligned(std::size_t parameter, const ArrayArgument& argument) {
  if (argument.cuda_device >= 0) {
    refuse(kernel_.signature().arrays[parameter],
           "the array for '{}' is unaligned: on a device, its address and strides must be "
           "multiples of {} bytes; pass a copy");
  }
  unaligned_[parameter].assign(argument.strides.begin(), argument.strides.end());
}

void Invocation::run_realigned(std::optional<std::uint64_t> seed) {
  const std::vector<ArrayParameter>& parameters = kernel_.signature().arrays;
  std::vector<runtime::View> arrays;
  for (const ArrayParameter& parameter : parameters) {
    const std::vector<std::int64_t>& given = unaligned_[arrays.size()];
    runtime::View& view = arrays.emplace_back(view_of(Footprint(parameter, slots_.data())));
    for (std::size_t k = 0; k < given.size(); ++k) {
      if (view.shape[k] > 1) view.strides[k] = given[k];
    }
  }
  unaligned_.clear();
  const Realignment aligned(parameters, std::move(arrays), kernel_.engine().executor(), *this);
  for (const auto& [parameter, copy] : aligned.copies()) {
    set_array(parameter, {.data = copy.data, .shape = copy.shape, .strides = copy.strides});
  }
  try {
    run_claimed(seed);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::assertion) aligned.copy_back();  // What was written stays so.
    throw;
  }
  aligned.copy_back();
}

const Kernel::Variant& Invocation::variant(const VariantKey& key, Fallbacks fallbacks) {
  if (const Kernel::Variant* known = kernel_.find(key, fallbacks)) return *known;
  Waiter waiter(*this, kernel_.engine().options().hooks);
  return kernel_.compile(key, fallbacks, waiter);
}

void Invocation::compile_ahead() {
  if (kernel_.engine().accelerator() != nullptr) {
    variant(choose_grid_variant(), {});
    return;
  }
  const VariantKey key = choose_variant(kernel_.signature(), slots_.data(), memory_);
  if (runtime::FirstTier* first = variant(key, {}).executable->kernel().first_tier) {
    first->request_all();
  }
}

const runtime::CompiledKernel& Invocation::variant_with(Fallbacks fallbacks) {
  return executable_with(fallbacks).kernel();
}

runtime::Executable* Invocation::banded_variant() {
  return running_->key.counts_work ? nullptr : &executable_with({.is_banded = true});
}

runtime::Executable& Invocation::executable_with(Fallbacks fallbacks) {
  const auto find = [&](const VariantKey& wanted) -> const Kernel::Variant& {
    return variant(wanted, fallbacks);
  };
  const VariantKey& key = running_->key;
  return *(recorded_ == nullptr ? find(key) : recorded_->turn_to(key, find)).executable;
}

runtime::LaunchWatcher* Invocation::watcher() noexcept {
  return recorded_ == nullptr ? nullptr : &recorded_->samples();
}

const Kernel::Variant& Invocation::variant_to_launch(const VariantKey& key) {
  const auto find = [&](const VariantKey& wanted) -> const Kernel::Variant& {
    return variant(wanted, {});
  };
  return recorded_ == nullptr ? find(key) : recorded_->begin(key, slots_, find);
}

const Kernel::Variant& Invocation::variant_for_arrays() {
  if (placed_ != nullptr && recorded_ == nullptr) return *placed_->variant;
  return variant_to_launch(choose_variant(kernel_.signature(), slots_.data(), memory_));
}

void Invocation::run_recorded(std::optional<std::uint64_t> seed) {
  RecordedLaunch launch(kernel_.engine().recorder(), kernel_);
  const auto forget = [](Invocation* self) { self->recorded_ = nullptr; };
  const std::unique_ptr<Invocation, decltype(forget)> recording(this, forget);
  recorded_ = &launch;
  try {
    run_claimed(seed);
  } catch (...) {
    launch.end_early();
    throw;
  }
  launch.end(scratch_, host_arrays_);
}

bool Invocation::try_to_defer(std::span<const Field* const> fields) {
  constexpr double kLeastCachesFilled = 0.5;
  Engine& engine = kernel_.engine();
  if (engine.recorder() != nullptr || !unaligned_.empty()) return false;
  if (kernel_.debugging() != nullptr) return false;  // It stops, or raises, within its own call.
  if (engine.accelerator() != nullptr) return try_to_chain(fields);
  running_ = &variant_for_arrays();
  const runtime::Executable& plain = *running_->executable;
  if (!plain.may_be_deferred()) return false;
  // A small launch joins the queue only so as not to break a chain.
  if (!runtime::has_deferred_launches() &&
      plain.caches_filled({0, std::ssize(plain.info().tasks)}) < kLeastCachesFilled) {
    return false;
  }
  runtime::DeferredLaunch launch{.plain = running_->executable,
                                 .banded = variant(running_->key, {.is_banded = true}).executable};
  // Only now, since compiling lets other threads run.
  const Signature& signature = kernel_.signature();
  const auto is_ours_alone = [](const auto& field) {
    return field->has_memory() && field->whole()->host_arrays == 0;
  };
  if (!std::ranges::all_of(fields, is_ours_alone) ||
      !std::ranges::all_of(signature.fields, is_ours_alone) ||
      !runtime::BandedRun::is_compiled(plain, *launch.banded)) {
    return false;
  }
  for (const BoundBuffer& bound : signature.buffers) launch.buffers.push_back(bound.buffer);
  for (const Field* field : fields) launch.buffers.push_back(field->components()[0].buffer);
  launch.slots.assign(slots_.begin(), slots_.end());
  launch.slots.resize(static_cast<std::size_t>(plain.info().slot_count));
  launch.slots[kSeedSlot] = seed_.emplace(engine.next_seed());
  return runtime::defer({kernel_.shared_engine(), &engine.executor()}, std::move(launch),
                        reaches());
}

std::span<const runtime::Reach> Invocation::reaches() const {
  if (placed_ != nullptr) return placed_->reaches;
  return reaches_;
}

void Invocation::run(std::optional<std::uint64_t> seed) {
  const bool may_pause = kernel_.engine().accelerator() == nullptr;
  runtime::Claim claim(reaches(), may_pause && !kernel_.frontend().levels.empty());
  const auto forget = [](Invocation* self) { self->claim_ = nullptr; };
  const std::unique_ptr<Invocation, decltype(forget)> running(this, forget);
  claim_ = &claim;
  run_claimed(seed ? seed : seed_);
}

void Invocation::run_claimed(std::optional<std::uint64_t> seed) {
  if (!unaligned_.empty()) [[unlikely]]
    return run_realigned(seed);
  if (kernel_.debugging() != nullptr && is_interpreted()) return run_interpreted(seed);
  if (kernel_.engine().recorder() != nullptr && recorded_ == nullptr) return run_recorded(seed);
  if (kernel_.engine().accelerator() != nullptr) return run_on_grid(seed);
  if (running_ == nullptr) running_ = &variant_for_arrays();
  runtime::Executable& executable = *running_->executable;
  const KernelInfo& info = executable.info();
  Engine& engine = kernel_.engine();

  if (std::ssize(slots_) < info.slot_count)
    slots_.resize(static_cast<std::size_t>(info.slot_count));
  if (info.scratch_bytes != 0) {
    scratch_ =
        static_cast<std::byte*>(memory_.allocate(static_cast<std::size_t>(info.scratch_bytes)));
  }
  set_scalar(kScratchSlot, std::bit_cast<Bits>(scratch_));
  set_scalar(kSeedSlot, seed ? *seed : engine.next_seed());
  try {
    const auto launch = [&] { engine.executor().launch(executable, slots_.data(), *this); };
    running_->shadows ? running_->shadows->watch(slots_, launch) : launch();
  } catch (...) {
    claim_->end_sparse_work();
    clean_up_after(kernel_, was_cut_short_);
    throw;
  }
}

Bits Invocation::result(std::size_t number) const {
  Bits bits = 0;
  std::memcpy(&bits, scratch_ + number * sizeof(Bits),
              static_cast<std::size_t>(byte_size(kernel_.info().results[number])));
  return bits;
}

}  // namespace ly::driver
