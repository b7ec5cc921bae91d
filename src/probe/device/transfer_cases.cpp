// The cases `copy`, `latency` and `pipeline` of the kind `transfer`.

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "probe/cpu/team.h"
#include "probe/registry.h"
#include "support/format.h"

namespace ly::probe {
namespace {

using BufferPointer = std::unique_ptr<Gpu::Buffer>;

void require_room(const Context& context, const DeviceInfo& device, std::int64_t buffer_bytes) {
  context.require_memory(4 * buffer_bytes);
  const std::int64_t room = std::min(device.memory_bytes / 3, device.largest_allocation);
  if (buffer_bytes <= room) return;
  throw Skipped(strf("the device has room for buffers of only {} MB", room / kMB));
}

/// One side of a copy: either pinned, or ordinary memory.
class HostMemory {
 public:
  HostMemory(Gpu& gpu, std::int64_t bytes, bool is_pinned)
      : gpu_(gpu),
        pinned_(is_pinned ? gpu.allocate_pinned(bytes) : nullptr),
        pageable_(is_pinned ? nullptr : std::make_unique<Pages>(bytes)),
        words(is_pinned ? pinned_->as<std::uint32_t>() : pageable_->as<std::uint32_t>()) {}

  void send(const Gpu::Buffer& to) {
    if (!pinned_) return gpu_.upload(to, std::as_bytes(words));
    gpu_.copy(to, *pinned_, 0, to.bytes, Lane::upload);
    gpu_.finish();
  }

  void receive(const Gpu::Buffer& from) {
    if (!pinned_) return gpu_.download(std::as_writable_bytes(words), from);
    gpu_.copy(*pinned_, from, 0, from.bytes, Lane::download);
    gpu_.finish();
  }

 private:
  Gpu& gpu_;
  BufferPointer pinned_;
  std::unique_ptr<Pages> pageable_;

 public:
  const std::span<std::uint32_t> words;
};

struct Route {
  bool is_upload;
  bool is_pinned;
};

/// Each copy is waited for, as a program's would be. The data makes the other half of its round
/// trip untimed.
class Copy : public Workload {
 public:
  Copy(const Context& context, Gpu* gpu, Route route, std::int64_t bytes, bool counts_bytes)
      : is_upload_(route.is_upload),
        work_(counts_bytes ? double(bytes) : 1),
        device_((require_room(context, gpu->info(), bytes), gpu->allocate(bytes))),
        host_(*gpu, bytes, route.is_pinned) {
    std::iota(host_.words.begin(), host_.words.end(), 1U);
    if (is_upload_) return;
    host_.send(*device_);
    std::ranges::fill(host_.words, 0U);
  }

  Sample run(std::int64_t repeats) override {
    const Stopwatch watch;
    for (std::int64_t k = 0; k < repeats; ++k) {
      is_upload_ ? host_.send(*device_) : host_.receive(*device_);
    }
    return {watch.seconds(), work_ * double(repeats)};
  }

  bool is_correct() override {
    if (is_upload_) {
      std::ranges::fill(host_.words, 0U);
      host_.receive(*device_);
    }
    std::uint32_t expected = 0;
    return std::ranges::all_of(host_.words, [&](std::uint32_t word) { return word == ++expected; });
  }

 private:
  bool is_upload_;
  double work_;
  BufferPointer device_;
  HostMemory host_;
};

/// Sends chunks in, computes on them and brings them back. With overlap, each step does all three
/// to different chunks.
class Pipeline : public Workload {
 public:
  static constexpr std::int64_t kChunks = 16;

  /// `turns` is shared by both pipelines of a device, so that they do the same work.
  Pipeline(const Context& context, Gpu* gpu, std::int64_t bytes, bool overlaps,
           const std::shared_ptr<std::uint32_t>& turns)
      : gpu_(*gpu), chunk_bytes_(bytes / kChunks), overlaps_(overlaps) {
    require_room(context, gpu_.info(), bytes);
    source_ = gpu_.allocate_pinned(bytes);
    destination_ = gpu_.allocate_pinned(bytes);
    input_ = gpu_.allocate(bytes);
    output_ = gpu_.allocate(bytes);
    const std::span<float> source = source_->as<float>();
    for (std::size_t k = 0; k < source.size(); ++k) source[k] = float(k % 1021);
    std::ranges::fill(destination_->as<float>(), 0.0F);
    if (*turns == 0) *turns = balanced_turns();
    turns_ = *turns;
  }

  Sample run(std::int64_t repeats) override {
    const Stopwatch watch;
    const std::int64_t lag = overlaps_ ? 1 : 0;
    for (std::int64_t k = 0; k < repeats; ++k) {
      for (std::int64_t step = 0; step < kChunks + 2 * lag; ++step) {
        send(step, overlaps_ ? Lane::upload : Lane::compute);
        compute(step - lag);
        receive(step - 2 * lag, overlaps_ ? Lane::download : Lane::compute);
        gpu_.finish();
      }
    }
    return {watch.seconds(), double(repeats)};
  }

  bool is_correct() override {
    const double growth = double(turns_) * kStepsInTurn + (kChains - 1) / 2.0;
    return std::ranges::equal(source_->as<float>(), destination_->as<float>(),
                              [&](float in, float out) { return out == kChains * (in + growth); });
  }

 private:
  static bool exists(std::int64_t chunk) { return chunk >= 0 && chunk < kChunks; }

  void send(std::int64_t chunk, Lane lane) {
    if (exists(chunk)) gpu_.copy(*input_, *source_, chunk * chunk_bytes_, chunk_bytes_, lane);
  }

  void receive(std::int64_t chunk, Lane lane) {
    if (exists(chunk)) gpu_.copy(*destination_, *output_, chunk * chunk_bytes_, chunk_bytes_, lane);
  }

  void compute(std::int64_t chunk) {
    if (!exists(chunk)) return;
    const auto count = static_cast<std::uint32_t>(chunk_bytes_ / 4);
    gpu_.launch(Shader::fma_f32, {input_.get(), output_.get()},
                {count, count * static_cast<std::uint32_t>(chunk), turns_});
  }

  /// So much arithmetic that it takes about as long as a copy, where overlap gains the most.
  std::uint32_t balanced_turns() {
    double copy_seconds = 0;
    for (int attempt = 0; attempt < 2; ++attempt) {
      const Stopwatch watch;
      send(0, Lane::upload);
      gpu_.finish();
      copy_seconds = watch.seconds();
      gpu_.time([&] { compute(0); });
    }
    while (turns_ < 4096 && gpu_.time([&] { compute(0); }) < 0.7 * copy_seconds) turns_ *= 2;
    return turns_;
  }

  Gpu& gpu_;
  std::int64_t chunk_bytes_;
  bool overlaps_;
  std::uint32_t turns_ = 1;
  BufferPointer source_;
  BufferPointer destination_;
  BufferPointer input_;
  BufferPointer output_;
};

std::set<std::int64_t> copy_sizes(const Settings& settings) {
  std::set<std::int64_t> sizes = {kMB, 16 * kMB, 128 * kMB, kGB};
  if (const auto& range = settings.sizes) {
    std::erase_if(sizes,
                  [&](auto size) { return size < range->smallest || size > range->largest; });
    sizes.insert({range->smallest, range->largest});
  }
  return sizes;
}

const char* direction(bool is_upload) { return is_upload ? "to_device" : "to_host"; }

void add_copy(const Context& context, std::vector<Case>& cases) {
  for (const auto& gpu : context.devices.found) {
    for (const Route route : {Route{true, true}, {true, false}, {false, true}, {false, false}}) {
      const std::string variant =
          strf("{}/{}", direction(route.is_upload), route.is_pinned ? "pinned" : "pageable");
      for (const std::int64_t bytes : copy_sizes(context.settings)) {
        cases.push_back(case_of<Copy>(
            {Kind::transfer, "copy", variant, Unit::gb_per_s, bytes, 0, gpu->info().id},
            std::cref(context), gpu.get(), route, bytes, /*counts_bytes=*/true));
      }
    }
  }
}

void add_latency(const Context& context, std::vector<Case>& cases) {
  constexpr std::int64_t kTiny = 4;
  for (const auto& gpu : context.devices.found) {
    for (const bool is_upload : {true, false}) {
      cases.push_back(case_of<Copy>({Kind::transfer, "latency", direction(is_upload),
                                     Unit::microseconds, kTiny, 0, gpu->info().id},
                                    std::cref(context), gpu.get(), Route{is_upload, false}, kTiny,
                                    /*counts_bytes=*/false));
    }
  }
}

void add_pipeline(const Context& context, std::vector<Case>& cases) {
  if (!context.settings.overlap) return;
  for (const auto& gpu : context.devices.found) {
    const std::int64_t bytes = std::min(*copy_sizes(context.settings).rbegin(),
                                        gpu->info().is_software ? 2 * kMB : 128 * kMB);
    const auto turns = std::make_shared<std::uint32_t>();
    for (const bool overlaps : {false, true}) {
      cases.push_back(
          case_of<Pipeline>({Kind::transfer, "pipeline", overlaps ? "overlapped" : "serial",
                             Unit::milliseconds, bytes, 0, gpu->info().id},
                            std::cref(context), gpu.get(), bytes, overlaps, turns));
    }
  }
}

const Registration kCopy(Kind::transfer, "copy", add_copy);
const Registration kLatency(Kind::transfer, "latency", add_latency);
const Registration kPipeline(Kind::transfer, "pipeline", add_pipeline);

}  // namespace
}  // namespace ly::probe
