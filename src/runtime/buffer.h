#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace ly::runtime {

class Accelerator;
class Mirror;

/// Zeroed memory, aligned to a cache line, with `kBufferPadding` spare bytes at both ends. With an
/// accelerator it lives on that device, and the host's memory holds what has been fetched.
class Buffer {
 public:
  /// Throws `Error`, of kind `memory`.
  /// On the CPU a pool is only set aside; see `support/os/growing_pages.h`.
  explicit Buffer(std::int64_t bytes, bool is_pool = false, Accelerator* accelerator = nullptr);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::byte* data() const { return data_; }
  std::int64_t bytes() const { return bytes_; }

  /// Null on the CPU.
  Mirror* mirror() const { return mirror_.get(); }

  // The host must go through these to reach `data()` on a GPU. On the CPU they cost nothing more.

  /// Makes these bytes current, before the host reads them or writes any.
  void fetch(const std::byte* begin, std::int64_t bytes) const;
  /// The host has written to bytes that it had fetched.
  void mark_changed(const std::byte* begin, std::int64_t bytes) const;
  void read(void* to, const std::byte* from, std::int64_t bytes) const;
  void write(std::byte* to, const void* from, std::int64_t bytes) const;

  /// Throws as the constructor would if `count` items cannot fit in this machine.
  static void require_room(std::int64_t count, std::int64_t item_bytes);

 private:
  void free_host_memory();

  std::int64_t bytes_;
  std::byte* data_ = nullptr;
  std::byte* block_ = nullptr;
  std::size_t mapped_bytes_ = 0;  ///< 0 for a block from the heap.
  std::unique_ptr<Mirror> mirror_;
};

}  // namespace ly::runtime
