#include "autodiff/trace.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/rewriter.h"
#include "ir/views.h"

namespace ly::autodiff {
namespace {

using namespace ir;

/// A loop that may end early still gets a block, with room for this many iterations.
constexpr std::int64_t kMostUnsureIterations = 32;

// The words of a row. The value takes the last two.
constexpr int kIsTaken = 0;
constexpr int kFirstKey = 1;
constexpr int kValueWords = 2;

Value counter_of(const Inst& loop) { return Loop{loop}.carried().back(); }

class Counter : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewrite(Value v) override {
    const Inst& source = old[v];
    if (source.op != Op::while_) return copy(v);
    Inst loop = mapped(v);
    loop.args.push_back(b.i32(0));
    const std::vector<Type> types = b.types(loop.args);
    const Values params = b.open(types);
    bind(source.body().params, params);
    Values yields = rewrite_body(source.body());
    yields.push_back(b.add(params.back(), b.i32(1)));
    loop.regions.push_back(b.close(std::move(yields)));
    bind(source.results, b.emit(std::move(loop), types));
  }
};

/// The length of each axis of the loops around a read, if a block can hold them.
std::optional<std::vector<Ranges::Id>> lengths_around(const Dataflow& flow, Value read,
                                                      ReachFinder& finder, const Ranges& ranges) {
  const Kernel& k = flow.kernel;
  std::vector<Ranges::Id> lengths;
  for (const Value around : flow.loops_around(read)) {
    const Inst& loop = k[around];
    if (loop.op == Op::while_ || visits_active_cells(k, loop)) return std::nullopt;
    const bool fills_range = loop.op == Op::parallel || (k.is_integer(Loop{loop}.continues(), 1) &&
                                                         k.is_integer(For{loop}.step(), 1));
    for (std::size_t axis = 0; axis < CountedLoop{loop}.axes(); ++axis) {
      const Ranges::Id length =
          finder.length(CountedLoop{loop}.begin(axis), CountedLoop{loop}.end(axis));
      const bool is_short = length < 0 && ranges.at(length, {}).high <= kMostUnsureIterations;
      if (!is_short && !(fills_range && ranges.is_tight(length))) return std::nullopt;
      lengths.push_back(length);
    }
  }
  return lengths;
}

/// The place of one read in one iteration.
class Entry {
 public:
  Entry(Builder& b, const Trace& trace, const Dataflow& flow, Value read, const Trace::Map& map)
      : b_(b),
        trace_(trace),
        site_(trace.layout.sites.at(flow.kernel[read].location)),
        type_(flow.kernel.type(read).scalar),
        key_{b.i32(site_.number)} {
    for (const Value around : flow.loops_around(read)) {
      const Inst& loop = flow.kernel[around];
      if (loop.op == Op::while_) {
        key_.push_back(map(counter_of(loop)));
        continue;
      }
      for (std::size_t axis = 0; axis < CountedLoop{loop}.axes(); ++axis) {
        const Value done =
            b.sub(map(CountedLoop{loop}.index(axis)), map(CountedLoop{loop}.begin(axis)));
        const Values parts = site_.block >= 0 ? Values{done} : words_of(done);
        key_.insert(key_.end(), parts.begin(), parts.end());
      }
    }
  }

  void write(Value value, int count) const {
    if (site_.block >= 0) return b_.store(block(), key_, value);
    const Value earlier = b_.atomic(Combine::add, count, {b_.i32(0)}, b_.i32(1));
    const Value half = b_.cast(Scalar::u32, b_.binary(Op::shr, rows(), b_.i32(1)));
    b_.when(b_.lt(b_.cast(Scalar::u32, earlier), half), [&] {
      const Value row = search([&](Value tried) {
        const Values flag = {tried, b_.i32(kIsTaken)};
        return b_.ne(b_.atomic(Combine::max, trace_.table, flag, b_.i32(1)), b_.i32(0));
      });
      const auto put = [&](int word, const Values& words) {
        for (const Value each : words) b_.store(trace_.table, {row, b_.i32(word++)}, each);
      };
      put(kFirstKey, key_);
      put(trace_.layout.row_words - kValueWords, words_of(value));
    });
  }

  Value read() const {
    if (site_.block >= 0) return b_.load(block(), key_);
    const Value row = search([&](Value tried) {
      Value differs = b_.boolean(false);
      for (int number = kFirstKey; const Value part : key_) {
        differs = b_.bit_or(differs, b_.ne(word(tried, number++), part));
      }
      return b_.bit_and(b_.ne(word(tried, kIsTaken), b_.i32(0)), differs);
    });
    const int first = trace_.layout.row_words - kValueWords;
    Value bits = b_.cast(Scalar::u32, word(row, first));
    if (bit_width(type_) == 64) {
      const Value high = b_.cast(Scalar::u64, word(row, first + 1));
      bits = b_.bit_or(b_.cast(Scalar::u64, bits),
                       b_.binary(Op::shl, high, b_.integer(Scalar::u64, 32)));
    }
    if (!is_float(type_)) return b_.cast(type_, bits);
    return b_.bitcast(type_, b_.cast(integer_type(bit_width(type_), false), bits));
  }

 private:
  int block() const { return trace_.blocks[static_cast<std::size_t>(site_.block)]; }
  Value word(Value row, int number) const { return b_.load(trace_.table, {row, b_.i32(number)}); }

  Value rows() const {
    const Array& table = b_.kernel().arrays[static_cast<std::size_t>(trace_.table)];
    return b_.quantity(Scalar::i32, table.axes[0].extent);
  }

  Values words_of(Value value) const {
    const int width = bit_width(b_.type(value).scalar);
    if (is_float(b_.type(value).scalar)) value = b_.bitcast(integer_type(width, false), value);
    Values words = {b_.cast(Scalar::i32, value)};
    if (width == 64) {
      words.push_back(
          b_.cast(Scalar::i32, b_.binary(Op::shr, value, b_.integer(b_.type(value), 32))));
    }
    return words;
  }

  /// The first row from the key's own for which `is_another` does not hold.
  template <class Test>
  Value search(const Test& is_another) const {
    const auto number = [&](std::int64_t value) { return b_.integer(Scalar::u32, value); };
    Value hash = number(1);
    for (const Value part : key_) {
      hash = b_.mul(b_.add(hash, b_.cast(Scalar::u32, part)), number(0x85ebca6bU));
      hash = b_.binary(Op::bit_xor, hash, b_.binary(Op::shr, hash, number(15)));
    }
    const Value mask = b_.sub(rows(), b_.i32(1));
    const Value start = b_.bit_and(b_.cast(Scalar::i32, hash), mask);
    const Value row = b_.open({Scalar::i32})[0];
    const Value goes_on = is_another(row);
    const Value next = b_.select(goes_on, b_.bit_and(b_.add(row, b_.i32(1)), mask), row);
    return b_.while_({start}, b_.close({goes_on, next}))[0];
  }

  Builder& b_;
  const Trace& trace_;
  TraceLayout::Site site_;
  Scalar type_;
  Values key_;
};

class Recorder : public Rewriter {
 public:
  Recorder(const Kernel& kernel, const Trace& trace)
      : Rewriter(kernel), flow_(kernel), trace_(trace) {
    if (trace.table < 0) return;
    out.results.push_back(Scalar::i32);
    count_ = out.add_scratch_array("rows", Scalar::i32, 1);
  }

 private:
  void record(Value read) {
    Entry(b, trace_, flow_, read, [&](Value v) { return map(v); }).write(map(read), count_);
  }

  Values rewrite_body(const Block& block) override {
    if (&block == &old.body && count_ >= 0) b.store(count_, {b.i32(0)}, b.i32(0));
    Values late;  // Nothing may come between the two halves of an update.
    for (const Value v : block.body) {
      visit(v);
      if (!trace_.holds(old[v])) continue;
      if ((old[v].flags & Indivisible) != 0) {
        late.push_back(v);
      } else {
        record(v);
      }
    }
    for (const Value v : late) record(v);
    return map(block.yields);
  }

  Dataflow flow_;
  const Trace& trace_;
  int count_ = -1;
};

}  // namespace

void label_reads(Kernel& kernel) {
  walk(kernel, kernel.body, [&](Value, Inst& inst) {
    if (!is_array_access(inst) || !has(inst.op, Reads)) return;
    kernel.locations.push_back(SourceLocation(kernel.where(inst)));
    inst.location = static_cast<std::uint32_t>(kernel.locations.size() - 1);
  });
}

void count_iterations(Kernel& kernel) {
  const auto is_while = [](const Inst& inst) { return inst.op == Op::while_; };
  if (std::ranges::any_of(kernel.insts, is_while)) kernel = Counter(kernel).run();
}

TraceLayout::TraceLayout(const Dataflow& flow, const Values& reads, ReachFinder& finder,
                         const Ranges& ranges) {
  int in_table = 0;
  for (const Value read : reads) {
    const Inst& inst = flow.kernel[read];
    const auto lengths = lengths_around(flow, read, finder, ranges);
    if (!lengths) {
      sites[inst.location] = {-1, in_table++};
      int words = kFirstKey + 1 + kValueWords;
      for (const Value v : iteration_of(flow, read)) {
        const bool is_index = flow.kernel[v].op == Op::param;
        words += is_index ? bit_width(flow.kernel.type(v).scalar) / 32 : 0;
      }
      row_words = std::max(row_words, words);
      continue;
    }
    auto block = std::ranges::find_if(blocks, [&](const Block& each) {
      return each.element == inst.type.scalar && each.lengths == *lengths;
    });
    if (block == blocks.end()) block = blocks.insert(block, {inst.type.scalar, 0, *lengths});
    sites[inst.location] = {static_cast<int>(block - blocks.begin()), block->sites++};
  }
}

Value Trace::recall(Builder& b, const Dataflow& flow, Value read, const Map& map) const {
  return Entry(b, *this, flow, read, map).read();
}

Values iteration_of(const Dataflow& flow, Value read) {
  Values values;
  for (const Value around : flow.loops_around(read)) {
    const Inst& loop = flow.kernel[around];
    if (loop.op == Op::while_) {
      values.push_back(counter_of(loop));
      continue;
    }
    for (std::size_t axis = 0; axis < CountedLoop{loop}.axes(); ++axis) {
      values.insert(values.end(), {CountedLoop{loop}.index(axis), CountedLoop{loop}.begin(axis)});
    }
  }
  return values;
}

void record_trace(Kernel& kernel, const Trace& trace) {
  if (!trace.layout.sites.empty()) kernel = Recorder(kernel, trace).run();
}

}  // namespace ly::autodiff
