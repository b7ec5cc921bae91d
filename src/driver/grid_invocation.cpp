// The part of a call that only a GPU has: telling the runtime where each slot's memory is.

#include <algorithm>
#include <bit>
#include <list>

#include "driver/built_in_kernels.h"
#include "driver/engine.h"
#include "driver/field.h"
#include "driver/footprint.h"
#include "driver/invocation.h"
#include "driver/pointwise_chain.h"
#include "runtime/buffer.h"
#include "runtime/grid_executable.h"
#include "runtime/mirror.h"
#include "support/error.h"

namespace ly::driver {
namespace {

constexpr std::int64_t kWideAlignment = 16;
constexpr std::int64_t kLargestWastedSpan = std::int64_t{64} << 10U;

std::int64_t packed_bytes(const Footprint& array) {
  std::int64_t bytes = byte_size(array.parameter().element);
  for (int axis = 0; axis < array.axes(); ++axis) bytes *= array.extent(axis);
  return bytes;
}

bool has_gaps(const Footprint& array) {
  return !array.is_empty() &&
         (packed_bytes(array) != array.end() - array.begin() || array.may_overlap_itself());
}

/// As a column of a large matrix is, whose span is not worth sending.
bool is_mostly_gaps(const Footprint& array) {
  const std::int64_t span = array.end() - array.begin();
  return span > kLargestWastedSpan && span / 4 > packed_bytes(array) && !array.may_overlap_itself();
}

bool is_mirrored(const Footprint& array, runtime::Accelerator& accelerator) {
  runtime::Accelerator::Turn turn(accelerator);
  return runtime::Mirror::holding(turn, std::bit_cast<std::byte*>(array.address())) != nullptr;
}

/// Whether its address, and each stride that its variant leaves open, suit the widest access.
bool is_aligned(const Footprint& array, const ArrayForm& form) {
  const std::int64_t unit = byte_size(array.parameter().element);
  for (int axis = 0; axis < array.axes() - form.packed_axes; ++axis) {
    if (axis != form.unit_axis && array.stride(axis) * unit % kWideAlignment != 0) return false;
  }
  return array.address() % kWideAlignment == 0;
}

struct PackedCopy {
  explicit PackedCopy(const Footprint& array)
      : original(view_of(array)),
        memory(packed_bytes(array)),
        packed(runtime::packed_view(memory.data(), original.element, original.shape)),
        is_written(array.parameter().is_written) {}

  runtime::View original;
  runtime::Buffer memory;
  runtime::View packed;
  bool is_written;
};

}  // namespace

void Invocation::note_device_array(const ArrayParameter& parameter, const ArrayArgument& argument) {
  const Engine& engine = kernel_.engine();
  runtime::Accelerator* accelerator = engine.accelerator();
  if (engine.options().backend != Backend::cuda ||
      accelerator->description().ordinal != argument.cuda_device) {
    throw Error(ErrorKind::value,
                strf("the array for '{}' is in the memory of CUDA device {}, and the kernel runs "
                     "on {}; move it there or to the CPU first",
                     parameter.name, argument.cuda_device,
                     accelerator != nullptr ? accelerator->description().name : "the CPU"));
  }
  // A view of one of our own buffers goes by its host address, so that overlaps are seen.
  if (std::byte* host = runtime::Mirror::host_address_of(*accelerator, argument.data)) {
    set_scalar(parameter.slot, std::bit_cast<Bits>(host));
  } else {
    device_slots_.push_back(parameter.slot);
  }
}

void Invocation::run_on_grid(std::optional<std::uint64_t> seed) {
  const std::vector<ArrayParameter>& arrays = kernel_.signature().arrays;
  runtime::Executor& executor = kernel_.engine().executor();
  std::list<PackedCopy> copies;
  for (const ArrayParameter& parameter : arrays) {
    const Footprint array(parameter, slots_.data());
    const auto meets = [&](const ArrayParameter& other) {
      return &other != &parameter && array.meets(Footprint(other, slots_.data()));
    };
    if (!is_mostly_gaps(array) || std::ranges::count(device_slots_, parameter.slot) != 0 ||
        std::ranges::any_of(arrays, meets) || is_mirrored(array, *kernel_.engine().accelerator())) {
      continue;
    }
    const PackedCopy& copy = copies.emplace_back(array);
    runtime::copy(copy.packed, copy.original, executor, *this);
    set_scalar(parameter.slot, std::bit_cast<Bits>(copy.packed.data));
    for (int axis = 0; axis < parameter.axes(); ++axis) {
      const std::int64_t stride = copy.packed.strides[static_cast<std::size_t>(axis)];
      set_scalar(
          parameter.stride_slot(axis),
          array.extent(axis) > 1 ? static_cast<Bits>(stride / byte_size(parameter.element)) : 0);
    }
  }
  const auto copy_back = [&] {
    for (const PackedCopy& copy : copies) {
      if (copy.is_written) runtime::copy(copy.original, copy.packed, executor, *this);
    }
  };
  try {
    launch_on_grid(seed);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::assertion) throw;
    copy_back();  // What was written before the failure stays written.
    clean_up_after(kernel_, /*was_cut_short=*/false);
    throw;
  }
  copy_back();
}

VariantKey Invocation::choose_grid_variant() {
  const Signature& signature = kernel_.signature();
  VariantKey key = choose_variant(signature, slots_.data(), memory_);
  if (!kernel_.engine().accelerator()->description().target.has_wide_accesses) return key;
  for (std::size_t k = 0; k < signature.arrays.size(); ++k) {
    key.arrays[k].aligned =
        signature.arrays[k].is_accessed &&
        is_aligned(Footprint(signature.arrays[k], slots_.data()), key.arrays[k]);
  }
  return key;
}

std::pmr::vector<runtime::SlotMemory> Invocation::memory_of_slots(
    std::pmr::list<runtime::View>& scattered) {
  const Signature& signature = kernel_.signature();
  std::pmr::vector<runtime::SlotMemory> memory(&memory_);
  memory.reserve(signature.buffers.size() + signature.arrays.size());
  for (const BoundBuffer& bound : signature.buffers) {
    memory.push_back({.slot = bound.slot, .mirror = bound.buffer->mirror()});
  }
  for (const ArrayParameter& parameter : signature.arrays) {
    const Footprint array(parameter, slots_.data());
    const bool is_on_device = std::ranges::count(device_slots_, parameter.slot) != 0;
    const bool is_scattered = parameter.is_written && !is_on_device && has_gaps(array);
    memory.push_back(
        {.slot = parameter.slot,
         .begin = std::bit_cast<std::byte*>(array.begin()),
         .end = std::bit_cast<std::byte*>(array.end()),
         .is_on_device = is_on_device && !array.is_empty(),
         .scattered = is_scattered ? &scattered.emplace_back(view_of(array)) : nullptr});
  }
  std::ranges::sort(memory, {}, &runtime::SlotMemory::slot);
  return memory;
}

// A slot that never changes spares a graph its updates.
void Invocation::set_grid_seed(std::optional<std::uint64_t> seed) {
  seed_ = seed ? *seed : kernel_.engine().next_seed();
  set_scalar(kSeedSlot, kernel_.uses_seed() ? *seed_ : 0);
}

bool Invocation::try_to_chain(std::span<const Field* const> fields) {
  Engine& engine = kernel_.engine();
  if (engine.executor().profiler() != nullptr || engine.options().fails_at_once) return false;
  const Signature& signature = kernel_.signature();
  const VariantKey key = choose_grid_variant();
  PointwiseChain::Launch launch{.executable = variant(key, {}).on_grid};
  const auto source = [&] {
    ir::Kernel narrowed = kernel_.frontend();
    specialize(narrowed, signature, key);
    return narrowed;
  };
  if (!engine.chain().takes(launch.executable, source)) return false;
  for (const BoundBuffer& bound : signature.buffers) launch.buffers.push_back(bound.buffer);
  for (const Field* field : fields) launch.buffers.push_back(field->components()[0].buffer);
  const auto is_ours_alone = [](const auto& buffer) {
    return buffer && !buffer->mirror()->is_shared();
  };
  std::pmr::list<runtime::View> scattered(&memory_);
  const std::pmr::vector<runtime::SlotMemory> memory = memory_of_slots(scattered);
  if (!std::ranges::all_of(launch.buffers, is_ours_alone) || !scattered.empty()) return false;

  set_grid_seed(std::nullopt);
  launch.slots.assign(slots_.begin(), slots_.end());
  launch.memory.assign(memory.begin(), memory.end());
  launch.reaches.assign(reaches_.begin(), reaches_.end());
  return engine.chain().add(std::move(launch));
}

void Invocation::launch_on_grid(std::optional<std::uint64_t> seed) {
  Engine& engine = kernel_.engine();
  const VariantKey key = choose_grid_variant();
  std::pmr::list<runtime::View> scattered(&memory_);
  const std::pmr::vector<runtime::SlotMemory> memory = memory_of_slots(scattered);
  running_ = &variant_to_launch(key);
  runtime::GridExecutable& executable = *running_->on_grid;
  const KernelInfo& info = executable.info();
  slots_.resize(static_cast<std::size_t>(info.slot_count));
  const std::size_t result_bytes = info.results.size() * sizeof(Bits);
  auto* results =
      result_bytes != 0 ? static_cast<std::byte*>(memory_.allocate(result_bytes)) : nullptr;
  scratch_ = results;
  set_grid_seed(seed);
  executable.launch({slots_,
                     memory,
                     {results, result_bytes},
                     engine.executor().profiler(),
                     engine.options().fails_at_once,
                     engine.is_fusing()},
                    *this, memory_);
}

}  // namespace ly::driver
