#include "frontend/report.h"

#include <algorithm>

#include "ir/stray.h"

namespace ly::frontend {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kMostDigits = 3;

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

std::string_view take(std::string_view& rest, std::string_view set) {
  const std::string_view taken = rest.substr(0, rest.find_first_not_of(set));
  rest.remove_prefix(taken.size());
  return taken;
}

char conversion_for(Scalar type, std::string_view asked) {
  const bool is_unsigned = is_integer(type) && !is_signed_integer(type);
  if (asked.empty()) return is_float(type) ? 'f' : (is_unsigned ? 'u' : 'd');
  if (is_unsigned && is_one_of(asked[0], "di")) return 'u';
  const std::string_view fitting = is_float(type) ? "fFeEgGaA" : (is_unsigned ? "uoxX" : "di");
  if (!is_one_of(asked[0], fitting)) {
    reject(ErrorKind::type, "the format '{}' does not fit {}; use one of '{}', or cast the value",
           asked, name_of(type), fitting);
  }
  return asked[0];
}

std::string printf_format(Scalar type, std::string_view spec) {
  std::string_view rest = spec;
  std::string format = "%";
  if (!rest.empty() && is_one_of(rest[0], "<>")) {
    if (rest[0] == '<') format += '-';
    rest.remove_prefix(1);
  }
  format += take(rest, "-+ #0");
  const std::string_view width = take(rest, kDigits);
  const std::string_view point = take(rest, ".");
  const std::string_view precision = take(rest, kDigits);
  take(rest, "hlL");
  if (rest.size() > 1 || point.size() > 1 ||
      std::max(width.size(), precision.size()) > kMostDigits) {
    reject(ErrorKind::runtime,
           "'{}' is not a format of the form [flags][width][.precision][conversion]", spec);
  }
  format += strf("{}{}{}", width, point, precision);
  if (point.empty() && type == Scalar::f64) format += ".12";
  return format + conversion_for(type, rest);
}

}  // namespace

Report& Report::text(std::string_view text) {
  auto& pieces = message_.pieces;
  if (pieces.empty() || pieces.back().type != Scalar::none) pieces.emplace_back();
  pieces.back().text += text;
  return *this;
}

void Report::scalar(Scalar type, ir::Value value, const std::string& format) {
  text("");
  message_.pieces.back().type = type;
  message_.pieces.back().format = format;
  values_.push_back(value);
}

Report& Report::value(const Tensor& value, std::string_view spec) {
  const std::string format = printf_format(value.type, spec);
  const auto rank = static_cast<std::size_t>(value.shape.rank);
  text(std::string(rank, '['));
  for (int k = 0; k < value.shape.size(); ++k) {
    if (k > 0) text(rank == 2 && k % value.shape.cols == 0 ? "], [" : ", ");
    scalar(value.type, value[k], format);
  }
  return text(std::string(rank, ']'));
}

Report& Report::list(Emitter& e, const ir::Values& values) {
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (k > 0) text(", ");
    value(Tensor::scalar(e.ir().type(values[k]).scalar, values[k]));
  }
  return *this;
}

void Report::print(Emitter& e) const { e.ir().report(message_, values_); }

void Report::fail(Emitter& e) const {
  Message failure = message_;
  failure.is_failure = true;
  failure.where = e.where();
  e.ir().report(std::move(failure), values_);
}

void Report::fail_when(Emitter& e, ir::Value condition) const {
  e.ir().when(condition, [&] { fail(e); }, ir::Unlikely);
}

void Report::stray_when(Emitter& e, ir::Value condition, std::string indexed, bool writes) const {
  const ir::Stray policy = policy_for(e.kernel(), writes);
  if (!is_reported(policy)) return;
  Message message = ir::stray_message(message_, std::move(indexed), policy, writes);
  message.where = e.where();
  e.ir().when(condition, [&] { e.ir().report(message, values_); }, ir::Unlikely);
}

void Report::print_when(Emitter& e, ir::Value condition) const {
  Report notice = *this;
  notice.message_.is_notice = true;
  notice.text(strf(" (kernel '{}', {}:{})\n", e.kernel().name, e.where().file, e.where().line));
  e.ir().when(condition, [&] { notice.print(e); }, ir::Unlikely);
}

}  // namespace ly::frontend
