#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "analysis/effects.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/sparse/bit_codec.h"
#include "passes/sparse/lowering.h"

namespace ly::passes::sparse {
namespace {

using namespace ir;
using math::Term;

class BitFieldLowering : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  bool is_packed(const Inst& inst) const {
    return is_array_access(inst) && !old.array_of(inst).bits.empty();
  }

  const Array& words_of(const Array& array) const {
    return old.arrays[static_cast<std::size_t>(array.words)];
  }

  /// The arrays of words that each iteration of a loop writes at an element of its own.
  std::set<int> owned_words(const Inst& loop) const {
    std::map<int, std::set<Values>> written;
    std::set<int> crowded;
    bool calls = false;
    walk(old, loop.body(), [&](Value, const Inst& inst) {
      calls |= inst.op == Op::call;
      if (!is_packed(inst) || !has(inst.op, Writes)) return;
      const Array& array = old.array_of(inst);
      written[array.words].insert(to_values(ElementAccess{inst}.indices()));
      if (array.size() != words_of(array).size()) crowded.insert(array.words);
    });
    std::set<int> owned;
    for (const auto& [words, elements] : written) {
      const auto is_index = [&](Value param) {
        return std::ranges::count(*elements.begin(), param) != 0;
      };
      if (!calls && !crowded.contains(words) && elements.size() == 1 &&
          std::ranges::all_of(loop.body().params, is_index)) {
        owned.insert(words);
      }
    }
    return owned;
  }

  /// Replaces a word by `change` of it, and returns the old one.
  Term update(int words, const Values& indices, const std::function<Term(Term)>& change) {
    const Value first = b.load(words, indices);
    if (!is_shared_ || owned_.contains(words)) {
      b.store(words, indices, change(term(first)).value());
      return term(first);
    }
    const Value expected = b.open({b.type(first)})[0];
    Values args = indices;
    args.insert(args.end(), {expected, change(term(expected)).value()});
    const Value seen =
        b.emit({.op = Op::atomic_swap, .type = b.type(first), .imm = words, .args = args});
    return term(b.while_({first}, b.close({b.ne(seen, expected), seen}))[0]);
  }

  void lower(Value v) {
    const Inst& access = old[v];
    const Array& array = old.array_of(access);
    const Array& words = words_of(array);
    Values indices;
    Term slot = term(b.i32(0));
    for (std::size_t k = 0; k < array.axes.size(); ++k) {
      const Term index = term(map(ElementAccess{access}.index(k)));
      const auto each = static_cast<int>(array.axes[k].extent.value / words.axes[k].extent.value);
      const Term position = index - index.term(b.integer(index.type(), array.axes[k].first));
      const Term word = math::apply(Op::floor_div, position, each);
      indices.push_back(b.add(word.value(), b.integer(index.type(), words.axes[k].first)));
      slot = slot * each + math::apply(Op::mod, position, each).to(Scalar::i32);
    }
    BitCodec codec(array.bits, array.element, words.element, slot);
    if (access.op == Op::load) {
      bind(v, codec.read(term(b.load(array.words, indices))).value());
      return;
    }
    const Term given = term(map(ElementAccess{access}.value()));
    Recent& recent = recent_[array.words];
    if (access.op != Op::store || recent.indices != indices) recent = {indices, {}};
    codec.exact = recent.values;
    if (access.op == Op::store) recent.values[array.bits[0].shift] = given;
    const Term before = update(array.words, indices, [&](Term word) {
      if (access.op == Op::store) return codec.write(word, given);
      if (access.op == Op::atomic_swap) {
        const auto bits = [](Term x) { return is_float(x.type()) ? x.as_unsigned() : x; };
        const Term expected = term(map(ElementAccess{access}.expected()));
        return select(equal(bits(codec.read(word)), bits(expected)), codec.write(word, given),
                      word);
      }
      if (access.combine == Combine::add) return codec.add(word, given);
      return codec.write(word, math::apply(op_of(access.combine), codec.read(word), given));
    });
    if (access.op != Op::store) bind(v, codec.read(before).value());
  }

  Values rewrite_body(const Block& block) override {
    if (&block == &old.body) is_shared_ = false;
    recent_.clear();
    Values yields = Rewriter::rewrite_body(block);
    recent_.clear();
    return yields;
  }

  void rewrite(Value v) override {
    if (is_packed(old[v])) {
      lower(v);
    } else if (old[v].op == Op::parallel) {
      is_shared_ = true;
      owned_ = owned_words(old[v]);
      copy(v);
      is_shared_ = false;
    } else {
      if (old[v].op == Op::call) recent_.clear();
      copy(v);
    }
  }

  Term term(Value v) const { return {context_, v}; }

  /// The latest stores to one word.
  struct Recent {
    Values indices;
    std::map<int, Term> values;
  };

  math::Context context_{b};
  std::map<int, Recent> recent_;  // By array of words.
  bool is_shared_ =
      true;  // Other threads may be running. Functions come first, and must assume so.
  std::set<int> owned_;
};

}  // namespace

void lower_bit_fields(Kernel& kernel) { kernel = BitFieldLowering(kernel).run(); }

}  // namespace ly::passes::sparse
