#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ptx.h"

namespace stand_in {
namespace {

using M = Modifier;
using Signed = std::int64_t;
using Wide = __int128;

Word low_bits(Word x, Word count) { return count >= 64 ? x : x & ((Word{1} << count) - 1); }

Wide exactly(Word x, Type type) {
  return type.kind == 's' ? Wide{static_cast<Signed>(extend(x, type))} : Wide{extend(x, type)};
}

float flushed(float x, bool flushes) {
  return flushes && std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
}

double real_of(Word x, Type type, bool flushes) {
  if (type.bits == 64) return std::bit_cast<double>(x);
  if (type.bits == 16)
    return static_cast<double>(std::bit_cast<_Float16>(static_cast<std::uint16_t>(x)));
  return flushed(std::bit_cast<float>(static_cast<std::uint32_t>(x)), flushes);
}

template <class Number>
Word rounded(Number x, Type type, bool flushes) {
  if (type.bits == 64) return std::bit_cast<Word>(static_cast<double>(x));
  // The hardware has one NaN for each narrower type.
  if (x != x) return type.bits == 16 ? 0x7FFF : 0x7FFFFFFF;
  if (type.bits == 16)
    return std::bit_cast<std::uint16_t>(static_cast<_Float16>(static_cast<double>(x)));
  return std::bit_cast<std::uint32_t>(flushed(static_cast<float>(x), flushes));
}

[[noreturn]] void unknown(const Instruction& inst) {
  throw Failure(Result::launch_failed, "the stand-in cannot run operation " +
                                           std::to_string(static_cast<int>(inst.op)) + " on " +
                                           inst.type.kind + std::to_string(inst.type.bits));
}

template <class Number>
bool compare(const Instruction& inst, Number x, Number y) {
  const auto any = [&](auto... modifiers) { return (inst.has(modifiers) || ...); };
  if (x < y) return any(M::ne, M::lt, M::le, M::lo, M::ls, M::neu, M::ltu, M::leu, M::num);
  if (x > y) return any(M::ne, M::gt, M::ge, M::hi, M::hs, M::neu, M::gtu, M::geu, M::num);
  if (x == y) return any(M::eq, M::le, M::ge, M::ls, M::hs, M::equ, M::leu, M::geu, M::num);
  return any(M::equ, M::neu, M::ltu, M::leu, M::gtu, M::geu, M::nan);
}

Word convert(const Instruction& inst, Word a) {
  const bool flushes = inst.has(M::ftz);
  const Type to = inst.type;
  if (inst.source.kind != 'f') {
    const Word x = extend(a, inst.source);
    if (to.kind != 'f') return extend(x, to);
    return inst.source.kind == 's' ? rounded(static_cast<Signed>(x), to, false)
                                   : rounded(x, to, false);
  }
  double x = real_of(a, inst.source, flushes);
  x = inst.has(M::rni)   ? std::nearbyint(x)
      : inst.has(M::rzi) ? std::trunc(x)
      : inst.has(M::rmi) ? std::floor(x)
      : inst.has(M::rpi) ? std::ceil(x)
                         : x;
  if (to.kind == 'f') return rounded(x, to, flushes);
  if (std::isnan(x)) return 0;
  const Wide end = Wide{1} << (to.bits - (to.kind == 's' ? 1 : 0));
  const auto whole = static_cast<Wide>(std::clamp(x, -0x1p70, 0x1p70));
  return static_cast<Word>(std::clamp(whole, to.kind == 's' ? -end : 0, end - 1));
}

// A double holds enough bits for rounding twice to give the right sum, product, quotient and root.
Word on_reals(const Instruction& inst, Word a, Word b, Word c) {
  const bool flushes = inst.has(M::ftz);
  const double x = real_of(a, inst.type, flushes);
  const double y = real_of(b, inst.type, flushes);
  const auto give = [&](double result) { return rounded(result, inst.type, flushes); };
  const Word sign = Word{1} << (inst.type.bits - 1);
  switch (inst.op) {
    case Op::add: return give(x + y);
    case Op::sub: return give(x - y);
    case Op::mul: return give(x * y);
    case Op::mad:
    case Op::fma: {
      const double z = real_of(c, inst.type, flushes);
      if (inst.type.bits != 32) return give(std::fma(x, y, z));
      return give(std::fma(static_cast<float>(x), static_cast<float>(y), static_cast<float>(z)));
    }
    case Op::div: {
      // The hardware multiplies by a reciprocal, so nothing may count on an exact quotient.
      const auto reciprocal = static_cast<float>(1 / y);
      return give(inst.has(M::full) && std::isnormal(reciprocal) ? x * reciprocal : x / y);
    }
    case Op::abs: return give(std::fabs(x));
    case Op::neg: return give(-x);
    case Op::min: return give(x == y && std::signbit(x) ? x : x == y ? y : std::fmin(x, y));
    case Op::max: return give(x == y && std::signbit(x) ? y : x == y ? x : std::fmax(x, y));
    case Op::copysign: return (a & sign) | (b & (sign - 1));
    case Op::rcp: return give(1 / x);
    case Op::sqrt: return give(std::sqrt(x));
    case Op::rsqrt: return give(1 / std::sqrt(x));
    case Op::sin: return give(std::sin(x));
    case Op::cos: return give(std::cos(x));
    case Op::ex2: return give(std::exp2(x));
    case Op::lg2: return give(std::log2(x));
    case Op::setp: return compare(inst, x, y) ? 1 : 0;
    default: unknown(inst);
  }
}

Word extract_field(Type type, Word a, Word start, Word length) {
  const auto last = static_cast<Word>(type.bits - 1);
  if (length == 0) return 0;
  const Word x = extend(a, type);
  const Word field = type.kind == 's'
                         ? static_cast<Word>(static_cast<Signed>(x) >> std::min(start, last))
                     : start > last ? 0
                                    : x >> start;
  return length > last ? field : extend(field, {type.kind, static_cast<int>(length)});
}

Word permute(Word a, Word b, Word selector) {
  const Word bytes = low_bits(a, 32) | b << 32U;
  Word result = 0;
  for (unsigned k = 0; k < 4; ++k, selector >>= 4U) {
    const Word byte = bytes >> (selector & 7U) * 8 & 0xFFU;
    result |= ((selector & 8U) == 0 ? byte : (byte >> 7U) * 0xFF) << k * 8;
  }
  return result;
}

Word on_integers(const Instruction& inst, Word a, Word b, Word c, Word d) {
  const Type type = inst.type;
  const auto bits = static_cast<Word>(type.bits);
  const Wide x = exactly(a, type);
  const Wide y = exactly(b, type);
  const Word count = std::min(low_bits(b, 32), bits);
  switch (inst.op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul:
    case Op::mad: {
      const auto product = static_cast<unsigned __int128>(x) * static_cast<unsigned __int128>(y);
      return static_cast<Word>(inst.has(M::hi) ? product >> bits : product) +
             (inst.op == Op::mad ? c : 0);
    }
    case Op::div: return y == 0 ? ~Word{0} : static_cast<Word>(x / y);
    case Op::rem: return y == 0 ? ~Word{0} : static_cast<Word>(x % y);
    case Op::abs: return static_cast<Word>(x < 0 ? -x : x);
    case Op::neg: return -a;
    case Op::min: return x < y ? a : b;
    case Op::max: return x < y ? b : a;
    case Op::and_: return a & b;
    case Op::or_: return a | b;
    case Op::xor_: return a ^ b;
    case Op::not_: return ~a;
    case Op::shl: return count == bits ? 0 : a << count;
    case Op::shr: return static_cast<Word>(x >> count);
    case Op::shf: {
      const Word both = low_bits(a, 32) | b << 32U;
      const Word by = inst.has(M::wrap) ? c & 31U : std::min<Word>(low_bits(c, 32), 32);
      return inst.has(M::l) ? both << by >> 32U : both >> by;
    }
    case Op::popc: return static_cast<Word>(std::popcount(low_bits(a, bits)));
    case Op::clz: return bits - static_cast<Word>(std::bit_width(low_bits(a, bits)));
    case Op::brev: {
      Word reversed = 0;
      for (Word k = 0; k < bits; ++k) reversed = reversed << 1U | (a >> k & 1U);
      return reversed;
    }
    case Op::bfe: return extract_field(type, a, b & 0xFFU, c & 0xFFU);
    case Op::bfi: {
      const Word mask = low_bits(~Word{0}, d & 0xFFU) << (c & 63U);
      return (b & ~mask) | (a << (c & 63U) & mask);
    }
    case Op::prmt: return permute(a, b, c);
    case Op::setp: return compare(inst, x, y) ? 1 : 0;
    default: unknown(inst);
  }
}

}  // namespace

Word extend(Word bits, Type type) {
  const int unused = 64 - type.bits;
  return type.kind == 's' ? static_cast<Word>(static_cast<Signed>(bits << unused) >> unused)
                          : bits << unused >> unused;
}

// A register's bits above its width may hold anything, so each use takes only its own.
Word compute(const Instruction& inst, Word a, Word b, Word c, Word d) {
  switch (inst.op) {
    case Op::mov:
    case Op::cvta: return a;
    case Op::selp: return (c & 1U) != 0 ? a : b;
    case Op::cvt: return convert(inst, a);
    default: return inst.type.kind == 'f' ? on_reals(inst, a, b, c) : on_integers(inst, a, b, c, d);
  }
}

}  // namespace stand_in
