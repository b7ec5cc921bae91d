#include "probe/registry.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "support/format.h"

namespace ly::probe {
namespace {

constexpr std::int64_t kSmallestSweep = 8 * kKB;
constexpr std::int64_t kLargestSweep = 256 * kMB;

std::map<std::pair<Kind, std::string>, Suite>& suites() {
  static std::map<std::pair<Kind, std::string>, Suite> registered;
  return registered;
}

Case absent(Kind kind, const std::string& group, const std::string& reason) {
  return {{.kind = kind, .group = group},
          [reason]() -> std::unique_ptr<Workload> { throw Skipped(reason); }};
}

}  // namespace

std::string_view name_of(Kind kind) {
  return std::array{"cpu", "device", "transfer"}[static_cast<std::size_t>(kind)];
}

std::string_view name_of(Unit unit) {
  return std::array{"GFLOP/s", "GB/s", "ns", "us", "ms"}[static_cast<std::size_t>(unit)];
}

std::string size_name(std::int64_t bytes) {
  for (const auto& [unit, name] : {std::pair{kGB, "GB"}, {kMB, "MB"}, {kKB, "KB"}}) {
    if (bytes >= unit && bytes % unit == 0) return strf("{}{}", bytes / unit, name);
  }
  return strf("{}B", bytes);
}

std::string Label::name() const {
  std::string text = strf("{}/{}", name_of(kind), group);
  if (!variant.empty()) text += "/" + variant;
  if (bytes != 0) text += "/" + size_name(bytes);
  if (threads != 0) text += strf("/{}t", threads);
  if (!device.empty()) text += "/" + device;
  return text;
}

std::vector<int> Context::cpus() const {
  std::vector<int> order = pinning_order(host.cpus);
  order.resize(static_cast<std::size_t>(settings.threads.value_or(host.usable_threads)));
  return order;
}

std::vector<int> Context::one_and_all() const {
  const int all = static_cast<int>(cpus().size());
  return all == 1 ? std::vector{1} : std::vector{1, all};
}

std::vector<std::int64_t> Context::sweep() const {
  SizeRange range{kSmallestSweep, kLargestSweep};
  while (range.largest < 4 * host.last_cache_bytes && range.largest < kGB) range.largest *= 2;
  range = settings.sizes.value_or(range);
  std::set<std::int64_t> sizes = {range.smallest, range.largest};
  for (std::int64_t size = kKB; size < range.largest; size *= 2) {
    if (size > range.smallest) sizes.insert(size);
  }
  return {sizes.begin(), sizes.end()};
}

void Context::require_memory(std::int64_t bytes) const {
  if (bytes <= host.free_memory_bytes / 2) return;
  throw Skipped(strf("it needs {} MB, which is over half of the {} MB of free memory", bytes / kMB,
                     host.free_memory_bytes / kMB));
}

Registration::Registration(Kind kind, std::string group, Suite suite) {
  suites()[{kind, std::move(group)}] = suite;
}

std::vector<Case> select_cases(const Context& context, const std::vector<Case>& extra) {
  const Settings& settings = context.settings;
  std::vector<Case> cases;
  for (const auto& [key, suite] : suites()) {
    const auto& [kind, group] = key;
    if (!settings.wants(kind)) continue;
    if (kind != Kind::cpu && context.devices.found.empty()) {
      cases.push_back(absent(kind, group, "no device: " + context.devices.why_none()));
    } else {
      suite(context, cases);
    }
  }
  cases.insert(cases.end(), extra.begin(), extra.end());
  std::erase_if(cases, [&](const Case& each) {
    const std::string name = each.label.name();
    const auto matches = [&](const auto& text) { return name.find(text) != std::string::npos; };
    return !settings.wants(each.label.kind) ||
           !(settings.filters.empty() || std::ranges::any_of(settings.filters, matches));
  });
  return cases;
}

}  // namespace ly::probe
