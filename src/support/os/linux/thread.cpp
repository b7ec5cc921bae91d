#include "support/os/thread.h"

#include <pthread.h>
#include <sched.h>

#include <array>

namespace ly {

void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

bool pin_this_thread(int cpu) {
  std::array<cpu_set_t, 8> mask{};
  CPU_SET_S(cpu, sizeof mask, mask.data());
  return sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

}  // namespace ly
