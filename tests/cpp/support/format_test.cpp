#include "support/format.h"

#include <gtest/gtest.h>

namespace ly {
namespace {

TEST(Format, LeavesBracesInArgumentsAlone) { EXPECT_EQ(strf("{} and {}", "{}", 2), "{} and 2"); }

}  // namespace
}  // namespace ly
