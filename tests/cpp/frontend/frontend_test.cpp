// The front end with no Python: what it emits, where that decides how fast a kernel can be.

#include <gtest/gtest.h>

#include "frontend/algebra.h"
#include "frontend/control.h"
#include "ir/verify.h"

namespace ly::frontend {
namespace {

using ir::Op;

class Frontend : public ::testing::Test {
 protected:
  Tensor argument(Scalar type, Shape shape = {}) {
    return tabulate(type, shape, [&](int) { return e.ir().arg(type, kernel.slot_count++); });
  }

  Tensor number(std::int64_t value) { return filled(e, Scalar::i32, {}, value); }

  void finish() {
    control.end_body();
    ir::verify(kernel);
  }

  int count(Op op) {
    int found = 0;
    ir::walk(kernel, [&](ir::Value, const ir::Inst& inst) { found += inst.op == op ? 1 : 0; });
    return found;
  }

  ir::Kernel kernel;
  Emitter e{kernel, {}};
  Control control{e};
};

TEST_F(Frontend, AnExponentHeldInAVariableStillBecomesProducts) {
  const Place exponent = declare(e, number(5));
  binary(e, Binary::pow, argument(Scalar::f32), load(e, exponent));
  finish();
  EXPECT_EQ(count(Op::mul), 3);
  EXPECT_EQ(count(Op::get) + count(Op::while_) + count(Op::pow), 0);
}

TEST_F(Frontend, OnlyAVariableThatIterationsShareIsUpdatedAtomically) {
  const Place shared = declare(e, number(0));
  const Tensor i =
      control.begin_for({{number(0), argument(Scalar::i32)}}, {.is_parallel = true})[0];
  const Place own = declare(e, number(1));
  atomic(e, Binary::add, own, i);
  atomic(e, Binary::add, shared, load(e, own));
  control.end_loop();
  finish();
  EXPECT_EQ(count(Op::update), 1);
}

TEST_F(Frontend, OnlyACostlyOperandIsBranchedAround) {
  const Tensor x = argument(Scalar::f32);
  const Tensor flag = argument(Scalar::u1);
  for (const Unary op : {Unary::abs, Unary::tan}) {
    control.begin_operand();
    control.end_logical(Binary::logical_and, flag, binary(e, Binary::lt, unary(e, op, x), x));
  }
  finish();
  EXPECT_EQ(count(Op::if_), 1);
}

TEST_F(Frontend, AnInverseSharesItsMinors) {
  inverse(e, argument(Scalar::f32, Shape::matrix(4, 4)));
  finish();
  // 18 minors of 2x2, 16 of 3x3, the determinant, and the scaling.
  EXPECT_EQ(count(Op::mul), 18 * 2 + 16 * 3 + 4 + 16);
  EXPECT_EQ(count(Op::div), 1);
}

}  // namespace
}  // namespace ly::frontend
