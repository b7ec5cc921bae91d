#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "runtime/device.h"
#include "support/error.h"

namespace ly::runtime {

/// Where all the kernels of a GPU leave what they print and how they fail. A failure stays there
/// until the host next waits for the device, so a kernel that may fail costs no wait of its own.
class ReportBuffer {
 public:
  static constexpr std::int64_t kBytes = std::int64_t{kReportWords} * 4;

  /// `memory` has `kBytes`.
  ReportBuffer(Device& device, DeviceSpan memory);

  DeviceSpan memory() const { return memory_; }

  /// Before a launch that may fail, whose slot has this tag.
  void suspect(std::uint32_t tag, const std::shared_ptr<const KernelInfo>& kernel) {
    suspects_.try_emplace(tag, kernel);
  }
  /// The first failure since the last call. Also gives any notices. Waits only if there may be
  /// either.
  std::optional<Error> take_failure();
  /// What `kernel` has printed since the last call. Waits.
  std::string take_output(const KernelInfo& kernel);

 private:
  using Suspects = std::map<std::uint32_t, std::shared_ptr<const KernelInfo>>;

  void give_notices(const Suspects& suspects);
  std::vector<std::uint32_t> read(std::int64_t first, std::int64_t count);
  void clear(std::int64_t first, std::int64_t count = 1) {
    device_.fill({memory_.handle, 4 * first, 4 * count}, 0);
  }

  Device& device_;
  DeviceSpan memory_;
  Suspects suspects_;
};

}  // namespace ly::runtime
