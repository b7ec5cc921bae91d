#include "driver/tape/cell_kernels.h"

#include <algorithm>
#include <limits>
#include <memory_resource>
#include <utility>

#include "driver/built_in_call.h"
#include "driver/program.h"

namespace ly::driver {
namespace {

using frontend::Control;
using frontend::Emitter;
using frontend::Tensor;

/// An array argument of structs of scalars.
class Records {
 public:
  explicit Records(std::vector<Scalar> columns) : columns_(std::move(columns)) {
    std::int64_t widest = 1;
    const auto align = [&](std::int64_t unit) { bytes = (bytes + unit - 1) / unit * unit; };
    for (const Scalar column : columns_) {
      align(byte_size(column));
      offsets_.push_back(std::exchange(bytes, bytes + byte_size(column)));
      widest = std::max<std::int64_t>(widest, byte_size(column));
    }
    align(widest);
  }

  std::int64_t bytes = 0;

  /// Returns the array of each column.
  std::vector<int> declare(KernelDraft& draft, int rank) const {
    ArrayType type{.members = {}, .rank = rank, .item_bytes = bytes};
    for (const Scalar column : columns_) type.members.push_back({{}, column, {}});
    std::vector<int> arrays;
    for (const Access& each : draft.add_array("copy", type)) {
      arrays.push_back(each.components[0].array);
    }
    return arrays;
  }

  void pass(Invocation& call, std::byte* data, const layout::Shape& shape) const {
    layout::Shape strides(shape.size());
    std::int64_t stride = bytes;
    for (std::size_t k = shape.size(); k-- > 0; stride *= shape[k]) strides[k] = stride;
    for (std::size_t k = 0; k < offsets_.size(); ++k) {
      call.set_array(
          k, {.data = data + offsets_[k], .shape = shape, .strides = strides, .is_ndarray = true});
    }
  }

 private:
  std::vector<Scalar> columns_;
  std::vector<std::int64_t> offsets_;
};

Records records_of(const Field& field) {
  std::vector<Scalar> columns;
  for (const Field::Component& component : field.components()) columns.push_back(component.element);
  return Records(std::move(columns));
}

const ir::Array& array_of(ir::Builder& b, int array) {
  return b.kernel().arrays[static_cast<std::size_t>(array)];
}

/// From positions that count from the array's first element.
ir::Values indices_at(ir::Builder& b, const Access::Component& scalar, ir::Values positions) {
  for (std::size_t k = 0; k < positions.size(); ++k) {
    const std::int64_t first = array_of(b, scalar.array).axes[k].first;
    positions[k] = b.add(positions[k], b.integer(b.type(positions[k]), first));
  }
  return with_trailing(b, std::move(positions), scalar);
}

/// The kernel's first arguments are a box. Opens a loop over it, and returns the positions in the
/// field and those in the box.
std::pair<ir::Values, ir::Values> begin_box(Emitter& e, Control& control, const Access& like) {
  ir::Builder& b = e.ir();
  const auto side = [&](int k) { return b.arg(like.extents, kFirstFreeSlot + k); };
  std::vector<frontend::Range> ranges;
  for (int axis = 0; axis < like.rank; ++axis) {
    ranges.push_back({Tensor::scalar(like.extents, b.integer(like.extents, 0)),
                      Tensor::scalar(like.extents, side(2 * axis + 1))});
  }
  ir::Values in_field;
  ir::Values in_box;
  for (const Tensor& index :
       control.begin_for(ranges, {.is_parallel = true, .order = like.memory_order})) {
    in_field.push_back(b.add(index[0], side(2 * static_cast<int>(in_box.size()))));
    in_box.push_back(index[0]);
  }
  return {in_field, in_box};
}

void set_box(Invocation& call, const Box& box) {
  Bits* slot = call.scalars_from(kFirstFreeSlot);
  for (const auto& [begin, end] : std::span(box.sides).first(box.rank)) {
    *slot++ = static_cast<Bits>(begin);
    *slot++ = static_cast<Bits>(end - begin);
  }
}

/// Opens a loop over active cells, and returns the positions of one.
ir::Values begin_cells(Emitter& e, Control& control, const Access& access) {
  const frontend::Container cells{access, "field", true};
  ir::Values positions;
  for (const Tensor& index : control.begin_for(cells, {.is_parallel = true})) {
    positions.push_back(
        e.ir().sub(index[0], cells.first(e, static_cast<int>(positions.size()))[0]));
  }
  return positions;
}

}  // namespace

std::int64_t packed_bytes(const Field& field) { return records_of(field).bytes; }

void copy_box(const Field& field, const Box& box, std::byte* copy, Toward toward,
              runtime::Caller& caller) {
  const Records records = records_of(field);
  const auto body = [&](KernelDraft& draft, Emitter& e, Control& control) {
    ir::Builder& b = e.ir();
    draft.add_scalars(2 * static_cast<int>(box.rank));
    const Access access = draft.add_field(field.shared_from_this(), "field");
    const std::vector<int> columns = records.declare(draft, access.rank);
    const auto [in_field, in_box] = begin_box(e, control, access);
    for (std::size_t k = 0; const Access::Component& scalar : access.components) {
      const ir::Values indices = indices_at(b, scalar, in_field);
      if (toward == Toward::copy) {
        b.store(columns[k++], in_box, b.load(scalar.array, indices));
      } else {
        b.store(scalar.array, indices, b.load(columns[k++], in_box));
      }
    }
    control.end_loop();
    return ir::Values{};
  };
  const auto kernel = kernel_of(field, toward == Toward::copy ? "save" : "restore", 0, body);
  std::pmr::monotonic_buffer_resource memory;
  BuiltInCall call(*kernel, memory, &caller);
  set_box(call, box);
  records.pass(call, copy, box.shape());
  call.run();
}

void clear_box(std::span<const Field* const> fields, const Box& box, runtime::Caller& caller) {
  const auto body = [&](KernelDraft& draft, Emitter& e, Control& control) {
    ir::Builder& b = e.ir();
    draft.add_scalars(2 * static_cast<int>(box.rank));
    std::vector<Access> accesses;
    for (const Field* field : fields) {
      accesses.push_back(draft.add_field(field->shared_from_this(), "gradient"));
    }
    const ir::Values positions = begin_box(e, control, accesses[0]).first;
    for (const Access& access : accesses) {
      for (const Access::Component& scalar : access.components) {
        b.store(scalar.array, indices_at(b, scalar, positions),
                b.constant(array_of(b, scalar.array).element, 0));
      }
    }
    control.end_loop();
    return ir::Values{};
  };
  std::vector<std::int64_t> nodes;
  for (const Field* field : fields) nodes.push_back(field->components()[0].node);
  const auto kernel = kernel_of(*fields[0]->program(), *fields[0]->components()[0].tree,
                                "clear_gradients", std::move(nodes), body);
  std::pmr::monotonic_buffer_resource memory;
  BuiltInCall call(*kernel, memory, &caller);
  set_box(call, box);
  call.run();
}

void clear_inactive(const Field& field, const Field& gradient, runtime::Caller& caller) {
  const auto body = [&](KernelDraft& draft, Emitter& e, Control& control) {
    ir::Builder& b = e.ir();
    const int presence = draft.add_field(field.shared_from_this(), "field").presence;
    const Access access = draft.add_field(gradient.shared_from_this(), "gradient");
    const ir::Values positions = begin_cells(e, control, access);
    b.when(b.eq(b.load(presence, indices_at(b, {presence, {}}, positions)), b.i32(0)), [&] {
      for (const Access::Component& scalar : access.components) {
        b.store(scalar.array, indices_at(b, scalar, positions),
                b.constant(array_of(b, scalar.array).element, 0));
      }
    });
    control.end_loop();
    return ir::Values{};
  };
  std::pmr::monotonic_buffer_resource memory;
  BuiltInCall(*kernel_of(gradient, "clear_inactive", 0, body), memory, &caller).run();
}

CellLister::CellLister(std::shared_ptr<Program> program, std::shared_ptr<FieldTree> tree,
                       layout::NodeId node, std::vector<layout::NodeId> places)
    : program_(std::move(program)),
      tree_(std::move(tree)),
      node_(node),
      places_(std::move(places)) {}

std::vector<Scalar> CellLister::columns() const {
  const layout::Shape shape = tree_->nodes().shape(node_);
  const bool is_long = std::ranges::any_of(
      shape, [](std::int64_t extent) { return extent > std::numeric_limits<std::int32_t>::max(); });
  std::vector<Scalar> types(shape.size(), is_long ? Scalar::i64 : Scalar::i32);
  for (const layout::NodeId place : places_) types.push_back(tree_->nodes()[place].element);
  return types;
}

std::int64_t CellLister::row_bytes() const { return Records(columns()).bytes; }

Access CellLister::cells(KernelDraft& draft) const {
  return draft.add_node(*tree_, places_.empty() ? node_ : places_[0]);
}

std::vector<Access::Component> CellLister::scalars(KernelDraft& draft) const {
  std::vector<Access::Component> found;
  for (const layout::NodeId place : places_) {
    const auto [field, component] = tree_->field_at(place);
    found.push_back(draft.add_field(field, "field").components[component]);
  }
  return found;
}

std::int64_t CellLister::list(std::byte* rows, std::int64_t room, runtime::Caller& caller) const {
  const std::vector<Scalar> types = columns();
  const Records records(types);
  const auto body = [&](KernelDraft& draft, Emitter& e, Control& control) {
    ir::Builder& b = e.ir();
    const std::vector<int> arrays = records.declare(draft, 1);
    const std::vector<Access::Component> held = scalars(draft);
    const ir::Value count = b.variable(Scalar::i32);
    b.set(count, b.i32(0));
    ir::Values row = begin_cells(e, control, cells(draft));
    const ir::Values positions = row;
    for (const auto& each : held) row.push_back(b.load(each.array, indices_at(b, each, positions)));
    const ir::Value number = b.update(Combine::add, count, b.i32(0), b.i32(1));
    b.when(b.lt(number, b.quantity(Scalar::i32, array_of(b, arrays[0]).axes[0].extent)), [&] {
      for (std::size_t k = 0; k < row.size(); ++k) {
        b.store(arrays[k], {number}, b.cast(types[k], row[k]));
      }
    });
    control.end_loop();
    return ir::Values{b.get(count)};
  };
  std::vector<std::int64_t> key(places_.begin(), places_.end());
  key.push_back(node_);
  const auto kernel = kernel_of(*program_, *tree_, "list_cells", std::move(key), body);
  std::pmr::monotonic_buffer_resource memory;
  BuiltInCall call(*kernel, memory, &caller);
  records.pass(call, rows, {room});
  call.run();
  return static_cast<std::int64_t>(call.result(0));
}

void CellLister::put(std::byte* rows, std::int64_t count, bool activates,
                     runtime::Caller& caller) const {
  if (count == 0) return;
  const Records records(columns());
  const auto body = [&](KernelDraft& draft, Emitter& e, Control& control) {
    ir::Builder& b = e.ir();
    const std::vector<int> arrays = records.declare(draft, 1);
    const Access own = cells(draft);
    const std::vector<Access::Component> held =
        places_.empty() ? draft.add_activity(*tree_, node_).components : scalars(draft);
    const ir::Value end = b.quantity(Scalar::i32, array_of(b, arrays[0]).axes[0].extent);
    const ir::Value number = control.begin_for(
        {{Tensor::scalar(Scalar::i32, b.i32(0)), Tensor::scalar(Scalar::i32, end)}},
        {.is_parallel = true})[0][0];
    ir::Values row;
    for (const int array : arrays) row.push_back(b.load(array, {number}));
    const ir::Values positions(row.begin(), row.begin() + own.rank);
    if (places_.empty()) row.push_back(b.i32(1));
    const ir::Value is_wanted =
        activates
            ? b.boolean(true)
            : b.ne(b.load(own.presence, indices_at(b, {own.presence, {}}, positions)), b.i32(0));
    b.when(is_wanted, [&] {
      for (std::size_t k = positions.size(); const Access::Component& each : held) {
        b.store(each.array, indices_at(b, each, positions), row[k++]);
      }
    });
    control.end_loop();
    return ir::Values{};
  };
  std::vector<std::int64_t> key(places_.begin(), places_.end());
  key.insert(key.end(), {node_, activates ? 1 : 0});
  const auto kernel = kernel_of(*program_, *tree_, "put_cells", std::move(key), body);
  std::pmr::monotonic_buffer_resource memory;
  BuiltInCall call(*kernel, memory, &caller);
  records.pass(call, rows, {count});
  call.run();
}

}  // namespace ly::driver
