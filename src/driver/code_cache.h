#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/disk_cache.h"
#include "support/os/build_id.h"

namespace ly::driver {

/// The entries of a disk cache that this build of the compiler has made. By default it keeps none.
class CodeCache {
 public:
  CodeCache() = default;
  // The build ID covers the passes, LLVM and the encoding. Without one, nothing is safe.
  explicit CodeCache(runtime::DiskCache disk) : build_(build_id()) {
    if (!build_.empty()) disk_ = std::move(disk);
  }

  bool is_on() const { return disk_.has_value(); }

  std::optional<std::string> load(const std::string& key) const {
    return disk_ ? disk_->load(build_ + key) : std::nullopt;
  }
  void store(const std::string& key, std::string_view value) const {
    if (disk_) disk_->store(build_ + key, value);
  }

 private:
  std::string build_;
  std::optional<runtime::DiskCache> disk_;
};

}  // namespace ly::driver
