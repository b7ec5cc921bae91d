#include "driver/built_in_kernels.h"

#include <algorithm>
#include <array>
#include <memory_resource>

#include "driver/built_in_call.h"
#include "driver/engine.h"
#include "driver/program.h"
#include "passes/sparse/lowering.h"
#include "passes/sparse/upkeep.h"
#include "support/pool_format.h"

namespace ly::driver {
namespace {

using frontend::Container;
using frontend::Control;
using frontend::Emitter;
using frontend::Tensor;

/// The kernel's first arguments, as an element's index.
ir::Values index_arguments(KernelDraft& draft, ir::Builder& b, std::size_t rank) {
  ir::Values indices;
  for (std::size_t k = 0; k < rank; ++k)
    indices.push_back(b.arg(Scalar::i64, draft.add_scalars(1)));
  return indices;
}

/// Stores an element whose components are the arguments from `slot` on.
void store_arguments(ir::Builder& b, const Field& field, const Access& access,
                     const ir::Values& indices, int slot) {
  for (std::size_t k = 0; const Access::Component& component : access.components) {
    b.store(component.array, with_trailing(b, indices, component),
            b.arg(field.components()[k++].element, slot++));
  }
}

void set_index(Invocation& call, std::span<const std::int64_t> index) {
  std::ranges::copy(index, call.scalars_from(kFirstFreeSlot));
}

void emit_transfer(const Field& field, Transfer transfer, Scalar type, KernelDraft& draft,
                   Emitter& e, Control& control) {
  ir::Builder& b = e.ir();
  Container cells{draft.add_field(field.shared_from_this(), "field"), "field", true};
  const Access array = draft.add_array(
      "array", {{{"", type, field.element_shape()}}, cells.access.rank, cells.access.extents})[0];
  const bool skips_zeros = transfer == Transfer::to_any_cells && cells.access.presence >= 0;
  if (skips_zeros || transfer == Transfer::to_all_cells) cells.access.presence = -1;
  ir::Values indices;
  ir::Values positions;
  for (const Tensor& index : control.begin_for(cells, {.is_parallel = true})) {
    positions.push_back(b.sub(index[0], cells.first(e, static_cast<int>(indices.size()))[0]));
    indices.push_back(index[0]);
  }
  const bool reads = transfer == Transfer::from_active_cells;
  const auto in_array = [&](std::size_t k) {
    return std::pair{array.components[k].array, with_trailing(b, positions, array.components[k])};
  };
  const auto in_field = [&](std::size_t k) {
    const Access::Component& component = cells.access.components[k];
    return std::pair{component.array, with_trailing(b, indices, component)};
  };
  const auto load = [&](const std::pair<int, ir::Values>& place) {
    return b.load(place.first, place.second);
  };
  const auto copy = [&] {
    for (std::size_t k = 0; k < array.components.size(); ++k) {
      const auto to = reads ? in_array(k) : in_field(k);
      const Scalar wanted = reads ? type : field.components()[k].element;
      const ir::Value given = b.cast(wanted, load(reads ? in_field(k) : in_array(k)));
      const bool adds = transfer == Transfer::added_to_active_cells;
      b.store(to.first, to.second, adds ? b.add(load(to), given) : given);
    }
    return ir::Values{};
  };
  if (skips_zeros) {
    ir::Value matters = b.boolean(false);
    for (std::size_t k = 0; k < array.components.size(); ++k) {
      const Scalar element = field.components()[k].element;
      for (const ir::Value value : {b.cast(element, load(in_array(k))), load(in_field(k))}) {
        matters = b.bit_or(matters, b.ne(value, b.constant(element, 0)));
      }
    }
    b.if_(matters, copy, [] { return ir::Values{}; });
  } else {
    copy();
  }
  control.end_loop();
}

}  // namespace

std::shared_ptr<Kernel> kernel_of(Program& program, FieldTree& tree, const std::string& name,
                                  std::vector<std::int64_t> key, const Body& body) {
  std::shared_ptr<Kernel>& kernel = tree.built_in_kernels[{name, std::move(key)}];
  if (kernel) return kernel;
  KernelDraft draft(name);
  Emitter e(draft.ir(), {.fast_math = false, .trusts_indices = true});
  Control control(e);
  std::vector<Tensor> results;
  for (const ir::Value value : body(draft, e, control)) {
    results.push_back(Tensor::scalar(e.ir().type(value).scalar, value));
    draft.ir().results.push_back(results.back().type);
  }
  draft.ir().scratch_bytes = std::ssize(results) * std::int64_t{sizeof(Bits)};
  if (!results.empty()) control.return_(results);
  control.end_body();
  draft.signature().fields.clear();  // They own the tree.
  return kernel = std::make_shared<Kernel>(program.engine(), std::move(draft));
}

std::shared_ptr<Kernel> kernel_of(const Field& field, const std::string& name, std::int64_t variant,
                                  const Body& body) {
  field.require_memory();
  const Field::Component& first = field.components()[0];
  return kernel_of(*field.program(), *first.tree, name,
                   {first.node, std::ssize(field.components()), variant}, body);
}

ir::Values with_trailing(ir::Builder& b, ir::Values indices, const Access::Component& component) {
  for (const std::int64_t index : component.trailing) indices.push_back(b.i32(index));
  return indices;
}

std::vector<Bits> read_element(const Field& field, std::span<const std::int64_t> index) {
  const auto kernel =
      kernel_of(field, "read_element", 0, [&](KernelDraft& draft, Emitter& e, auto&) {
        const ir::Values indices = index_arguments(draft, e.ir(), index.size());
        ir::Values values;
        const Access access = draft.add_field(field.shared_from_this(), "field");
        for (const Access::Component& component : access.components) {
          values.push_back(e.ir().load(component.array, with_trailing(e.ir(), indices, component)));
        }
        return values;
      });
  std::pmr::monotonic_buffer_resource memory;
  BuiltInCall call(*kernel, memory);
  set_index(call, index);
  call.run();
  std::vector<Bits> components(field.components().size());
  for (std::size_t k = 0; k < components.size(); ++k) components[k] = call.result(k);
  return components;
}

void write_element(const Field& field, std::span<const std::int64_t> index,
                   std::span<const Bits> components) {
  field.note_write();
  const auto kernel =
      kernel_of(field, "write_element", 0, [&](KernelDraft& draft, Emitter& e, auto&) {
        const ir::Values indices = index_arguments(draft, e.ir(), index.size());
        const int slot = draft.add_scalars(static_cast<int>(components.size()));
        store_arguments(e.ir(), field, draft.add_field(field.shared_from_this(), "field"), indices,
                        slot);
        return ir::Values{};
      });
  std::pmr::monotonic_buffer_resource memory;
  BuiltInCall call(*kernel, memory);
  set_index(call, index);
  std::ranges::copy(components, call.scalars_from(kFirstFreeSlot + static_cast<int>(index.size())));
  call.run();
}

void transfer_cells(const Field& field, Transfer transfer, const runtime::View& array,
                    runtime::Caller& caller, int cuda_device, const Start& start) {
  constexpr std::array kNames = {"read_active_cells", "write_active_cells", "write_any_cells",
                                 "write_all_cells", "add_to_active_cells"};
  if (transfer != Transfer::from_active_cells) field.note_write();
  const char* name = kNames[static_cast<std::size_t>(transfer)];
  const auto kernel = kernel_of(field, name, static_cast<int>(array.element),
                                [&](KernelDraft& draft, Emitter& e, Control& control) {
                                  emit_transfer(field, transfer, array.element, draft, e, control);
                                  return ir::Values{};
                                });
  std::pmr::monotonic_buffer_resource memory;
  BuiltInCall call(*kernel, memory, &caller);
  call.set_array(0, {.data = array.data,
                     .shape = array.shape,
                     .strides = array.strides,
                     .cuda_device = cuda_device});
  start ? start(call) : call.run();
}

void fill_cells(const Field& field, std::span<const Bits> components, runtime::Caller& caller,
                const Start& start) {
  field.note_write();
  const auto kernel =
      kernel_of(field, "fill", 0, [&](KernelDraft& draft, Emitter& e, Control& control) {
        const int slot = draft.add_scalars(static_cast<int>(components.size()));
        const Container cells{draft.add_field(field.shared_from_this(), "field"), "field", true};
        ir::Values indices;
        for (const Tensor& index : control.begin_for(cells, {.is_parallel = true})) {
          indices.push_back(index[0]);
        }
        store_arguments(e.ir(), field, cells.access, indices, slot);
        control.end_loop();
        return ir::Values{};
      });
  std::pmr::monotonic_buffer_resource memory;
  BuiltInCall call(*kernel, memory, &caller);
  std::ranges::copy(components, call.scalars_from(kFirstFreeSlot));
  start ? start(call) : call.run();
}

void deactivate_all(Program& program, FieldTree& tree, layout::NodeId node,
                    runtime::Caller& caller) {
  if (tree.state() == FieldTree::State::growing) return;  // Nothing can be active yet.
  tree.require_memory();
  const auto is_cleared = [&](const layout::Level& level) {
    return tree.nodes().is_under(level.node, node);
  };
  const std::vector<layout::Level>& levels = tree.layout().levels;
  if (std::ranges::none_of(levels, is_cleared)) return;
  const auto body = [&](KernelDraft& draft, Emitter& e, Control&) {
    for (int number = 0; const layout::Level& level : levels) {
      const bool is_top = level.parent < 0 || !is_cleared(levels[std::size_t(level.parent)]);
      if (is_cleared(level) && is_top) {
        passes::sparse::deactivate_all(e.ir(), draft.add_level(tree, number),
                                       !is_gpu(program.options().backend));
      }
      ++number;
    }
    return ir::Values{};
  };
  const auto kernel = kernel_of(program, tree, "deactivate_all", {node}, body);
  std::pmr::monotonic_buffer_resource memory;
  BuiltInCall(*kernel, memory, &caller).run();
}

void clean_up_after(const Kernel& kernel, bool was_cut_short) {
  bool deactivates = false;
  ir::walk(kernel.frontend(), [&](ir::Value, const ir::Inst& inst) {
    deactivates |= passes::sparse::deactivates(kernel.frontend(), inst);
  });
  if (kernel.frontend().levels.empty() || !(deactivates || was_cut_short)) return;
  const bool on_cpu = !is_gpu(kernel.engine().options().backend);
  KernelDraft draft("clean_up");
  ir::Kernel& sweep = draft.ir();
  sweep.slot_count = kernel.info().slot_count;
  sweep.arrays = kernel.frontend().arrays;
  sweep.levels = kernel.frontend().levels;
  draft.signature().buffers = kernel.signature().buffers;
  ir::Builder b(sweep);
  b.open();
  for (int number = 0; number < std::ssize(sweep.levels); ++number) {
    const bool is_pool = sweep.levels[std::size_t(number)].kind == ir::Level::Kind::pointer;
    if (was_cut_short) passes::sparse::repair(b, number);
    if (is_pool) passes::sparse::collect_garbage(b, number, on_cpu);
  }
  sweep.body = b.close();
  Kernel collector(kernel.shared_engine(), std::move(draft));
  std::pmr::monotonic_buffer_resource memory;
  BuiltInCall(collector, memory).run();
}

std::vector<PoolUsage> pool_usage(Program& program, FieldTree& tree) {
  std::vector<PoolUsage> pools;
  for (int number = 0; number < std::ssize(tree.layout().levels); ++number) {
    const layout::Level& level = tree.layout().levels[static_cast<std::size_t>(number)];
    if (level.kind != layout::NodeKind::pointer) continue;
    const auto body = [&](KernelDraft& draft, Emitter& e, Control&) {
      ir::Builder& b = e.ir();
      const auto declared = static_cast<std::size_t>(draft.add_level(tree, number));
      const auto state = [&](int word) {
        return b.load(draft.ir().levels[declared].state, {b.i32(word)});
      };
      const ir::Value used = state(pool::kUsed);
      return ir::Values{b.sub(used, b.max(state(pool::kSpare), b.i32(0))),
                        b.max(used, state(pool::kMostUsed))};
    };
    const auto kernel = kernel_of(program, tree, "pool_usage", {number}, body);
    std::pmr::monotonic_buffer_resource memory;
    BuiltInCall call(*kernel, memory);
    call.run();
    pools.push_back({tree.describe(level.node), level.words.axes[1].extent * byte_size(Scalar::i32),
                     static_cast<std::int64_t>(call.result(0)),
                     static_cast<std::int64_t>(call.result(1)),
                     level.words.axes[0].extent - pool::kFirstBlock});
  }
  return pools;
}

}  // namespace ly::driver
