#pragma once

namespace ly::bindings {

/// Whether this thread is translating a kernel, so that Python code runs at compile time.
inline thread_local bool in_kernel_scope = false;

}  // namespace ly::bindings
