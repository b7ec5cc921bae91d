#include "runtime/private_copies.h"

#include <algorithm>
#include <utility>

#include "runtime/sharing.h"
#include "support/os/growing_pages.h"
#include "support/os/pages.h"

namespace ly::runtime {
namespace {

constexpr std::int64_t kPieceBytes = 32768;
constexpr std::int64_t kCacheLine = 64;

std::pair<std::int64_t, std::int64_t> measured_range(const std::int64_t* measured,
                                                     std::size_t target) {
  const std::int64_t* range = measured + kMeasureHeader + 2 * target;
  return {range[0], std::max(range[0], range[1])};
}

/// A word full of copies of one element.
std::uint64_t repeated(Bits element, int element_bytes) {
  for (int bits = 8 * element_bytes; bits < 64; bits *= 2) element |= element << bits;
  return element;
}

}  // namespace

/// Memory that holds one pattern throughout whenever it is not in use.
class PrivateCopies::Buffer {
 public:
  static std::unique_ptr<Buffer> allocate(std::int64_t bytes, std::uint64_t pattern) {
    std::byte* memory = map_pages(bytes, /*only_reserve=*/pattern == 0);
    if (memory == nullptr) return nullptr;
    prefer_huge_pages(memory, bytes);
    return std::unique_ptr<Buffer>(new Buffer(memory, bytes, pattern));
  }

  ~Buffer() { unmap_pages(data_, bytes_); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::byte* data() const { return data_; }
  std::int64_t bytes() const { return bytes_; }
  std::uint64_t pattern() const { return pattern_; }

  std::int64_t used_bytes = 0;  ///< A pool's copy is mostly address space.

  /// Fills the buffer the first time, on the thread that will use it. Later, clears only the
  /// padding around the last image, which an update just out of bounds may have changed.
  void prepare(std::int64_t image_begin, std::int64_t image_end) {
    if (image_end_ != 0) {
      fill(0, image_begin_);
      fill(image_end_, image_end_ + kBufferPadding);
    } else if (pattern_ != 0) {
      fill(0, bytes_);
    }
    image_begin_ = image_begin;
    image_end_ = image_end;
  }

 private:
  Buffer(std::byte* data, std::int64_t bytes, std::uint64_t pattern)
      : data_(data), bytes_(bytes), pattern_(pattern) {}

  void fill(std::int64_t begin, std::int64_t end) {
    auto* words = reinterpret_cast<std::uint64_t*>(data_);
    std::fill(words + begin / 8, words + divide_up(end, 8), pattern_);
  }

  std::byte* data_;
  std::int64_t bytes_;
  std::uint64_t pattern_;
  std::int64_t image_begin_ = 0;
  std::int64_t image_end_ = 0;
};

struct alignas(128) PrivateCopies::Member {
  /// One for each target of the present task, then spare ones.
  std::vector<std::unique_ptr<Buffer>> buffers;
  std::vector<std::uint64_t> slots;
  bool entered = false;
};

std::int64_t scatter_footprint(const TaskInfo& task, const std::int64_t* measured) {
  std::int64_t bytes = 0;
  for (std::size_t target = 0; target < task.scatters.size(); ++target) {
    const auto [first, end] = measured_range(measured, target);
    // A pool's copy reserves all that the pool may grow to, which is free only with no limit.
    const std::int64_t farthest = task.scatters[target].farthest_end;
    const bool counts_room = farthest > end && is_address_space_limited();
    bytes += (counts_room ? farthest : end) - first + 2 * kBufferPadding;
  }
  return bytes;
}

PrivateCopies::PrivateCopies(int max_threads, std::int64_t budget)
    : members_(max_threads), budget_(budget) {}

PrivateCopies::~PrivateCopies() = default;

bool PrivateCopies::begin(const TaskInfo& task, const std::int64_t* measured,
                          std::span<const std::uint64_t> slots, int threads) {
  slots_ = slots;
  threads_ = threads;
  targets_.clear();
  for (const ScatterTarget& scatter : task.scatters) {
    const auto [first, end] = measured_range(measured, targets_.size());
    const std::uint64_t address = slots[scatter.shared_slot] + first;
    const int size = byte_size(scatter.element);
    const std::int64_t bytes = (end - first) / size * size;
    // The image sits in its cache lines as the original does, but with its elements aligned.
    const auto skew = static_cast<std::int64_t>(address % kCacheLine) / size * size;
    targets_.push_back(
        {.shared = reinterpret_cast<std::byte*>(address),
         .first = first,
         .bytes = bytes,
         .room = std::max(bytes, scatter.farthest_end - first),
         .offset = kBufferPadding + skew,
         .private_slot = scatter.private_slot,
         .element_bytes = size,
         .identity = scatter.farthest_end != 0 ? 0 : identity_of(scatter.combine, scatter.element),
         .merge = merge_function(scatter.combine, scatter.element),
         .pieces = static_cast<std::uint32_t>(divide_up(bytes, kPieceBytes))});
  }

  std::int64_t held = 0;
  for (int thread = 0; thread < std::ssize(members_); ++thread) {
    Member& member = members_[thread];
    if (thread > 0 && thread < threads && !reserve(member)) {
      discard();
      return false;
    }
    for (std::size_t i = 0; i < member.buffers.size(); ++i) {
      std::int64_t& used = member.buffers[i]->used_bytes;
      if (thread < threads && i < targets_.size()) used = std::max(used, targets_[i].bytes);
      held += used;
    }
  }
  if (held > budget_) {
    for (int thread = 1; thread < std::ssize(members_); ++thread) {
      members_[thread].buffers.resize(thread < threads ? targets_.size() : 0);
    }
  }
  return true;
}

bool PrivateCopies::reserve(Member& member) {
  member.entered = false;
  member.slots.reserve(slots_.size());
  auto& buffers = member.buffers;
  for (std::ptrdiff_t position = 0; const Target& target : targets_) {
    const std::int64_t bytes = (target.room + 2 * (kBufferPadding + kCacheLine)) / 8 * 8;
    const std::uint64_t pattern = repeated(target.identity, target.element_bytes);
    const auto spare = buffers.begin() + position++;
    const auto alike = [&](const auto& buffer) { return buffer->pattern() == pattern; };
    const auto fits = [&](const auto& buffer) { return alike(buffer) && buffer->bytes() >= bytes; };

    if (const auto found = std::find_if(spare, buffers.end(), fits); found != buffers.end()) {
      std::iter_swap(spare, found);
      continue;
    }
    std::unique_ptr<Buffer> fresh = Buffer::allocate(bytes, pattern);
    if (!fresh) return false;
    if (const auto small = std::find_if(spare, buffers.end(), alike); small != buffers.end()) {
      *small = std::move(fresh);
      std::iter_swap(spare, small);
    } else {
      buffers.insert(spare, std::move(fresh));
    }
  }
  return true;
}

const std::uint64_t* PrivateCopies::enter(int thread) {
  Member& member = members_[thread];
  member.entered = true;
  member.slots.assign(slots_.begin(), slots_.end());
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    const Target& target = targets_[i];
    Buffer& buffer = *member.buffers[i];
    buffer.prepare(target.offset, target.offset + target.room);
    member.slots[target.private_slot] =
        reinterpret_cast<std::uint64_t>(buffer.data()) + target.offset - target.first;
  }
  return member.slots.data();
}

void PrivateCopies::extend(const std::int64_t* measured) {
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    Target& target = targets_[i];
    if (target.room == target.bytes) continue;
    target.bytes = std::min(measured_range(measured, i).second - target.first, target.room);
    target.pieces = static_cast<std::uint32_t>(divide_up(target.bytes, kPieceBytes));
  }
}

std::uint32_t PrivateCopies::merge_pieces() const {
  std::uint32_t pieces = 0;
  for (const Target& target : targets_) pieces += target.pieces;
  return pieces;
}

std::int64_t PrivateCopies::merge_bytes() const {
  std::int64_t bytes = 0;
  for (const Target& target : targets_) bytes += target.bytes;
  return bytes * std::count_if(members_.begin() + 1, members_.begin() + threads_,
                               [](const Member& member) { return member.entered; });
}

bool PrivateCopies::targets_overlap() const {
  for (auto a = targets_.begin(); a != targets_.end(); ++a) {
    for (auto b = targets_.begin(); b != a; ++b) {
      if (a->shared < b->shared + b->bytes && b->shared < a->shared + a->bytes) return true;
    }
  }
  return false;
}

void PrivateCopies::merge(std::uint32_t piece) {
  std::size_t index = 0;
  for (; piece >= targets_[index].pieces; ++index) piece -= targets_[index].pieces;
  const Target& target = targets_[index];
  const std::int64_t begin = piece * kPieceBytes;
  const std::int64_t count = std::min(kPieceBytes, target.bytes - begin) / target.element_bytes;
  for (int thread = 1; thread < threads_; ++thread) {
    if (!members_[thread].entered) continue;
    std::byte* image = members_[thread].buffers[index]->data() + target.offset;
    target.merge(target.shared + begin, image + begin, count, target.identity);
  }
}

void PrivateCopies::discard() {
  for (Member& member : members_) member.buffers.clear();
}

}  // namespace ly::runtime
