#include "support/os/watching/other_thread.h"

#include <mach/mach.h>

#include <thread>

namespace ly {

// The right to the port keeps its name from passing to a later thread.
OtherThread::OtherThread() : native_(mach_thread_self()) {}

OtherThread::~OtherThread() { mach_port_deallocate(mach_task_self(), native_); }

bool OtherThread::ends_within(std::chrono::microseconds time) {
  std::this_thread::sleep_for(time);
  mach_port_type_t type = 0;
  return mach_port_type(mach_task_self(), native_, &type) != KERN_SUCCESS ||
         (type & MACH_PORT_TYPE_DEAD_NAME) != 0;
}

// The kernel itself stops the thread while it reads its registers.
std::optional<std::uintptr_t> OtherThread::next_instruction() const {
  const auto read = [this](thread_state_flavor_t flavor, auto& state) {
    mach_msg_type_number_t count = sizeof state / sizeof(natural_t);
    return thread_get_state(native_, flavor, reinterpret_cast<thread_state_t>(&state), &count) ==
           KERN_SUCCESS;
  };
#ifdef __aarch64__
  if (arm_thread_state64_t state{}; read(ARM_THREAD_STATE64, state)) {
    return arm_thread_state64_get_pc(state);
  }
#else
  if (x86_thread_state64_t state{}; read(x86_THREAD_STATE64, state)) return state.__rip;
#endif
  return std::nullopt;
}

}  // namespace ly
