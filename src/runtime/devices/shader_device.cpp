#include "runtime/devices/shader_device.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "support/error.h"

namespace ly::runtime {

bool is_switched_off(std::string_view feature) {
  constexpr std::array<std::string_view, 8> kNames = {"f64",      "i64",           "narrow_storage",
                                                      "atomic64", "float_atomics", "subgroups",
                                                      "mapping",  "tuning"};
  const char* given = std::getenv("LIANGYI_SHADER_WITHOUT");
  bool is_listed = false;
  for (std::string_view rest = given != nullptr ? given : ""; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
    if (std::ranges::find(kNames, name) == kNames.end()) {
      std::string known;
      for (const std::string_view each : kNames)
        known += strf("{}{}", known.empty() ? "" : ", ", each);
      throw Error(ErrorKind::state,
                  strf("LIANGYI_SHADER_WITHOUT names '{}', which is none of {}", name, known));
    }
    is_listed |= name == feature;
  }
  return is_listed;
}

void complete(DeviceDescription& device) {
  GridTarget& target = device.target;
  const auto drop = [&](std::uint64_t features) { target.extensions &= ~features; };
  target.has_fma = false;  // Neither standard promises that `fma` rounds once.
  if (is_switched_off("i64")) drop(kInt64);
  const bool has_int64 = has(target, kInt64);
  target.has_f64 &= has_int64 && !is_switched_off("f64");  // Its maths works on its bits.
  // In OpenGL, a second type for each buffer would halve how many a shader can have.
  target.has_wide_accesses = target.backend != Backend::opengl && has_int64;
  if (is_switched_off("narrow_storage")) drop(kStorage8 | kStorage16);
  if (is_switched_off("float_atomics")) drop(kAtomicAddF32 | kSharedAtomicAddF32 | kAtomicAddF64);
  if (is_switched_off("atomic64") || !has_int64) drop(kAtomic64 | kSharedAtomic64);
  if (!has_int64) drop(kWideSubgroupValues);
  if (!target.has_f64) drop(kAtomicAddF64 | kKeepsNanF64);
  if (is_switched_off("subgroups")) target.subgroup_size = 0;
  if (device.name.starts_with("llvmpipe")) target.extensions |= kLimitsLoops;

  device.resident_threads = 1 << 17;  // Neither API says how large a device is.
  if (device.is_software && !is_switched_off("tuning")) {
    // A barrier is a switch of coroutines there, and few threads contend for an atomic.
    target.reductions =
        target.subgroup_size > 0 ? ReductionScope::subgroup : ReductionScope::thread;
    device.resident_threads = 1 << 16;
  }
}

std::uint32_t LoopAlarm::tag_for(const KernelInfo& kernel, std::size_t task) {
  sources_.emplace_back(kernel.name, kernel.tasks[task].where);
  return static_cast<std::uint32_t>(sources_.size());
}

void LoopAlarm::raise(std::uint32_t tag) const {
  const auto& [kernel, where] = sources_.at(tag - 1);
  throw Error(ErrorKind::runtime,
              strf("kernel '{}' did not finish: Mesa's software driver ends a thread's loops after "
                   "{} passes in all. Run it on the CPU or on a real GPU",
                   kernel, kLoopLimit),
              where);
}

void gather_words(const Shader& shader, std::span<const std::uint64_t> slots, std::uint64_t alarm,
                  std::uint32_t tag, std::uint32_t* out) {
  constexpr std::uint64_t kProbePasses = 3;  // The driver may peel one off.
  const std::array<std::uint64_t, kAlarmSlots> added = {alarm, tag, kProbePasses};
  for (const std::uint32_t word : shader.words) {
    const std::size_t slot = word / 2;
    const std::uint64_t whole = slot < slots.size() ? slots[slot] : added[slot - slots.size()];
    *out++ = static_cast<std::uint32_t>(whole >> (32 * (word % 2)));
  }
}

}  // namespace ly::runtime
