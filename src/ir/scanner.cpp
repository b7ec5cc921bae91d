#include "ir/scanner.h"

#include <algorithm>
#include <cctype>

#include "support/error.h"

namespace ly::ir {
namespace {

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' || c == '+' ||
         c == '-';
}

}  // namespace

char Scanner::peek() {
  while (position_ < text_.size() && text_[position_] == ' ') ++position_;
  if (text_.substr(position_).starts_with("//")) {
    position_ = std::min(text_.find('\n', position_), text_.size());
  }
  return position_ < text_.size() ? text_[position_] : '\0';
}

std::string_view Scanner::peek_word() {
  peek();
  std::size_t end = position_;
  while (end < text_.size() && is_word_character(text_[end])) ++end;
  return text_.substr(position_, end - position_);
}

bool Scanner::accept(char c) {
  if (peek() != c) return false;
  ++position_;
  return true;
}

bool Scanner::accept(std::string_view expected) {
  if (peek_word() != expected) return false;
  position_ += expected.size();
  return true;
}

void Scanner::expect(char c) {
  if (!accept(c)) fail(strf("expected '{}'", c));
}

void Scanner::expect(std::string_view expected) {
  if (!accept(expected)) fail(strf("expected '{}'", expected));
}

void Scanner::skip_blank_lines() {
  while (accept('\n') || accept(';')) {
  }
}

std::string_view Scanner::word() {
  const std::string_view result = peek_word();
  if (result.empty()) fail("expected a word or a number");
  position_ += result.size();
  return result;
}

std::int64_t Scanner::integer() {
  const std::string_view digits = word();
  const auto value = read_number<std::int64_t>(digits);
  if (!value) fail(strf("'{}' is not an integer", digits));
  return *value;
}

std::string Scanner::string() {
  expect('"');
  std::string result;
  while (position_ < text_.size()) {
    const char c = text_[position_++];
    if (c == '"') return result;
    std::optional byte = static_cast<unsigned char>(c);
    if (c == '\\') {
      const std::string_view digits = text_.substr(position_, 2);
      byte = read_number<unsigned char>(digits, 16);
      if (!byte) fail("an escape needs two hexadecimal digits");
      position_ += digits.size();
    }
    result += static_cast<char>(*byte);
  }
  fail("a string does not end");
}

void Scanner::fail(const std::string& problem) const {
  const auto line = 1 + std::ranges::count(text_.substr(0, position_), '\n');
  throw Error(ErrorKind::syntax, strf("IR text, line {}: {}", line, problem));
}

}  // namespace ly::ir
