#include "runtime/buffer.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <string>

#include "runtime/mirror.h"
#include "support/error.h"
#include "support/kernel_abi.h"
#include "support/os/growing_pages.h"
#include "support/os/pages.h"

namespace ly::runtime {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kPage = 4096;
constexpr std::size_t kMapFrom = std::size_t{128} << 10U;

std::string describe_size(double bytes) {
  constexpr double kMiB = 1 << 20;
  return bytes < 1024 * kMiB ? strf("{:.1f} MiB", bytes / kMiB)
                             : strf("{:.1f} GiB", bytes / kMiB / 1024);
}

[[noreturn]] void out_of_memory(double bytes, const std::string& why) {
  throw Error(ErrorKind::memory,
              strf("cannot allocate {} ({:.0f} bytes): {}", describe_size(bytes), bytes, why));
}

std::byte* align_up(std::byte* address, std::size_t unit) {
  return address + (unit - reinterpret_cast<std::uintptr_t>(address) % unit) % unit;
}

/// Mappings all start on a page, so equal indices of different fields would fall in one set of the
/// cache, and loads would seem to depend on stores. Successive buffers start at different places,
/// both within a page and, where huge pages make that count, among pages. None starts at the head
/// of a page, where other libraries' large arrays do.
std::size_t next_stagger(bool huge) {
  static std::atomic<std::size_t> count = 0;
  const std::size_t n = count++;
  return (1 + n * 4 % 15) * (kPage / 16) + (huge ? n * 7 % 32 * kPage : 0);
}

}  // namespace

void Buffer::require_room(std::int64_t count, std::int64_t item_bytes) {
  const double bytes = static_cast<double>(count) * static_cast<double>(item_bytes);
  const auto limit = static_cast<double>(machine_memory_bytes());
  if (bytes > limit) out_of_memory(bytes, "this machine has " + describe_size(limit));
}

Buffer::Buffer(std::int64_t bytes, bool is_pool, Accelerator* accelerator) : bytes_(bytes) {
  if (!is_pool) require_room(bytes, 1);
  const auto size = static_cast<std::size_t>(bytes);
  constexpr auto padding = static_cast<std::size_t>(kBufferPadding);
  const bool huge = accelerator == nullptr && !is_pool && size >= 2 * kHugePage;
  const bool mapped = size >= kMapFrom;
  const std::size_t alignment = huge ? kHugePage : mapped ? kPage : kCacheLine;
  const std::size_t stagger = mapped ? next_stagger(huge) : 0;
  const std::size_t total = padding + alignment + stagger + size + padding;

  const bool grows = is_pool && accelerator == nullptr;
  block_ = !mapped ? static_cast<std::byte*>(std::calloc(total, 1))
           : grows ? set_aside_pages(total)
                   : map_pages(total, is_pool);
  if (block_ == nullptr) out_of_memory(static_cast<double>(bytes), "the system refused");
  mapped_bytes_ = mapped ? total : 0;
  data_ = align_up(block_ + padding, alignment) + stagger;
  if (huge) prefer_huge_pages(data_ - stagger, stagger + size);
  if (accelerator == nullptr) return;
  try {
    mirror_ = std::make_unique<Mirror>(*accelerator, data_, bytes);
  } catch (...) {
    free_host_memory();
    throw;
  }
}

Buffer::~Buffer() {
  mirror_.reset();  // It is known by the host's address, which may soon be another's.
  free_host_memory();
}

void Buffer::fetch(const std::byte* begin, std::int64_t bytes) const {
  if (!mirror_) return;
  Mirror::Turn turn(mirror_->accelerator(), mirror_->is_shared());
  mirror_->fetch(turn, begin - data_, bytes);
}

void Buffer::mark_changed(const std::byte* begin, std::int64_t bytes) const {
  if (!mirror_) return;
  Mirror::Turn turn(mirror_->accelerator(), mirror_->is_shared());
  mirror_->mark_changed(turn, begin - data_, bytes);
}

void Buffer::read(void* to, const std::byte* from, std::int64_t bytes) const {
  fetch(from, bytes);
  std::memcpy(to, from, static_cast<std::size_t>(bytes));
}

void Buffer::write(std::byte* to, const void* from, std::int64_t bytes) const {
  fetch(to, bytes);
  std::memcpy(to, from, static_cast<std::size_t>(bytes));
  mark_changed(to, bytes);
}

void Buffer::free_host_memory() {
  if (mapped_bytes_ != 0) {
    release_pages(block_, mapped_bytes_);
  } else {
    std::free(block_);
  }
}

}  // namespace ly::runtime
