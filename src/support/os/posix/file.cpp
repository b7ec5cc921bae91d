#include "support/os/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace ly {
namespace {

constexpr std::string_view kUniquePart = "XXXXXX";

int open_as(const std::string& path, unsigned mode) {
  constexpr std::pair<File::Mode, int> kFlags[] = {
      {File::kWrite, O_WRONLY},     {File::kAppend, O_WRONLY | O_APPEND},
      {File::kCreate, O_CREAT},     {File::kTruncate, O_TRUNC},
      {File::kNoLinks, O_NOFOLLOW}, {File::kNoWait, O_NONBLOCK}};
  int flags = O_CLOEXEC;
  for (const auto& [ours, theirs] : kFlags) flags |= (mode & ours) != 0 ? theirs : 0;
  return open(path.c_str(), flags, (mode & File::kPrivate) != 0 ? 0600 : 0666);
}

bool transfer(std::size_t size, const auto& step) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = step(done);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

}  // namespace

File::File(const std::string& path, unsigned mode) : handle_(open_as(path, mode)) {}

File File::create_unique(std::string& path) {
  path += kUniquePart;
  return File(mkostemp(path.data(), O_CLOEXEC));
}

File::~File() {
  if (is_open()) close(handle_);
}

bool File::read_all(std::string& bytes) const {
  return is_open() && transfer(bytes.size(), [&](std::size_t done) {
           return read(handle_, bytes.data() + done, bytes.size() - done);
         });
}

bool File::write_all(std::string_view bytes) const {
  return is_open() && transfer(bytes.size(), [&](std::size_t done) {
           return write(handle_, bytes.data() + done, bytes.size() - done);
         });
}

std::int64_t File::seek_end() const { return lseek(handle_, 0, SEEK_END); }

bool File::resize(std::int64_t bytes) const { return ftruncate(handle_, bytes) == 0; }

std::optional<std::int64_t> File::size_if_trusted() const {
  struct stat status{};
  if (fstat(handle_, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  if (status.st_uid != geteuid() && status.st_uid != 0) return std::nullopt;
  return status.st_size;
}

void File::touch() const { futimens(handle_, nullptr); }

void File::lock() const { flock(handle_, LOCK_EX); }

bool File::take_over_from(const std::string& path) const {
  struct stat old{};
  if (!is_open() || stat(path.c_str(), &old) != 0) return is_open();
  const bool has_group = fchown(handle_, old.st_uid, old.st_gid) == 0 ||
                         fchown(handle_, static_cast<uid_t>(-1), old.st_gid) == 0;
  return fchmod(handle_, old.st_mode & (has_group ? ALLPERMS : S_IRWXU | S_IRWXO)) == 0;
}

bool rename_over(const std::string& from, const std::string& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

bool is_writable(const std::string& path) { return access(path.c_str(), W_OK) == 0; }

bool make_private_folder(const std::string& path) { return mkdir(path.c_str(), S_IRWXU) == 0; }

bool make_unique_folder(std::string& path) {
  path += kUniquePart;
  return mkdtemp(path.data()) != nullptr;
}

std::string temporary_folder() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != 0 ? chosen : "/tmp";
}

}  // namespace ly
