#include "support/os/thread.h"

#include <pthread.h>

#include "support/os/cpu_limits.h"

namespace ly {

void name_this_thread(const char* name) { pthread_setname_np(name); }

bool pin_this_thread(int cpu) {
  return cpu >= 0 && cpu < usable_cpus() &&
         pthread_set_qos_class_self_np(QOS_CLASS_USER_INTERACTIVE, 0) == 0;
}

}  // namespace ly
