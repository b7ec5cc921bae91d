// The cases of the kind `device`: `fma`, `bandwidth` and `launch`.

#include <algorithm>
#include <bit>
#include <functional>

#include "probe/registry.h"

namespace ly::probe {
namespace {

using BufferPointer = std::unique_ptr<Gpu::Buffer>;

template <class T>
std::vector<T> contents_of(Gpu& gpu, const Gpu::Buffer& buffer) {
  std::vector<T> values(static_cast<std::size_t>(buffer.bytes) / sizeof(T));
  gpu.download(std::as_writable_bytes(std::span(values)), buffer);
  return values;
}

BufferPointer zeros_on(Gpu& gpu, std::int64_t bytes) {
  BufferPointer buffer = gpu.allocate(bytes);
  gpu.upload(*buffer, std::vector<std::byte>(static_cast<std::size_t>(bytes)));
  return buffer;
}

class Fma : public Workload {
 public:
  Fma(Gpu* gpu, Shader shader, std::uint32_t threads)
      : gpu_(*gpu),
        shader_(shader),
        arguments_{.count = threads},
        starts_(zeros_on(gpu_, 4 * threads)),
        sums_(zeros_on(gpu_, 4 * threads)) {
    if (shader == Shader::fma_f64 && !gpu_.info().has_f64) throw Skipped("the device has no f64");
  }

  // Repeats lengthen the kernel before they add launches, so that a launch's own cost vanishes.
  Sample run(std::int64_t repeats) override {
    constexpr std::int64_t kMostTurns = 16384;  // The sums stay exact in f32.
    const std::int64_t launches = (repeats + kMostTurns - 1) / kMostTurns;
    arguments_.value = static_cast<std::uint32_t>(repeats / launches);
    const double seconds = gpu_.time([&] {
      for (std::int64_t k = 0; k < launches; ++k) {
        gpu_.launch(shader_, {starts_.get(), sums_.get()}, arguments_);
      }
    });
    return {seconds, 2.0 * steps() * arguments_.count * double(launches)};
  }

  bool is_correct() override {
    const double expected = steps() + kChains * (kChains - 1) / 2.0;
    return std::ranges::count(contents_of<float>(gpu_, *sums_), expected) == arguments_.count;
  }

 private:
  double steps() const { return double(arguments_.value) * kStepsInTurn * kChains; }

  Gpu& gpu_;
  Shader shader_;
  ShaderArguments arguments_;
  BufferPointer starts_;
  BufferPointer sums_;
};

class Bandwidth : public Workload {
 public:
  Bandwidth(const Context& context, Gpu* gpu, Shader shader, std::int64_t buffer_bytes)
      : gpu_(*gpu),
        shader_(shader),
        threads_(static_cast<std::uint32_t>(buffer_bytes / 16 / kVectorsInThread)) {
    context.require_memory((gpu_.info().is_software ? 3 : 1) * buffer_bytes);
    a_ = gpu_.allocate(buffer_bytes);
    if (shader == Shader::read) b_ = gpu_.allocate(4 * std::int64_t{threads_});
    if (shader == Shader::copy) b_ = gpu_.allocate(buffer_bytes);
    gpu_.launch(Shader::write, {a_.get()}, {.count = threads_});
    gpu_.finish();
  }

  Sample run(std::int64_t repeats) override {
    const double seconds = gpu_.time([&] {
      for (std::int64_t k = 0; k < repeats; ++k) {
        gpu_.launch(shader_, {a_.get(), b_.get()}, {.count = threads_, .value = ++passes_});
      }
    });
    const std::int64_t bytes =
        a_->bytes * (shader_ == Shader::update ? 2 : 1) + (b_ ? b_->bytes : 0);
    return {seconds, double(bytes) * double(repeats)};
  }

  bool is_correct() override {
    constexpr std::uint32_t kVectors = kVectorsInThread;
    const auto words = contents_of<std::uint32_t>(gpu_, b_ ? *b_ : *a_);
    for (std::uint32_t k = 0; k < words.size(); ++k) {
      const std::uint32_t expected =
          shader_ == Shader::read ? 4 * (kVectors * k + threads_ * (kVectors * (kVectors - 1) / 2))
                                  : k / 4 + passes_;
      if (words[k] != expected) return false;
    }
    return true;
  }

 private:
  Gpu& gpu_;
  Shader shader_;
  std::uint32_t threads_;
  std::uint32_t passes_ = 0;
  BufferPointer a_;
  BufferPointer b_;
};

/// The kernel's one thread counts the launches, which is the least that can be checked.
class Launch : public Workload {
 public:
  Launch(Gpu* gpu, bool waits) : gpu_(*gpu), waits_(waits), counter_(zeros_on(gpu_, 4)) {}

  Sample run(std::int64_t repeats) override {
    const Stopwatch watch;
    for (std::int64_t k = 1; k <= repeats; ++k) {
      gpu_.launch(Shader::count, {counter_.get()}, {});
      if (waits_ || k == repeats) gpu_.finish();
    }
    launches_ += static_cast<std::uint32_t>(repeats);
    return {watch.seconds(), double(repeats)};
  }

  bool is_correct() override { return contents_of<std::uint32_t>(gpu_, *counter_)[0] == launches_; }

 private:
  Gpu& gpu_;
  bool waits_;
  BufferPointer counter_;
  std::uint32_t launches_ = 0;
};

Label label_for(const Gpu& gpu, std::string group, std::string variant, Unit unit,
                std::int64_t bytes = 0) {
  return {Kind::device, std::move(group), std::move(variant), unit, bytes, 0, gpu.info().id};
}

void add_fma(const Context& context, std::vector<Case>& cases) {
  for (const auto& gpu : context.devices.found) {
    const auto add = [&](const char* variant, Shader shader, std::uint32_t threads) {
      cases.push_back(
          case_of<Fma>(label_for(*gpu, "fma", variant, Unit::gflops), gpu.get(), shader, threads));
    };
    add("f32", Shader::fma_f32, gpu->info().filling_threads);
    add("f64", Shader::fma_f64, gpu->info().filling_threads);
    add("f32/serial", Shader::fma_f32, 1);
  }
}

/// The size of each buffer: far larger than the device's caches, as its memory and --size allow.
std::int64_t streaming_bytes(const Context& context, const DeviceInfo& device) {
  std::int64_t bytes = kGB;  // Eight times the largest cache of any device.
  if (device.cache_bytes != 0) bytes = std::clamp(16 * device.cache_bytes, 256 * kMB, 2 * kGB);
  if (device.is_software) bytes = 16 * kMB;  // It is too slow for the host's caches to matter.
  if (context.settings.sizes) bytes = context.settings.sizes->largest;
  bytes = std::min({bytes, 2 * kGB, device.memory_bytes / 4, device.largest_allocation});
  return std::int64_t(std::bit_floor(std::uint64_t(std::max(bytes, kKB))));
}

void add_bandwidth(const Context& context, std::vector<Case>& cases) {
  for (const auto& gpu : context.devices.found) {
    const std::int64_t bytes = streaming_bytes(context, gpu->info());
    for (const auto& [shader, name] : {std::pair{Shader::read, "read"},
                                       {Shader::write, "write"},
                                       {Shader::copy, "copy"},
                                       {Shader::update, "update"}}) {
      const std::int64_t working_set = shader == Shader::copy ? 2 * bytes : bytes;
      cases.push_back(
          case_of<Bandwidth>(label_for(*gpu, "bandwidth", name, Unit::gb_per_s, working_set),
                             std::cref(context), gpu.get(), shader, bytes));
    }
  }
}

void add_launch(const Context& context, std::vector<Case>& cases) {
  for (const auto& gpu : context.devices.found) {
    for (const bool waits : {false, true}) {
      cases.push_back(
          case_of<Launch>(label_for(*gpu, "launch", waits ? "sync" : "queued", Unit::microseconds),
                          gpu.get(), waits));
    }
  }
}

const Registration kFma(Kind::device, "fma", add_fma);
const Registration kBandwidth(Kind::device, "bandwidth", add_bandwidth);
const Registration kLaunch(Kind::device, "launch", add_launch);

}  // namespace
}  // namespace ly::probe
