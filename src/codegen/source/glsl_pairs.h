#pragma once

#include <string>

#include "codegen/source/glsl_dialect.h"

namespace ly::codegen {

/// GLSL for a device without 64-bit integers. Each is a `uvec2`, with the low half first.
class PairDialect final : public GlslDialect {
 public:
  using GlslDialect::GlslDialect;

  std::string literal(Scalar type, Bits bits) override;
  std::string apply(ir::Op op, Scalar type, const Texts& args) override;
  std::string in_range(ir::Op op, Scalar type, const std::string& x, const std::string& y) override;
  std::string divide_by(ir::Op op, Scalar type, const std::string& x,
                        std::int64_t divisor) override;
  std::string cast(Scalar to, Scalar from, const std::string& x) override;
  std::string split(Scalar, const std::string& x) override { return x; }
  std::string join(Scalar, const std::string& halves) override { return halves; }

 private:
  std::string type_name(Scalar type) override;
  /// The body of a function of `x`, and of `y` if the operation takes two.
  std::string definition(ir::Op op, Scalar type);
  std::string definition_of_quotient(ir::Op op, Scalar type);
  std::string to_real(Scalar from, const std::string& x);
  std::string from_real(const std::string& x);
};

}  // namespace ly::codegen
