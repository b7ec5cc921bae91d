#include <algorithm>
#include <new>
#include <utility>

#include "probe/case.h"
#include "probe/device/gpu.h"
#include "probe/device/ptx.h"
#include "runtime/devices/cuda/driver.h"
#include "support/format.h"

namespace ly::probe {
namespace {

namespace cuda = runtime::cuda;
using cuda::check;
using cuda::driver;

constexpr unsigned kNonBlocking = 1;

/// Makes a device's context current, and puts back that of the program which embeds the probe.
class Current {
 public:
  explicit Current(cuda::Context context) {
    driver().CtxGetCurrent(&outer_);
    if (outer_ == context) {
      outer_ = nullptr;
    } else {
      driver().CtxSetCurrent(context);
    }
  }
  ~Current() {
    if (outer_ != nullptr) driver().CtxSetCurrent(outer_);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

 private:
  cuda::Context outer_ = nullptr;
};

struct CudaBuffer : Gpu::Buffer {
  explicit CudaBuffer(cuda::Context context) : context(context) {}
  ~CudaBuffer() override {
    const Current current(context);
    if (host != nullptr) driver().MemFreeHost(host);
    if (address != 0) driver().MemFree(address);
  }

  cuda::Context context;
  cuda::Address address = 0;
};

cuda::Address address_of(const Gpu::Buffer* buffer) {
  return buffer == nullptr ? 0 : static_cast<const CudaBuffer*>(buffer)->address;
}

/// The driver's objects of one device, apart from buffers. They go even if only some were made.
struct Objects {
  Objects() = default;
  Objects(const Objects&) = delete;
  Objects& operator=(const Objects&) = delete;
  ~Objects() {
    if (context == nullptr) return;
    {
      const Current current(context);
      for (cuda::Event event : events) {
        if (event != nullptr) driver().EventDestroy(event);
      }
      for (cuda::Stream stream : streams) {
        if (stream != nullptr) driver().StreamDestroy(stream);
      }
      if (module != nullptr) driver().ModuleUnload(module);
    }
    driver().DevicePrimaryCtxRelease(device);
  }

  int device = 0;
  cuda::Context context = nullptr;
  cuda::Module module = nullptr;
  std::array<cuda::Stream, kLaneCount> streams{};
  std::array<cuda::Event, 2> events{};
};

class CudaGpu : public Gpu, private Objects {
 public:
  explicit CudaGpu(int number) {
    check(cu_.DeviceGet(&device, number), "find a device");
    check(cu_.DevicePrimaryCtxRetain(&context, device), "start a device");
    const Current current(context);
    describe(number);
    for (cuda::Stream& each : streams)
      check(cu_.StreamCreate(&each, kNonBlocking), "make a stream");
    for (cuda::Event& each : events) check(cu_.EventCreate(&each, 0), "make an event");
    check(cu_.ModuleLoadData(&module, probe_ptx().c_str()), "compile the probe's kernels");
    for (std::size_t k = 0; k < kShaderCount; ++k) {
      check(cu_.ModuleGetFunction(&functions_[k], module, kPtxEntries[k]), "find a kernel");
    }
  }

  void copy(const Buffer& to, const Buffer& from, std::int64_t offset, std::int64_t bytes,
            Lane lane) override {
    const Current current(context);
    const auto at = static_cast<std::size_t>(offset);
    const auto size = static_cast<std::size_t>(bytes);
    check(from.host != nullptr
              ? cu_.MemcpyHtoDAsync(address_of(&to) + at, &from.as<char>()[at], size, use(lane))
              : cu_.MemcpyDtoHAsync(&to.as<char>()[at], address_of(&from) + at, size, use(lane)),
          "copy memory");
  }

  void launch(Shader shader, const Buffers& buffers, const ShaderArguments& arguments) override {
    const Current current(context);
    std::array addresses = {address_of(buffers[0]), address_of(buffers[1]), address_of(buffers[2])};
    ShaderArguments given = arguments;
    std::array<void*, 7> parameters = {&addresses[0], &addresses[1], &addresses[2], &given.count,
                                       &given.first,  &given.value,  &given.one};
    const std::uint32_t block = std::min(given.count, kBlockThreads);
    check(cu_.LaunchKernel(functions_[std::size_t(shader)], (given.count + block - 1) / block, 1, 1,
                           block, 1, 1, 0, use(Lane::compute), parameters.data(), nullptr),
          "launch a kernel");
  }

  void finish() override {
    const Current current(context);
    for (std::size_t k = 0; k < kLaneCount; ++k) {
      if (std::exchange(is_busy_[k], false)) check(cu_.StreamSynchronize(streams[k]), "finish");
    }
  }

  void upload(const Buffer& to, std::span<const std::byte> from) override {
    const Current current(context);
    check(cu_.MemcpyHtoDAsync(address_of(&to), from.data(), from.size(), use(Lane::compute)),
          "copy memory");
    finish();
  }

  void download(std::span<std::byte> to, const Buffer& from) override {
    const Current current(context);
    check(cu_.MemcpyDtoHAsync(to.data(), address_of(&from), to.size(), use(Lane::compute)),
          "copy memory");
    finish();
  }

  double time(FunctionRef<void()> enqueue) override {
    const Current current(context);
    check(cu_.EventRecord(events[0], use(Lane::compute)), "record an event");
    enqueue();
    check(cu_.EventRecord(events[1], use(Lane::compute)), "record an event");
    finish();
    float milliseconds = 0;
    check(cu_.EventElapsedTime(&milliseconds, events[0], events[1]), "time two events");
    return milliseconds * 1e-3;
  }

 private:
  void describe(int number) {
    const auto attribute = [&](cuda::Attribute which) {
      int value = 0;
      check(cu_.DeviceGetAttribute(&value, which, device), "describe a device");
      return value;
    };
    std::array<char, 256> name{};
    check(cu_.DeviceGetName(name.data(), name.size() - 1, device), "name a device");
    int version = 0;
    check(cu_.DriverGetVersion(&version), "tell its version");
    std::size_t free = 0;
    std::size_t total = 0;
    check(cu_.MemGetInfo(&free, &total), "tell how much memory is free");
    constexpr int kWaves = 8;
    info_ = {.id = strf("cuda:{}", number),
             .name = name.data(),
             .driver = strf("CUDA {}.{}", version / 1000, version % 1000 / 10),
             .memory_bytes = std::int64_t(free),
             .largest_allocation = std::int64_t(free),
             .cache_bytes = attribute(cuda::Attribute::l2_cache_size),
             .filling_threads =
                 std::uint32_t(kWaves * attribute(cuda::Attribute::multiprocessor_count) *
                               attribute(cuda::Attribute::max_threads_per_multiprocessor))};
  }

  std::unique_ptr<Buffer> make_buffer(std::int64_t bytes, bool is_pinned) override {
    const Current current(context);
    auto buffer = std::make_unique<CudaBuffer>(context);
    buffer->bytes = bytes;
    const auto size = static_cast<std::size_t>(bytes);
    const cuda::Result result =
        is_pinned ? cu_.MemHostAlloc(&buffer->host, size, 0) : cu_.MemAlloc(&buffer->address, size);
    if (result == cuda::Result::out_of_memory) throw std::bad_alloc();
    check(result, "allocate memory");
    return buffer;
  }

  cuda::Stream use(Lane lane) {
    is_busy_[std::size_t(lane)] = true;
    return streams[std::size_t(lane)];
  }

  const cuda::Driver& cu_ = driver();
  std::array<cuda::Function, kShaderCount> functions_{};
  std::array<bool, kLaneCount> is_busy_{};
};

}  // namespace

void add_cuda_devices(Devices& devices) {
  int count = 0;
  check(driver().DeviceGetCount(&count), "count its devices");
  if (count == 0) devices.problems.emplace_back("CUDA: the driver finds no device");
  for (int number = 0; number < count; ++number) {
    try {
      devices.found.push_back(std::make_unique<CudaGpu>(number));
    } catch (const std::exception& error) {
      devices.problems.push_back(strf("cuda:{}: {}", number, error.what()));
    }
  }
}

}  // namespace ly::probe
