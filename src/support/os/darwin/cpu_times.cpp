#include "support/os/cpu_times.h"

#include <libproc.h>
#include <mach/mach.h>
#include <mach/mach_time.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace ly {

CpuTimes read_cpu_times() {
  CpuTimes times;
  static const host_t host = mach_host_self();
  host_cpu_load_info_data_t load{};
  mach_msg_type_number_t count = HOST_CPU_LOAD_INFO_COUNT;
  host_statistics(host, HOST_CPU_LOAD_INFO, reinterpret_cast<host_info_t>(&load), &count);
  for (const int state : {CPU_STATE_USER, CPU_STATE_SYSTEM, CPU_STATE_NICE}) {
    times.busy += load.cpu_ticks[state] / static_cast<double>(sysconf(_SC_CLK_TCK));
  }

  mach_timebase_info_data_t unit{};
  mach_timebase_info(&unit);
  std::vector<pid_t> pids(std::max(proc_listallpids(nullptr, 0), 0));
  pids.resize(std::max(proc_listallpids(pids.data(), pids.size() * sizeof(pid_t)), 0));
  for (const pid_t pid : pids) {
    proc_taskallinfo info{};
    if (pid == getpid() || proc_pidinfo(pid, PROC_PIDTASKALLINFO, 0, &info, sizeof info) <= 0) {
      continue;
    }
    const auto& name = info.pbsd.pbi_comm;
    const auto ticks =
        static_cast<double>(info.ptinfo.pti_total_user + info.ptinfo.pti_total_system);
    times.processes[pid] = {{name, strnlen(name, sizeof name)},
                            ticks * unit.numer / unit.denom / 1e9};
  }
  return times;
}

}  // namespace ly
