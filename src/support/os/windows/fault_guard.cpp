#include "support/os/fault_guard.h"

#include <malloc.h>

#include <atomic>

#include "support/float_mode.h"
#include "support/os/watching/watch.h"
#include "support/os/windows/jumps.h"
#include "support/os/windows/reservations.h"
#include "support/os/windows/system.h"

namespace ly {
namespace {

/// What the handler may use of a stack that is full.
constexpr ULONG kHandlerBytes = 64 << 10;

/// One call of `run_guarded`.
struct Guard {
  FunctionRef<void()> code;
  const FunctionRef<bool()>* should_leave;
  StackEnd stack_end;
  std::uintptr_t exit = 0;
  bool has_used_guard_page = false;

  [[noreturn]] void leave(Ending ending) const { ly_leave(exit, static_cast<int>(ending)); }

  /// Comes before ordinary C++, which cannot be left half way.
  void require_stack() const {
    if (stack_end.contains(__builtin_frame_address(0))) leave(Ending::overflowed);
  }
};

/// Of each thread's innermost guard. MinGW's `thread_local` takes a lock, which guarded code must
/// not.
const DWORD guard_slot = TlsAlloc();
const DWORD pauser_slot = TlsAlloc();

void* read_slot(DWORD slot) {
  const DWORD error = GetLastError();
  void* const value = TlsGetValue(slot);
  SetLastError(error);
  return value;
}

/// Whether a thread is entering or leaving the system, or is being told of an exception.
bool is_in_system(const CONTEXT& context) {
  static const auto start = reinterpret_cast<std::uintptr_t>(GetModuleHandleW(L"ntdll"));
  const auto& headers = *reinterpret_cast<const IMAGE_NT_HEADERS*>(
      start + reinterpret_cast<const IMAGE_DOS_HEADER*>(start)->e_lfanew);
  return (context.ContextFlags & (CONTEXT_EXCEPTION_ACTIVE | CONTEXT_SERVICE_ACTIVE)) != 0 ||
         context.Rip - start < headers.OptionalHeader.SizeOfImage;
}

/// Does what a timer's signal would: suspends a thread, and sends it to `ly_pause`.
class Pauser final : public Watch {
 public:
  Pauser() : Watch(std::chrono::milliseconds(25)) {
    is_in_system({});  // Its first call takes a lock, which a suspended thread might hold.
  }

  /// Null if the thread has never had a guard that may be left.
  static Pauser* of_this_thread() { return static_cast<Pauser*>(read_slot(pauser_slot)); }

  std::atomic<bool> may_pause = false;
  std::atomic<std::uintptr_t> paused_at = 0;

 private:
  bool look(const OtherThread& other) override {
    if (!may_pause) return false;
    const auto thread = reinterpret_cast<HANDLE>(other.native());
    if (SuspendThread(thread) == static_cast<DWORD>(-1)) return true;
    // Suspension is only sure once this returns.
    CONTEXT context{.ContextFlags = CONTEXT_CONTROL | CONTEXT_EXCEPTION_REQUEST};
    if (GetThreadContext(thread, &context) != 0 && may_pause && !is_in_system(context)) {
      paused_at = context.Rip;
      context.Rip = reinterpret_cast<std::uintptr_t>(&ly_pause);
      context.ContextFlags = CONTEXT_CONTROL;
      if (SetThreadContext(thread, &context) != 0) may_pause = false;
    }
    ResumeThread(thread);
    return true;
  }
};

Guard* present_guard() { return static_cast<Guard*>(read_slot(guard_slot)); }

void change_to(Guard* guard) {
  Pauser* const pauser = Pauser::of_this_thread();
  if (pauser != nullptr) pauser->may_pause = false;
  TlsSetValue(guard_slot, guard);
  if (guard == nullptr || guard->should_leave == nullptr) return;
  pauser->may_pause = true;
  pauser->wake();
}

LONG WINAPI on_exception(EXCEPTION_POINTERS* exception) {
  const EXCEPTION_RECORD& record = *exception->ExceptionRecord;
  const bool is_full = record.ExceptionCode == EXCEPTION_STACK_OVERFLOW;
  const bool is_fault = record.ExceptionCode == EXCEPTION_ACCESS_VIOLATION ||
                        record.ExceptionCode == EXCEPTION_IN_PAGE_ERROR;
  Guard* const guard = is_full || is_fault ? present_guard() : nullptr;
  if (guard == nullptr) return EXCEPTION_CONTINUE_SEARCH;

  change_to(nullptr);
  const auto* const address = reinterpret_cast<const void*>(record.ExceptionInformation[1]);
  if (is_fault && mend_fault(address)) {
    change_to(guard);
    return EXCEPTION_CONTINUE_EXECUTION;
  }
  guard->has_used_guard_page = is_full;
  const bool overflowed =
      is_full ? guard->stack_end.end != nullptr : guard->stack_end.contains(address);
  CONTEXT& context = *exception->ContextRecord;
  context.Rip = reinterpret_cast<std::uintptr_t>(&ly_leave);
  context.Rsp = context.Rcx = guard->exit;
  context.Rdx = static_cast<DWORD64>(overflowed ? Ending::overflowed : Ending::faulted);
  return EXCEPTION_CONTINUE_EXECUTION;
}

void run(void* argument) {
  auto* const guard = static_cast<Guard*>(argument);
  change_to(guard);
  guard->code();
  change_to(nullptr);
}

}  // namespace

void install_fault_handler() {
  [[maybe_unused]] static void* const handler = AddVectoredExceptionHandler(1, on_exception);
}

Ending run_guarded(FunctionRef<void()> code, const FunctionRef<bool()>* should_leave,
                   StackEnd stack_end) {
  static thread_local bool has_room_for_handler = false;
  if (!has_room_for_handler || stack_end.end != nullptr) [[unlikely]] {
    ULONG bytes = kHandlerBytes;
    SetThreadStackGuarantee(&bytes);
    has_room_for_handler |= stack_end.end == nullptr;
  }
  if (should_leave != nullptr && Pauser::of_this_thread() == nullptr) [[unlikely]] {
    auto* const pauser = new Pauser;
    pauser->wake();  // It starts a thread, which must not happen under the guard.
    TlsSetValue(pauser_slot, pauser);
  }

  Guard guard{code, should_leave, stack_end};
  const auto ending = static_cast<Ending>(ly_enter(&guard.exit, run, &guard));
  if (ending != Ending::returned) change_to(nullptr);
  if (guard.has_used_guard_page) _resetstkoflw();
  return ending;
}

Unguarded::Unguarded() : guard_(present_guard()) {
  change_to(nullptr);
  if (guard_ != nullptr) static_cast<Guard*>(guard_)->require_stack();
}

Unguarded::~Unguarded() { change_to(static_cast<Guard*>(guard_)); }

void leave_guarded() {
  const Guard* const guard = present_guard();
  change_to(nullptr);
  guard->leave(Ending::left);
}

}  // namespace ly

[[gnu::used]] std::uintptr_t ly_on_pause() {
  using namespace ly;
  const DWORD error = GetLastError();
  const std::uintptr_t address = Pauser::of_this_thread()->paused_at;
  Guard* const guard = present_guard();
  change_to(nullptr);
  guard->require_stack();
  FloatMode::standard(false).apply();
  if ((*guard->should_leave)()) guard->leave(Ending::left);
  Pauser::of_this_thread()->wake();
  SetLastError(error);
  change_to(guard);  // Another pause may come from here on, and return here.
  return address;
}
