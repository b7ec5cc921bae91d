#include "codegen/source/dialect.h"

#include <bit>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace ly::codegen {

using ir::Op;

namespace {

bool is_letter_or_digit(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

std::string call(const std::string& function, const Texts& args) {
  return strf("{}({})", function, comma_separated(args));
}

std::string infix(const std::string& x, std::string_view sign, const std::string& y) {
  return strf("({} {} {})", x, sign, y);
}

std::string_view sign_of(Op op) {
  switch (op) {
    case Op::add: return "+";
    case Op::sub: return "-";
    case Op::mul: return "*";
    case Op::div: return "/";
    case Op::bit_and: return "&";
    case Op::bit_or: return "|";
    case Op::bit_xor: return "^";
    case Op::eq: return "==";
    case Op::ne: return "!=";
    case Op::lt: return "<";
    case Op::le: return "<=";
    default: LY_BUG("no source code for '{}'", ir::info(op).name);
  }
}

std::string apply_boolean(Op op, const std::string& x, const std::string& y) {
  switch (op) {
    case Op::bit_not: return "(!" + x + ")";
    case Op::mul:
    case Op::min:
    case Op::bit_and: return infix(x, "&&", y);
    case Op::max:
    case Op::bit_or: return infix(x, "||", y);
    case Op::add:
    case Op::bit_xor: return infix(x, "!=", y);
    default: LY_BUG("'{}' on u1 should have been folded", ir::info(op).name);
  }
}

}  // namespace

Scalar held_as(Scalar type) {
  if (type == Scalar::u1 || bit_width(type) >= 32) return type;
  return is_float(type) ? Scalar::f32 : integer_type(32, is_signed_integer(type));
}

std::string comma_separated(const Texts& items) {
  std::string list;
  for (const std::string& item : items) list += (list.empty() ? "" : ", ") + item;
  return list;
}

std::string identifier(std::string_view prefix, std::string_view name) {
  constexpr std::size_t kLongest = 24;
  std::string result = std::string(prefix) + '_';
  for (const char c : name.substr(0, kLongest)) {
    // GLSL reserves names with two underscores in a row.
    if (is_letter_or_digit(c) || result.back() != '_') result += is_letter_or_digit(c) ? c : '_';
  }
  if (result.back() == '_') result.pop_back();
  return result;
}

std::string Dialect::expand(std::string_view text, Scalar type) {
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    if (text[at] != '$') {
      result += text[at++];
      continue;
    }
    const std::size_t start = ++at;
    while (at < text.size() && is_letter_or_digit(text[at])) ++at;
    const std::string_view word = text.substr(start, at - start);
    const Scalar meant = word == "T"   ? type
                         : word == "U" ? bits_type(type)
                                       : scalar_named(word).value();
    const bool converts = at < text.size() && text[at] == '(';
    result += converts ? conversion(held_as(meant)) : type_name(held_as(meant));
  }
  return result;
}

std::string Dialect::helper(std::string_view name, Scalar type, std::string_view result,
                            std::string_view params, std::string_view body) {
  std::string function = strf("ly_{}_{}", name, name_of(type));
  if (!defined_.insert(function).second) return function;
  std::string text =
      strf("{}{} {}({}) {{\n  ", syntax().helper_qualifiers, result, function, params);
  for (const char c : body) text += c == '\n' ? std::string("\n  ") : std::string(1, c);
  helpers_ += expand(text, type) + "\n}\n\n";
  return function;
}

std::string Dialect::convert(Scalar to, const std::string& x) {
  // A cast in C binds as tightly as any operator that is applied to it here.
  return conversion(to) + "(" + x + ")";
}

std::string Dialect::literal(Scalar type, Bits bits) {
  if (type == Scalar::u1) return bits != 0 ? "true" : "false";
  type_name(held_as(type));  // A dialect may need to know of each type, or refuse it.
  const std::string_view wide = bit_width(type) == 64 ? syntax().i64_suffix : "";
  if (is_signed_integer(type)) {
    const std::int64_t value = integer_value(type, bits);
    // The lowest number has no literal, as its magnitude does not fit.
    const bool is_lowest = bits == Bits{1} << (bit_width(held_as(type)) - 1);
    if (is_lowest) return strf("({}{} - 1)", value + 1, wide);
    return strf(value < 0 ? "({}{})" : "{}{}", value, wide);
  }
  if (is_integer(type)) return strf("{}u{}", bits, wide);
  const double value = real_value(type, bits);
  const bool is_wide = type == Scalar::f64;
  const double least = is_wide ? std::numeric_limits<double>::min() : 0x1p-126;
  if (bits != 0 && !(std::isfinite(value) && std::abs(value) >= least)) {
    return from_bits(type, strf("{:#x}u{}", bits, wide));
  }
  std::string digits = is_wide ? strf("{}", value) : strf("{:.9g}", value);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  digits += is_wide ? syntax().f64_suffix : "f";
  return value < 0 ? "(" + digits + ")" : digits;
}

// Half floats. Drivers may truncate in their own conversion, and C99 has none.

std::string Dialect::half_bits() {
  const std::string rounded =
      reinterpret(Scalar::u32, infix(reinterpret(Scalar::f32, "size"), "+", "0.5f"));
  return helper("bits_of", Scalar::f16, "$u32", "$T x",
                strf(R"($u32 word = {};
$u32 negative = (word >> 16) & 0x8000u;
$u32 size = word & 0x7fffffffu;
$u32 payload = (size >> 13) & 0x3ffu;
if (size > 0x7f800000u) return negative | 0x7c00u | (payload == 0u ? 0x200u : payload);
if (size >= 0x47800000u) return negative | 0x7c00u;
if (size < 0x38800000u) return negative | ({} - 0x3f000000u);
return negative | ((size - 0x38000000u + 0xfffu + (payload & 1u)) >> 13);)",
                     reinterpret(Scalar::u32, "x"), rounded));
}

std::string Dialect::half_value() {
  return helper("value_of", Scalar::f16, "$T", "$u32 bits",
                strf(R"($u32 size = bits & 0x7fffu;
$u32 word = (size << 13) + (size >= 0x7c00u ? 0x70000000u : 0x38000000u);
if (size < 0x400u) word = {};
return {};)",
                     reinterpret(Scalar::u32, "$f32(size) * 5.9604644775390625e-8f"),
                     reinterpret(Scalar::f32, "word | ((bits & 0x8000u) << 16)")));
}

std::string Dialect::narrow(Scalar type, const std::string& x) {
  if (held_as(type) == type) return x;
  if (type == Scalar::f16) return from_bits(type, to_bits(type, x));
  const int sign = 1 << (bit_width(type) - 1);
  if (!is_signed_integer(type)) return strf("({} & {}u)", x, 2 * sign - 1);
  return strf("((({} & {}) ^ {}) - {})", x, 2 * sign - 1, sign, sign);
}

std::string Dialect::to_bits(Scalar type, const std::string& x) {
  if (type == Scalar::f16) return call(half_bits(), {x});
  return is_float(type) ? reinterpret(bits_type(type), x) : cast(bits_type(type), type, x);
}

std::string Dialect::from_bits(Scalar type, const std::string& bits) {
  if (type == Scalar::f16) return call(half_value(), {bits});
  return is_float(type) ? reinterpret(type, bits) : cast(type, bits_type(type), bits);
}

std::string Dialect::cast(Scalar to, Scalar from, const std::string& x) {
  if (to == from) return x;
  if (to == Scalar::u1) return infix(x, "!=", literal(from, 0));
  if (from == Scalar::u1) return strf("({} ? {} : {})", x, integer(to, 1), integer(to, 0));
  if (from == Scalar::f64 && to == Scalar::f16) {
    // Rounding to an odd f32 first keeps the second rounding right.
    const std::string odd =
        helper("round_to_odd", from, "$f32", "$T x",
               strf(R"($f32 near = {};
if (!($T(near) < x || $T(near) > x)) return near;
$u32 word = {};
if (($T(near) > x) == (x > $T(0))) word -= 1u;
return {};)",
                    cast(Scalar::f32, from, "x"), reinterpret(Scalar::u32, "near"),
                    reinterpret(Scalar::f32, "word | 1u")));
    return narrow(to, call(odd, {x}));
  }
  // Going through a wider type wraps values that are a little out of range, as programs expect.
  if (is_float(from) && is_integer(to) && bit_width(to) < 32) {
    return cast(to, Scalar::i32, cast(Scalar::i32, from, x));
  }
  const Scalar held = held_as(to);
  if (held == held_as(from)) return narrow(to, x);
  const bool loses_digits = is_float(to) ? bit_width(from) >= bit_width(held) : is_float(from);
  return narrow(to, loses_digits ? settled(held, convert(held, x)) : convert(held, x));
}

std::string Dialect::wrapping(Scalar type, const std::string& x, std::string_view sign,
                              const std::string& y) {
  if (!is_signed_integer(type) || syntax().signed_overflow_wraps) return infix(x, sign, y);
  const Scalar bits = bits_type(type);
  return convert(type, strf("{} {} {}", convert(bits, x), sign, convert(bits, y)));
}

std::string Dialect::quotient(Scalar type, bool rounds_down, const Texts& args) {
  if (!is_signed_integer(type)) {
    return call(helper("div", type, "$T", "$T x, $T y", "return y == $T(0) ? y : x / y;"), args);
  }
  const std::string truncated = helper("div", type, "$T", "$T x, $T y",
                                       R"(if (y == $T(0) || y == $T(-1)) return $T($U(x) * $U(y));
return x / y;)");
  if (!rounds_down) return call(truncated, args);
  return call(helper("floor_div", type, "$T", "$T x, $T y",
                     strf(R"($T q = {}(x, y);
return y != $T(0) && (x ^ y) < $T(0) && $U(q) * $U(y) != $U(x) ? q - $T(1) : q;)",
                          truncated)),
              args);
}

std::string Dialect::divide_by(Op op, Scalar type, const std::string& x, std::int64_t divisor) {
  const Scalar held = held_as(type);
  const bool is_signed = is_signed_integer(type);
  const bool rounds_down = op == Op::floor_div || op == Op::mod;
  const bool wants_quotient = op == Op::div || op == Op::floor_div;
  const auto magnitude = static_cast<std::uint64_t>(divisor);
  if (std::has_single_bit(magnitude) && (rounds_down || !is_signed)) {
    return wants_quotient ? strf("({} >> {})", x, std::countr_zero(magnitude))
                          : infix(x, "&", integer(held, divisor - 1));
  }
  const std::string y = integer(held, divisor);
  std::string whole = infix(x, "/", y);
  if (is_signed && rounds_down) {
    const std::string sign = strf("({} >> {})", x, bit_width(held) - 1);
    const Scalar bits = bits_type(held);
    const std::string folded =
        infix(convert(bits, infix(x, "^", sign)), "/", integer(bits, divisor));
    whole = infix(convert(held, folded), "^", sign);
  }
  return wants_quotient ? whole : wrapping(held, x, "-", wrapping(held, whole, "*", y));
}

std::string Dialect::count_bits(Op op, Scalar type, const std::string& x) {
  const Scalar bits = held_as(bits_type(type));
  std::string count = builtin(op, bits, {to_bits(type, x)});
  if (count.empty() && bits == Scalar::u64) {
    const std::string high = count_bits(op, Scalar::u32, "high");
    const std::string low = count_bits(op, Scalar::u32, "low");
    const std::string total = op == Op::popcount ? strf("{} + {}", high, low)
                                                 : strf("high != 0u ? {} : 32u + {}", high, low);
    count =
        call(helper(ir::info(op).name, bits, "$T", "$T x",
                    strf("$u32 high = $u32(x >> 32);\n$u32 low = $u32(x);\nreturn $T({});", total)),
             {to_bits(type, x)});
  } else if (count.empty()) {
    std::string function = helper("popcount", bits, "$T", "$T x", R"(x -= (x >> 1) & 0x55555555u;
x = (x & 0x33333333u) + ((x >> 2) & 0x33333333u);
return (((x + (x >> 4)) & 0x0f0f0f0fu) * 0x01010101u) >> 24;)");
    if (op == Op::clz) {
      function = helper(
          "clz", bits, "$T", "$T x",
          strf("for (int by = 1; by < 32; by *= 2) x |= x >> by;\nreturn {}(~x);", function));
    }
    count = call(function, {to_bits(type, x)});
  }
  const int unused = bit_width(bits) - bit_width(type);
  if (op == Op::clz && unused > 0) count = strf("({} - {}u)", count, unused);
  return convert(held_as(type), count);
}

std::string Dialect::apply_integer(Op op, Scalar type, const Texts& args) {
  const Scalar held = held_as(type);
  const std::string& x = args.front();
  const std::string& y = args.back();
  const auto count = [&] {
    return strf("({} & {})", convert(Scalar::i32, y), bit_width(type) - 1);
  };
  switch (op) {
    case Op::neg: return narrow(type, wrapping(held, literal(held, 0), "-", x));
    case Op::abs:
      if (!is_signed_integer(type)) return x;
      return strf("({} < {} ? {} : {})", x, literal(held, 0), apply(Op::neg, type, args), x);
    case Op::bit_not: return narrow(type, "(~" + x + ")");
    case Op::popcount:
    case Op::clz: return count_bits(op, type, x);
    case Op::add:
    case Op::sub:
    case Op::mul: return narrow(type, wrapping(held, x, sign_of(op), y));
    case Op::div:
    case Op::floor_div: return narrow(type, quotient(held, op == Op::floor_div, args));
    case Op::rem:
    case Op::mod:
      return wrapping(held, x, "-", wrapping(held, quotient(held, op == Op::mod, args), "*", y));
    case Op::min:
    case Op::max: {
      const std::string own = builtin(op, held, args);
      return own.empty() ? strf("({1} {2} {0} ? {1} : {0})", x, y, op == Op::min ? "<" : ">") : own;
    }
    case Op::shl: return narrow(type, wrapping(held, x, "<<", count()));
    case Op::shr: return infix(x, ">>", count());
    default: return infix(x, sign_of(op), y);
  }
}

std::string Dialect::apply_real(Op op, Scalar type, const Texts& args) {
  const Scalar held = held_as(type);
  const std::string& x = args.front();
  const std::string& y = args.back();
  if (ir::info(op).signature == ir::Signature::compare) return infix(x, sign_of(op), y);
  if (const std::string own = builtin(op, held, args); !own.empty()) return narrow(type, own);
  switch (op) {
    case Op::neg: return "(-" + x + ")";
    case Op::min:
    case Op::max:
      return strf("({1} {2} {0} || isnan({0}) ? {1} : {0})", x, y, op == Op::min ? "<" : ">");
    case Op::minimum:
    case Op::maximum:
      return strf("({0} {2} {1} || isnan({0}) ? {0} : {1})", x, y, op == Op::minimum ? "<" : ">");
    case Op::copysign: {
      const Scalar bits = bits_type(held);
      const Bits sign = Bits{1} << (bit_width(held) - 1);
      return from_bits(held, infix(infix(to_bits(held, x), "&", literal(bits, sign - 1)), "|",
                                   infix(to_bits(held, y), "&", literal(bits, sign))));
    }
    case Op::fma: return narrow(type, infix(infix(x, "*", args[1]), "+", y));
    default: return narrow(type, infix(x, sign_of(op), y));
  }
}

std::string Dialect::apply(Op op, Scalar type, const Texts& args) {
  if (op == Op::select) return strf("({} ? {} : {})", args[0], args[1], args[2]);
  if (type == Scalar::u1) return apply_boolean(op, args.front(), args.back());
  return is_float(type) ? apply_real(op, type, args) : apply_integer(op, type, args);
}

std::string Dialect::in_range(Op op, Scalar /*type*/, const std::string& x, const std::string& y) {
  return infix(x, sign_of(op), y);
}

std::string Dialect::combine(Combine how, Scalar type, const std::string& x, const std::string& y) {
  return apply(ir::op_of(how), type, {x, y});
}

}  // namespace ly::codegen
