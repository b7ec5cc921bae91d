#include "support/os/cpu_times.h"

#include "support/os/windows/system.h"
// It needs the system's header first.
#include <tlhelp32.h>

namespace ly {
namespace {

double seconds_of(FILETIME time) {
  return std::chrono::duration<double>(duration_of(time)).count();
}

}  // namespace

CpuTimes read_cpu_times() {
  CpuTimes times;
  FILETIME idle{};
  FILETIME kernel{};
  FILETIME user{};
  GetSystemTimes(&idle, &kernel, &user);
  times.busy = seconds_of(kernel) - seconds_of(idle) + seconds_of(user);

  const OwnedHandle list(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
  PROCESSENTRY32W entry{.dwSize = sizeof entry};
  for (BOOL more = Process32FirstW(list.get(), &entry); more != 0;
       more = Process32NextW(list.get(), &entry)) {
    if (entry.th32ProcessID == GetCurrentProcessId()) continue;
    const OwnedHandle process(
        OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, entry.th32ProcessID));
    FILETIME unused{};
    if (!process || GetProcessTimes(process.get(), &unused, &unused, &kernel, &user) == 0) continue;
    times.processes[static_cast<int>(entry.th32ProcessID)] = {
        narrow(entry.szExeFile), seconds_of(kernel) + seconds_of(user)};
  }
  return times;
}

}  // namespace ly
