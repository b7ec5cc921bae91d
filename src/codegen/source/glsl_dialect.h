#pragma once

#include <set>
#include <string>

#include "codegen/source/dialect.h"
#include "runtime/devices/shader_abi.h"

namespace ly::codegen {

/// GLSL 4.50 for Vulkan and Metal, or 4.30 for OpenGL. One object serves one shader.
class GlslDialect : public Dialect {
 public:
  explicit GlslDialect(const GridTarget& target) : target_(target) {}

  const GridTarget& target() const { return target_; }
  bool is_vulkan() const { return target_.backend != Backend::opengl; }
  bool is_metal() const { return runtime::has(target_, runtime::kBecomesMetal); }

  void require(const std::string& extension) { extensions_.insert(extension); }
  /// The version, and what all that has been spelled needs.
  std::string preamble() const;

  /// The two halves of a 64-bit value as a `uvec2`, the low one first.
  virtual std::string split(Scalar type, const std::string& x);
  virtual std::string join(Scalar type, const std::string& halves);

 protected:
  std::string type_name(Scalar type) override;

 private:
  Syntax syntax() const override;
  std::string conversion(Scalar type) override { return type_name(type); }
  std::string reinterpret(Scalar to, const std::string& x) override;
  std::string builtin(ir::Op op, Scalar type, const Texts& args) override;
  std::string settled(Scalar type, const std::string& converted) override;

  const GridTarget& target_;
  std::set<std::string> extensions_;
  std::set<Scalar> types_;
};

}  // namespace ly::codegen
