// Everything goes on the primary context's default stream, as PyTorch's and CuPy's work does, so
// their memory is ours to use and their commands are in order with ours.

#include "runtime/devices/cuda/device.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string>
#include <utility>

#include "runtime/devices/cuda/driver.h"
#include "runtime/devices/cuda/entry.h"
#include "runtime/devices/cuda/launch_batch.h"
#include "support/error.h"

namespace ly::runtime::cuda {
namespace {

constexpr Stream kStream = nullptr;  // NOLINT(misc-misplaced-const)
/// Earlier devices run a warp in lock step, where our barriers and spin locks could hang.
constexpr int kOldestArchitecture = 70;
constexpr std::int64_t kStagingBytes = std::int64_t{4} << 20U;
constexpr int kSharedBytesWithoutAsking = 48 << 10;
constexpr std::size_t kUsualStackBytes = 8192;
/// Enough fillings of the device to even out uneven work. Past them threads stride, since a light
/// loop would wait for its blocks to be started and not for memory.
constexpr int kMostWaves = 32;
constexpr int kMostHeldWaves = 8;

Address address_of(DeviceSpan span) { return span.handle + static_cast<Address>(span.offset); }
std::size_t size_of(std::int64_t bytes) { return static_cast<std::size_t>(bytes); }

DeviceDescription describe(int ordinal) {
  const Driver& api = driver();
  int device = 0;
  check(api.DeviceGet(&device, ordinal), "find a device");
  const auto ask = [&](Attribute attribute) {
    int value = 0;
    check(api.DeviceGetAttribute(&value, attribute, device), "describe a device");
    return value;
  };
  std::array<char, 256> name{};
  std::size_t memory = 0;
  int version = 0;
  check(api.DeviceGetName(name.data(), name.size() - 1, device), "name a device");
  check(api.DeviceTotalMem(&memory, device), "measure a device's memory");
  check(api.DriverGetVersion(&version), "tell its version");

  DeviceDescription about;
  about.target = {.backend = Backend::cuda,
                  .version = 10 * ask(Attribute::compute_capability_major) +
                             ask(Attribute::compute_capability_minor),
                  .has_wide_accesses = true,
                  .has_recursion = true,
                  .subgroup_size = ask(Attribute::warp_size),
                  .max_block_size = ask(Attribute::max_threads_per_block),
                  .max_shared_bytes = ask(Attribute::max_shared_memory_per_block_optin)};
  if (about.target.version >= 90 && version >= 12010) about.target.extensions = kVectorAdditions;
  about.name = name.data();
  about.ordinal = ordinal;
  about.driver =
      strf("CUDA {}.{}, sm_{}", version / 1000, version % 1000 / 10, about.target.version);
  about.memory_bytes = static_cast<std::int64_t>(memory);
  about.resident_threads = std::int64_t{ask(Attribute::multiprocessor_count)} *
                           ask(Attribute::max_threads_per_multiprocessor);
  about.max_blocks = kMostWaves * about.resident_threads / about.target.default_block_size;
  return about;
}

/// Makes a context current, and then restores any other that the thread had, since that is how
/// other libraries know their device.
class Current {
 public:
  explicit Current(Context context) {
    Context found = nullptr;
    check(driver().CtxGetCurrent(&found), "find the current context");
    if (found == context) return;
    check(driver().CtxSetCurrent(context), "enter its context");
    other_ = found;
  }
  ~Current() {
    if (other_ != nullptr) driver().CtxSetCurrent(other_);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

 private:
  Context other_ = nullptr;
};

struct CudaKernel final : DeviceKernel {
  CudaKernel(Context context, LaunchBatch& batch, GridInfo grid)
      : context(context), batch(batch), grid(std::move(grid)) {}
  ~CudaKernel() override {
    if (module == nullptr) return;
    try {
      const Current current(context);
      batch.forget_graphs();
      check(driver().ModuleUnload(module), "unload a kernel");
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a lost device has nothing to free.
    }
  }

  Context context;
  LaunchBatch& batch;
  GridInfo grid;
  Module module = nullptr;
  std::vector<Function> entries;
  std::vector<std::int64_t> most_blocks;  ///< For each entry.
};

/// Pinned memory, and the event after which the device has finished with it.
struct Staging {
  std::byte* data = nullptr;
  Event done = nullptr;
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(DeviceDescription about) : about_(std::move(about)) {
    int device = 0;
    check(api_.DeviceGet(&device, about_.ordinal), "find a device");
    check(api_.DevicePrimaryCtxRetain(&context_, device), "open a device");
    check(api_.DeviceGetAttribute(&multiprocessors_, Attribute::multiprocessor_count, device),
          "describe a device");
    const Current current(context_);
    for (std::array<Staging, 2>* pair : {&up_, &down_}) {
      for (Staging& staging : *pair) {
        void* data = nullptr;
        check(api_.MemHostAlloc(&data, kStagingBytes, 0), "pin host memory");
        staging.data = static_cast<std::byte*>(data);
        check(api_.EventCreate(&staging.done, kEventDisableTiming), "make an event");
      }
    }
    check(api_.EventCreate(&handover_, kEventDisableTiming), "make an event");
    for (Event& event : timestamps_) check(api_.EventCreate(&event, 0), "make an event");
  }

  const DeviceDescription& description() const override { return about_; }

  DeviceHandle allocate(std::int64_t bytes) override {
    const Current current(context_);
    Address address = 0;
    const Result result = api_.MemAlloc(&address, size_of(bytes));
    if (result == Result::out_of_memory) return 0;
    check(result, "allocate memory");
    return address;
  }

  void release(DeviceHandle handle) override {
    const Current current(context_);
    check(api_.MemFree(handle), "free memory");
  }

  // Small copies pile up in one half of the staging memory, so that they seldom wait.
  void upload(DeviceSpan to, const std::byte* from) override {
    const Current current(context_);
    batch_.submit();
    for (std::int64_t done = 0; done < to.bytes;) {
      if (up_used_ == kStagingBytes) {
        check(api_.EventRecord(up_[0].done, kStream), "record an event");
        check(api_.EventSynchronize(up_[1].done), "wait for a copy");
        std::swap(up_[0], up_[1]);
        up_used_ = 0;
      }
      const std::int64_t bytes = std::min(to.bytes - done, kStagingBytes - up_used_);
      std::byte* const staged = up_[0].data + up_used_;
      std::memcpy(staged, from + done, size_of(bytes));
      check(api_.MemcpyHtoDAsync(address_of(to) + size_of(done), staged, size_of(bytes), kStream),
            "copy to the device");
      up_used_ += (bytes + 255) / 256 * 256;
      done += bytes;
    }
  }

  // The device fills one half while the host empties the other.
  void download(std::byte* to, DeviceSpan from) override {
    const Current current(context_);
    batch_.submit();
    const auto piece = [&](std::int64_t start) {
      return size_of(std::min(from.bytes - start, kStagingBytes));
    };
    const auto request = [&](const Staging& staging, std::int64_t start) {
      if (start >= from.bytes) return;
      check(api_.MemcpyDtoHAsync(staging.data, address_of(from) + size_of(start), piece(start),
                                 kStream),
            "copy from the device");
      check(api_.EventRecord(staging.done, kStream), "record an event");
    };
    request(down_[0], 0);
    for (std::int64_t start = 0; start < from.bytes; start += kStagingBytes) {
      request(down_[1], start + kStagingBytes);
      check(api_.EventSynchronize(down_[0].done), "wait for a copy");
      std::memcpy(to + start, down_[0].data, piece(start));
      std::swap(down_[0], down_[1]);
    }
  }

  void copy(DeviceSpan to, DeviceSpan from) override {
    const Current current(context_);
    batch_.submit();
    check(api_.MemcpyDtoDAsync(address_of(to), address_of(from), size_of(to.bytes), kStream),
          "copy on the device");
  }

  void fill(DeviceSpan to, std::uint32_t word) override {
    const Current current(context_);
    batch_.submit();
    check(api_.MemsetD32Async(address_of(to), word, size_of(to.bytes) / sizeof word, kStream),
          "fill memory");
  }

  std::unique_ptr<DeviceKernel> load(const KernelInfo& info, const GridInfo& grid,
                                     std::string_view code) override {
    const Current current(context_);
    auto kernel = std::make_unique<CudaKernel>(context_, batch_, grid);
    if (grid.tasks.empty()) return kernel;
    if (grid.recurses) reserve_stack();
    kernel->module = load_module(info.name, std::string(code));
    for (const GridTask& task : grid.tasks) {
      const std::string name = entry_name(info.name, kernel->entries.size());
      Function& entry = kernel->entries.emplace_back();
      check(api_.ModuleGetFunction(&entry, kernel->module, name.c_str()), "find a kernel");
      if (task.shared_bytes > kSharedBytesWithoutAsking) {
        check(api_.FuncSetAttribute(entry, FunctionAttribute::max_dynamic_shared_size_bytes,
                                    task.shared_bytes),
              "grant shared memory");
      }
      const bool is_one_wave = task.reduces || task.threads.empty();
      kernel->most_blocks.push_back(is_one_wave ? resident_blocks(entry, task) : INT32_MAX);
    }
    return kernel;
  }

  void launch(DeviceKernel& loaded, std::size_t task, std::int64_t blocks,
              const DeviceArguments& arguments) override {
    const Current current(context_);
    const auto& kernel = static_cast<const CudaKernel&>(loaded);
    if (task == 0) pass(kernel.grid, arguments);
    void* parameter = std::ssize(arguments.slots) <= kMostParameterSlots
                          ? static_cast<void*>(arguments.slots.data())
                          : &long_arguments_.handle;
    const GridTask& shape = kernel.grid.tasks[task];
    blocks = std::min(blocks, kernel.most_blocks[task]);
    // A long launch hides its own cost, and would leave the device idle while it waited.
    if (arguments.may_wait && parameter == arguments.slots.data() &&
        blocks * shape.block_size <= kMostHeldWaves * about_.resident_threads) {
      return batch_.add(
          {kernel.entries[task], static_cast<unsigned>(blocks),
           static_cast<unsigned>(shape.block_size), static_cast<unsigned>(shape.shared_bytes)},
          arguments.slots);
    }
    batch_.submit();
    check(
        api_.LaunchKernel(kernel.entries[task], static_cast<unsigned>(blocks), 1, 1,
                          static_cast<unsigned>(shape.block_size), 1, 1,
                          static_cast<unsigned>(shape.shared_bytes), kStream, &parameter, nullptr),
        "launch a kernel");
  }

  void submit() override {
    const Current current(context_);
    batch_.submit();
  }

  void synchronize() override {
    const Current current(context_);
    batch_.submit();
    check(api_.StreamSynchronize(kStream), "wait for the device");
    up_used_ = 0;
  }

  void set_recursion_stack(std::int64_t bytes) override {
    stack_bytes_ = bytes > 0 ? size_of(bytes) : kUsualStackBytes;
  }

  // A wait is for the event as it was last recorded, so one event serves every time.
  void order(QueueHandle earlier, QueueHandle later) override {
    const Current current(context_);
    batch_.submit();
    check(api_.EventRecord(handover_, std::bit_cast<Stream>(earlier)), "record an event");
    check(api_.StreamWaitEvent(std::bit_cast<Stream>(later), handover_, 0), "order two streams");
  }

  void drain_all() override {
    const Current current(context_);
    batch_.submit();
    check(api_.CtxSynchronize(), "wait for the device");
  }

  int owner_of(std::uint64_t address) override {
    const Current current(context_);
    int ordinal = -1;
    const Result result =
        api_.PointerGetAttribute(&ordinal, PointerAttribute::device_ordinal, address);
    if (result == Result::invalid_value) return -1;
    check(result, "tell where an array is");
    return ordinal;
  }

  Nanoseconds time(FunctionRef<void()> enqueue) override {
    const Current current(context_);
    batch_.submit();
    check(api_.EventRecord(timestamps_[0], kStream), "record an event");
    enqueue();
    batch_.submit();
    check(api_.EventRecord(timestamps_[1], kStream), "record an event");
    check(api_.EventSynchronize(timestamps_[1]), "wait for the device");
    float milliseconds = 0;
    check(api_.EventElapsedTime(&milliseconds, timestamps_[0], timestamps_[1]), "read its clock");
    return std::chrono::duration<double, std::milli>(milliseconds);
  }

 private:
  Module load_module(const std::string& name, const std::string& ptx) {
    std::array<char, 4096> log{};
    std::array options = {JitOption::error_log_buffer, JitOption::error_log_buffer_size_bytes};
    std::array<void*, 2> values = {log.data(), std::bit_cast<void*>(log.size() - 1)};
    Module module = nullptr;
    const Result result =
        api_.ModuleLoadDataEx(&module, ptx.c_str(), options.size(), options.data(), values.data());
    if (result == Result::invalid_ptx)
      LY_BUG("CUDA rejects the code of '{}':\n{}", name, log.data());
    check(result, "load a kernel");
    return module;
  }

  /// Registers and shared memory may allow fewer than the device's threads do, and a part of a
  /// second wave takes as long as a whole one.
  std::int64_t resident_blocks(Function entry, const GridTask& task) const {
    int each = 0;
    check(api_.OccupancyMaxActiveBlocksPerMultiprocessor(&each, entry, task.block_size,
                                                         size_of(task.shared_bytes)),
          "size a grid");
    return std::int64_t{std::max(each, 1)} * multiprocessors_;
  }

  void reserve_stack() {
    std::size_t bytes = 0;
    check(api_.CtxGetLimit(&bytes, Limit::stack_size), "tell the size of its stacks");
    if (bytes >= stack_bytes_) return;
    check(api_.CtxSetLimit(Limit::stack_size, stack_bytes_), "make room for recursion");
  }

  void pass(const GridInfo& grid, const DeviceArguments& arguments) {
    for (std::size_t k = 0; k < grid.buffers.size(); ++k) {
      const Binding& binding = arguments.bindings[k];
      arguments.slots[static_cast<std::size_t>(grid.buffers[k].slot)] =
          address_of({binding.reach.handle, binding.origin});
    }
    if (std::ssize(arguments.slots) <= kMostParameterSlots) return;
    const std::span<const std::byte> bytes = std::as_bytes(arguments.slots);
    if (long_arguments_.bytes < std::ssize(bytes)) {
      synchronize();
      if (long_arguments_.handle != 0) release(std::exchange(long_arguments_, {}).handle);
      Address address = 0;
      check(api_.MemAlloc(&address, bytes.size()), "allocate a kernel's arguments");
      long_arguments_ = {address, 0, std::ssize(bytes)};
    }
    upload({long_arguments_.handle, 0, std::ssize(bytes)}, bytes.data());
  }

  const Driver& api_ = driver();
  DeviceDescription about_;
  Context context_ = nullptr;
  int multiprocessors_ = 0;
  std::size_t stack_bytes_ = kUsualStackBytes;
  std::array<Staging, 2> up_;  ///< The first is being filled.
  std::int64_t up_used_ = 0;
  std::array<Staging, 2> down_;
  std::array<Event, 2> timestamps_{};
  Event handover_ = nullptr;
  DeviceSpan long_arguments_;
  LaunchBatch batch_;
};

}  // namespace

std::vector<DeviceDescription> list_devices() {
  int count = 0;
  check(driver().DeviceGetCount(&count), "count its devices");
  std::vector<DeviceDescription> devices;
  std::string why = "the NVIDIA driver has no device";
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    DeviceDescription about = describe(ordinal);
    if (about.target.version >= kOldestArchitecture) {
      devices.push_back(std::move(about));
    } else {
      why = strf("{} is sm_{}, and CUDA needs sm_{} or later", about.name, about.target.version,
                 kOldestArchitecture);
    }
  }
  if (devices.empty()) throw Error(ErrorKind::state, why);
  return devices;
}

std::unique_ptr<Device> open_device() { return std::make_unique<CudaDevice>(list_devices()[0]); }

}  // namespace ly::runtime::cuda
