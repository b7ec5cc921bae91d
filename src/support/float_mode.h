#pragma once

#include <cstdint>

namespace ly {

/// The control bits of a thread's floating-point unit.
class FloatMode {
 public:
  /// Rounds to nearest and traps nothing.
  static constexpr FloatMode standard(bool flush_denormals) {
    return FloatMode(kStandard | (flush_denormals ? kFlush : 0));
  }

  static FloatMode current() { return FloatMode(read() & kControl); }

  void apply() const {
    const Register now = read();
    if ((now & kControl) != bits_) write((now & ~kControl) | bits_);
  }

  bool operator==(const FloatMode&) const = default;

 private:
#if defined(__x86_64__)
  using Register = std::uint32_t;
  static constexpr Register kControl = 0xFFC0;
  static constexpr Register kStandard = 0x1F80;
  static constexpr Register kFlush = 0x8040;  // Results, and operands.

  static Register read() { return __builtin_ia32_stmxcsr(); }
  static void write(Register bits) { __builtin_ia32_ldmxcsr(bits); }
#elif defined(__aarch64__)
  using Register = std::uint64_t;
  static constexpr Register kControl = ~Register{0};
  static constexpr Register kStandard = 0;
  static constexpr Register kFlush = Register{1} << 24;

  static Register read() {
    Register bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void write(Register bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
#error "Liangyi runs on x86-64 and AArch64"
#endif

  constexpr explicit FloatMode(Register bits) : bits_(bits) {}

  Register bits_;
};

/// Puts this thread in a mode until the end of the scope.
class FloatModeScope {
 public:
  explicit FloatModeScope(FloatMode mode) : outer_(FloatMode::current()) { mode.apply(); }
  ~FloatModeScope() { outer_.apply(); }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;

  FloatMode outer() const { return outer_; }

 private:
  FloatMode outer_;
};

}  // namespace ly
