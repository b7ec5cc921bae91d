#pragma once

#include <map>
#include <string>

namespace ly {

/// Seconds of processor time, each since some moment in the past.
struct CpuTimes {
  struct Process {
    std::string name;
    double seconds = 0;
  };

  double busy = 0;                   ///< Of all CPUs together.
  std::map<int, Process> processes;  ///< By their ids: the others that this one may see.
};

CpuTimes read_cpu_times();

}  // namespace ly
