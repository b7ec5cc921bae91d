#pragma once

// Ways into and out of running code that do not unwind it, as `longjmp` on Windows would.
// Generated code has no tables for that.

#include <cstdint>

extern "C" {

/// Calls `code(argument)` and gives 0, after noting in `exit` what `ly_leave` needs.
int ly_enter(std::uintptr_t* exit, void (*code)(void*), void* argument);
/// Makes that call give `result` at once. It touches no stack before it has left this one.
[[noreturn]] void ly_leave(std::uintptr_t exit, int result);

/// A suspended thread may be sent here from any instruction. It calls `ly_on_pause`, and then goes
/// on at the address which that gives, with all registers as they were.
void ly_pause();
std::uintptr_t ly_on_pause();

/// Whether registers are saved with `xsave`, and not `fxsave`.
extern const bool ly_has_xsave;
}
