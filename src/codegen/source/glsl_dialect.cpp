#include "codegen/source/glsl_dialect.h"

#include "support/error.h"

namespace ly::codegen {

using ir::Op;

Dialect::Syntax GlslDialect::syntax() const {
  return {.i64_suffix = "l", .f64_suffix = "lf", .signed_overflow_wraps = true};
}

std::string GlslDialect::type_name(Scalar type) {
  types_.insert(type);
  switch (type) {
    case Scalar::u1: return "bool";
    case Scalar::i32: return "int";
    case Scalar::u32: return "uint";
    case Scalar::f32: return "float";
    case Scalar::f64: LY_ASSERT(target_.has_f64); return "double";
    default:
      LY_ASSERT(runtime::has(target_, runtime::kInt64));
      require("GL_ARB_gpu_shader_int64");
      return type == Scalar::i64 ? "int64_t" : "uint64_t";
  }
}

std::string GlslDialect::split(Scalar type, const std::string& x) {
  if (type == Scalar::f64) return strf("unpackDouble2x32({})", x);
  return strf("unpackUint2x32({})", to_bits(type, x));
}

std::string GlslDialect::join(Scalar type, const std::string& halves) {
  type_name(type);
  if (type == Scalar::f64) return strf("packDouble2x32({})", halves);
  return from_bits(type, strf("packUint2x32({})", halves));
}

std::string GlslDialect::reinterpret(Scalar to, const std::string& x) {
  if (bit_width(to) == 32)
    return strf("{}({})", is_float(to) ? "uintBitsToFloat" : "floatBitsToUint", x);
  type_name(Scalar::u64);
  return strf("{}({})", is_float(to) ? "uint64BitsToDouble" : "doubleBitsToUint64", x);
}

std::string GlslDialect::builtin(Op op, Scalar type, const Texts& args) {
  const auto function = [&](std::string_view name) {
    return strf("{}({})", name, comma_separated(args));
  };
  switch (op) {
    case Op::popcount: return type == Scalar::u32 ? strf("uint({})", function("bitCount")) : "";
    case Op::clz: return type == Scalar::u32 ? strf("uint(31 - {})", function("findMSB")) : "";
    case Op::rint: return function("roundEven");
    case Op::rsqrt: return function("inversesqrt");
    case Op::min:
    case Op::max:
      // Only on the way to SPIR-V can we ask for the kind that ignores NaN.
      if (is_float(type) && !is_vulkan()) return {};
      [[fallthrough]];
    case Op::abs:
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::sqrt:
    case Op::fma:
    case Op::exp:
    case Op::log: return function(ir::info(op).name);
    default: return {};
  }
}

// Mesa makes `x` of `int(float(x))` and `double(float(x))`, and `precise` covers only arithmetic.
// It cannot see through a zero that it does not know, and our grids have one axis.
std::string GlslDialect::settled(Scalar type, const std::string& converted) {
  const std::string zero = cast(bits_type(type), Scalar::u32, "gl_WorkGroupID.y");
  return from_bits(type, strf("({} ^ {})", to_bits(type, converted), zero));
}

std::string GlslDialect::preamble() const {
  std::string modes;
  for (const Scalar type : {Scalar::f32, Scalar::f64}) {
    const auto feature = type == Scalar::f32 ? runtime::kKeepsNanF32 : runtime::kKeepsNanF64;
    if (!types_.contains(type) || !runtime::has(target_, feature)) continue;
    modes += strf("spirv_execution_mode(capabilities = [4466], 4461, {});  // {}\n",
                  bit_width(type), "SignedZeroInfNanPreserve");
  }
  std::set<std::string> extensions = extensions_;
  if (!modes.empty()) extensions.insert("GL_EXT_spirv_intrinsics");
  std::string text = strf("#version {}\n", is_vulkan() ? 450 : 430);
  for (const std::string& name : extensions) text += strf("#extension {} : require\n", name);
  return text + modes;
}

}  // namespace ly::codegen
