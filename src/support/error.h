#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "support/format.h"
#include "support/source_location.h"

namespace ly {

/// What the user did wrong. The bindings map each kind to one Python exception class.
enum class ErrorKind : std::uint8_t {
  compilation,   ///< TaichiCompilationError
  syntax,        ///< TaichiSyntaxError
  name,          ///< TaichiNameError
  type,          ///< TaichiTypeError
  index,         ///< TaichiIndexError
  runtime,       ///< TaichiRuntimeError
  runtime_type,  ///< TaichiRuntimeTypeError
  assertion,     ///< TaichiAssertionError
  state,         ///< RuntimeError
  value,         ///< ValueError
  memory,        ///< MemoryError
};

/// A mistake in the user's program or data.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, SourceLocation where = {})
      : std::runtime_error(message), kind_(kind), where_(std::move(where)) {}

  ErrorKind kind() const { return kind_; }
  const SourceLocation& where() const { return where_; }

 private:
  ErrorKind kind_;
  SourceLocation where_;
};

/// A bug in Liangyi.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

[[noreturn]] void internal_error(const char* file, int line, const std::string& what);

}  // namespace ly

#define LY_BUG(...) ::ly::internal_error(__FILE__, __LINE__, ::ly::strf(__VA_ARGS__))
#define LY_ASSERT(condition) \
  ((condition) ? void() : ::ly::internal_error(__FILE__, __LINE__, "expected " #condition))
