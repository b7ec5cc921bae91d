#include "runtime/accelerator.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <utility>

#include "support/error.h"
#include "support/os/fork.h"

namespace ly::runtime {
namespace {

constexpr std::int64_t kSmallestStep = 256;
constexpr std::int64_t kLargestStep = std::int64_t{2} << 20U;

/// Sizes are rounded up by an eighth at most, so that similar requests share blocks.
std::int64_t size_class(std::int64_t bytes) {
  const auto eighth =
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes) / 8));
  const std::int64_t step = std::clamp(eighth, kSmallestStep, kLargestStep);
  return std::max((bytes + step - 1) / step, std::int64_t{1}) * step;
}

void count(Transfers::Direction& totals, std::int64_t bytes, Clock::time_point start) {
  ++totals.count;
  totals.bytes += bytes;
  totals.time += Clock::now() - start;
}

}  // namespace

Accelerator& Accelerator::of(Backend backend) {
  // Never destroyed: at exit a driver may have shut down first.
  static auto& opened = *new std::map<Backend, Accelerator>;
  static ForkSafeMutex mutex;
  const std::lock_guard lock(mutex);
  const auto known = opened.find(backend);
  if (known != opened.end()) return known->second;
  return opened.try_emplace(backend, open_device(backend)).first->second;
}

Accelerator::Accelerator(std::unique_ptr<Device> device)
    : device_(std::move(device)), generation_(fork_generation()) {}

bool Accelerator::is_usable() const { return generation_ == fork_generation(); }

Transfers Accelerator::transfers() {
  const Turn turn(*this);
  return transfers_;
}

void Accelerator::synchronize() { Turn(*this).synchronize(); }

void Accelerator::trim() noexcept {
  if (!is_usable()) return;
  try {
    Turn turn(*this);
    const std::optional<Error> failure = turn.take_failure();
    if (reports_) turn.release(reports_->memory());
    reports_.reset();
    turn.trim();
    turn.device().synchronize();
    if (failure) throw Error(*failure);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "liangyi: the program has ended, and its GPU reports: %s\n", error.what());
  }
}

Accelerator::Turn::Turn(Accelerator& accelerator, bool reaches_shared_memory)
    : owner_(accelerator) {
  if (!accelerator.is_usable()) {
    throw Error(ErrorKind::state,
                "a forked process cannot use the GPU that its parent opened; start it with "
                "multiprocessing's 'spawn' method, or call ti.init(arch=ti.cpu) in it");
  }
  if (const auto ask = accelerator.foreign_queues.load(); ask && reaches_shared_memory) {
    foreign_ = ask();
  }
  lock_ = std::unique_lock(accelerator.mutex_);
  for (const QueueHandle queue : foreign_) device().order(queue, 0);
}

Accelerator::Turn::~Turn() {
  try {
    for (const QueueHandle queue : foreign_) device().order(0, queue);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next call finds the device lost.
  }
}

DeviceSpan Accelerator::Turn::allocate(std::int64_t bytes) {
  const std::int64_t size = size_class(bytes);
  if (std::vector<DeviceHandle>& spare = owner_.spare_[size]; !spare.empty()) {
    const DeviceHandle handle = spare.back();
    spare.pop_back();
    owner_.spare_bytes_ -= size;
    return {handle, 0, size};
  }
  const DeviceDescription& about = owner_.description();
  if (owner_.spare_bytes_ > about.memory_bytes / 8) trim();  // Other libraries need room too.
  DeviceHandle handle = device().allocate(size);
  if (handle == 0 && owner_.spare_bytes_ != 0) {
    trim();
    handle = device().allocate(size);
  }
  if (handle == 0) {
    constexpr double kMiB = 1 << 20;
    throw Error(ErrorKind::memory,
                strf("cannot allocate {:.1f} MiB ({} bytes) on {}, which has {:.0f} MiB in all",
                     static_cast<double>(bytes) / kMiB, bytes, about.name,
                     static_cast<double>(about.memory_bytes) / kMiB));
  }
  return {handle, 0, size};
}

void Accelerator::Turn::release(DeviceSpan allocation) noexcept {
  owner_.spare_[allocation.bytes].push_back(allocation.handle);
  owner_.spare_bytes_ += allocation.bytes;
}

void Accelerator::Turn::trim() {
  if (owner_.spare_bytes_ == 0) return;
  device().drain();
  owner_.spare_bytes_ = 0;
  for (const auto& entry : std::exchange(owner_.spare_, {})) {
    for (const DeviceHandle handle : entry.second) device().release(handle);
  }
}

void Accelerator::Turn::upload(DeviceSpan to, const std::byte* from) {
  if (to.bytes == 0) return;
  const Clock::time_point start = Clock::now();
  device().upload(to, from);
  count(owner_.transfers_.up, to.bytes, start);
}

void Accelerator::Turn::download(std::byte* to, DeviceSpan from) {
  if (from.bytes == 0) return;
  if (const std::optional<Error> failure = take_failure()) throw Error(*failure);
  const Clock::time_point start = Clock::now();
  device().download(to, from);
  count(owner_.transfers_.down, from.bytes, start);
}

void Accelerator::Turn::synchronize() {
  if (const std::optional<Error> failure = take_failure()) throw Error(*failure);
  device().synchronize();
}

ReportBuffer& Accelerator::Turn::reports() {
  if (!owner_.reports_) owner_.reports_.emplace(device(), allocate(ReportBuffer::kBytes));
  return *owner_.reports_;
}

std::optional<Error> Accelerator::Turn::take_failure() {
  return owner_.reports_ ? owner_.reports_->take_failure() : std::nullopt;
}

}  // namespace ly::runtime
