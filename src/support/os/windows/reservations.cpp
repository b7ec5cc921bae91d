#include "support/os/windows/reservations.h"

#include <algorithm>
#include <cstdint>

#include "support/kernel_abi.h"
#include "support/os/windows/system.h"

namespace ly {
namespace {

constexpr std::size_t kStep = std::size_t{256} << 10U;

/// Starts a reservation. A fault's handler can read it with no lock, as it could not a table.
struct alignas(4096) Header {
  const void* mark;
  std::size_t bytes;  ///< With this header.
};

constexpr char kMark = 0;

const Header* header_of(const void* address) {
  MEMORY_BASIC_INFORMATION region{};
  if (VirtualQuery(address, &region, sizeof region) == 0 || region.Type != MEM_PRIVATE)
    return nullptr;
  const auto* const header = static_cast<const Header*>(region.AllocationBase);
  const bool is_readable = VirtualQuery(header, &region, sizeof region) != 0 &&
                           region.State == MEM_COMMIT && region.Protect == PAGE_READWRITE;
  return is_readable && header->mark == &kMark ? header : nullptr;
}

/// Vector code may read a little to either side.
bool commit(const Header& header, const void* start, std::size_t bytes) {
  constexpr auto kPadding = static_cast<std::size_t>(kBufferPadding);
  const auto base = reinterpret_cast<std::uintptr_t>(&header);
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(start) - base;
  const std::size_t first = (std::max(offset, kPadding) - kPadding) / kStep * kStep;
  const std::size_t end =
      std::min((offset + bytes + kPadding) / kStep * kStep + kStep, header.bytes);
  return VirtualAlloc(reinterpret_cast<void*>(base + first), end - first, MEM_COMMIT,
                      PAGE_READWRITE) != nullptr;
}

LONG WINAPI on_exception(EXCEPTION_POINTERS* exception) {
  const EXCEPTION_RECORD& record = *exception->ExceptionRecord;
  const bool is_mended = record.ExceptionCode == EXCEPTION_ACCESS_VIOLATION &&
                         mend_fault(reinterpret_cast<void*>(record.ExceptionInformation[1]));
  return is_mended ? EXCEPTION_CONTINUE_EXECUTION : EXCEPTION_CONTINUE_SEARCH;
}

}  // namespace

std::byte* reserve_pages(std::size_t bytes) {
  static const bool has_handler = AddVectoredExceptionHandler(1, on_exception) != nullptr;
  const std::size_t total = sizeof(Header) + bytes;
  void* const start =
      has_handler ? VirtualAlloc(nullptr, total, MEM_RESERVE, PAGE_READWRITE) : nullptr;
  if (start == nullptr) return nullptr;
  if (VirtualAlloc(start, sizeof(Header), MEM_COMMIT, PAGE_READWRITE) == nullptr) {
    VirtualFree(start, 0, MEM_RELEASE);
    return nullptr;
  }
  return reinterpret_cast<std::byte*>(new (start) Header{&kMark, total} + 1);
}

bool commit_reserved(const std::byte* start, std::size_t bytes) {
  const Header* const header = header_of(start);
  return header == nullptr || commit(*header, start, bytes);
}

bool mend_fault(const void* address) {
  const Header* const header = header_of(address);
  return header != nullptr && commit(*header, address, 1);
}

}  // namespace ly
