#pragma once

#include <cstddef>
#include <cstdint>

namespace ly::runtime {

/// Zeroed host memory, aligned to a cache line, with `kBufferPadding` spare bytes at both ends.
class Buffer {
 public:
  /// Also pads by two rows, since programs that read just past an edge expect to be unharmed.
  /// Throws `Error`, of kind `memory`.
  /// A pool is only reserved, and takes memory as it fills.
  explicit Buffer(std::int64_t bytes, std::int64_t row_bytes = 0, bool is_pool = false);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::byte* data() const { return data_; }
  std::int64_t bytes() const { return bytes_; }

  /// Throws as the constructor would if `count` items cannot fit in this machine.
  static void require_room(std::int64_t count, std::int64_t item_bytes);

 private:
  std::int64_t bytes_;
  std::byte* data_ = nullptr;
  std::byte* block_ = nullptr;
  std::size_t mapped_bytes_ = 0;  ///< 0 for a block from the heap.
};

}  // namespace ly::runtime
