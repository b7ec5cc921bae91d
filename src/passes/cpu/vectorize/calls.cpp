// A function that only computes and reads gets a vector form, whose first parameter is the mask.

#include <algorithm>

#include "analysis/cost.h"
#include "analysis/effects.h"
#include "passes/common/call_graph.h"
#include "passes/cpu/vectorize/vectorizer.h"

namespace ly::passes {

using namespace ir;

namespace {

/// Those in rare arms are left out: they seldom have more than one lane, and would cost more code.
void find_calls(const Kernel& kernel, const Block& block, const std::vector<bool>& is_fit,
                std::set<Value>& found) {
  for (const Value v : block.body) {
    const Inst& inst = kernel[v];
    if (inst.op == Op::call && is_fit[static_cast<std::size_t>(inst.imm)]) found.insert(v);
    for (const Block& region : analysis::usual_regions(inst))
      find_calls(kernel, region, is_fit, found);
  }
}

}  // namespace

Kernel Vectorizer::run_with_vector_calls() {
  if (old.functions.empty()) return run();
  const CallGraph graph(old);
  const analysis::EffectTable table(old);
  std::vector<bool> is_fit;
  for (const Function& function : old.functions) {
    const analysis::Effects effects = table.of(function.body);
    is_fit.push_back(!graph.recurses[is_fit.size()] && effects.writes.empty() && !effects.prints);
  }
  find_calls(old, old.body, is_fit, vector_calls_);
  for (const Function& function : old.functions) {
    find_calls(old, function.body, is_fit, vector_calls_);
  }

  for (std::size_t i = 0; i < old.functions.size(); ++i) rewrite_function(i);
  out.body = rewrite_block(old.body);
  // They come last, so that no open block lends them its values. Each may ask for more.
  for (std::size_t done = 0; done < vector_functions_.size(); ++done) {
    define_vector_function(done);
  }
  return std::move(out);
}

void Vectorizer::widen_call(Value v) {
  const Inst& call = old[v];
  const auto is_uniform = [&](Value arg) { return shapes_[arg].is_uniform(); };
  if (!vector_calls_.contains(v) || std::ranges::all_of(call.args, is_uniform)) return per_lane(v);

  const VectorFunction wanted{static_cast<std::size_t>(call.imm), lanes_, task_};
  const Function& source = old.functions[wanted.source];
  Values args = {mask_};
  for (std::size_t i = 0; i < call.args.size(); ++i) {
    args.push_back(shaped_as(source.body.params[i], call.args[i]));
  }
  const auto known = std::ranges::find_if(vector_functions_, [&](const VectorFunction& each) {
    return each.source == wanted.source && each.lanes == wanted.lanes;
  });
  const auto number = std::ssize(old.functions) + (known - vector_functions_.begin());
  if (known == vector_functions_.end()) {
    vector_functions_.push_back(wanted);
    Function& added = out.functions.emplace_back(Function{source.name, b.types(args), {}, {}});
    for (const Type type : source.results) added.results.push_back(vector_of(type.scalar));
  }
  bind(call.results, b.call(static_cast<int>(number), std::move(args)));
}

void Vectorizer::define_vector_function(std::size_t position) {
  const VectorFunction wanted = vector_functions_[position];
  const std::size_t number = old.functions.size() + position;
  const Block& body = old.functions[wanted.source].body;
  lanes_ = wanted.lanes;
  task_ = wanted.task;
  variables_.clear();
  const Values params = b.open(out.functions[number].params);
  bind(body.params, {params.begin() + 1, params.end()});
  run_under(params[0], body);
  Values results;
  for (const Value result : body.yields) results.push_back(wide(result));
  out.functions[number].body = b.close(std::move(results));
}

}  // namespace ly::passes
