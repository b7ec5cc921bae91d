// Edited IR is refused as an `Error`, or is a valid kernel of which printing loses nothing. The
// disk cache's key is the printed text, so two kernels that print alike would share their code.

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <set>
#include <sstream>
#include <tuple>

#include "data_path.h"
#include "ir/text.h"
#include "mutator.h"
#include "support/error.h"

namespace ly::ir {
namespace {

using Texts = std::vector<std::string>;

Texts read_samples() {
  std::set<std::filesystem::path> files;
  for (const char* folder : {"ir/samples", "passes/cases"}) {
    files.insert(std::filesystem::directory_iterator(testing::data_path(folder)), {});
  }
  Texts samples;
  for (const std::filesystem::path& file : files) {
    std::ostringstream contents;
    contents << std::ifstream(file).rdbuf();
    const std::string text = contents.str();
    const std::size_t second = text.find("// expect:");
    samples.push_back(text.substr(0, second));
    if (second != std::string::npos) samples.push_back(text.substr(second));
  }
  return samples;
}

/// Edits words and lines as well as bytes, so that many results get as far as the verifier.
class TextMutator {
 public:
  explicit TextMutator(const Texts& samples) {
    for (const std::string& sample : samples) {
      std::istringstream lines(sample);
      for (std::string line; std::getline(lines, line);) lines_.push_back('\n' + line);
    }
#define LY_OP(op, ...) operations_.emplace_back(info(Op::op).name);
#include "ir/ops.def"
#undef LY_OP
  }

  void edit(std::string& text, testing::Mutator& random) const {
    const Piece word = word_in(text, random);
    const Piece line = line_in(text, random);
    const std::string& other = random.one_of(lines_);
    switch (random.below(9)) {
      case 0: word.replace(text, random.one_of(operations_)); break;
      case 1: word.replace(text, random.one_of(numbers_)); break;
      case 2: word.replace(text, random.one_of(types_)); break;
      case 3: word.replace(text, word_in(text, random).of(text)); break;
      case 4: word.replace(text, word.of(text) + ' ' + word_in(other, random).of(other)); break;
      case 5: line.replace(text, ""); break;
      case 6: line.replace(text, line.of(text) + line_in(text, random).of(text)); break;
      case 7: line.replace(text, line.of(text) + other); break;
      default: random.edit_bytes(text); break;
    }
  }

 private:
  struct Piece {
    std::size_t first;
    std::size_t end;

    std::string of(const std::string& text) const { return text.substr(first, end - first); }
    void replace(std::string& text, const std::string& with) const {
      text.replace(first, end - first, with);
    }
  };

  static Piece word_in(const std::string& text, testing::Mutator& random) {
    constexpr const char* kBetween = " \n,:%&$@#!()[]{}";
    const std::size_t gap = text.find_first_of(kBetween, random.below(text.size()));
    const std::size_t first = std::min(text.find_first_not_of(kBetween, gap), text.size());
    return {first, std::min(text.find_first_of(kBetween, first), text.size())};
  }

  static Piece line_in(const std::string& text, testing::Mutator& random) {
    const std::size_t first = std::min(text.find('\n', random.below(text.size())), text.size());
    return {first, std::min(text.find('\n', first + 1), text.size())};
  }

  Texts lines_;
  Texts operations_;
  Texts types_ = {"u1", "i8", "i32", "u32", "i64", "f16", "f32", "f64", "u1x4", "i32x4", "f32x64"};
  Texts numbers_ = {"0",   "1",     "2",    "-1",    "-2",         "256",         "1e39",
                    "nan", "undef", "true", "0x1ff", "4294967298", "-2147483649", "0x7ff80000ffff"};
};

/// Compares two kernels, apart from their names and the numbers of their values.
class Comparison {
 public:
  Comparison(const Kernel& a, const Kernel& b) : a_(a), b_(b) {}

  bool holds() {
    const auto unnamed = [](Array array) {
      array.name.clear();
      return array;
    };
    const auto task = [](const TaskInfo& t) {
      return std::tie(t.policy, t.lanes, t.max_threads, t.scatters);
    };
    const auto tables = [](const Kernel& k) {
      return std::tie(k.stage, k.slot_count, k.scratch_bytes, k.results, k.levels, k.messages);
    };
    const auto same_function = [&](const Function& f, const Function& g) {
      return f.results == g.results && same(f.body, g.body);
    };
    return tables(a_) == tables(b_) &&
           std::ranges::equal(a_.arrays, b_.arrays, {}, unnamed, unnamed) &&
           std::ranges::equal(a_.tasks, b_.tasks, {}, task, task) &&
           std::ranges::equal(a_.functions, b_.functions, same_function) && same(a_.body, b_.body);
  }

 private:
  template <class Item>
  bool same(const std::vector<Item>& xs, const std::vector<Item>& ys) {
    return std::ranges::equal(xs, ys, [&](const Item& x, const Item& y) { return same(x, y); });
  }

  bool same(const Block& x, const Block& y) {
    return same(x.params, y.params) && same(x.body, y.body) && same(x.yields, y.yields);
  }

  bool same(Value v, Value w) {
    if (const auto [match, is_new] = matches_.emplace(v, w); !is_new) return match->second == w;
    const auto fields = [](const Kernel& k, const Inst& i) {
      return std::tie(i.op, i.type, i.flags, i.combine, i.imm, k.where(i).line);
    };
    const Inst& x = a_[v];
    const Inst& y = b_[w];
    return fields(a_, x) == fields(b_, y) && same(x.args, y.args) && same(x.regions, y.regions) &&
           same(x.results, y.results);
  }

  const Kernel& a_;
  const Kernel& b_;
  std::map<Value, Value> matches_;
};

TEST(TextFuzz, TheSamplesAreValid) {
  for (const std::string& sample : read_samples()) EXPECT_NO_THROW(parse(sample)) << sample;
}

TEST(TextFuzz, EditedTextIsRefusedOrSurvivesPrinting) {
  const Texts samples = read_samples();
  const TextMutator mutator(samples);
  const unsigned rounds = testing::fuzz_rounds(10000);
  unsigned accepted = 0;
  unsigned ill_formed = 0;
  for (unsigned seed = 0; seed < rounds; ++seed) {
    testing::Mutator random(seed);
    std::string text = random.one_of(samples);
    do mutator.edit(text, random);
    while (random.below(3) == 0);
    SCOPED_TRACE(strf("seed {}:\n{}", seed, text));

    Kernel kernel;
    try {
      kernel = parse(text);
    } catch (const Error& error) {
      ill_formed += error.kind() == ErrorKind::type ? 1 : 0;
      continue;
    }
    ++accepted;
    const std::string printed = print(kernel);
    Kernel again;
    ASSERT_NO_THROW(again = parse(printed)) << printed;
    ASSERT_TRUE(Comparison(kernel, again).holds()) << printed;
    ASSERT_EQ(print(again), printed);
  }
  std::cout << strf("{} texts: {} valid, {} refused by the verifier\n", rounds, accepted,
                    ill_formed);
  EXPECT_GT(accepted, rounds / 20);
  EXPECT_GT(ill_formed, rounds / 50);
}

}  // namespace
}  // namespace ly::ir
