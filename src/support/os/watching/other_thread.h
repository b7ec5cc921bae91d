#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace ly {

/// The thread that made this object, as one other thread sees it. It may outlast that thread.
class OtherThread {
 public:
  OtherThread();
  ~OtherThread();
  OtherThread(const OtherThread&) = delete;
  OtherThread& operator=(const OtherThread&) = delete;

  /// Sleeps for that long, unless the thread has ended.
  bool ends_within(std::chrono::microseconds time);
  /// Stops it for a moment. Nothing if the system refuses.
  std::optional<std::uintptr_t> next_instruction() const;

  /// The system's handle or port.
  std::uintptr_t native() const { return native_; }

 private:
  std::uintptr_t native_ = 0;
  [[maybe_unused]] void* timer_ = nullptr;  // On Windows, where plain sleeps are coarse.
};

}  // namespace ly
