#include "probe/output/text.h"

#include <algorithm>
#include <cmath>

#include "support/format.h"

namespace ly::probe {
namespace {

/// Four significant digits, with no exponent.
std::string figure(double value) {
  const int digits = value <= 0 ? 1 : static_cast<int>(std::floor(std::log10(value))) + 1;
  return strf("{:.{}f}", value, std::clamp(4 - digits, 0, 4));
}

std::string line(std::string_view heading, std::string_view text) {
  return strf("{:<11}{}\n", heading, printable(text));
}

std::string describe_load(const Load& load) {
  std::string text = strf("{:.1f} CPUs busy", load.busy_cpus);
  for (const BusyProcess& process : load.processes) {
    text += strf("; {} (pid {}) at {:.0f}%", process.name, process.pid, 100 * process.cpus);
  }
  return load.processes.empty() ? text + "; no busy process" : text;
}

std::string remarks_on(const Result& result, const Report& report) {
  std::string text;
  const auto add = [&](const std::string& remark) {
    text += (text.empty() ? "  " : ", ") + remark;
  };
  if (result.statistics.is_noisy()) add("noisy");
  const auto device = std::ranges::find(report.devices, result.label.device, &DeviceInfo::id);
  if (device != report.devices.end() && device->is_software) add("software device");
  for (const auto& [phase, samples] : result.phases) {
    add(strf("{} {}", phase, figure(summarize(samples).median)));
  }
  return text;
}

std::string describe_table(const Report& report) {
  std::size_t width = 4;
  for (const Result& result : report.results) width = std::max(width, result.label.name().size());
  std::string text =
      strf("{:<{}} {:>9} {:>9} {:>9}  unit\n", "case", width, "median", "mean", "sd");
  for (const Result& result : report.results) {
    const Statistics& s = result.statistics;
    text += strf("{:<{}} ", printable(result.label.name()), width);
    if (result.status != Status::ok) {
      text += strf("{:>9}: {}\n", name_of(result.status), printable(result.reason));
      continue;
    }
    const std::string remarks = remarks_on(result, report);
    text += strf("{:>9} {:>9} {:>9}  {:<{}}{}\n", figure(s.median), figure(s.mean),
                 figure(s.deviation), name_of(result.label.unit), remarks.empty() ? 1 : 7, remarks);
  }
  return text;
}

std::string describe_levels(const std::vector<MemoryLevel>& levels) {
  std::string text = "\nLevels of memory, inferred from one thread's reads:\n";
  for (const MemoryLevel& level : levels) {
    const std::string reach = level.name == "memory"
                                  ? ""
                                  : strf("{} {}", &level == &levels.back() ? "at least" : "up to",
                                         size_name(level.largest_bytes));
    text += strf("  {:<7}{:<15}{:>7} GB/s", level.name, reach, figure(level.gb_per_s));
    text += level.latency_ns ? strf("{:>9} ns\n", figure(*level.latency_ns)) : "\n";
  }
  return text;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe(text);
  std::ranges::replace_if(safe, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return safe;
}

std::string describe_conditions(const Report& report) {
  const HostDescription& host = report.host;
  std::string caches;
  for (const std::int64_t bytes : host.cache_bytes) {
    caches += (caches.empty() ? "" : ", ") + size_name(bytes);
  }
  std::string text =
      line("processor", strf("{}; {} cores, {} threads; {}", host.processor,
                             physical_cores(host.cpus), host.usable_threads, report.instructions));
  text += line("frequency", strf("{}; governor {}",
                                 host.megahertz ? strf("{:.0f} MHz", *host.megahertz) : "not shown",
                                 host.governor.value_or("not shown by the system")));
  text += line("caches", caches.empty() ? "not shown by the system" : caches + ", says the system");
  text += line("memory",
               strf("{} MB free of {} MB", host.free_memory_bytes / kMB, host.memory_bytes / kMB));
  text += line("system", host.system);
  text += line("load", describe_load(report.load));
  for (const DeviceInfo& device : report.devices) {
    text += line(device.id, strf("{}; driver {}; {} MB{}", device.name, device.driver,
                                 device.memory_bytes / kMB,
                                 device.is_software ? "; a software device, run by the CPU" : ""));
  }
  for (const std::string& problem : report.device_problems) text += line("not used", problem);
  return text;
}

std::string describe_results(const Report& report) {
  std::string text = describe_table(report);
  if (!report.levels.empty()) text += describe_levels(report.levels);
  for (const Crossover& crossover : report.crossovers) {
    text += crossover.order
                ? strf(
                      "\nWith its copies, {0} multiplies matrices sooner than the CPU from {1} x "
                      "{1} on.\n",
                      crossover.device, *crossover.order)
                : strf(
                      "\nWith its copies, {0} does not overtake the CPU at multiplying matrices, "
                      "up to {1} x {1}.\n",
                      crossover.device, crossover.largest_order);
  }
  const auto noisy = std::ranges::count_if(
      report.results, [](const Result& result) { return result.statistics.is_noisy(); });
  if (noisy != 0) {
    text += strf("\nNoisy, with a deviation over 10% of the mean: {} of {} cases.\n", noisy,
                 report.results.size());
  }
  if (!report.is_complete) text += "\nInterrupted: the remaining cases did not run.\n";
  return text;
}

}  // namespace ly::probe
