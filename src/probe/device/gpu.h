#pragma once

// What the device cases need of CUDA or Vulkan. It is lower than `runtime::Device`, which hides the
// very things that they measure: pinned memory, and copies that overlap kernels.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/function_ref.h"

namespace ly::probe {

struct DeviceInfo {
  std::string id;  ///< Such as "cuda:0".
  std::string name;
  std::string driver;
  bool is_software = false;
  bool has_f64 = true;
  std::int64_t memory_bytes = 0;
  std::int64_t largest_allocation = 0;
  std::int64_t cache_bytes = 0;       ///< 0 if the driver does not say.
  std::uint32_t filling_threads = 0;  ///< Enough to keep all of it busy for several waves.
};

/// The kernels, which each back end writes in its own language. `t` is the thread's number, and
/// threads from `count` on do nothing. A vector is four u32; thread t has `kVectorsInThread` of
/// them, at i = t, t + count and so on.
enum class Shader : std::uint8_t {
  count,     ///< a[0] += 1, as u32.
  fma_f32,   ///< b[first + t] = the sum of `kChains` chains, which start at a[first + t] + k and
  fma_f64,   ///< take `value * kStepsInTurn` steps of x * one + one. a and b are f32 for both.
  read,      ///< b[t] = the sum of the thread's vectors of a, as u32.
  write,     ///< a[i] = i + value, in each component.
  copy,      ///< b[i] = a[i] + value.
  update,    ///< a[i] += 1.
  multiply,  ///< c = a b, for f32 matrices of order `value`. Each thread makes a tile of 4 by 4.
};

constexpr std::size_t kShaderCount = 8;
constexpr std::uint32_t kBlockThreads = 256;
constexpr int kChains = 8;
constexpr int kStepsInTurn = 16;
constexpr int kVectorsInThread = 16;

struct ShaderArguments {
  std::uint32_t count = 1;
  std::uint32_t first = 0;
  std::uint32_t value = 0;
  float one = 1;  ///< Unknown to the driver's optimiser.
};

/// Commands in one lane run in order. Those in different lanes may overlap.
enum class Lane : std::uint8_t { compute, upload, download };
constexpr std::size_t kLaneCount = 3;

/// Failures are exceptions; `std::bad_alloc` when memory runs out.
class Gpu {
 public:
  class Buffer {
   public:
    virtual ~Buffer() = default;

    template <class T>
    std::span<T> as() const {
      return {static_cast<T*>(host), static_cast<std::size_t>(bytes) / sizeof(T)};
    }

    std::int64_t bytes = 0;
    void* host = nullptr;  ///< Only of pinned memory.
  };
  using Buffers = std::array<const Buffer*, 3>;  ///< a, b and c; null where unused.

  virtual ~Gpu() = default;
  const DeviceInfo& info() const { return info_; }

  std::unique_ptr<Buffer> allocate(std::int64_t bytes) { return make_buffer(bytes, false); }
  /// Host memory that the device can copy from and to by itself.
  std::unique_ptr<Buffer> allocate_pinned(std::int64_t bytes) { return make_buffer(bytes, true); }

  // These only queue a command.
  /// Between pinned memory and the device's, in either direction, at one offset in both.
  virtual void copy(const Buffer& to, const Buffer& from, std::int64_t offset, std::int64_t bytes,
                    Lane lane) = 0;
  virtual void launch(Shader shader, const Buffers& buffers, const ShaderArguments& arguments) = 0;

  // These wait for all lanes.
  virtual void finish() = 0;
  /// From and to pageable memory.
  virtual void upload(const Buffer& to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, const Buffer& from) = 0;
  /// The seconds that the launches of `enqueue` take, by the device's own clock.
  virtual double time(FunctionRef<void()> enqueue) = 0;

 protected:
  virtual std::unique_ptr<Buffer> make_buffer(std::int64_t bytes, bool is_pinned) = 0;

  DeviceInfo info_;
};

struct Devices {
  std::vector<std::unique_ptr<Gpu>> found;
  std::vector<std::string> problems;  ///< Why a driver or a device is not among them.

  std::string why_none() const;
};

/// Starts every device. Software devices count only where there is no other.
Devices find_devices();

// Each throws when the driver cannot be used at all.
void add_cuda_devices(Devices& devices);
void add_vulkan_devices(Devices& devices);

}  // namespace ly::probe
