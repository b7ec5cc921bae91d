#include "ir/views.h"

#include <gtest/gtest.h>

#include "ir/builder.h"
#include "support/error.h"

namespace ly::ir {
namespace {

TEST(Views, NameWhatTheBuilderWasGiven) {
  Kernel kernel;
  Builder b(kernel);
  const int array = kernel.add_scratch_array("a", Scalar::f32, 8);
  const Value zero = b.real(Scalar::f32, 0);
  b.open();
  const Values params = b.open({Scalar::i32, Scalar::f32});
  const Value before = b.atomic(Combine::add, array, {params[0]}, params[1]);
  b.for_({b.i32(1), b.i32(8), b.i32(2), zero}, b.close({b.boolean(true), before}));
  Inst& inst = kernel[b.close().body.at(0)];

  const For loop{inst};
  EXPECT_EQ(to_values(loop.bounds()), (Values{loop.begin(), loop.end(), loop.step()}));
  EXPECT_EQ(loop.step(), b.i32(2));
  EXPECT_EQ(to_values(loop.initial()), Values{zero});
  EXPECT_EQ(to_values(loop.next()), Values{before});
  const ElementAccess update{kernel[before]};
  EXPECT_EQ(to_values(update.indices()), Values{loop.index()});
  EXPECT_EQ(update.value(), loop.carried()[0]);

  CountedLoop{inst}.end(0) = b.i32(4);
  EXPECT_EQ(loop.end(), b.i32(4));
  EXPECT_THROW(If{inst}, InternalError);
  EXPECT_THROW(OffsetAccess{kernel[before]}, InternalError);
}

}  // namespace
}  // namespace ly::ir
