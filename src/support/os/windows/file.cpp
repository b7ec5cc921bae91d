#include "support/os/file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <random>
#include <utility>

#include "support/format.h"
#include "support/os/windows/system.h"
// These need the system's header first.
#include <aclapi.h>
#include <sddl.h>

namespace ly {
namespace {

/// As elsewhere, an open file may be renamed and removed.
constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
/// Marks a file that appends. The two low bits of a handle are left to the program.
constexpr std::intptr_t kAppends = 1;
constexpr std::intptr_t kClosed = -1;

HANDLE handle_of(std::intptr_t tagged) {
  return tagged < 0 ? nullptr : reinterpret_cast<HANDLE>(tagged & ~kAppends);
}

/// Sets errno if a call has failed.
bool succeeded(BOOL result) {
  constexpr std::pair<DWORD, int> kErrors[] = {
      {ERROR_FILE_NOT_FOUND, ENOENT}, {ERROR_PATH_NOT_FOUND, ENOENT},
      {ERROR_ACCESS_DENIED, EACCES},  {ERROR_FILE_EXISTS, EEXIST},
      {ERROR_ALREADY_EXISTS, EEXIST}, {ERROR_SHARING_VIOLATION, EBUSY},
      {ERROR_DISK_FULL, ENOSPC},      {ERROR_HANDLE_DISK_FULL, ENOSPC},
      {ERROR_WRITE_PROTECT, EROFS},   {ERROR_INVALID_NAME, EINVAL},
      {ERROR_INVALID_HANDLE, EBADF},  {ERROR_BROKEN_PIPE, EPIPE}};
  if (result != 0) return true;
  const auto* known = std::ranges::find(kErrors, GetLastError(), &std::pair<DWORD, int>::first);
  errno = known != std::end(kErrors) ? known->second : EIO;
  return false;
}

struct LocalFreer {
  void operator()(void* memory) const { LocalFree(memory); }
};
using LocalMemory = std::unique_ptr<void, LocalFreer>;

/// Who this process runs as, and who owns what it creates: for an administrator those differ.
class Identity {
 public:
  explicit Identity(TOKEN_INFORMATION_CLASS kind) {
    HANDLE token = nullptr;
    OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token);
    const OwnedHandle closer(token);
    DWORD bytes = 0;
    GetTokenInformation(token, kind, static_cast<void*>(record_.data()), sizeof record_, &bytes);
  }

  PSID id() const { return record_[0]; }
  bool is(PSID other) const { return id() != nullptr && EqualSid(id(), other) != 0; }

 private:
  std::array<void*, 32> record_{};
};

const Identity& user() {
  static const Identity identity(TokenUser);
  return identity;
}

/// Null if it cannot be made.
SECURITY_ATTRIBUTES* only_for_this_user() {
  static SECURITY_ATTRIBUTES attributes = [] {
    SECURITY_ATTRIBUTES made{.nLength = sizeof made};
    if (wchar_t* id = nullptr; ConvertSidToStringSidW(user().id(), &id) != 0) {
      const LocalMemory freer(id);
      const std::wstring rules = L"D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;" + std::wstring(id) + L")";
      ConvertStringSecurityDescriptorToSecurityDescriptorW(rules.c_str(), SDDL_REVISION_1,
                                                           &made.lpSecurityDescriptor, nullptr);
    }
    return made;
  }();
  return attributes.lpSecurityDescriptor != nullptr ? &attributes : nullptr;
}

std::intptr_t open_as(const std::string& path, unsigned mode, DWORD disposition) {
  const auto has = [&](unsigned flags) { return (mode & flags) != 0; };
  const DWORD access =
      has(File::kWrite | File::kAppend) ? GENERIC_WRITE | FILE_READ_ATTRIBUTES : GENERIC_READ;
  HANDLE file = CreateFileW(widen(path).c_str(), access, kShared,
                            has(File::kPrivate) ? only_for_this_user() : nullptr, disposition,
                            has(File::kNoLinks) ? FILE_FLAG_OPEN_REPARSE_POINT : 0, nullptr);
  if (!succeeded(file != INVALID_HANDLE_VALUE)) return kClosed;
  if (BY_HANDLE_FILE_INFORMATION info{};
      has(File::kNoLinks) && GetFileInformationByHandle(file, &info) != 0 &&
      (info.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0) {
    CloseHandle(file);
    errno = ELOOP;
    return kClosed;
  }
  return reinterpret_cast<std::intptr_t>(file) | (has(File::kAppend) ? kAppends : 0);
}

DWORD disposition_of(unsigned mode) {
  const bool truncates = (mode & File::kTruncate) != 0;
  if ((mode & File::kCreate) != 0) return truncates ? CREATE_ALWAYS : OPEN_ALWAYS;
  return truncates ? TRUNCATE_EXISTING : OPEN_EXISTING;
}

/// Adds a random part to `path` until `create` finds that name free.
bool create_uniquely(std::string& path, const auto& create) {
  constexpr int kTries = 100;
  const std::string stem = path;
  for (int tries = 0; tries < kTries; ++tries) {
    path = strf("{}{:08x}", stem, std::random_device()());
    if (create()) return true;
    if (errno != EEXIST) break;
  }
  return false;
}

bool transfer(std::size_t size, const auto& step) {
  constexpr std::size_t kMostAtOnce = std::size_t{1} << 30U;
  for (std::size_t done = 0; done < size;) {
    DWORD moved = 0;
    const auto wanted = static_cast<DWORD>(std::min(size - done, kMostAtOnce));
    if (!succeeded(step(done, wanted, &moved)) || moved == 0) return false;
    done += moved;
  }
  return true;
}

}  // namespace

File::File(const std::string& path, unsigned mode)
    : handle_(open_as(path, mode, disposition_of(mode))) {}

File File::create_unique(std::string& path) {
  std::intptr_t handle = kClosed;
  create_uniquely(path, [&] {
    handle = open_as(path, kWrite | kPrivate, CREATE_NEW);
    return handle != kClosed;
  });
  return File(handle);
}

File::~File() {
  if (is_open()) CloseHandle(handle_of(handle_));
}

bool File::read_all(std::string& bytes) const {
  return is_open() && transfer(bytes.size(), [&](std::size_t done, DWORD wanted, DWORD* moved) {
           return ReadFile(handle_of(handle_), &bytes[done], wanted, moved, nullptr);
         });
}

bool File::write_all(std::string_view bytes) const {
  return is_open() && transfer(bytes.size(), [&](std::size_t done, DWORD wanted, DWORD* moved) {
           OVERLAPPED at_end{};
           at_end.Offset = at_end.OffsetHigh = MAXDWORD;
           return WriteFile(handle_of(handle_), &bytes[done], wanted, moved,
                            (handle_ & kAppends) != 0 ? &at_end : nullptr);
         });
}

std::int64_t File::seek_end() const {
  LARGE_INTEGER end{};
  return succeeded(SetFilePointerEx(handle_of(handle_), {}, &end, FILE_END)) ? end.QuadPart : -1;
}

bool File::resize(std::int64_t bytes) const {
  FILE_END_OF_FILE_INFO end{{.QuadPart = bytes}};
  return succeeded(
      SetFileInformationByHandle(handle_of(handle_), FileEndOfFileInfo, &end, sizeof end));
}

std::optional<std::int64_t> File::size_if_trusted() const {
  static const Identity default_owner(TokenOwner);
  HANDLE file = handle_of(handle_);
  PSID owner = nullptr;
  PSECURITY_DESCRIPTOR description = nullptr;
  if (GetFileType(file) != FILE_TYPE_DISK ||
      GetSecurityInfo(file, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner, nullptr, nullptr,
                      nullptr, &description) != ERROR_SUCCESS) {
    return std::nullopt;
  }
  const LocalMemory freer(description);
  const bool is_trusted =
      owner != nullptr && (user().is(owner) || default_owner.is(owner) ||
                           IsWellKnownSid(owner, WinBuiltinAdministratorsSid) != 0 ||
                           IsWellKnownSid(owner, WinLocalSystemSid) != 0);
  LARGE_INTEGER size{};
  if (!is_trusted || GetFileSizeEx(file, &size) == 0) return std::nullopt;
  return size.QuadPart;
}

void File::touch() const {
  const OwnedHandle file(ReOpenFile(handle_of(handle_), FILE_WRITE_ATTRIBUTES, kShared, 0));
  FILETIME now{};
  GetSystemTimeAsFileTime(&now);
  SetFileTime(file.get(), nullptr, nullptr, &now);
}

// Nobody else can read or write a byte that is locked, so this is one that no file has.
void File::lock() const {
  OVERLAPPED place{};
  place.OffsetHigh = MAXLONG;
  LockFileEx(handle_of(handle_), LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &place);
}

// Only an administrator could give the file away, so it takes just the permissions.
bool File::take_over_from(const std::string& path) const {
  PACL permissions = nullptr;
  PSECURITY_DESCRIPTOR description = nullptr;
  if (!is_open() ||
      GetNamedSecurityInfoW(widen(path).c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, nullptr,
                            nullptr, &permissions, nullptr, &description) != ERROR_SUCCESS) {
    return is_open();
  }
  const LocalMemory freer(description);
  const OwnedHandle file(ReOpenFile(handle_of(handle_), READ_CONTROL | WRITE_DAC, kShared, 0));
  return succeeded(SetKernelObjectSecurity(file.get(), DACL_SECURITY_INFORMATION, description));
}

// It fails while another has `to` open.
bool rename_over(const std::string& from, const std::string& to) {
  return succeeded(MoveFileExW(widen(from).c_str(), widen(to).c_str(), MOVEFILE_REPLACE_EXISTING));
}

bool is_writable(const std::string& path) {
  // For a folder, this is the right to add a file.
  const OwnedHandle file(CreateFileW(widen(path).c_str(), FILE_WRITE_DATA, kShared, nullptr,
                                     OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
  return succeeded(file.get() != INVALID_HANDLE_VALUE);
}

bool make_private_folder(const std::string& path) {
  return succeeded(CreateDirectoryW(widen(path).c_str(), only_for_this_user()));
}

bool make_unique_folder(std::string& path) {
  return create_uniquely(path, [&] { return make_private_folder(path); });
}

std::string temporary_folder() {
  std::array<wchar_t, MAX_PATH + 2> path{};
  GetTempPathW(path.size(), path.data());
  return narrow(path.data());
}

}  // namespace ly
