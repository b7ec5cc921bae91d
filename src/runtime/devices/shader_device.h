#pragma once

// What the Vulkan and OpenGL devices share.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/device.h"
#include "runtime/devices/shader_abi.h"

namespace ly::runtime {

/// Whether `LIANGYI_SHADER_WITHOUT`, a list with commas, names this feature. That gets round a
/// faulty driver, and tests what other devices need. Throws `Error` for a name that is unknown.
bool is_switched_off(std::string_view feature);

/// Finishes the description of a device whose own limits and features have been filled in.
void complete(DeviceDescription& device);

/// Remembers where shaders came from, to name the one whose loops the driver cut short.
class LoopAlarm {
 public:
  std::uint32_t tag_for(const KernelInfo& kernel, std::size_t task);
  /// Throws `Error`, of kind `runtime`.
  [[noreturn]] void raise(std::uint32_t tag) const;

 private:
  std::vector<std::pair<std::string, SourceLocation>> sources_;
};

/// Fills `out` with the arguments of a shader. `alarm` is the value of `kAlarmSlot`.
void gather_words(const Shader& shader, std::span<const std::uint64_t> slots, std::uint64_t alarm,
                  std::uint32_t tag, std::uint32_t* out);

}  // namespace ly::runtime
