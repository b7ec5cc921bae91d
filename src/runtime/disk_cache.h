#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ly::runtime {

/// Bytes by key, in a folder that any number of threads and processes may use at once, with no
/// lock. An entry appears whole or not at all, and carries a checksum. Whatever goes wrong with the
/// disk makes a miss, never an error.
class DiskCache {
 public:
  struct Policy {
    std::int64_t max_bytes = std::int64_t{100} << 20;
    double trim_fraction = 0.25;  ///< How much of `max_bytes` to free when it is reached.
    bool renew_on_use = true;     ///< Evict by last use; otherwise by age.
  };

  struct Usage {
    std::int64_t entries = 0;
    std::int64_t bytes = 0;
  };

  /// Uses a folder of its own inside `parent`, made at the first `store`.
  DiskCache(const std::string& parent, const Policy& policy);

  const std::string& folder() const { return folder_; }

  std::optional<std::string> load(std::string_view key) const;
  void store(std::string_view key, std::string_view value) const;

  Usage usage() const;
  /// Removes the oldest entries until at most `bytes` are left, and returns what it removed.
  Usage trim_to(std::int64_t bytes) const;

 private:
  std::string path_of(std::string_view key) const;
  std::int64_t note_growth(std::int64_t bytes) const;

  std::string folder_;
  Policy policy_;
};

}  // namespace ly::runtime
