#include "runtime/disk_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <vector>

#include "support/format.h"
#include "support/os/file.h"

namespace ly::runtime {
namespace {

namespace fs = std::filesystem;

// An entry is this line, a checksum of the key and the value, and the value.
constexpr std::string_view kMagic = "liangyi cache entry 1\n";
constexpr std::size_t kHeaderBytes = kMagic.size() + 32;
constexpr std::string_view kSuffix = ".kernel";
constexpr std::string_view kPartialPrefix = "partial-";

// The ledger's length, in kilobytes of entries, says when to list the folder, which is slow.
// Appending to it is atomic, so writers need no lock.
constexpr std::string_view kLedger = "/ledger";
constexpr std::int64_t kLedgerUnit = 1024;

std::string digest(std::string_view bytes, std::uint64_t seed = 0) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed);
  return strf("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string header_for(std::string_view key, std::string_view value) {
  return std::string(kMagic) + digest(value, XXH3_64bits(key.data(), key.size()));
}

struct Listed {
  fs::path path;
  fs::file_time_type used;
  std::int64_t bytes;
  bool is_partial;
};

/// Our files, oldest first.
std::vector<Listed> list(const fs::path& folder) {
  std::vector<Listed> files;
  std::error_code failed;
  for (fs::directory_iterator each(folder, failed), end; !failed && each != end;
       each.increment(failed)) {
    const std::string name = each->path().filename().string();
    const bool is_partial = name.starts_with(kPartialPrefix);
    if (!is_partial && !name.ends_with(kSuffix)) continue;
    std::error_code gone;
    const auto used = each->last_write_time(gone);
    const auto bytes = static_cast<std::int64_t>(each->file_size(gone));
    if (!gone) files.push_back({each->path(), used, bytes, is_partial});
  }
  std::ranges::sort(files, {}, &Listed::used);
  return files;
}

}  // namespace

DiskCache::DiskCache(const std::string& parent, const Policy& policy)
    : folder_((fs::path(parent) / "kernels-1").string()), policy_(policy) {}

std::string DiskCache::path_of(std::string_view key) const {
  return strf("{}/{}{}", folder_, digest(key), kSuffix);
}

std::optional<std::string> DiskCache::load(std::string_view key) const {
  const File file(path_of(key), File::kRead | File::kNoWait);
  // An entry is code that we will run, so another user's is not trusted.
  const std::int64_t size = file.size_if_trusted().value_or(0);
  if (size < static_cast<std::int64_t>(kHeaderBytes) || size > std::int64_t{1} << 30)
    return std::nullopt;

  std::string header(kHeaderBytes, '\0');
  std::string value(size - kHeaderBytes, '\0');
  if (!file.read_all(header) || !file.read_all(value)) return std::nullopt;
  if (header != header_for(key, value)) return std::nullopt;
  if (policy_.renew_on_use) file.touch();
  return value;
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  const auto bytes = static_cast<std::int64_t>(kHeaderBytes + value.size());
  if (bytes > policy_.max_bytes) return;
  std::error_code ignored;
  fs::create_directories(fs::path(folder_).parent_path(), ignored);
  make_private_folder(folder_);

  std::string partial = strf("{}/{}", folder_, kPartialPrefix);
  {
    const File file = File::create_unique(partial);
    if (!file.is_open()) return;
    // No fsync: after a power cut, the checksum tells.
    if (!file.write_all(header_for(key, value)) || !file.write_all(value) ||
        !rename_over(partial, path_of(key))) {
      fs::remove(partial, ignored);
      return;
    }
  }

  if (note_growth(bytes) <= policy_.max_bytes) return;
  const double kept = policy_.trim_fraction > 0 ? 1 - std::min(policy_.trim_fraction, 1.0) : 1;
  const auto target = static_cast<std::int64_t>(kept * static_cast<double>(policy_.max_bytes));
  trim_to(std::max(target, bytes));
}

/// Returns an upper bound on the size of the cache, which is huge if there is no ledger yet.
std::int64_t DiskCache::note_growth(std::int64_t bytes) const {
  const std::string path = folder_ + std::string(kLedger);
  const File ledger(path, File::kAppend | File::kNoLinks | File::kNoWait);
  if (!ledger.write_all(std::string(bytes / kLedgerUnit + 1, '\0'))) return INT64_MAX;
  return ledger.seek_end() * kLedgerUnit;
}

DiskCache::Usage DiskCache::usage() const {
  Usage total;
  for (const Listed& file : list(folder_)) {
    total.entries += file.is_partial ? 0 : 1;
    total.bytes += file.bytes;
  }
  return total;
}

DiskCache::Usage DiskCache::trim_to(std::int64_t bytes) const {
  const std::vector<Listed> files = list(folder_);
  std::int64_t left = 0;
  for (const Listed& file : files) left += file.bytes;

  // What a killed writer left ages and goes like any entry. A live one merely loses its entry.
  Usage removed;
  std::error_code ignored;
  for (const Listed& file : files) {
    if (left <= bytes && bytes > 0) break;
    if (fs::remove(file.path, ignored)) {
      removed.entries += file.is_partial ? 0 : 1;
      removed.bytes += file.bytes;
    }
    left -= file.bytes;
  }

  const std::string path = folder_ + std::string(kLedger);
  const File ledger(path,
                    File::kWrite | File::kCreate | File::kPrivate | File::kNoLinks | File::kNoWait);
  if (!ledger.resize(left / kLedgerUnit + 1)) fs::remove(path, ignored);
  return removed;
}

}  // namespace ly::runtime
