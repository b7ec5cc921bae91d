#include <algorithm>

#include "ir/rewriter.h"
#include "passes/grid/passes.h"
#include "support/error.h"

namespace ly::passes {
namespace {

using namespace ir;

bool is_report(const Inst& inst) { return inst.op == Op::print || inst.op == Op::fail; }

class ReportLowering : public Rewriter {
 public:
  explicit ReportLowering(const Kernel& kernel) : Rewriter(kernel) {
    Array buffer{.name = "reports", .element = Scalar::u32, .slot = out.slot_count};
    out.slot_count += 2;
    buffer.axes = {Axis{0, {kReportWords}, {Digit{kReportWords, {1}}}}};
    buffer_ = out.add_array(std::move(buffer));
  }

 private:
  Value word(std::int64_t value) { return b.integer(Scalar::u32, value); }

  Values record_of(const Inst& report) {
    Values words = {word(report.imm)};
    for (Value v : map(report.args)) {
      const Scalar type = b.type(v).scalar;
      if (type != Scalar::u1) v = b.bitcast(integer_type(bit_width(type), false), v);
      words.push_back(b.cast(Scalar::u32, v));
      if (bit_width(type) == 64) {
        words.push_back(b.cast(Scalar::u32, b.binary(Op::shr, v, b.integer(Scalar::u64, 32))));
      }
    }
    return words;
  }

  void write(Value position, const Values& words) {
    for (const Value each : words) {
      b.store(buffer_, {position}, each);
      position = b.add(position, b.i32(1));
    }
  }

  void fail(const Inst& report) {
    const Values record = record_of(report);
    if (kReportFailure + std::ssize(record) > kReportOutput) {
      throw Error(ErrorKind::compilation, "this assertion's message has too many values for a GPU",
                  old.where(report));
    }
    const Value tag = b.arg(Scalar::u32, out.slot_count - 1);
    const Value taken = b.emit({.op = Op::atomic_swap,
                                .type = Scalar::u32,
                                .imm = buffer_,
                                .args = {b.i32(kReportFailed), word(0), tag}});
    b.when(b.eq(taken, word(0)), [&] { write(b.i32(kReportFailure), record); });
  }

  void print(const Inst& report) {
    const Values record = record_of(report);
    const Value room = word(kReportWords - kReportOutput);
    const Value length = word(std::ssize(record));
    // Once the buffer is full its length stops growing, and so never wraps.
    b.when(b.le(b.load(buffer_, {b.i32(kReportLength)}), room), [&] {
      const Value start = b.atomic(Combine::add, buffer_, {b.i32(kReportLength)}, length);
      const Value position = b.add(b.cast(Scalar::i32, start), b.i32(kReportOutput));
      const Value fits = b.le(b.add(start, length), room);
      b.when(fits, [&] { write(position, record); });
      b.when(b.bit_and(b.bit_not(fits), b.lt(start, room)),
             [&] { write(position, {word(kReportEnd)}); });
    });
  }

  void rewrite(Value v) override {
    if (!is_report(old[v])) return copy(v);
    old[v].op == Op::print ? print(old[v]) : fail(old[v]);
  }

  int buffer_ = 0;
};

}  // namespace

int lower_reports(Kernel& kernel) {
  if (std::ranges::none_of(kernel.insts, is_report)) return -1;
  kernel = ReportLowering(kernel).run();
  return kernel.slot_count - 2;
}

}  // namespace ly::passes
