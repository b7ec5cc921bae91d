#include "codegen/source/glsl_pairs.h"

#include <bit>

#include "support/error.h"

namespace ly::codegen {

using ir::Op;

namespace {

bool is_pair(Scalar type) { return is_integer(type) && bit_width(type) == 64; }

}  // namespace

std::string PairDialect::type_name(Scalar type) {
  return is_pair(type) ? "uvec2" : GlslDialect::type_name(type);
}

std::string PairDialect::literal(Scalar type, Bits bits) {
  if (!is_pair(type)) return Dialect::literal(type, bits);
  return strf("uvec2({}u, {}u)", bits & UINT32_MAX, bits >> 32U);
}

std::string PairDialect::definition_of_quotient(Op op, Scalar type) {
  const auto with = [&](Op each, const Texts& args) { return apply(each, type, args); };
  const std::string one = integer(type, 1);
  if (!is_signed_integer(type)) {
    return strf(R"(if (y == uvec2(0u)) return y;
if ((x.y | y.y) == 0u) return uvec2(x.x / y.x, 0u);
uvec2 whole = uvec2(0u);
for (int by = int({}.x - {}.x); by >= 0; --by) {{
  uvec2 part = {};
  whole = {};
  if ({}) continue;
  x = {};
  whole.x |= 1u;
}}
return whole;)",
                with(Op::clz, {"y"}), with(Op::clz, {"x"}), with(Op::shl, {"y", "uvec2(by, 0)"}),
                with(Op::shl, {"whole", one}), with(Op::lt, {"x", "part"}),
                with(Op::sub, {"x", "part"}));
  }
  if (op == Op::div) {
    return strf("uvec2 size = {};\nreturn int(x.y ^ y.y) < 0 ? {} : size;",
                apply(Op::div, Scalar::u64, {with(Op::abs, {"x"}), with(Op::abs, {"y"})}),
                with(Op::neg, {"size"}));
  }
  return strf("uvec2 q = {};\nreturn y != uvec2(0u) && int(x.y ^ y.y) < 0 && {} != x ? {} : q;",
              with(Op::div, {"x", "y"}), with(Op::mul, {"q", "y"}), with(Op::sub, {"q", one}));
}

std::string PairDialect::definition(Op op, Scalar type) {
  const auto with = [&](Op each, const Texts& args) { return apply(each, type, args); };
  const std::string_view upper = is_signed_integer(type) ? "int" : "uint";
  switch (op) {
    case Op::add: return "uint low = x.x + y.x;\nreturn uvec2(low, x.y + y.y + uint(low < x.x));";
    case Op::sub: return "return uvec2(x.x - y.x, x.y - y.y - uint(x.x < y.x));";
    case Op::mul:
      return "uint high, low;\numulExtended(x.x, y.x, high, low);\n"
             "return uvec2(low, high + x.x * y.y + x.y * y.x);";
    case Op::neg: return strf("return {};", with(Op::sub, {"uvec2(0u)", "x"}));
    case Op::abs:
      return strf("return {}(x.y) < {}(0) ? {} : x;", upper, upper, with(Op::neg, {"x"}));
    case Op::lt: return strf("return x.y == y.y ? x.x < y.x : {0}(x.y) < {0}(y.y);", upper);
    case Op::le: return strf("return !{};", with(Op::lt, {"y", "x"}));
    case Op::min: return strf("return {} ? y : x;", with(Op::lt, {"y", "x"}));
    case Op::max: return strf("return {} ? y : x;", with(Op::lt, {"x", "y"}));
    case Op::popcount: return "return uvec2(bitCount(x.x) + bitCount(x.y), 0);";
    case Op::clz: return "return uvec2(x.y != 0u ? 31 - findMSB(x.y) : 63 - findMSB(x.x), 0);";
    // What crosses between the halves moves in two steps, as GLSL cannot shift by 32.
    case Op::shl:
      return R"(uint by = y.x & 31u;
if ((y.x & 32u) != 0u) return uvec2(0u, x.x << by);
return uvec2(x.x << by, (x.y << by) | (x.x >> 1 >> (31u - by)));)";
    case Op::shr:
      return strf(R"(uint by = y.x & 31u;
if ((y.x & 32u) != 0u) return uvec2({0}(x.y) >> by, {0}(x.y) >> 31 >> 1);
return uvec2((x.x >> by) | (x.y << 1 << (31u - by)), {0}(x.y) >> by);)",
                  upper);
    case Op::div:
    case Op::floor_div: return definition_of_quotient(op, type);
    case Op::rem:
    case Op::mod: {
      const std::string whole = with(op == Op::rem ? Op::div : Op::floor_div, {"x", "y"});
      return strf("return {};", with(Op::sub, {"x", with(Op::mul, {whole, "y"})}));
    }
    default: return {};  // GLSL's own operator on vectors has the right meaning.
  }
}

std::string PairDialect::apply(Op op, Scalar type, const Texts& args) {
  const std::string body = is_pair(type) ? definition(op, type) : "";
  if (body.empty()) return Dialect::apply(op, type, args);
  const bool compares = ir::info(op).signature == ir::Signature::compare;
  return strf("{}({})",
              helper(ir::info(op).name, type, compares ? "bool" : "uvec2",
                     args.size() == 1 ? "uvec2 x" : "uvec2 x, uvec2 y", body),
              comma_separated(args));
}

std::string PairDialect::in_range(Op op, Scalar type, const std::string& x, const std::string& y) {
  return is_pair(type) ? apply(op, type, {x, y}) : Dialect::in_range(op, type, x, y);
}

std::string PairDialect::divide_by(Op op, Scalar type, const std::string& x, std::int64_t divisor) {
  if (!is_pair(type)) return Dialect::divide_by(op, type, x, divisor);
  const auto magnitude = static_cast<std::uint64_t>(divisor);
  const bool rounds_down = op == Op::floor_div || op == Op::mod || !is_signed_integer(type);
  if (!rounds_down || !std::has_single_bit(magnitude)) {
    return apply(op, type, {x, integer(type, divisor)});
  }
  return op == Op::div || op == Op::floor_div
             ? apply(Op::shr, type, {x, integer(type, std::countr_zero(magnitude))})
             : apply(Op::bit_and, type, {x, integer(type, divisor - 1)});
}

// The leading 32 bits, made odd if any others are set, round as the whole number would.
std::string PairDialect::to_real(Scalar from, const std::string& x) {
  const std::string body = is_signed_integer(from)
                               ? strf("float size = {};\nreturn int(x.y) < 0 ? -size : size;",
                                      to_real(Scalar::u64, apply(Op::abs, from, {"x"})))
                               : strf(R"(int by = findMSB(x.y) + 1;
uint leading = {}.x | uint(by > 0 && x.x << (32 - by) != 0u);
return {} * intBitsToFloat((127 + by) << 23);)",
                                      apply(Op::shr, from, {"x", "uvec2(by, 0)"}),
                                      cast(Scalar::f32, Scalar::u32, "leading"));
  return strf("{}({})", helper("real_of", from, "float", "uvec2 x", body), x);
}

std::string PairDialect::from_real(const std::string& x) {
  const std::string body =
      strf(R"(int exponent = bitfieldExtract(floatBitsToInt(abs(x)), 23, 9) - 150;
uvec2 digits = uvec2((floatBitsToUint(x) & 0x7fffffu) | 0x800000u, 0u);
uvec2 size = exponent < 0 ? uvec2(digits.x >> min(-exponent, 31), 0u) : {};
return x < 0.0f ? {} : size;)",
           apply(Op::shl, Scalar::u64, {"digits", "uvec2(exponent, 0)"}),
           apply(Op::neg, Scalar::u64, {"size"}));
  return strf("{}({})", helper("whole_part", Scalar::f32, "uvec2", "$T x", body), x);
}

std::string PairDialect::cast(Scalar to, Scalar from, const std::string& x) {
  if (is_pair(to) && is_pair(from)) return x;
  if (to == Scalar::f32 && from == Scalar::u32) {
    // SwiftShader, which is such a device, would round twice from 2^31 up.
    const std::string function =
        helper("real_of", from, "float", "uint x",
               "precise float sum = float(int(x >> 16)) * 65536.0f + float(int(x & 0xffffu));\n"
               "return sum;");
    return strf("{}({})", function, x);
  }
  if (is_pair(to) == is_pair(from) || to == Scalar::u1 || from == Scalar::u1) {
    return Dialect::cast(to, from, x);
  }
  if (is_pair(from)) {
    return is_float(to) ? cast(to, Scalar::f32, to_real(from, x)) : cast(to, Scalar::u32, x + ".x");
  }
  if (is_float(from)) return from_real(x);
  if (!is_signed_integer(from)) return strf("uvec2({}, 0u)", x);
  return strf("{}({})", helper("widen", Scalar::i32, "uvec2", "int x", "return uvec2(x, x >> 31);"),
              x);
}

}  // namespace ly::codegen
