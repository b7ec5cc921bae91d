#include "support/os/thread.h"

#include <process.h>

#include "support/os/windows/processors.h"
#include "support/os/windows/system.h"

namespace ly {
namespace {

struct Start {
  void* (*main)(void*);
  void* argument;
};

unsigned WINAPI run(void* given) {
  const std::unique_ptr<Start> start(static_cast<Start*>(given));
  start->main(start->argument);
  return 0;
}

}  // namespace

// Ctrl-C is handled on a thread that the system starts for it.
std::optional<ThreadHandle> start_worker_thread(void* (*main)(void*), void* argument,
                                                std::size_t stack_bytes) {
  auto* const start = new Start{main, argument};
  const std::uintptr_t thread = _beginthreadex(nullptr, static_cast<unsigned>(stack_bytes), run,
                                               start, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr);
  if (thread != 0) return ThreadHandle{thread};
  delete start;
  return std::nullopt;
}

void join_thread(ThreadHandle thread) {
  const OwnedHandle handle(reinterpret_cast<HANDLE>(thread));
  WaitForSingleObject(handle.get(), INFINITE);
}

void name_this_thread(const char* name) {
  const auto describe =
      system_function<HRESULT(HANDLE, PCWSTR)>(L"kernel32", "SetThreadDescription");
  if (describe != nullptr) describe(GetCurrentThread(), widen(name).c_str());
}

bool pin_this_thread(int cpu) {
  if (cpu < 0 || cpu / kCpusInGroup >= GetActiveProcessorGroupCount()) return false;
  const GROUP_AFFINITY only{.Mask = KAFFINITY{1} << (cpu % kCpusInGroup),
                            .Group = static_cast<WORD>(cpu / kCpusInGroup)};
  return SetThreadGroupAffinity(GetCurrentThread(), &only, nullptr) != 0;
}

}  // namespace ly
