// A stream of random numbers is a 64-bit counter, held as two 32-bit words since those are what
// SIMD lanes multiply quickly. A draw steps the counter and hashes it. Each iteration of a parallel
// loop starts a stream of its own, at a hash of the seed, the loop and its indices.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ir/rewriter.h"
#include "math/math.h"
#include "math/term.h"

namespace ly::math {
namespace {

using ir::Op;

constexpr std::uint32_t kGoldenRatio = 0x9e3779b9;

/// One to one in each operand while the other is fixed. The multipliers and shifts are those of
/// Chris Wellons's triple32.
Term hash(Term x, Term key) {
  x = (x ^ (x >> 17)) * 0xed5ad4bbU;
  x = (x ^ key ^ (x >> 11)) * 0xac4c1b51U;
  x = (x ^ (x >> 15)) * 0x31848babU;
  return x ^ (x >> 14);
}

struct Counter {
  Term low;
  Term high;

  /// Comes back to its start after 2^64 steps.
  Counter next() const {
    const Term stepped = low + kGoldenRatio;
    // A signed comparison is cheaper, and also holds once each time that the word goes round.
    return {stepped, high + (stepped.as_signed() < low.as_signed()).to(Scalar::u32)};
  }

  /// A distant counter, which differs for each index. Only one of the two hashes depends on it.
  Counter branch(Term index) const {
    const Term moved = hash(high, low) + index.to(Scalar::u32);
    // Zero for whatever fits an i32, so that the width of an index does not change the numbers.
    Term beyond = moved.term(moved.builder().integer(Scalar::u32, 0));
    if (bit_width(index.type()) == 64) beyond = ((index + 0x80000000U) >> 32).to(Scalar::u32);
    return {moved, hash(moved, high + beyond)};
  }
};

class Expander : public ir::Rewriter {
 public:
  explicit Expander(const ir::Kernel& source)
      : Rewriter(source), function_draws_(source.functions.size()) {
    for (bool changed = true; std::exchange(changed, false);) {
      for (std::size_t i = 0; i < old.functions.size(); ++i) {
        if (function_draws_[i] || !draws(old.functions[i].body)) continue;
        function_draws_[i] = changed = true;
        out.functions[i].params.insert(out.functions[i].params.end(), 2, Scalar::u32);
        out.functions[i].results.insert(out.functions[i].results.end(), 2, Scalar::u32);
      }
    }
  }

 private:
  /// The variables that hold a counter.
  struct Stream {
    ir::Value low;
    ir::Value high;
  };

  /// Whether a block draws from the stream that it is entered with.
  bool draws(const ir::Block& block) const {
    return std::ranges::any_of(block.body, [&](ir::Value v) {
      const ir::Inst& inst = old[v];
      if (inst.op == Op::random || calls_one_that_draws(inst)) return true;
      return inst.op != Op::parallel &&
             std::ranges::any_of(inst.regions, [&](const ir::Block& r) { return draws(r); });
    });
  }

  bool calls_one_that_draws(const ir::Inst& inst) const {
    return inst.op == Op::call && function_draws_[static_cast<std::size_t>(inst.imm)];
  }

  ir::Values rewrite_body(const ir::Block& block) override {
    if (&block == &old.body && draws(block)) start_stream(counter_for_loop(0));
    return Rewriter::rewrite_body(block);
  }

  void rewrite_function(std::size_t index) override {
    if (!function_draws_[index]) return Rewriter::rewrite_function(index);
    const ir::Block& body = old.functions[index].body;
    returns_counter_ = true;
    const ir::Values params = b.open(out.functions[index].params);
    bind(body.params, params);
    start_stream(last_two(params));
    out.functions[index].body = b.close(with_counter(rewrite_body(body)));
    returns_counter_ = false;
  }

  void rewrite(ir::Value v) override {
    const ir::Inst& inst = old[v];
    if (inst.op == Op::random) {
      bind(v, draw(inst.type.scalar).value());
    } else if (calls_one_that_draws(inst)) {
      const ir::Values results = b.call(static_cast<int>(inst.imm), with_counter(map(inst.args)));
      bind(inst.results, results);
      set_counter(last_two(results));
    } else if (inst.op == Op::return_ && returns_counter_) {
      b.return_(with_counter(map(inst.args)));
    } else if (inst.op == Op::parallel && draws(inst.body())) {
      rewrite_parallel(v);
    } else {
      copy(v);
    }
  }

  void rewrite_parallel(ir::Value v) {
    const ir::Block& body = old[v].body();
    const Stream outer = stream_;
    ir::Inst loop = mapped(v);
    open_like(body);
    Counter counter = counter_for_loop(++loops_);
    for (const ir::Value index : body.params) counter = counter.branch(term(map(index)));
    start_stream(counter);
    loop.regions.push_back(b.close(rewrite_body(body)));
    b.emit(std::move(loop));
    stream_ = outer;
  }

  /// Serial code counts as loop 0.
  Counter counter_for_loop(std::uint32_t number) {
    const Term seed = term(b.arg(Scalar::u64, kSeedSlot));
    return {seed.to(Scalar::u32), (seed >> 32).to(Scalar::u32) + number * kGoldenRatio};
  }

  Term draw(Scalar type) {
    const int width = bit_width(type);
    if (type == Scalar::f64) {
      const Term high = draw_fraction(26, type);
      return high + draw_fraction(27, type) * 0x1p-26;
    }
    if (is_float(type)) return draw_fraction(type == Scalar::f32 ? 24 : 11, Scalar::f32).to(type);
    if (width < 64) return draw_bits(width).to(type);
    const Term high = draw_bits(32).to(Scalar::u64);
    return ((high << 32) | draw_bits(32).to(Scalar::u64)).to(type);
  }

  Term draw_fraction(int bits, Scalar type) {
    return draw_bits(bits).as_signed().to(type) * std::ldexp(1, -bits);
  }

  Term draw_bits(int bits) {
    const Counter counter = get_counter().next();
    set_counter(counter);
    return hash(counter.low, counter.high) >> (32 - bits);
  }

  void start_stream(const Counter& counter) {
    stream_ = {b.variable(Scalar::u32), b.variable(Scalar::u32)};
    set_counter(counter);
  }

  Counter get_counter() { return {term(b.get(stream_.low)), term(b.get(stream_.high))}; }

  void set_counter(const Counter& counter) {
    b.set(stream_.low, counter.low.value());
    b.set(stream_.high, counter.high.value());
  }

  ir::Values with_counter(ir::Values values) {
    const Counter counter = get_counter();
    values.insert(values.end(), {counter.low.value(), counter.high.value()});
    return values;
  }

  Counter last_two(const ir::Values& values) const {
    return {term(values.end()[-2]), term(values.back())};
  }

  Term term(ir::Value v) const { return {context_, v}; }

  Context context_{b};
  std::vector<bool> function_draws_;
  Stream stream_;
  std::uint32_t loops_ = 0;
  bool returns_counter_ = false;
};

}  // namespace

void expand_random(ir::Kernel& kernel) {
  const auto is_random = [](const ir::Inst& inst) { return inst.op == Op::random; };
  if (std::ranges::any_of(kernel.insts, is_random)) kernel = Expander(kernel).run();
}

}  // namespace ly::math
