#pragma once

// What streams and `std::filesystem` cannot do with files: owners, locks, unique names and writes
// that are never split. Paths are UTF-8 on Windows. When something here fails, errno says why.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ly {

/// An open file, which child processes do not inherit. If it failed to open, all its uses fail.
class File {
 public:
  enum Mode : std::uint8_t {
    kRead = 0,
    kWrite = 1U << 0U,
    kAppend = 1U << 1U,
    kCreate = 1U << 2U,
    kTruncate = 1U << 3U,
    kPrivate = 1U << 4U,  ///< If it is created, only this user may open it.
    kNoLinks = 1U << 5U,  ///< Fails on a symbolic link.
    kNoWait = 1U << 6U,   ///< Does not wait for the other end of a pipe.
  };

  File(const std::string& path, unsigned mode);
  /// Creates a private file for writing, and adds to `path` what makes its name unique.
  static File create_unique(std::string& path);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  bool is_open() const { return handle_ >= 0; }
  /// Fills all of `bytes`.
  bool read_all(std::string& bytes) const;
  bool write_all(std::string_view bytes) const;
  /// Goes to the end, and gives the length; negative on failure.
  std::int64_t seek_end() const;
  bool resize(std::int64_t bytes) const;

  /// Nothing unless it is a regular file that belongs to this user or to the administrator.
  std::optional<std::int64_t> size_if_trusted() const;
  /// Sets the time of its last change to now.
  void touch() const;
  /// Waits until no other process has it locked, and locks it until it is closed.
  void lock() const;
  /// Takes the owner, if it may, and the permissions of a file that it is to replace.
  bool take_over_from(const std::string& path) const;

 private:
  explicit File(std::intptr_t handle) : handle_(handle) {}

  std::intptr_t handle_;
};

/// Renames a file, in one step, in place of any that has the new name.
bool rename_over(const std::string& from, const std::string& to);
bool is_writable(const std::string& path);
/// Makes a folder that only this user may enter.
bool make_private_folder(const std::string& path);
/// The same, and adds to `path` what makes its name unique.
bool make_unique_folder(std::string& path);
/// Where temporary files belong.
std::string temporary_folder();

}  // namespace ly
