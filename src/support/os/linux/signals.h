#pragma once

#include <unistd.h>

#include "support/os/posix/signals.h"

namespace ly {

/// What makes a timer signal the calling thread, and hand `argument` to the handler.
inline sigevent event_for_this_thread(int signal, void* argument) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal;
  event.sigev_value.sival_ptr = argument;
  event._sigev_un._tid = gettid();
  return event;
}

}  // namespace ly
