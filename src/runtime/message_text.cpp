#include "runtime/message_text.h"

#include <cstdio>
#include <string_view>

#include "support/error.h"

namespace ly::runtime {
namespace {

template <class T>
void append_printf(std::string& text, const std::string& format, T value) {
  const int length = std::snprintf(nullptr, 0, format.c_str(), value);
  if (length < 0) throw Error(ErrorKind::runtime, strf("the format '{}' is too wide", format));
  const std::size_t start = text.size();
  text.resize(start + length);
  std::snprintf(text.data() + start, length + 1, format.c_str(), value);
}

void append_value(std::string& text, std::string format, Scalar type, Bits bits) {
  // The format comes from the user's program, and printf must never see a %n or a %s.
  const bool is_one_conversion =
      format.starts_with('%') &&
      format.find_first_not_of("-+ #0123456789.", 1) == format.size() - 1;
  const auto converts = [&](std::string_view letters) {
    return is_one_conversion && letters.find(format.back()) != std::string_view::npos;
  };

  if (converts("fFeEgGaA")) {
    append_printf(text, format, real_value(type, bits));
  } else if (converts("diuoxX") && is_integer(type)) {
    const long long value =
        converts("di") ? integer_value(type, bits) : static_cast<long long>(bits);
    append_printf(text, format.insert(format.size() - 1, "ll"), value);
  } else {
    LY_BUG("'{}' is not a format for {}", format, name_of(type));
  }
}

}  // namespace

void append_message(std::string& text, const Message& message, const Bits* values) {
  for (const Message::Piece& piece : message.pieces) {
    text += piece.text;
    if (piece.type != Scalar::none) append_value(text, piece.format, piece.type, *values++);
  }
}

}  // namespace ly::runtime
