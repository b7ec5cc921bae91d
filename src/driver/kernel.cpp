#include "driver/kernel.h"

#include <algorithm>
#include <set>
#include <utility>

#include "debug/checks.h"
#include "driver/engine.h"
#include "driver/field_tree.h"
#include "passes/pipeline.h"
#include "passes/work/count_work.h"
#include "support/format.h"

namespace ly::driver {

Kernel::Kernel(std::shared_ptr<Engine> engine, KernelDraft draft)
    : engine_(std::move(engine)),
      signature_(std::move(draft.signature())),
      code_(new Code{std::move(draft.ir()), std::move(draft)}) {
  find_uses();
  show_layouts();
}

Kernel::Kernel(const Kernel& like, Signature signature)
    : engine_(like.engine_), signature_(std::move(signature)), code_(like.code_) {}

Kernel::Code::~Code() {
  for (const Variant* variant = variants; variant != nullptr;) {
    delete std::exchange(variant, variant->next);
  }
}

KernelDraft Kernel::reopen() const {
  KernelDraft draft = code_->draft;
  draft.ir() = frontend();
  draft.restore(signature_);
  return draft;
}

void Kernel::find_uses() {
  std::set<std::int64_t> accessed;
  std::set<std::int64_t> written;
  ir::walk(frontend(), [&](ir::Value, const ir::Inst& inst) {
    if (ir::info(inst.op).immediate != ir::Immediate::array) return;
    accessed.insert(inst.imm);
    if (ir::has(inst.op, ir::Writes)) written.insert(inst.imm);
  });
  std::set<std::int64_t> slots;
  for (const ir::Inst& inst : frontend().insts) {
    if (inst.op == ir::Op::arg) slots.insert(inst.imm);
    if (inst.op == ir::Op::random) slots.insert(kSeedSlot);
  }
  code_->uses_seed = slots.contains(kSeedSlot);
  const auto is_written = [&](int array) { return written.contains(array); };
  for (ArrayParameter& parameter : signature_.arrays) {
    parameter.is_written = is_written(parameter.array);
    parameter.is_accessed = accessed.contains(parameter.array);
    parameter.is_used = parameter.is_accessed || slots.lower_bound(parameter.slot) !=
                                                     slots.lower_bound(parameter.end_slot());
  }
  for (BoundBuffer& bound : signature_.buffers) {
    bound.is_written = std::ranges::any_of(bound.arrays, is_written);
  }
}

void Kernel::show_layouts() const {
  const Options& options = engine_->options();
  if (!options.hooks.show || std::ranges::count(options.show_stages, kLayoutStage) == 0) return;
  std::set<std::pair<const FieldTree*, layout::NodeId>> shown;
  std::string text;
  for (const auto& field : signature_.fields) {
    const BoundBuffer& bound =
        *std::ranges::find(signature_.buffers, field->components()[0].buffer, &BoundBuffer::buffer);
    for (const Field::Component& component : field->components()) {
      const FieldTree& tree = *component.tree;
      const layout::NodeId top = tree.nodes().top(component.node);
      if (!shown.emplace(&tree, top).second) continue;
      std::string names;
      for (const int array : bound.arrays) {
        names +=
            (names.empty() ? "" : ", ") + frontend().arrays[static_cast<std::size_t>(array)].name;
      }
      text += strf("{}: tree {} {}", names, tree.serial(),
                   layout::print(tree.nodes(), tree.layout(), top));
    }
  }
  if (!text.empty()) options.hooks.show(frontend().name, kLayoutStage, text);
}

const Kernel::Variant* Kernel::find(const VariantKey& key, Fallbacks fallbacks) const {
  const Variant* variant = code_->variants.load(std::memory_order_acquire);
  while (variant != nullptr && (variant->key != key || variant->fallbacks != fallbacks)) {
    variant = variant->next;
  }
  return variant;
}

passes::WorkPlan Kernel::add_counters(ir::Kernel& narrowed) const {
  const bool for_lanes = engine_->accelerator() == nullptr;
  passes::lower_to_shallow(narrowed, for_lanes, [](std::string_view, const ir::Kernel&) {});
  return passes::count_work(narrowed);
}

passes::WorkPlan Kernel::plan_work(const VariantKey& key) const {
  ir::Kernel narrowed = frontend();
  specialize(narrowed, signature_, key);
  return add_counters(narrowed);
}

const Kernel::Variant& Kernel::compile(const VariantKey& key, Fallbacks fallbacks, Waiter& waiter) {
  ir::Kernel narrowed = frontend();
  specialize(narrowed, signature_, key);
  std::shared_ptr<debug::Shadows> shadows;
  if (key.counts_work) {
    add_counters(narrowed);
  } else if (debugging() != nullptr) {
    shadows = debug::add_checks(narrowed, *debugging(), engine_->accelerator() == nullptr);
  }
  const bool is_watched =
      !key.counts_work && !fallbacks.is_banded && key.probing != Probing::counting_lanes;
  decltype(Variant::executable) executable;
  decltype(Variant::on_grid) on_grid;
  if (engine_->accelerator() != nullptr) {
    on_grid = engine_->grid_executable_for(std::move(narrowed), waiter, is_watched);
  } else {
    executable =
        engine_->executable_for(std::move(narrowed), fallbacks, waiter, is_watched, key.probing);
  }
  // A copy of the key is on the heap, whatever memory the launch gave the original.
  auto* variant = new Variant{key,
                              fallbacks,
                              std::move(executable),
                              std::move(on_grid),
                              code_->variants,
                              std::move(shadows)};
  while (!code_->variants.compare_exchange_weak(variant->next, variant)) {
  }
  return *variant;
}

}  // namespace ly::driver
