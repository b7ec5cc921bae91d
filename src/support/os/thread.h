#pragma once

// What `std::thread` cannot do: choose a stack, a CPU, and which signals a thread takes.

#include <cstddef>
#include <cstdint>
#include <optional>

namespace ly {

enum class ThreadHandle : std::uintptr_t {};

/// Starts a thread that leaves asynchronous signals, such as Ctrl-C, to the program's own threads.
/// Nothing if the system allows no more.
std::optional<ThreadHandle> start_worker_thread(void* (*main)(void*), void* argument,
                                                std::size_t stack_bytes);
void join_thread(ThreadHandle thread);

/// For debuggers and lists of processes.
void name_this_thread(const char* name);
/// False if the system refuses. macOS pins no thread, and is only asked for its fast cores.
bool pin_this_thread(int cpu);

}  // namespace ly
