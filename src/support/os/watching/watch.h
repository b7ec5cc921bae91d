#pragma once

// Windows and macOS have no timers that interrupt one thread, so a second thread watches it.

#include <atomic>
#include <chrono>
#include <cstdint>

#include "support/os/watching/other_thread.h"

namespace ly {

/// Is made with `new`, by the thread to be watched, and deletes itself after that has ended.
class Watch {
 public:
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  /// Comes after a change that makes `look` give true. Only the first in a while enters the system.
  void wake();

 protected:
  explicit Watch(std::chrono::microseconds period) : period_(period) {}
  virtual ~Watch() = default;

  /// Runs on the watcher's thread, about once a period. After a second of false it stops.
  virtual bool look(const OtherThread& thread) = 0;

 private:
  void run();

  const std::chrono::microseconds period_;
  OtherThread thread_;
  bool has_started_ = false;
  std::atomic<std::uint32_t> is_asleep_ = 0;
};

}  // namespace ly
