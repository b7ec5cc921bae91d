#include <nlohmann/json.hpp>

#include "probe/output/files.h"

namespace ly::probe {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T, class Convert>
Json list_of(const std::vector<T>& items, const Convert& convert) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(convert(item));
  return list;
}

Json host_json(const Report& report) {
  const HostDescription& host = report.host;
  return {{"name", host.name},
          {"system", host.system},
          {"processor", host.processor},
          {"instructions", report.instructions},
          {"cores", physical_cores(host.cpus)},
          {"threads", host.usable_threads},
          {"megahertz", or_null(host.megahertz)},
          {"governor", or_null(host.governor)},
          {"cache_bytes", host.cache_bytes},
          {"memory_bytes", host.memory_bytes},
          {"free_memory_bytes", host.free_memory_bytes},
          {"busy_cpus", report.load.busy_cpus},
          {"busy_processes", list_of(report.load.processes, [](const BusyProcess& process) {
             return Json{{"name", process.name}, {"pid", process.pid}, {"cpus", process.cpus}};
           })}};
}

Json device_json(const DeviceInfo& device) {
  return {{"id", device.id},
          {"name", device.name},
          {"driver", device.driver},
          {"software", device.is_software},
          {"memory_bytes", device.memory_bytes}};
}

Json result_json(const Result& result) {
  const Label& label = result.label;
  Json json = {{"name", label.name()},   {"kind", std::string(name_of(label.kind))},
               {"group", label.group},   {"variant", label.variant},
               {"bytes", label.bytes},   {"threads", label.threads},
               {"device", label.device}, {"status", std::string(name_of(result.status))}};
  if (result.status != Status::ok) {
    json["reason"] = result.reason;
    return json;
  }
  json["unit"] = std::string(name_of(label.unit));
  json["median"] = result.statistics.median;
  json["mean"] = result.statistics.mean;
  json["sd"] = result.statistics.deviation;
  json["noisy"] = result.statistics.is_noisy();
  json["samples"] = result.samples;
  for (const auto& [phase, samples] : result.phases) json["phases"][phase] = samples;
  return json;
}

Json level_json(const MemoryLevel& level) {
  return {{"name", level.name},
          {"largest_bytes", level.largest_bytes},
          {"gb_per_s", level.gb_per_s},
          {"latency_ns", or_null(level.latency_ns)}};
}

Json crossover_json(const Crossover& crossover) {
  return {{"device", crossover.device},
          {"order", or_null(crossover.order)},
          {"largest_order", crossover.largest_order}};
}

}  // namespace

std::string to_json(const Report& report) {
  const Json json = {{"format", "liangyi-probe"},
                     {"version", kFormatVersion},
                     {"time", report.time},
                     {"complete", report.is_complete},
                     {"host", host_json(report)},
                     {"devices", list_of(report.devices, device_json)},
                     {"device_problems", report.device_problems},
                     {"levels", list_of(report.levels, level_json)},
                     {"crossovers", list_of(report.crossovers, crossover_json)},
                     {"results", list_of(report.results, result_json)}};
  return json.dump(1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace ly::probe
