#include "support/os/build_id.h"

#include "support/format.h"
#include "support/os/windows/system.h"

extern "C" IMAGE_DOS_HEADER __ImageBase;

namespace ly {

// A link gives a module a new time stamp, or a digest in its place, or else a checksum.
std::string build_id() {
  const auto start = reinterpret_cast<std::uintptr_t>(&__ImageBase);
  const auto& headers = *reinterpret_cast<const IMAGE_NT_HEADERS*>(start + __ImageBase.e_lfanew);
  const DWORD stamp = headers.FileHeader.TimeDateStamp;
  const DWORD checksum = headers.OptionalHeader.CheckSum;
  if (stamp == 0 && checksum == 0) return {};
  return strf("{:x} {:x} {:x}", stamp, checksum, headers.OptionalHeader.SizeOfImage);
}

}  // namespace ly
