#include <gtest/gtest.h>

#include <random>

#include "ir/builder.h"
#include "ir/evaluate.h"
#include "ir/text.h"
#include "support/error.h"

namespace ly::ir {
namespace {

constexpr std::string_view kSample = R"(kernel sample frontend slots 6 scratch 8 results (f64)
array @x f32 $2 [$3 by $4] [16 from -8 by 64, 4 by 1] offset 3 alias 0 padded wide
message print "say \22hi\22\0a" f32 "%.2f" "."
function half (f64) { (%0: f64)
  %1 = mul.fast f64 %0, 0.5:f64 !3
  return %1 !3
}
{
  parallel #2 0:i32, $3:i32 !7 { (%2: i32)
    %3 = atomic.max f32 @x %2, -8:i32, -inf:f32 !8
    set &0:f32[9], %2, 0x7fc00001:f32
    if.unlikely $5:u1 {
      print %3
      continue
    } {}
  }
  %4 = call (f64) -0:f64
  return %4
}
)";

std::string complaint(const std::string& body) {
  try {
    parse("kernel k frontend slots 3\n{\n" + body + "\n}");
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Text, PrintsWhatItParsed) { EXPECT_EQ(print(parse(kSample)), kSample); }

TEST(Text, RefusesWhatItCannotKeep) {
  const std::pair<std::string, std::string> cases[] = {
      {"%a = neg i8 128:i8", "'128' is not a value of i8"},
      {"%a = neg i8 -129:i8", "'-129' is not a value of i8"},
      {"%a = neg u8 -1:u8", "'-1' is not a value of u8"},
      {"%a = neg f16 0x10000:f16", "'0x10000' is not a value of f16"},
      {"%a = neg f32 $4294967298:f32", "4294967298 is out of range"},
      {"%a = neg f32 $2:f32x4", "a vector type cannot"},
      {"set &v:f32, 0:i32, 1:f32; set &v:f32[2], 0:i32, 1:f32", "one size"},
      {"while { yield true; %a = random f32 }", "nothing may follow a yield"},
      {"%a = add i8 127:i8, -128:i8; %b = neg u64 18446744073709551615:u64", "accepted"},
  };
  for (const auto& [body, expected] : cases) {
    EXPECT_NE(complaint(body).find(expected), std::string::npos) << complaint(body);
  }
}

TEST(Verifier, NamesWhatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"%a = add f32 1:f32, 1:i32", "ill-typed 'add' of (f32, i32)"},
      {"if $2:u1 { %a = neg f32 1:f32 } {}; %b = neg f32 %a", "out of its scope"},
      {"%a = neg f32 $3:f32", "no such launch slot"},
      {"return; %a = neg f32 1:f32", "follows an exit"},
      {"return 1:i32", "wrong results"},
      {"break #1", "nothing to leave"},
      {"parallel { return }", "leaves a parallel loop"},
      {"while { parallel {}; yield true }", "inside a loop"},
      {"%a = splat f32x4 1:f32", "only deep IR"},
      {"\n%a = frob f32", "line 4: 'frob' is not an operation"},
  };
  for (const auto& [body, expected] : cases) {
    EXPECT_NE(complaint(body).find(expected), std::string::npos) << complaint(body);
  }
}

TEST(Builder, RefusesMismatchedOperands) {
  Kernel kernel;
  Builder b(kernel);
  b.open();
  EXPECT_THROW(b.add(b.i32(1), b.i64(1)), InternalError);
}

TEST(Builder, ReusesOnlyValuesInScope) {
  Kernel kernel;
  Builder b(kernel);
  b.open();
  const Value x = b.arg(Scalar::i32, 0);
  const Value y = b.arg(Scalar::i32, 1);
  const Value outer = b.add(x, y);
  b.open();
  EXPECT_EQ(b.add(y, x), outer);
  const Value inner = b.mul(x, y);
  b.close();
  EXPECT_NE(b.mul(x, y), inner);
}

TEST(Evaluate, IntegerDivisionIsTotal) {
  const auto of = [](Op op, std::int64_t x, std::int64_t y) {
    const Bits args[] = {bits_of_integer(Scalar::i32, x), bits_of_integer(Scalar::i32, y)};
    return integer_value(Scalar::i32, evaluate(op, Scalar::i32, Scalar::i32, args).value_or(99));
  };
  EXPECT_EQ(of(Op::floor_div, -7, 2), -4);
  EXPECT_EQ(of(Op::mod, 7, -2), -1);
  EXPECT_EQ(of(Op::div, -7, 2), -3);
  EXPECT_EQ(of(Op::div, 5, 0), 0);
  EXPECT_EQ(of(Op::mod, 5, 0), 5);
  EXPECT_EQ(of(Op::floor_div, INT32_MIN, -1), INT32_MIN);
}

Bits value_of(const Kernel& kernel, Value v, Bits argument) {
  const Inst& inst = kernel[v];
  if (inst.op == Op::constant) return static_cast<Bits>(inst.imm);
  if (inst.op == Op::arg) return argument;
  std::vector<Bits> args;
  args.reserve(inst.args.size());
  for (const Value arg : inst.args) args.push_back(value_of(kernel, arg, argument));
  return evaluate(inst.op, inst.type.scalar, kernel.type(inst.args.back()).scalar, args)
      .value_or(0);
}

TEST(Fold, KeepsTheValueOfRandomIntegerExpressions) {
  constexpr Op kOps[] = {Op::add, Op::sub,     Op::mul,    Op::div,     Op::rem, Op::floor_div,
                         Op::mod, Op::min,     Op::max,    Op::shl,     Op::shr, Op::lt,
                         Op::eq,  Op::bit_and, Op::bit_or, Op::bit_xor, Op::ne,  Op::le};
  std::mt19937 random(2);
  for (int round = 0; round < 3000; ++round) {
    const auto type = static_cast<Scalar>(1 + random() % 9);
    const auto small = [&] { return bits_of_integer(type, static_cast<int>(random() % 7) - 3); };
    Kernel kernel;
    Builder b(kernel);
    b.open();
    const Bits argument = small();
    std::vector<std::pair<Value, Bits>> made = {{b.arg(type, 0), argument}};
    for (int step = 0; step < 6; ++step) {
      const Bits constant = small();
      made.emplace_back(b.constant(type, constant), constant);
      const auto [x, x_bits] = made[random() % made.size()];
      const auto [y, y_bits] = made[random() % made.size()];
      const Op op = kOps[random() % std::size(kOps)];
      const Bits args[] = {x_bits, y_bits};
      const Value v = b.cast(type, b.binary(op, x, y));
      made.emplace_back(v, evaluate(op, type, type, args).value_or(0));
      ASSERT_EQ(value_of(kernel, v, argument), made.back().second) << info(op).name;
    }
  }
}

}  // namespace
}  // namespace ly::ir
