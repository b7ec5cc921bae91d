// A checksum needs no shadow memory, so it serves fields, ndarrays and tensors alike. It also sees
// writes from Python, and does not mind an element that is overwritten and then put back.

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "autodiff/autodiff.h"
#include "autodiff/prepare.h"
#include "autodiff/reverse_plan.h"
#include "ir/views.h"
#include "support/format.h"

namespace ly::autodiff {
namespace {

using namespace ir;

class Summer : public Replayer {
 public:
  /// Copies what `needs` says. The `reads` are loads, and loops over active cells.
  Summer(const Kernel& kernel, const Needs* needs, const Values& reads)
      : Replayer(kernel, needs), sums_(kernel, -1) {
    std::map<std::tuple<std::int64_t, std::string, int>, int> by_line;
    for (const Value v : reads) {
      const SourceLocation& where = old.where(old[v]);
      const std::int64_t array = old[v].op == Op::load ? old[v].imm : -1;
      const auto [entry, is_new] = by_line.try_emplace({array, where.file, where.line});
      if (is_new) entry->second = add_result(old[v]);
      sums_[array >= 0 ? v : old[v].body().params[0]] = entry->second;
    }
  }

  std::vector<Note> errors;

 private:
  int add_result(const Inst& read) {
    const std::string change =
        read.op == Op::load
            ? strf(
                  "an element of '{}' that this line read was overwritten before the reverse "
                  "pass, which needs it; give each value an element of its own, as with an axis "
                  "for time",
                  old.array_of(read).name)
            : "cells were activated or deactivated between this loop and the reverse pass";
    errors.push_back(
        {strf("the gradient of '{}' would be wrong: {}", old.name, change), old.where(read)});
    out.results.push_back(Scalar::u32);
    return results_.emplace_back(out.add_scratch_array("checksum", Scalar::u32, 1));
  }

  Value mix(Value hash, Value value) {
    const Scalar type = b.type(value).scalar;
    const int width = bit_width(type);
    if (is_float(type)) value = b.bitcast(integer_type(width, false), value);
    if (width == 64) {
      hash = mix(hash, b.cast(Scalar::u32, b.binary(Op::shr, value, b.integer(b.type(value), 32))));
    }
    for (const std::int64_t multiplier : {0x85ebca6bU, 0xc2b2ae35U}) {
      hash = b.mul(b.add(hash, b.cast(Scalar::u32, value)), b.integer(Scalar::u32, multiplier));
      hash = b.binary(Op::bit_xor, hash, b.binary(Op::shr, hash, b.integer(Scalar::u32, 15)));
    }
    return hash;
  }

  Values rewrite_body(const Block& block) override {
    for (std::size_t k = 0; &block == &old.body && k < results_.size(); ++k) {
      b.store(results_[k], {b.i32(0)}, b.integer(Scalar::u32, 0));
    }
    if (!block.params.empty() && sums_[block.params[0]] >= 0) {
      add_to(sums_[block.params[0]], block.params);
    }
    return Replayer::rewrite_body(block);
  }

  void rewrite(Value v) override {
    Replayer::rewrite(v);
    if (sums_[v] < 0) return;
    Values indices_and_value = old[v].args;
    indices_and_value.push_back(v);
    add_to(sums_[v], indices_and_value);
  }

  void add_to(int sum, const Values& values) {
    Value hash = b.integer(Scalar::u32, 1);
    for (const Value v : values) hash = mix(hash, map(v));
    b.atomic(Combine::add, sum, {b.i32(0)}, hash);
  }

  ValueMap<int> sums_;  // For a loop, at its first index.
  std::vector<int> results_;
};

}  // namespace

std::vector<Note> add_checksums(Kernel& kernel, const Problem& problem, Checksums kind) {
  prepare_reverse(kernel, problem);

  // A location of its own lets each read be followed from one form of the kernel to the other.
  Kernel reduced = kernel;
  const auto is_read = [&](const Inst& inst) {
    return inst.op == Op::load || visits_active_cells(reduced, inst);
  };
  std::map<std::uint32_t, Value> originals;
  walk(reduced, reduced.body, [&](Value v, Inst& inst) {
    if (!is_read(inst)) return;
    reduced.locations.push_back(kernel.where(inst));
    inst.location = static_cast<std::uint32_t>(reduced.locations.size() - 1);
    originals[inst.location] = v;
  });
  drop_known_reads(reduced);

  const bool is_alone = kind == Checksums::alone;
  const Needs needs = ReversePlan(reduced, problem).needs({}, /*in_place=*/true);
  Values reads;
  walk(reduced, reduced.body, [&](Value v, const Inst& inst) {
    if (is_read(inst) && needs[v]) reads.push_back(is_alone ? v : originals.at(inst.location));
  });
  Summer summer(is_alone ? reduced : kernel, is_alone ? &needs : nullptr, reads);
  kernel = summer.run();
  return std::move(summer.errors);
}

}  // namespace ly::autodiff
