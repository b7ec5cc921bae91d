#pragma once

#include <charconv>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ly::ir {

/// Nothing, unless all of `digits` is a number that fits.
template <class Number>
std::optional<Number> read_number(std::string_view digits, int base = 10) {
  Number value = 0;
  const char* const first = std::to_address(digits.begin());
  const auto [end, error] = std::from_chars(first, first + digits.size(), value, base);
  if (error != std::errc{} || end != first + digits.size()) return std::nullopt;
  return value;
}

/// Splits IR text into words, strings and punctuation. `//` starts a comment.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  /// The next character after blanks, or 0 at the end.
  char peek();
  std::string_view peek_word();
  bool at_end() { return peek() == '\0' && position_ == text_.size(); }
  bool accept(char c);
  bool accept(std::string_view expected);
  void expect(char c);
  void expect(std::string_view expected);
  void skip_blank_lines();

  std::string_view word();
  std::int64_t integer();
  std::string string();

  /// Throws an `Error` that names the line.
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  std::string_view text_;
  std::size_t position_ = 0;
};

}  // namespace ly::ir
