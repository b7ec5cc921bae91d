#include <pthread.h>

#include <bit>

#include "support/os/posix/signals.h"
#include "support/os/thread.h"

namespace ly {

std::optional<ThreadHandle> start_worker_thread(void* (*main)(void*), void* argument,
                                                std::size_t stack_bytes) {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int own : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, kTickSignal}) sigdelset(&blocked, own);
  sigset_t before;
  pthread_sigmask(SIG_SETMASK, &blocked, &before);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, main, argument) == 0;
  pthread_attr_destroy(&attributes);

  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started ? std::optional(std::bit_cast<ThreadHandle>(thread)) : std::nullopt;
}

void join_thread(ThreadHandle thread) { pthread_join(std::bit_cast<pthread_t>(thread), nullptr); }

}  // namespace ly
