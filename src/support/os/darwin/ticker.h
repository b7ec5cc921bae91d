#pragma once

#include <cstdint>

namespace ly {

/// Calls a function on one thread, from a signal, some tens of times a second while that thread
/// computes. If the program handles that signal itself, there are no ticks.
class Ticker {
 public:
  using Action = void (*)(void* argument);

  /// Belongs to the calling thread. `action` runs on that thread's own stack, and may jump out.
  Ticker(Action action, void* argument);
  ~Ticker();
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;

  /// Ticks go on for a second after the last call, not counting time spent waiting for a CPU.
  void keep_ticking();

 private:
  class Sender;
  static void on_signal(int signal);

  const Action action_;
  void* const argument_;
  Sender* sender_ = nullptr;
  std::uint32_t generation_ = 0;  ///< A forked child inherits no sender.
};

}  // namespace ly
