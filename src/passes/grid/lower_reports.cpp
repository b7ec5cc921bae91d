#include <algorithm>
#include <functional>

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

  Value tag() { return b.arg(Scalar::u32, out.slot_count - 1); }

  /// Emits `fill` for the one thread that finds a word 0, and puts the kernel's tag there.
  void claim(Value position, const std::function<void()>& fill) {
    const Value taken = b.emit({.op = Op::atomic_swap,
                                .type = Scalar::u32,
                                .imm = buffer_,
                                .args = {position, word(0), tag()}});
    b.when(b.eq(taken, word(0)), fill);
  }

  void fail(const Inst& report) {
    const Values record = record_of(report);
    if (kReportFailure + std::ssize(record) > kReportNotices) {
      throw Error(ErrorKind::compilation, "this assertion's message has too many values for a GPU",
                  old.where(report));
    }
    claim(b.i32(kReportFailed), [&] { write(b.i32(kReportFailure), record); });
  }

  void notice(const Inst& report) {
    const Values record = record_of(report);
    LY_ASSERT(std::ssize(record) < kNoticeWords);
    const Value hash = b.add(b.mul(tag(), word(37)), word(report.imm));
    const Value entry = b.cast(Scalar::i32, b.bit_and(hash, word(kNoticeEntries - 1)));
    const Value start = b.add(b.mul(entry, b.i32(kNoticeWords)), b.i32(kReportNotices));
    // A program may stray at every edge on purpose, so most threads must get by with a load.
    b.when(b.eq(b.load(buffer_, {start}), word(0)), [&] {
      claim(start, [&] {
        write(b.add(start, b.i32(1)), record);
        write(b.i32(kReportNoticed), {word(1)});
      });
    });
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
    const Message& message = old.messages[static_cast<std::size_t>(old[v].imm)];
    if (!message.is_failure) return print(old[v]);
    message.is_notice ? notice(old[v]) : fail(old[v]);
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
