#include "driver/tape/pool.h"

#include <algorithm>

namespace ly::driver {

Block Pool::take(std::int64_t bytes, bool must_be_zeros) {
  bytes = std::max<std::int64_t>(bytes, 1);
  std::unique_ptr<runtime::Buffer> buffer;
  const auto fitting = idle_.lower_bound(bytes);
  if (!must_be_zeros && fitting != idle_.end() && fitting->first <= bytes + bytes / 8) {
    buffer = std::move(idle_.extract(fitting).mapped());
  } else {
    while (!idle_.empty() && held_ + bytes > limit) held_ -= idle_.extract(idle_.begin()).key();
    buffer = std::make_unique<runtime::Buffer>(bytes, 0, false, accelerator_);
    peak_ = std::max(peak_, held_ += bytes);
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
