#pragma once

#include <csignal>
#include <cstdint>

namespace ly {

/// Calls a function on one thread, from a signal, each time that the thread has computed for a
/// while. It counts the thread's CPU time, so a thread that sleeps is left alone. If the program
/// handles that signal itself, there are no ticks.
class Ticker {
 public:
  using Action = void (*)(void* argument);

  /// Belongs to the calling thread. `action` runs on that thread's own stack, and may jump out.
  Ticker(Action action, void* argument) : action_(action), argument_(argument) {}
  ~Ticker();
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;

  /// Ticks go on for a second of CPU time after the last call. Only a call that starts them again
  /// enters the system.
  void keep_ticking();

 private:
  struct Handler;
  void wind() const;

  const Action action_;
  void* const argument_;
  void* timer_ = nullptr;
  bool has_timer_ = false;
  std::uint32_t generation_ = 0;  ///< A forked child inherits no timer.
  volatile std::sig_atomic_t ticks_left_ = 0;
  volatile std::sig_atomic_t is_wound_ = 0;
};

}  // namespace ly
