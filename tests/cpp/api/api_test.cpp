// The public C++ interface, through its own header alone.

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <optional>
#include <thread>

#include "liangyi/liangyi.h"

// A value is a small handle, and programs pass it as they would a number.
// NOLINTBEGIN(performance-unnecessary-value-param)
namespace {

namespace ti = liangyi;
using ti::Float;
using ti::Int;
using Vec3 = ti::Vector<double, 3>;
using Mat2 = ti::Matrix<float, 2, 2>;

// Mistakes of type do not compile.
template <class A, class B>
concept Adds = requires(A a, B b) { a + b; };
template <class A, class B>
concept JoinsEagerly = requires(A a, B b) { a && b; };
static_assert(std::same_as<decltype(std::declval<Float>() * 0.5), Float>);
static_assert(std::same_as<decltype(std::declval<Int>() * std::declval<Float>()), Float>);
static_assert(std::same_as<decltype(std::declval<ti::Value<std::uint8_t>>() * 255), Int>);
static_assert(
    std::same_as<decltype(std::declval<ti::Value<ti::Half>>() * 0.5), ti::Value<ti::Half>>);
static_assert(
    std::same_as<decltype(std::declval<ti::Value<ti::Half>>() * std::declval<Float>()), Float>);
static_assert(!std::is_assignable_v<ti::Var<ti::Half>&, Float>);
static_assert(Adds<ti::Value<Vec3>, Int> && !Adds<ti::Value<Vec3>, ti::Value<Mat2>>);
static_assert(std::is_assignable_v<ti::Var<double>&, Float>);
static_assert(!std::is_assignable_v<ti::Var<float>&, ti::Double>);
static_assert(!std::is_assignable_v<ti::Var<int>&, double>);
static_assert(!std::is_assignable_v<Float&, Float>);
static_assert(std::is_assignable_v<ti::Ref<int>, int> && !std::is_assignable_v<ti::Ref<int>&, int>);
static_assert(!std::is_constructible_v<bool, ti::Bool> && !JoinsEagerly<ti::Bool, ti::Bool>);
static_assert(!std::is_constructible_v<ti::View<float, 1>, const std::vector<float>&>);

/// Expects an error that carries the line on which this stands.
#define EXPECT_MISTAKE(statement, text) expect_mistake([&] { statement; }, text, __LINE__)

void expect_mistake(const std::function<void()>& action, std::string_view text, int line) {
  try {
    action();
    ADD_FAILURE() << "no error at line " << line;
  } catch (const ti::Error& error) {
    EXPECT_NE(std::string_view(error.what()).find(text), std::string::npos) << error.what();
    EXPECT_EQ(error.file(), __FILE__);
    EXPECT_EQ(error.line(), line) << error.what();
  }
}

/// Runs each test on each back end. CUDA has the stand-in driver, and the others Mesa's.
class Api : public testing::TestWithParam<ti::Arch> {
 protected:
  static void SetUpTestSuite() {
    const auto build = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
    // NOLINTBEGIN(concurrency-mt-unsafe): no thread has started yet.
    setenv("LIANGYI_CUDA_DRIVER", (build / "lib/libcuda_stand_in.so").c_str(), 0);
    // NOLINTEND(concurrency-mt-unsafe)
  }

  void SetUp() override {
#ifdef __SANITIZE_ADDRESS__
    if (GetParam() > ti::Arch::cc) GTEST_SKIP() << "drivers keep memory that would count as leaked";
#endif
  }

  static ti::Options options(bool debug = false) { return {.arch = GetParam(), .debug = debug}; }
};

std::string name_of(const testing::TestParamInfo<ti::Arch>& test) {
  return std::array{"cpu", "cc", "cuda", "vulkan", "opengl"}.at(test.index);
}

INSTANTIATE_TEST_SUITE_P(On, Api,
                         testing::Values(ti::Arch::cpu, ti::Arch::cc, ti::Arch::cuda,
                                         ti::Arch::vulkan, ti::Arch::opengl),
                         name_of);

TEST_P(Api, RunsOnTheCallersMemoryFromAnyThread) {
  ti::Program program(options());
  const auto add = program.kernel(
      "add", [](Float scale, ti::Array<const float, 2> x, const ti::Array<float, 1>& sums) {
        ti::parallel_for({x.extent(0), ti::Range(1, x.extent(1))},
                         [&](Int i, Int j) { sums(j) += scale * x(i, j); });
      });
  const std::vector<float> table = {1, 2, 3, 4, 5, 6};
  std::vector<float> of_columns(3);
  std::array<float, 2> of_rows{};
  std::thread other([&] { add(2, {table.data(), {2, 3}}, of_columns); });
  add(1, {table.data(), {3, 2}, {1, 3}}, of_rows);
  other.join();
  EXPECT_EQ(of_columns, (std::vector<float>{0, 14, 18}));
  EXPECT_EQ(of_rows, (std::array<float, 2>{0, 15}));
  EXPECT_MISTAKE(add(1, {nullptr, {1, 1}}, of_rows), "null");
  EXPECT_MISTAKE(add(1, {table.data(), {-1, 1}}, of_rows), "the extent -1");
}

TEST_P(Api, BracesListTheAxesOfALoop) {
  ti::Program program(options());
  const auto count = program.kernel("count", [](Int n) {
    ti::Var total = 0;
    ti::parallel_for({2, 3}, [&](Int, Int) { total += 1; });
    ti::parallel_for({n, n}, [&](Int, Int) { total += 10; });
    ti::serial_for({n}, [&](Int) { total += 1000; });
    return total;
  });
  EXPECT_EQ(count(3), 3096);
}

TEST_P(Api, ValuesAreSnapshotsAndVariablesAreNot) {
  ti::Program program(options());
  const auto swap = program.kernel("swap", [](ti::Array<int, 1> x) {
    const auto old = x(0);
    x(0) = x(1);
    x(1) = old;
    ti::Var a = old;
    const Int before = a;
    ti::Var b = a;
    ti::if_(a > 0, [&] { a = 10; }, [&] { a = 20; });
    b *= 3;
    ti::Var c = 0;
    c = b;
    c /= 2;
    return ti::vector(before, a, b, c);
  });
  std::vector<int> x = {3, 4};
  EXPECT_EQ(swap(x), (ti::Vector<int, 4>{3, 10, 9, 4}));
  EXPECT_EQ(x, (std::vector<int>{4, 3}));
}

TEST_P(Api, ArithmeticIsThatOfCpp) {
  ti::Program program(options());
  const auto compute = program.kernel("compute", [](Int a, ti::Value<std::uint8_t> small, Float x) {
    return ti::Value<ti::Vector<double, 10>>(a / 2, a % 2, ti::floor_div(a, 2), ti::mod(a, 2),
                                             small * 255, ~a << 1, ti::select(!(x < a), a, 0.5),
                                             ti::pow(x, 3) / 4, ti::atan2(x, -x),
                                             ti::bit_cast<int>(ti::max(x, 1)) >> 23);
  });
  const auto got = compute(-7, 200, 2);
  const double expected[] = {-3, -1, -4, 1, 51000, 12, -7, 2, 3 * M_PI / 4, 128};
  for (int k = 0; k < 10; ++k) EXPECT_NEAR(got[k], expected[k], 1e-6) << k;
}

TEST_P(Api, VectorsAndMatrices) {
  ti::Program program(options());
  const auto solve = program.kernel("solve", [](ti::Value<Mat2> a, Int k) {
    const auto [u, sigma, v] = ti::svd(a);
    ti::Var<Mat2> again = ti::matmul(ti::matmul(u, sigma), ti::transpose(v));
    again(k, 0) += 10;
    const auto x = ti::matmul(ti::inverse(a), ti::Vector<float, 2>{5, 11});
    const auto y = ti::normalized(ti::cross(ti::Value<Vec3>(3, 0, 0), Vec3{0, 2, 0}));
    return ti::vector(y[2], x[k], again(1, 0), ti::determinant(a + ti::identity<float, 2>()),
                      ti::trace(ti::outer_product(x, x)), ti::dot(x, x), ti::all(x > 1.5));
  });
  const auto got = solve({{{1, 2}, {3, 4}}}, 1);
  const double expected[] = {1, 2, 13, 4, 5, 5, 0};
  for (int k = 0; k < 7; ++k) EXPECT_NEAR(got[k], expected[k], 1e-4) << k;
}

TEST_P(Api, LoopsExitsAndAtomics) {
  ti::Program program(options(/*debug=*/true));
  const auto count = program.field<int>();
  const auto primes = program.kernel("primes", [&](ti::Array<int, 1> found, Int limit) {
    ti::Var largest = 0;
    ti::parallel_for(ti::Range(2, limit), [&](Int n) {
      ti::Var is_prime = true;
      ti::serial_for(ti::Range(2, n), [&](Int d) {
        ti::if_(n % d != 0, [] { ti::continue_(); });
        is_prime = false;
        ti::break_();
      });
      ti::if_(is_prime, [&] {
        found(ti::atomic_add(count(), 1)) = n;
        ti::atomic_max(largest, n);
      });
    });
    ti::Var k = 0;  // Stops at the end of the array without reading past it.
    ti::while_([&] { return k < found.extent(0) && [&] { return found(k) > 0; }; },
               [&] { k += 1; });
    return largest * 1000 + k;
  });
  std::vector<int> found(168);
  EXPECT_EQ(primes(found, 1000), 997168);
  EXPECT_EQ(std::reduce(found.begin(), found.end()), 76127);
  EXPECT_EQ(count.to_vector(), std::vector{168});
}

TEST_P(Api, SwapsAndLinearSystems) {
  ti::Program program(options());
  const auto cells = program.field<int>({2});
  const auto race = program.kernel("race", [&] {
    ti::Var wins = 0;
    ti::parallel_for(100, [&](Int i) {
      ti::if_(ti::atomic_cas(cells(0), 0, i + 1) == 0, [&] { wins += 1; });
      wins += ti::atomic_exchange(cells(1), 10);
    });
    return wins;
  });
  EXPECT_EQ(race(), 991);

  const auto solve = program.kernel("solve", [&](Float x) {
    const auto a = ti::identity<float, 5>() * ti::hypot(3 * x, 4 * x);
    const auto b = ti::vector(x, x, x, x, ti::cbrt(8 * x));
    return ti::solve(a, b)[4] + ti::determinant(ti::cholesky(a * 5));
  });
  EXPECT_FLOAT_EQ(solve(1), 3125.4F);
}

TEST_P(Api, FieldsInTilesOutliveTheirProgram) {
  std::optional<ti::Program> program(std::in_place, options());
  const auto x = program->field<Vec3, 2>();
  const auto y = program->field<int>({4, 6});
  program->root().dense({0, 1}, {2}).dense({0, 1}, {2, 3}).place(x, {-1, 0});
  const auto copy = program->kernel("copy", [&] {
    ti::parallel_for(
        x, [&](const ti::Value<ti::Vector<int, 2>>& at) { x(at)[1] += y(at[0] + 1, at[1]); });
  });
  program.reset();

  std::vector<int> numbers(24);
  std::iota(numbers.begin(), numbers.end(), 0);
  y.write({numbers.data(), {4, 6}});
  x.fill({1, 0.5, 3});
  copy();
  EXPECT_EQ(x.shape(), (ti::Shape<2>{4, 6}));
  const std::vector<Vec3> all = x.to_vector();
  for (int k = 0; k < 24; ++k) EXPECT_EQ(all[k], (Vec3{1, k + 0.5, 3}));
  EXPECT_MISTAKE(y.write({numbers.data(), {6, 4}}), "the array has the shape (6, 4)");
}

TEST_P(Api, LoopsVisitTheActiveCellsOfSparseFields) {
  ti::Program program(options());
  const auto x = program.field<int, 1>();
  const ti::SNode blocks = program.root().pointer({0}, {100});
  blocks.bitmasked({0}, {8}).place(x);
  const auto visit = program.kernel("visit", [&](Int at) {
    x(at) = 1;
    ti::Var total = 0;
    ti::parallel_for(x, [&](Int i) { total += i; });
    return total;
  });
  EXPECT_EQ(visit(700), 700);
  EXPECT_EQ(visit(3), 703);
  EXPECT_EQ(x.to_vector()[700], 1);
  blocks.deactivate_all();
  EXPECT_EQ(visit(5), 5);
}

TEST_P(Api, SingleCellsAreActivatedAndDeactivated) {
  ti::Program p(options());
  const auto x = p.field<int, 2>();
  const ti::SNode blocks = p.root().pointer({0, 1}, {4});
  const ti::SNode cells = blocks.dense({0, 1}, {2}).place(x);
  const auto move = p.kernel("move", [&](Int from, Int to) {
    const ti::Bool was_active = blocks(from, 1).is_active();
    blocks(ti::vector(from, 1)).deactivate();
    blocks(to, 1).activate();
    return was_active;
  });
  const auto rows = p.kernel("rows", [&] {
    ti::Var total = 0;
    ti::parallel_for(x, [&](Int i, Int) { total += i; });
    return total;
  });
  EXPECT_FALSE(move(0, 3));
  EXPECT_EQ(rows(), 2 * (6 + 7));
  EXPECT_TRUE(move(3, 1));
  EXPECT_EQ(rows(), 2 * (2 + 3));
  EXPECT_MISTAKE(p.kernel("k", [&] { cells(0, 0).activate(); }), "but this is dense");
  EXPECT_MISTAKE(p.kernel("k", [&] { blocks(0, 0).length(); }), "needs a dynamic node");
  EXPECT_MISTAKE(p.kernel("k", [&] { blocks(0).activate(); }), "2 axes but got 1");
}

TEST_P(Api, ListsGrowUpToTheirDeclaredLength) {
  ti::Program p(options());
  const auto number = p.field<int, 2>();
  const auto pair = p.field<ti::Vector<float, 2>, 2>();
  const ti::SNode lists = p.root().dense({0}, {3}).dynamic(1, 8, 4).place(number).place(pair);
  const auto deal = p.kernel("deal", [&](Int n) {
    ti::parallel_for(n, [&](Int k) { lists(k % 3).append(k, ti::Vector<double, 2>{0.5, 2}); });
    lists(2).deactivate();
    ti::Var total = 0.0F;
    ti::parallel_for(number, [&](Int i, Int j) { total += number(i, j) * pair(i, j)[0]; });
    return ti::vector(total, lists(0).length(), lists(1).length(), lists(2).length());
  });
  EXPECT_EQ(deal(7), (ti::Vector<float, 4>{(0 + 3 + 6 + 1 + 4) * 0.5, 3, 2, 0}));
  auto fill = p.kernel("k", [&] { ti::serial_for(9, [&](Int) { lists(2).append(1, 2, 3); }); });
  // A GPU reports at the next wait.
  expect_mistake([&] { fill(), p.sync(); }, "declared length of 8", __LINE__ - 2);
  EXPECT_MISTAKE(p.kernel("k", [&](Float x) { lists(0).append(x, x, x); }),
                 "f32 to i32 needs a cast");
  EXPECT_MISTAKE(p.kernel("k", [&] { lists(0).append(1); }), "holds 3 number(s)");
}

TEST_P(Api, QuantisedFieldsShareWords) {
  using Vec2 = ti::Vector<float, 2>;
  ti::Program p(options());
  const auto count = p.field<int, 1>(ti::Quant::integer(4));
  const auto level = p.field<float, 1>(ti::Quant::fixed(4, 2, /*is_signed=*/false));
  const auto flow = p.field<Vec2, 1>(ti::Quant::real(6, 9).with_shared_exponent());
  const auto flag = p.field<unsigned, 1>(ti::Quant::integer(1, /*is_signed=*/false));
  const ti::SNode word = p.root().dense({0}, {4}).bitpacked().place(count).place(level).place(flow);
  EXPECT_MISTAKE(word.place(flag), "need 33 bits");
  EXPECT_MISTAKE(word.place(p.field<int, 1>()), "a quantised field, and no other");
  EXPECT_MISTAKE((p.field<int, 1>(ti::Quant::fixed(4))), "cannot compute in i32");
  p.root().dense({0}, {2}).quant_array({0}, {32}).place(flag);

  count.write(std::vector{5, 6, 7, -8});
  flag.fill(1);
  p.kernel("step", [&] {
    ti::parallel_for(count, [&](Int i) {
      count(i) += 1;
      level(i) = 0.3F * i;
      flow(i) = ti::vector(Float(i), -0.25);
    });
    ti::parallel_for(flag, [&](Int i) { ti::if_(i % 4 != 0, [&] { flag(i) = 0; }); });
  })();
  EXPECT_EQ(count.to_vector(), (std::vector{6, 7, -8, -7}));
  EXPECT_EQ(level.to_vector(), (std::vector<float>{0, 0.25, 0.625, 0.875}));
  EXPECT_EQ(flow.to_vector()[3], (Vec2{3, -0.25}));
  const std::vector<unsigned> flags = flag.to_vector();
  EXPECT_EQ(std::reduce(flags.begin(), flags.end()), 16);
}

TEST_P(Api, HalvesAreRoundedToElevenBits) {
  using ti::Half;
  ti::Program program(options());
  const auto kept = program.field<ti::Vector<Half, 2>>();
  kept.fill({Half(0.1), Half(2048)});
  const auto add = program.kernel("add", [&](ti::Array<Half, 1> x, ti::Value<Half> step) {
    ti::parallel_for(x, [&](Int i) { x(i) = x(i) * 0.5 + step; });
    return ti::cast<Half>(ti::sqrt(kept()[1] * Float(2)));
  });
  std::vector<Half> x = {Half(1), Half(4096), Half(65504)};
  EXPECT_EQ(add(x, Half(0.75)), 64);
  EXPECT_EQ(std::vector<float>(x.begin(), x.end()), (std::vector<float>{1.25, 2048, 32752}));
  EXPECT_EQ(kept.to_vector()[0][0], 1638 * 0x1p-14);
}

TEST_P(Api, PrintsText) {
  ti::Program program(options());
  const auto say = program.kernel("say", [](Int n) { ti::print("%s {} ", ti::vector(n, 2), 7); });
  testing::internal::CaptureStdout();
  say(1);
  program.sync();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "%s {} [1, 2]7\n");
}

TEST_P(Api, ErrorsCarryTheLineAndTheProgramGoesOn) {
  ti::Program p(options(/*debug=*/true));
  const auto x = p.field<int>({4});
  const auto flat = p.field<int, 2>();
  const auto foreign = ti::Program().field<int>({4});
  const auto one = p.kernel("one", [] { return 1; });
  std::optional<Int> kept;
  const auto keep = [&](const Int& i) { kept.emplace(i); };
  const auto swallow = [&] { EXPECT_THROW(ti::continue_(), ti::Error); };
  const auto stop = [](const Int&) { EXPECT_MISTAKE(ti::break_(), "cannot leave a parallel_for"); };

  EXPECT_MISTAKE(p.kernel("k", [&](Int i) { x(i) = 1; })(4), "index [4] is out of bounds");
  EXPECT_MISTAKE(p.kernel("k", [](Int i) { ti::check(i < 0, "got ", i); })(4), "got 4");
  EXPECT_MISTAKE(p.kernel("k", [](Int i) { return i + (1LL << 31); }), "2147483648 does not fit");
  EXPECT_MISTAKE(p.kernel("k", [](Int i) { return ti::vector(i, i)[2]; }), "2");
  EXPECT_MISTAKE(p.kernel("k", [&] { ti::serial_for(2, keep), x(*kept); }), "gone with");
  EXPECT_MISTAKE(p.kernel("k", [&] { x(0) = *kept; }), "another kernel");
  EXPECT_MISTAKE(p.kernel("k", [&] { foreign(0) = 1; }), "another program");
  EXPECT_MISTAKE(p.kernel("k", [&] { flat(0, 0) = 1; }), "placed");
  EXPECT_MISTAKE(p.kernel("k", [&] { one(); }), "outside the kernel");
  EXPECT_MISTAKE(p.kernel("k", [&] { ti::parallel_for(2, stop); }), "incomplete");
  EXPECT_MISTAKE(p.kernel("k", swallow), "incomplete");
  EXPECT_MISTAKE(x(0) = 1, "only in a kernel");
  EXPECT_MISTAKE(p.root().dense({0}, {4}).place(flat), "has 2 axes, but the node 1");
  EXPECT_MISTAKE(p.field<int>({-1}), "-1");
  EXPECT_EQ(one(), 1);
}

}  // namespace
// NOLINTEND(performance-unnecessary-value-param)
