// Programs, fields, trees and launches.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <memory_resource>

#include "api/state.h"
#include "codegen/source/system_compiler.h"
#include "driver/built_in_kernels.h"
#include "driver/engine.h"
#include "driver/field_tree.h"
#include "driver/invocation.h"
#include "driver/transfer.h"
#include "runtime/accelerator.h"

namespace liangyi {

Error::Error(const std::string& message, std::string file, int line)
    : std::runtime_error(line == 0 ? message : ly::strf("{}:{}: {}", file, line, message)),
      file_(std::move(file)),
      line_(line) {}

Error::~Error() = default;

Half::Half(double value)
    : bits_(static_cast<std::uint16_t>(ly::bits_of_real(ly::Scalar::f16, value))) {}

Half::operator float() const { return static_cast<float>(ly::real_value(ly::Scalar::f16, bits_)); }

namespace detail {

using ly::strf;

namespace {

static_assert(static_cast<int>(Arch::cc) == static_cast<int>(ly::Backend::cc) &&
              static_cast<int>(Arch::vulkan) == static_cast<int>(ly::Backend::vulkan));
static_assert(static_cast<int>(Quant::Kind::real) == static_cast<int>(ly::BitField::Kind::real));

void write_out(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

class Launcher final : public ly::driver::Invocation {
 public:
  using Invocation::Invocation;
  void print(std::string_view text) override { write_out(text); }
};

class Copier final : public ly::runtime::Caller {
 public:
  void print(std::string_view text) override { write_out(text); }
  const ly::runtime::CompiledKernel& variant_with(ly::Fallbacks) override {
    LY_BUG("a copy has no scatter");
  }
};

std::byte* bytes_at(const void* data) { return static_cast<std::byte*>(const_cast<void*>(data)); }

/// `strides` has one entry for each of the field's axes, in elements.
ly::runtime::View view_for(const FieldData& data, const void* memory, const std::int64_t* strides) {
  const Extents element = element_shape(data.element);
  Extents shape = data.field->shape();
  shape.insert(shape.end(), element.begin(), element.end());
  ly::runtime::View view =
      ly::runtime::packed_view(bytes_at(memory), scalar_of(data.element.scalar), shape);
  std::transform(strides, strides + data.rank, view.strides.begin(),
                 [&](std::int64_t stride) { return stride * bytes_of(data.element); });
  return view;
}

void pass_array(Launcher& call, std::size_t number, const KernelParameter& parameter,
                const Argument& argument, std::pmr::memory_resource& memory) {
  const std::span shape(argument.shape, static_cast<std::size_t>(parameter.rank));
  std::pmr::vector<std::int64_t> strides(argument.strides, argument.strides + shape.size(),
                                         &memory);
  for (std::int64_t& stride : strides) stride *= bytes_of(parameter.type);
  for (const std::int64_t extent : shape) {
    if (extent < 0 || extent > std::numeric_limits<std::int32_t>::max()) {
      refuse(strf("an array has the extent {}, which is outside 0 to 2^31 - 1", extent));
    }
  }
  if (argument.data == nullptr && std::ranges::count(shape, 0) == 0) {
    refuse("an array has elements, but its data is null");
  }
  call.set_array(number, {.data = bytes_at(argument.data), .shape = shape, .strides = strides});
}

std::shared_ptr<FieldData> unplaced_field(ProgramData& program, Type element, int rank,
                                          Where where) {
  const std::vector components(static_cast<std::size_t>(element.rows * element.cols),
                               scalar_of(element.scalar));
  auto field =
      program.program->new_field("", components, element_shape(element),
                                 strf("the field made at {}:{}", where.file_name(), where.line()));
  return std::make_shared<FieldData>(
      FieldData{program.shared_from_this(), std::move(field), element, rank});
}

}  // namespace

std::shared_ptr<ProgramData> open(const Options& options, Where where) {
  return on_host(where, [&] {
    ly::driver::Options own;
    own.backend = static_cast<ly::Backend>(options.arch);
    own.max_threads = options.threads;
    own.fast_math = options.fast_math;
    own.fails_at_once = options.debug;
    own.random_seed = options.random_seed;
    own.show_stages = options.print_stages;
    if (!options.print_stages.empty()) {  // A cached kernel passes through no stage.
      own.hooks.show = [](const std::string& kernel, std::string_view stage, const auto& text) {
        write_out(strf("=== {}: {} ===\n{}\n", kernel, stage, text));
      };
    } else if (!options.cache_folder.empty()) {
      own.cache = ly::driver::CodeCache(ly::runtime::DiskCache(options.cache_folder, {}));
    }
    if (options.arch == Arch::cc) {
      const std::string problem = ly::codegen::c_compiler_problem();
      if (!problem.empty()) refuse(problem);
    }
    auto data = std::make_shared<ProgramData>();
    data->program = std::make_shared<ly::driver::Program>(std::move(own));
    data->language.fast_math = options.fast_math;
    data->language.debug = data->language.check_bounds = options.debug;
    return data;
  });
}

void synchronize(ProgramData& program, Where where) {
  on_host(where, [&] {
    if (auto* accelerator = program.program->engine()->accelerator()) accelerator->synchronize();
  });
}

std::shared_ptr<FieldData> new_field(ProgramData& program, Type element, int rank,
                                     const std::int64_t* shape, Where where) {
  return on_host(where, [&] {
    auto data = unplaced_field(program, element, rank, where);
    if (shape != nullptr || rank == 0) {
      program.program->place_dense({{data->field.get()}}, Extents(shape, shape + rank), {}, {});
    }
    return data;
  });
}

std::shared_ptr<FieldData> new_quantised_field(ProgramData& program, Type element, int rank,
                                               const Quant& quant, Where where) {
  return on_host(where, [&] {
    auto data = unplaced_field(program, element, rank, where);
    ly::BitField bits{.kind = static_cast<ly::BitField::Kind>(quant.kind),
                      .is_signed = quant.is_signed,
                      .bits = quant.bits,
                      .exponent_bits = quant.exponent_bits};
    if (quant.kind == Quant::Kind::fixed) {
      bits.scale = std::ldexp(quant.max_value, (quant.is_signed ? 1 : 0) - quant.bits);
    }
    for (std::size_t k = 0; k < data->field->components().size(); ++k) {
      data->field->quantise(k, bits);
    }
    data->shares_exponent = quant.shares_exponent;
    return data;
  });
}

Extents shape_of(const FieldData& field, Where where) {
  if (field.field->is_placed()) return field.field->shape();
  throw Error(field.field->description() + " has no shape, since it is not placed yet",
              where.file_name(), static_cast<int>(where.line()));
}

void fill(const FieldData& field, const void* element, Where where) {
  on_host(where, [&] {
    field.field->require_memory();
    const Extents still(static_cast<std::size_t>(field.rank));
    Copier copier;
    ly::driver::write_field(*field.field, view_for(field, element, still.data()), copier);
  });
}

void transfer(const FieldData& field, Argument array, bool is_write, Where where) {
  on_host(where, [&] {
    const ly::driver::Field& own = *field.field;
    own.require_memory();
    if (const Extents shape(array.shape, array.shape + field.rank); shape != own.shape()) {
      refuse(strf("the array has the shape {}, but {} has {}", ly::layout::to_string(shape),
                  own.description(), ly::layout::to_string(own.shape())));
    }
    if (array.data == nullptr) refuse("the array's data is null");
    const ly::runtime::View view = view_for(field, array.data, array.strides);
    Copier copier;
    if (!is_write) return ly::driver::read_field(own, view, copier);
    if (own.is_plain()) return ly::driver::write_field(own, view, copier);
    ly::driver::transfer_cells(own, ly::driver::Transfer::to_all_cells, view, copier);
  });
}

std::shared_ptr<TreeNodeData> root(ProgramData& program, Where where) {
  return on_host(where, [&] {
    return std::make_shared<TreeNodeData>(
        TreeNodeData{program.shared_from_this(), program.program->root()});
  });
}

std::shared_ptr<TreeNodeData> child(const TreeNodeData& parent, std::string_view kind,
                                    const std::vector<int>& axes, const Extents& sizes,
                                    std::int64_t detail, Where where) {
  return on_host(where, [&] {
    using enum ly::layout::NodeKind;
    static const std::map<std::string_view, ly::layout::NodeKind> kinds = {{"dense", dense},
                                                                           {"pointer", pointer},
                                                                           {"bitmasked", bitmasked},
                                                                           {"dynamic", dynamic},
                                                                           {"packed", packed}};
    const ly::layout::NodeId node =
        parent.tree->branch(kinds.at(kind), parent.node, axes, sizes, detail);
    return std::make_shared<TreeNodeData>(TreeNodeData{parent.owner, parent.tree, node});
  });
}

void place(TreeNodeData& parent, const FieldData& field, const Extents& offset, Where where) {
  on_host(where, [&] {
    const std::string name = field.field->description();
    if (field.owner != parent.owner) refuse(name + " belongs to another program");
    const auto axes = std::ssize(parent.tree->nodes().shape(parent.node));
    if (axes != field.rank) refuse(strf("{} has {} axes, but the node {}", name, field.rank, axes));
    const ly::layout::Node& node = parent.tree->nodes()[parent.node];
    const bool is_packed = node.kind == ly::layout::NodeKind::packed;
    if (is_packed != static_cast<bool>(field.field->components()[0].bits)) {
      refuse("a quantised field, and no other, goes in a quant_array or a bitpacked node");
    }
    int used = parent.used_bits;
    if (is_packed && node.splits.empty()) {
      used = ly::driver::Field::pack({field.field.get()}, ly::bit_width(node.element), used,
                                     field.shares_exponent);
    }
    parent.tree->place(parent.node, *field.field, offset);
    parent.used_bits = used;
  });
}

void deactivate_all(const TreeNodeData& node, Where where) {
  on_host(where, [&] {
    Copier copier;
    ly::driver::deactivate_all(*node.owner->program, *node.tree, node.node, copier);
  });
}

void launch(const KernelData& kernel, List<Argument> arguments, void* result, Where where) {
  on_host(where, [&] {
    std::array<std::byte, 8192> stack;
    std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
    Launcher call(*kernel.kernel, memory);
    std::size_t arrays = 0;
    for (const Argument* argument = arguments.begin(); const auto& parameter : kernel.parameters) {
      if (parameter.rank >= 0) {
        pass_array(call, arrays++, parameter, *argument++, memory);
        continue;
      }
      const auto size = static_cast<std::size_t>(ly::byte_size(scalar_of(parameter.type.scalar)));
      const std::byte* entry = bytes_at(argument++->data);
      for (int k = 0; k < parameter.type.rows * parameter.type.cols; ++k, entry += size) {
        ly::Bits bits = 0;
        std::memcpy(&bits, entry, size);
        call.set_scalar(parameter.slot + k, bits);
      }
    }
    call.run();
    const std::vector<ly::Scalar>& results = kernel.kernel->info().results;
    for (std::size_t k = 0; k < results.size(); ++k) {
      const ly::Bits bits = call.result(k);
      const auto size = static_cast<std::size_t>(ly::byte_size(results[k]));
      std::memcpy(bytes_at(result) + k * size, &bits, size);
    }
  });
}

}  // namespace detail
}  // namespace liangyi
