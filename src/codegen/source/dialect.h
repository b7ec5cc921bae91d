#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/op.h"
#include "support/scalar.h"

namespace ly::codegen {

using Texts = std::vector<std::string>;

/// The type of the variable that holds a value in source code. An 8-bit or 16-bit integer is kept
/// extended to 32 bits, and an f16 as the f32 of the same value.
Scalar held_as(Scalar type);

/// The unsigned integer type of the same size in memory.
inline Scalar bits_type(Scalar type) { return integer_type(8 * byte_size(type), false); }

std::string comma_separated(const Texts& items);

/// `prefix`, followed by as much of a user's `name` as is safe in an identifier.
std::string identifier(std::string_view prefix, std::string_view name);

/// Spells the IR's pure operations in a language of the C family, with the meanings that ops.def
/// gives them. What the language lacks becomes a helper function. An operand must be a name, a
/// literal, a call or in parentheses.
class Dialect {
 public:
  Dialect() = default;
  Dialect(const Dialect&) = delete;
  Dialect& operator=(const Dialect&) = delete;
  virtual ~Dialect() = default;

  std::string type(Scalar scalar) { return type_name(held_as(scalar)); }
  virtual std::string literal(Scalar type, Bits bits);
  std::string integer(Scalar type, std::int64_t value) {
    return literal(type, bits_of_integer(type, value));
  }

  /// `type` is that of the operands.
  virtual std::string apply(ir::Op op, Scalar type, const Texts& args);
  /// A comparison of integers, or a sum or a difference that cannot overflow.
  virtual std::string in_range(ir::Op op, Scalar type, const std::string& x, const std::string& y);
  /// An integer division or remainder by a constant above zero.
  virtual std::string divide_by(ir::Op op, Scalar type, const std::string& x, std::int64_t divisor);
  std::string combine(Combine how, Scalar type, const std::string& x, const std::string& y);
  virtual std::string cast(Scalar to, Scalar from, const std::string& x);
  /// To and from `bits_type(type)`, which is how memory holds a value.
  std::string to_bits(Scalar type, const std::string& x);
  std::string from_bits(Scalar type, const std::string& bits);

  /// Defines the function `ly_<name>_<type>` unless it exists, and returns that name. In the rest,
  /// `$T` stands for `type`, `$U` for its unsigned kin, `$u32` and the like for a type by name, and
  /// any of them before a parenthesis for a conversion.
  std::string helper(std::string_view name, Scalar type, std::string_view result,
                     std::string_view params, std::string_view body);
  /// The definitions, each after those that it calls.
  const std::string& helpers() const { return helpers_; }

 protected:
  struct Syntax {
    std::string_view helper_qualifiers;
    std::string_view i64_suffix;
    std::string_view f64_suffix;
    bool signed_overflow_wraps = false;
  };

  // All types here are ones that hold values.
  virtual Syntax syntax() const = 0;
  virtual std::string type_name(Scalar type) = 0;
  /// What turns the parenthesised expression after it into a `type`.
  virtual std::string conversion(Scalar type) = 0;
  /// Between a float type and its `bits_type`, in the direction of `to`.
  virtual std::string reinterpret(Scalar to, const std::string& x) = 0;
  /// The language's own form of an operation, or nothing where it has none with the IR's meaning.
  virtual std::string builtin(ir::Op op, Scalar type, const Texts& args) = 0;
  /// Keeps a conversion that loses digits from being cancelled against a later one.
  virtual std::string settled(Scalar /*type*/, const std::string& converted) { return converted; }

 private:
  std::string convert(Scalar to, const std::string& x);
  /// Brings a value of the holding type into the range or the precision of `type`.
  std::string narrow(Scalar type, const std::string& x);
  std::string apply_integer(ir::Op op, Scalar type, const Texts& args);
  std::string apply_real(ir::Op op, Scalar type, const Texts& args);
  std::string wrapping(Scalar type, const std::string& x, std::string_view sign,
                       const std::string& y);
  std::string quotient(Scalar type, bool rounds_down, const Texts& args);
  std::string count_bits(ir::Op op, Scalar type, const std::string& x);
  std::string half_bits();
  std::string half_value();
  std::string expand(std::string_view text, Scalar type);

  std::set<std::string> defined_;
  std::string helpers_;
};

}  // namespace ly::codegen
