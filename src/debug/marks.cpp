#include "debug/marks.h"

#include <algorithm>
#include <map>

#include "ir/rewriter.h"
#include "passes/passes.h"
#include "support/format.h"

namespace ly::debug {
namespace {

using namespace ir;

// As `Message::checked`, where no array can have these names.
constexpr std::string_view kIteration = "<iteration>";
constexpr std::string_view kUse = "<use>";

class IterationMarker : public Rewriter {
 public:
  IterationMarker(const Kernel& kernel, const Notes& notes) : Rewriter(kernel) {
    for (const LoopNote& loop : notes.loops) {
      by_location_[loop.location] = &loop;
      const Value last = std::ranges::max(loop.indices, {}, &LoopIndex::value).value;
      if (last && kernel.stage == Stage::frontend) by_last_index_[last] = &loop;
    }
    for (const auto& entry : by_last_index_) by_location_[entry.second->location] = nullptr;
  }

 private:
  void mark(const std::vector<LoopIndex>& indices, std::uint32_t location) {
    Message message{.is_failure = true, .checked = std::string(kIteration)};
    Values values;
    for (const LoopIndex& index : indices) {
      values.push_back(map(index.value));
      message.pieces.push_back({index.name, old.type(index.value).scalar, "%d"});
    }
    const std::uint32_t outer = std::exchange(b.location, location);
    b.report(std::move(message), std::move(values));
    b.location = outer;
  }

  void mark_if_last(Value v) {
    const auto loop = by_last_index_.find(v);
    if (loop != by_last_index_.end()) mark(loop->second->indices, loop->second->location);
  }

  /// For a loop of a derivative, or one that the program does not spell out.
  void mark_parameters(const Inst& loop) {
    const Values& params = loop.body().params;
    const auto noted = by_location_.find(loop.location);
    if (noted != by_location_.end() && noted->second == nullptr) return;
    std::vector<LoopIndex> indices;
    if (noted != by_location_.end()) indices = noted->second->indices;
    const auto is_counted = [](const LoopIndex& index) { return index.position < 0; };
    if (indices.size() != params.size() || std::ranges::any_of(indices, is_counted)) {
      indices.clear();
      for (int k = 0; k < std::ssize(params); ++k) {
        indices.push_back({params.size() == 1 ? "counter" : strf("counter {}", k), {}, k});
      }
    }
    for (LoopIndex& index : indices) index.value = params[static_cast<std::size_t>(index.position)];
    mark(indices, loop.location);
  }

  Values rewrite_body(const Block& block) override {
    if (parallel_ != nullptr && &block == &parallel_->body()) mark_parameters(*parallel_);
    for (const Value param : block.params) mark_if_last(param);
    return Rewriter::rewrite_body(block);
  }

  void rewrite(Value v) override {
    if (old[v].op == Op::parallel) parallel_ = &old[v];
    copy(v);
    mark_if_last(v);
  }

  std::map<Value, const LoopNote*> by_last_index_;
  std::map<std::uint32_t, const LoopNote*> by_location_;  // Null if it is in the other.
  const Inst* parallel_ = nullptr;
};

const Message& message_of(const Kernel& kernel, const Inst& report) {
  return kernel.messages[static_cast<std::size_t>(report.imm)];
}

}  // namespace

Mark mark_of(const Kernel& kernel, const Inst& inst) {
  if (inst.op != Op::fail) return Mark::none;
  const std::string& kind = message_of(kernel, inst).checked;
  return kind == kIteration ? Mark::iteration : kind == kUse ? Mark::use : Mark::none;
}

const std::string& index_name(const Kernel& kernel, const Inst& mark, std::size_t k) {
  return message_of(kernel, mark).pieces[k].text;
}

void mark_iterations(Kernel& kernel, const Notes& notes) {
  kernel = IterationMarker(kernel, notes).run();
}

void mark_use(Builder& b, Value value) {
  b.report({.is_failure = true,
            .pieces = {{"", b.type(value).scalar, "%g"}},
            .checked = std::string(kUse)},
           {value});
}

void remove_marks(Kernel& kernel) {
  const auto sweep = [&](Block& block) {
    std::erase_if(block.body, [&](Value v) { return mark_of(kernel, kernel[v]) != Mark::none; });
  };
  for (Inst& inst : kernel.insts) std::ranges::for_each(inst.regions, sweep);
  for (Function& function : kernel.functions) sweep(function.body);
  sweep(kernel.body);
  passes::remove_dead_code(kernel);
}

}  // namespace ly::debug
