#pragma once

namespace ly {

/// A float of 16 bits. On Arm, g++ has `_Float16` only from version 13.
#if defined(__aarch64__) && !defined(__clang__) && __GNUC__ < 13
using Float16 = __fp16;
#else
using Float16 = _Float16;
#endif

}  // namespace ly
