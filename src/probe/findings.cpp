#include "probe/findings.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "support/format.h"

namespace ly::probe {
namespace {

using Curve = std::map<std::int64_t, double>;

/// Neighbouring sizes whose costs differ by less are served by the same level.
constexpr double kFlat = 1.2;
/// Plateaus whose costs differ by less are the same level.
constexpr double kDistinct = 1.3;
/// No processor's first data cache is smaller.
constexpr std::int64_t kSmallestCache = 16 * kKB;

/// The best samples, since disturbances only ever slow a case down.
Curve curve_of(const std::vector<Result>& results, std::string_view group,
               std::string_view variant) {
  Curve curve;
  for (const Result& result : results) {
    const Label& label = result.label;
    if (result.status == Status::ok && label.kind == Kind::cpu && label.group == group &&
        label.variant == variant && label.threads == 1) {
      curve[label.bytes] = result.best();
    }
  }
  return curve;
}

struct Plateau {
  std::size_t first;
  std::size_t last;

  std::size_t middle() const { return (first + last) / 2; }
};

/// `costs` never fall. A lone point between two plateaus is a slope.
std::vector<Plateau> find_plateaus(const std::vector<double>& costs) {
  std::vector<Plateau> plateaus;
  for (std::size_t first = 0, last = 0; first < costs.size(); first = ++last) {
    while (last + 1 < costs.size() && costs[last + 1] < kFlat * costs[last]) ++last;
    const Plateau found{first, last};
    if (first == last && first != 0 && last + 1 != costs.size()) continue;
    if (!plateaus.empty() && costs[found.middle()] < kDistinct * costs[plateaus.back().middle()]) {
      plateaus.back().last = last;
    } else {
      plateaus.push_back(found);
    }
  }
  return plateaus;
}

}  // namespace

std::vector<MemoryLevel> infer_levels(const std::vector<Result>& results,
                                      std::int64_t last_cache_bytes) {
  const Curve bandwidth = curve_of(results, "bandwidth", "read/warm");
  const Curve latency = curve_of(results, "latency", "");
  if (bandwidth.size() < 4) return {};
  // Prefetching can hide a step from the bandwidth, and misses of the TLB add slopes to the
  // latency.
  const bool has_latency =
      std::ranges::all_of(bandwidth, [&](const auto& p) { return latency.contains(p.first); });
  std::vector<std::int64_t> sizes;
  std::vector<double> costs;
  for (const auto& [size, rate] : bandwidth) {
    sizes.push_back(size);
    costs.push_back(has_latency ? std::sqrt(latency.at(size) / rate) : 1 / rate);
  }
  for (std::size_t k = costs.size() - 1; k > 0; --k)
    costs[k - 1] = std::min(costs[k - 1], costs[k]);

  const std::vector<Plateau> plateaus = find_plateaus(costs);
  std::vector<MemoryLevel> levels;
  for (std::size_t k = 0; k < plateaus.size(); ++k) {
    const std::size_t middle = plateaus[k].middle();
    std::size_t last = plateaus[k].last;
    std::string name = sizes.front() <= kSmallestCache ? strf("L{}", k + 1) : "level";
    if (k + 1 < plateaus.size()) {
      const double halfway = std::sqrt(costs[middle] * costs[plateaus[k + 1].middle()]);
      while (last + 1 < plateaus[k + 1].first && costs[last + 1] < halfway) ++last;
    } else if (sizes.back() >= (last_cache_bytes != 0 ? 2 * last_cache_bytes : 256 * kMB)) {
      name = "memory";
    }
    const std::int64_t typical = name == "memory" ? sizes.back() : sizes[middle];
    levels.push_back({name, sizes[last], bandwidth.at(typical),
                      has_latency ? std::optional(latency.at(typical)) : std::nullopt});
  }
  return levels;
}

std::vector<Crossover> find_crossovers(const std::vector<Result>& results) {
  std::map<std::string, Curve> times;  // The CPU's are under no name.
  for (const Result& result : results) {
    if (result.status != Status::ok || result.label.group != "matmul") continue;
    times[result.label.device][result.label.bytes] = result.statistics.median;
  }
  const Curve& cpu = times[""];
  std::vector<Crossover> crossovers;
  for (const auto& [device, curve] : times) {
    if (device.empty()) continue;
    Crossover crossover{device, std::nullopt, 0};
    for (const auto& [bytes, time] : curve) {
      if (!cpu.contains(bytes)) continue;
      crossover.largest_order = int(std::lround(std::sqrt(double(bytes) / matmul_bytes(1))));
      if (time >= cpu.at(bytes)) {
        crossover.order.reset();
      } else if (!crossover.order) {
        crossover.order = crossover.largest_order;
      }
    }
    if (crossover.largest_order != 0) crossovers.push_back(crossover);
  }
  return crossovers;
}

}  // namespace ly::probe
