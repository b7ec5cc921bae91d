#pragma once

#include <set>
#include <string>

#include "codegen/source/dialect.h"
#include "support/grid_abi.h"

namespace ly::codegen {

/// GLSL 4.50 for Vulkan, or 4.30 for OpenGL. One object serves one shader.
class GlslDialect : public Dialect {
 public:
  explicit GlslDialect(const GridTarget& target) : target_(target) {}

  const GridTarget& target() const { return target_; }
  bool is_vulkan() const { return target_.backend == Backend::vulkan; }

  void require(const std::string& extension) { extensions_.insert(extension); }
  /// The version, and what all that has been spelled needs.
  std::string preamble() const;

  /// The two halves of a 64-bit value as a `uvec2`, the low one first.
  std::string split(Scalar type, const std::string& x);
  std::string join(Scalar type, const std::string& halves);

 private:
  Syntax syntax() const override;
  std::string type_name(Scalar type) override;
  std::string conversion(Scalar type) override { return type_name(type); }
  std::string reinterpret(Scalar to, const std::string& x) override;
  std::string builtin(ir::Op op, Scalar type, const Texts& args) override;

  const GridTarget& target_;
  std::set<std::string> extensions_;
  std::set<Scalar> types_;
};

}  // namespace ly::codegen
