// Checks the formulas with and without FMA, which compiled kernels cannot both do on one machine.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <random>
#include <tuple>

#include "interpreter.h"
#include "ir/builder.h"
#include "math/math.h"
#include "math/term.h"
#include "support/format.h"

namespace ly {
namespace {

using ir::Op;
using Wide = long double;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Wide reference(Op op, Wide x, Wide y) {
  switch (op) {
    case Op::round: return std::round(x);
    case Op::rsqrt: return 1 / std::sqrt(x);
    case Op::sin: return std::sin(x);
    case Op::cos: return std::cos(x);
    case Op::tan: return std::tan(x);
    case Op::asin: return std::asin(x);
    case Op::acos: return std::acos(x);
    case Op::tanh: return std::tanh(x);
    case Op::exp: return std::exp(x);
    case Op::log: return std::log(x);
    case Op::atan: return std::atan(x);
    case Op::sinh: return std::sinh(x);
    case Op::cosh: return std::cosh(x);
    case Op::asinh: return std::asinh(x);
    case Op::acosh: return std::acosh(x);
    case Op::atanh: return std::atanh(x);
    case Op::expm1: return std::expm1(x);
    case Op::log1p: return std::log1p(x);
    case Op::log2: return std::log2(x);
    case Op::log10: return std::log10(x);
    case Op::cbrt: return std::cbrt(x);
    case Op::erf: return std::erf(x);
    case Op::erfc: return std::erfc(x);
    case Op::hypot: return std::hypot(x, y);
    case Op::atan2: return std::atan2(x, y);
    default: return std::pow(x, y);
  }
}

/// In units of the last place; infinite when the kind or the sign of the result is wrong.
double error_of(Scalar type, double found, Wide exact) {
  if (std::isnan(exact) || std::isnan(found)) {
    return std::isnan(exact) && std::isnan(found) ? 0 : kInfinity;
  }
  if (std::signbit(exact) != std::signbit(found)) return kInfinity;
  if (exact == 0 || std::isinf(exact)) return found == exact ? 0 : kInfinity;
  const math::Format format(type);
  const Wide overflow = std::ldexp(Wide{1}, format.bias + 1);
  const Wide size = std::min(std::fabs(exact), overflow);
  const int exponent = std::clamp(std::ilogb(size), 1 - format.bias, format.bias);
  const Wide distance = std::fabs(std::min<Wide>(std::fabs(found), overflow) - size);
  return static_cast<double>(std::ldexp(distance, format.fraction_bits - exponent));
}

std::vector<double> special_values(Scalar type) {
  const math::Format format(type);
  const double tiny = std::ldexp(format.min_normal, -format.fraction_bits);
  // The last two lie closer to a multiple of pi / 2 than any other f32 or f64.
  std::vector<double> values = {0,
                                tiny,
                                3 * tiny,
                                format.min_normal,
                                0.5,
                                1,
                                1.5,
                                2,
                                2.5,
                                3,
                                0x1p20,
                                0x1p23 + 1,
                                0x1p40,
                                0x1p52 + 1,
                                format.max,
                                kInfinity,
                                std::nan(""),
                                16367173 * 0x1p72,
                                6381956970095103 * 0x1p797};
  for (const double edge : {0.5, 1.0}) {
    values.push_back(real_value(type, bits_of_real(type, edge) - 1));
    values.push_back(real_value(type, bits_of_real(type, edge) + 1));
  }
  for (std::size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

class Elementary : public ::testing::TestWithParam<std::tuple<Op, Scalar, bool>> {
 protected:
  void check(double x, double y) {
    std::vector<Bits> args = {bits_of_real(type_, x), bits_of_real(type_, y)};
    x = real_value(type_, args[0]);
    y = real_value(type_, args[1]);
    const double found = real_value(type_, interpreter_.call(0, args)[0]);
    const double error = error_of(type_, found, reference(op_, x, y));
    if (error <= worst_) return;
    worst_ = error;
    worst_case_ = strf("{} at {}, {}", found, x, y);
  }

  double uniform(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }
  double any_bits() { return real_value(type_, random_() >> (64 - bit_width(type_))); }

  void TearDown() override {
    RecordProperty("ulps", strf("{:.2f}", worst_));
    EXPECT_LE(worst_, op_ == Op::round ? 0 : 4) << worst_case_;
  }

  const Op op_ = std::get<0>(GetParam());
  const Scalar type_ = std::get<1>(GetParam());
  const bool binary_ = ir::info(op_).signature == ir::Signature::binary_float;
  const ir::Kernel kernel_ =
      testing::expanded(op_, type_, binary_ ? 2 : 1, std::get<2>(GetParam()));
  testing::Interpreter interpreter_{kernel_};
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed)
  double worst_ = 0;
  std::string worst_case_;
};

TEST_P(Elementary, SpecialValues) {
  for (const double x : special_values(type_)) {
    for (const double y : binary_ ? special_values(type_) : std::vector{0.0}) check(x, y);
  }
}

TEST_P(Elementary, WithinFourUlps) {
  const char* const samples = std::getenv("LIANGYI_MATH_SAMPLES");
  const double reach = math::Format(type_).bias * 1.2;
  for (long i = samples != nullptr ? std::strtol(samples, nullptr, 10) : 300; i > 0; --i) {
    check(any_bits(), any_bits());
    check(uniform(-1, 1), uniform(-1, 1));
    check(uniform(-10, 10), std::round(uniform(-10, 10)));
    check(uniform(-reach, reach), uniform(-10, 10));
    check(uniform(0, 28), uniform(0, 28));
    check(std::exp2(uniform(-24, 44)), uniform(-5, 5));
    check(std::round(std::exp2(uniform(0, 42))) * std::numbers::pi / 4, 1);
    const double base = std::exp2(uniform(-1, 1));
    check(base, uniform(-reach, reach) / std::log2(base));
  }
}

INSTANTIATE_TEST_SUITE_P(
    All, Elementary,
    ::testing::Combine(::testing::Values(Op::round, Op::rsqrt, Op::sin, Op::cos, Op::tan, Op::asin,
                                         Op::acos, Op::tanh, Op::exp, Op::log, Op::atan2, Op::pow,
                                         Op::atan, Op::sinh, Op::cosh, Op::asinh, Op::acosh,
                                         Op::atanh, Op::expm1, Op::log1p, Op::log2, Op::log10,
                                         Op::cbrt, Op::erf, Op::erfc, Op::hypot),
                       ::testing::Values(Scalar::f32, Scalar::f64), ::testing::Bool()),
    [](const auto& test) {
      return strf("{}_{}{}", ir::info(std::get<0>(test.param)).name,
                  name_of(std::get<1>(test.param)), std::get<2>(test.param) ? "_fma" : "");
    });

TEST(Pow, IsExactWhereTheResultFits) {
  for (const Scalar type : {Scalar::f32, Scalar::f64}) {
    for (const bool has_fma : {false, true}) {
      const ir::Kernel kernel = testing::expanded(Op::pow, type, 2, has_fma);
      testing::Interpreter interpreter(kernel);
      const auto power = [&](double x, double y) {
        return real_value(type,
                          interpreter.call(0, {bits_of_real(type, x), bits_of_real(type, y)})[0]);
      };
      for (int base = 2; base < 1000; ++base) {
        EXPECT_EQ(power(base * base, 0.5), base);
        double exact = base;
        for (int n = 1; exact < math::Format(type).rounder; ++n) {
          EXPECT_EQ(power(base, n), exact);
          exact *= base;
        }
      }
    }
  }
}

TEST(Angles, ShareOneReductionAndOneSlowPath) {
  ir::Kernel kernel;
  ir::Builder b(kernel);
  b.open();
  for (const int slot : {0, 1}) {
    for (const Op op : {Op::sin, Op::cos, Op::tan}) b.unary(op, b.arg(Scalar::f32, slot));
  }
  kernel.body = b.close();
  math::expand_library(kernel, {});
  EXPECT_EQ(kernel.functions.size(), 1U);
  const auto branches = [&](ir::Value v) { return kernel[v].op == Op::if_; };
  EXPECT_EQ(std::ranges::count_if(kernel.body.body, branches), 2);
}

}  // namespace
}  // namespace ly
