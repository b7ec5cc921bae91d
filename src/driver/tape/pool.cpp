#include "driver/tape/pool.h"

#include <algorithm>
#include <iterator>

namespace ly::driver {
namespace {

/// The latest of about that size, which is the likeliest to be in the cache. Null if there is none.
std::unique_ptr<runtime::Buffer> take_from(SpareBlocks& blocks, std::int64_t bytes) {
  const auto fitting = blocks.lower_bound(bytes);
  if (fitting == blocks.end() || fitting->first > bytes + bytes / 8) return nullptr;
  return std::move(blocks.extract(std::prev(blocks.upper_bound(fitting->first))).mapped());
}

}  // namespace

Pool::Pool(runtime::Accelerator* accelerator, const std::shared_ptr<SpareBlocks>& spare)
    : accelerator_(accelerator), spare_(spare) {
  if (spare) inherited_.swap(*spare);
  for (const auto& entry : inherited_) inherited_bytes_ += entry.first;
}

Pool::~Pool() {
  if (const auto spare = spare_.lock()) spare->swap(idle_);
}

Block Pool::take(std::int64_t bytes, bool must_be_zeros) {
  bytes = std::max<std::int64_t>(bytes, 1);
  std::unique_ptr<runtime::Buffer> buffer = must_be_zeros ? nullptr : take_from(idle_, bytes);
  if (!buffer) {
    if (!must_be_zeros) buffer = take_from(inherited_, bytes);
    inherited_bytes_ -= buffer ? buffer->bytes() : 0;
    while (!inherited_.empty() && held_ + inherited_bytes_ + bytes > limit) {
      inherited_bytes_ -= inherited_.extract(inherited_.begin()).key();
    }
    while (!idle_.empty() && held_ + bytes > limit) held_ -= idle_.extract(idle_.begin()).key();
    if (!buffer) buffer = std::make_unique<runtime::Buffer>(bytes, false, accelerator_);
    peak_ = std::max(peak_, held_ += buffer->bytes());
  }
  in_use_ += buffer->bytes();
  return {buffer.release(), [this, must_be_zeros](runtime::Buffer* used) {
            std::unique_ptr<runtime::Buffer> owned(used);
            in_use_ -= used->bytes();
            if (must_be_zeros) {
              held_ -= used->bytes();
            } else {
              idle_.emplace(used->bytes(), std::move(owned));
            }
          }};
}

}  // namespace ly::driver
