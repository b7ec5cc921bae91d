// What code compiled against the headers of a newer glibc asks for, and glibc 2.28 lacks.

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <span>

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

/// From 2.32. False is always safe.
char __libc_single_threaded = 0;

/// From 2.30. Callers ask their own clock again when they wake.
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* deadline) {
  constexpr long kSecond = 1'000'000'000;
  timespec now{};
  timespec end{};
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &end);
  const long nanoseconds = end.tv_nsec + deadline->tv_nsec - now.tv_nsec + kSecond;
  end.tv_sec += deadline->tv_sec - now.tv_sec - 1 + nanoseconds / kSecond;
  end.tv_nsec = nanoseconds % kSecond;
  return pthread_cond_timedwait(condition, mutex, &end);
}

/// From 2.30.
pid_t gettid() noexcept { return static_cast<pid_t>(syscall(SYS_gettid)); }

/// From 2.33. Only LLVM's timers ask, for a report that Liangyi never prints.
struct mallinfo2 mallinfo2() noexcept { return {}; }

/// From 2.35. The probe's own unwinder asks it only for the tables of the code at an address.
int _dl_find_object(void* address, dl_find_object* result) noexcept {
  const auto search = [](dl_phdr_info* object, std::size_t, void* state) {
    auto& found = *static_cast<dl_find_object*>(state);
    bool holds_address = false;
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      auto* start = reinterpret_cast<char*>(object->dlpi_addr + segment.p_vaddr);
      if (segment.p_type == PT_GNU_EH_FRAME) found.dlfo_eh_frame = start;
      holds_address |= segment.p_type == PT_LOAD && start <= found.dlfo_map_start &&
                       found.dlfo_map_start < start + segment.p_memsz;
    }
    if (!holds_address) found.dlfo_eh_frame = nullptr;
    return holds_address ? 1 : 0;
  };
  *result = {.dlfo_map_start = address};
  return dl_iterate_phdr(search, result) == 1 ? 0 : -1;
}

/// From 2.36.
std::uint32_t arc4random() noexcept {
  std::uint32_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) std::abort();
  return bits;
}

// From 2.38, the headers rename these to versions that also read "0b1".
#define LY_OLD_PARSER(Type, name)                                         \
  Type old_##name(const char*, char**, int) noexcept asm(#name);          \
  Type __isoc23_##name(const char* text, char** end, int base) noexcept { \
    return old_##name(text, end, base);                                   \
  }
LY_OLD_PARSER(long, strtol)
LY_OLD_PARSER(long long, strtoll)
LY_OLD_PARSER(unsigned long, strtoul)
LY_OLD_PARSER(unsigned long long, strtoull)
}
// NOLINTEND(bugprone-reserved-identifier)
