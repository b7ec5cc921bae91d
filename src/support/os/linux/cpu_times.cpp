#include "support/os/cpu_times.h"

#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace ly {

namespace fs = std::filesystem;

CpuTimes read_cpu_times() {
  const auto seconds = [](std::int64_t ticks) {
    return static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
  };
  CpuTimes times;
  std::ifstream totals("/proc/stat");
  std::string word;
  std::array<std::int64_t, 8> columns{};  // User, nice, system, idle, waiting, two more, stolen.
  totals >> word;
  for (std::int64_t& column : columns) totals >> column;
  for (const std::size_t column : {0, 1, 2, 5, 6, 7}) times.busy += seconds(columns[column]);

  std::error_code error;
  for (fs::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    const auto pid = static_cast<int>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    std::string line;
    if (pid <= 0 || pid == getpid()) continue;
    std::getline(std::ifstream(entry->path() / "stat"), line, '\0');
    const std::size_t open = line.find('(');
    const std::size_t close = line.rfind(')');  // A name may hold anything.
    if (open == std::string::npos || close == std::string::npos) continue;
    std::istringstream fields(line.substr(close + 1));
    for (int skipped = 0; skipped < 11; ++skipped) fields >> word;
    std::int64_t user = 0;
    std::int64_t system = 0;
    fields >> user >> system;
    times.processes[pid] = {line.substr(open + 1, close - open - 1), seconds(user + system)};
  }
  return times;
}

}  // namespace ly
