// Hands what a kernel's lambda does to the front end, as the walk over Python's syntax tree does.

#include <atomic>
#include <cstring>
#include <map>
#include <utility>
#include <variant>

#include "api/state.h"
#include "driver/field_tree.h"
#include "driver/kernel.h"
#include "frontend/algebra.h"
#include "frontend/control.h"
#include "frontend/decompositions.h"
#include "frontend/elimination.h"
#include "frontend/lists.h"

namespace liangyi::detail {
namespace {

namespace fe = ly::frontend;
using fe::Place;
using fe::Tensor;
using ly::strf;
using ArrayPointer = std::shared_ptr<const fe::Container>;

fe::Shape shape_of(Type type) { return {type.rank, type.rows, type.cols}; }

/// One kernel while its lambda runs.
class Recording {
 public:
  Recording(ProgramData& owner, std::string name)
      : owner(owner), draft(std::move(name)), e(draft.ir(), owner.language) {}

  using Content = std::variant<Tensor, Place, ArrayPointer>;

  Node add(Content content) {
    nodes_.emplace_back(std::move(content), e.current());
    return {serial_, static_cast<std::uint32_t>(nodes_.size() - 1)};
  }

  const Content& operator[](Node node) const {
    if (node.kernel != serial_) refuse("this value belongs to another kernel");
    const auto& [content, region] = nodes_[node.number];
    if (!e.sees(region)) {
      refuse("this value is gone with the branch or the loop that made it; assign it to a Var");
    }
    return content;
  }

  Tensor value(Node node) {
    const Content& content = (*this)[node];
    const auto* place = std::get_if<Place>(&content);
    return place != nullptr ? fe::load(e, *place) : std::get<Tensor>(content);
  }

  std::vector<Tensor> values(List<Node> nodes) {
    std::vector<Tensor> all;
    for (const Node node : nodes) all.push_back(value(node));
    return all;
  }

  fe::Report report(List<Piece> pieces) {
    fe::Report all;
    for (const Piece& piece : pieces) {
      piece.node.kernel == 0 ? all.text(piece.text) : all.value(value(piece.node));
    }
    return all;
  }

  void locate(Where where) {
    const auto [known, is_new] = locations_.try_emplace({where.file_name(), where.line()}, 0);
    if (is_new) {
      known->second =
          e.add_location({where.file_name(), static_cast<int>(where.line()), draft.ir().name});
    }
    e.ir().location = known->second;
  }

  void run_loop(bool is_parallel, const std::vector<Tensor>& indices, const LoopBody& body) {
    std::vector<Node> nodes;
    for (const Tensor& index : indices) {
      if (index.type != ly::Scalar::i32) refuse("a loop's indices must fit an int");
      nodes.push_back(add(index));
    }
    loops.push_back(is_parallel);
    body(nodes.data());
    loops.pop_back();
    control.end_loop();
  }

  ProgramData& owner;
  ly::driver::KernelDraft draft;
  fe::Emitter e;
  fe::Control control{e};
  std::vector<KernelParameter> parameters;
  std::map<std::shared_ptr<const ly::driver::Field>, ArrayPointer> fields;
  std::vector<bool> loops;  ///< Whether each that is open is parallel.
  bool has_failed = false;  ///< A step was left half done, though the lambda may have gone on.

 private:
  static inline std::atomic<std::uint32_t> count_{0};

  std::uint32_t serial_ = ++count_;
  std::deque<std::pair<Content, fe::RegionId>> nodes_;
  std::map<std::pair<const char*, std::uint32_t>, std::uint32_t> locations_;
};

thread_local Recording* current = nullptr;
/// The last line that was located while no kernel was being made.
thread_local Where stray;

template <class Step>
auto in_kernel(const Step& step) {
  if (current == nullptr) {
    throw Error(
        "values, variables and elements exist only in a kernel; on the host, use a field's "
        "read() and write()",
        stray.file_name(), static_cast<int>(std::exchange(stray, {}).line()));
  }
  try {
    return step(*current);
  } catch (const ly::Error& error) {
    current->has_failed = true;
    throw_public(error, current->e.where().file, current->e.where().line);
  } catch (...) {
    current->has_failed = true;
    throw;
  }
}

#define LY_NAMED(name, spelling) {#name, Kind::name},
std::optional<fe::Unary> unary_named(std::string_view name) {
  using Kind = fe::Unary;
  static const std::map<std::string_view, Kind> all = {LY_UNARY_OPERATORS(LY_NAMED)};
  return all.contains(name) ? std::optional(all.at(name)) : std::nullopt;
}

std::optional<fe::Binary> binary_named(std::string_view name) {
  using Kind = fe::Binary;
  static const std::map<std::string_view, Kind> all = {LY_BINARY_OPERATORS(LY_NAMED)};
  return all.contains(name) ? std::optional(all.at(name)) : std::nullopt;
}
#undef LY_NAMED

Tensor evaluate(fe::Emitter& e, std::string_view name, ly::Scalar type,
                const std::vector<Tensor>& x) {
  static const std::map<std::string_view, Tensor (*)(fe::Emitter&, const Tensor&)> of_one = {
      {"transpose", fe::transpose},
      {"trace", fe::trace},
      {"determinant", fe::determinant},
      {"inverse", fe::inverse},
      {"sum", fe::sum},
      {"any", fe::any},
      {"all", fe::all},
      {"norm_sqr", fe::norm_sqr}};
  static const std::map<std::string_view, decltype(&fe::dot)> of_two = {
      {"dot", fe::dot},
      {"cross", fe::cross},
      {"matmul", fe::matmul},
      {"outer_product", fe::outer_product}};
  if (name == "cast") return x[0];
  if (name == "raw_div" && ly::is_float(type)) name = "truediv";
  if (const auto op = binary_named(name)) return fe::binary(e, *op, x[0], x[1]);
  if (const auto op = unary_named(name)) return fe::unary(e, *op, x[0]);
  if (of_one.contains(name)) return of_one.at(name)(e, x[0]);
  if (of_two.contains(name)) return of_two.at(name)(e, x[0], x[1]);
  if (name == "select") return fe::select(e, x[0], x[1], x[2]);
  if (name == "bit_cast") return fe::bit_cast(e, x[0], type);
  if (name == "norm") return fe::norm(e, x[0], std::nullopt);
  if (name == "normalized") return fe::normalized(e, x[0], std::nullopt);
  if (name == "solve") return fe::solve(e, x[0], x[1], type);
  if (name == "cholesky") return fe::cholesky(e, x[0], type);
  if (name == "random") return Tensor::scalar(type, e.ir().random(type));
  refuse(strf("the library has no '{}'; its headers may be of another version", name));
}

ly::ir::Value converted(ly::ir::Builder& ir, ly::Scalar to, ly::Scalar from, ly::Bits bits) {
  if (ly::is_integer(from) && ly::is_integer(to)) {
    const std::int64_t given = ly::integer_value(from, bits);
    const bool keeps_sign = given >= 0 || ly::is_signed_integer(from) == ly::is_signed_integer(to);
    if (!keeps_sign || ly::integer_value(to, ly::bits_of_integer(to, given)) != given) {
      const std::string text = ly::is_signed_integer(from) ? strf("{}", given) : strf("{}", bits);
      refuse(strf("the number {} does not fit {}; cast the other operand", text, ly::name_of(to)));
    }
  }
  return ir.cast(to, ir.constant(from, bits));
}

/// The states of a sparse node's cells.
ArrayPointer states_of(Recording& r, const TreeNodeData& node, std::string_view use) {
  using enum ly::layout::NodeKind;
  if (node.owner.get() != &r.owner) refuse("this node belongs to another program");
  const ly::layout::Node& own = node.tree->nodes()[node.node];
  const bool wants_list = use == "append" || use == "length";
  const bool fits = own.kind == dynamic
                        ? wants_list || use == "deactivate"
                        : !wants_list && (own.kind == pointer || own.kind == bitmasked);
  if (!fits) {
    refuse(strf("{} needs a {} node, but this is {}", use,
                wants_list ? "dynamic" : "pointer or bitmasked", ly::layout::to_string(own)));
  }
  const char* name = own.kind == dynamic ? "the parent of the dynamic node" : "the node";
  return std::make_shared<const fe::Container>(
      fe::Container{r.draft.add_activity(*node.tree, node.node), name, true});
}

std::vector<fe::Subscript> subscripts_of(Recording& r, std::span<const Node> indices) {
  std::vector<fe::Subscript> subscripts;
  for (const Node index : indices) subscripts.emplace_back(r.value(index));
  return subscripts;
}

}  // namespace

bool is_making_a_kernel() { return current != nullptr; }

void locate(Where where) { current != nullptr ? current->locate(where) : void(stray = where); }

Node parameter(Type type) {
  return in_kernel([&](Recording& r) {
    const ly::Scalar scalar = scalar_of(type.scalar);
    const int slot = r.draft.add_scalars(type.rows * type.cols);
    r.parameters.push_back({.type = type, .slot = slot});
    return r.add(fe::tabulate(scalar, shape_of(type),
                              [&](int k) { return r.e.ir().arg(scalar, slot + k); }));
  });
}

Node constant(Scalar to, Type type, const void* entries) {
  return in_kernel([&](Recording& r) {
    const ly::Scalar from = scalar_of(type.scalar);
    const auto size = static_cast<std::size_t>(ly::byte_size(from));
    return r.add(fe::tabulate(scalar_of(to), shape_of(type), [&](int k) {
      ly::Bits bits = 0;
      std::memcpy(&bits, static_cast<const std::byte*>(entries) + k * size, size);
      return converted(r.e.ir(), scalar_of(to), from, bits);
    }));
  });
}

Node read(Node node) {
  return in_kernel([&](Recording& r) {
    return std::holds_alternative<Tensor>(r[node]) ? node : r.add(r.value(node));
  });
}

Node assemble(Type type, List<Node> parts) {
  return in_kernel([&](Recording& r) {
    return r.add(fe::assemble(r.e, scalar_of(type.scalar), shape_of(type), r.values(parts)));
  });
}

Node apply(std::string_view operation, Scalar result, List<Node> operands) {
  return in_kernel([&](Recording& r) {
    const ly::Scalar type = scalar_of(result);
    return r.add(fe::cast(r.e, evaluate(r.e, operation, type, r.values(operands)), type));
  });
}

std::vector<Node> decompose(std::string_view operation, Node matrix) {
  return in_kernel([&](Recording& r) {
    const Tensor a = r.value(matrix);
    std::vector<Node> parts;
    for (Tensor& part : (operation == "svd" ? fe::svd : fe::polar_decompose)(r.e, a, a.type)) {
      parts.push_back(r.add(std::move(part)));
    }
    return parts;
  });
}

Node short_circuit(bool is_or, Node first, const std::function<Node()>& second) {
  return in_kernel([&](Recording& r) {
    const Tensor a = r.value(first);
    r.control.begin_operand();
    const std::vector<bool> loops = std::exchange(r.loops, {});  // No exit may leave an operand.
    const Tensor b = r.value(second());
    r.loops = loops;
    const fe::Binary op = is_or ? fe::Binary::logical_or : fe::Binary::logical_and;
    return r.add(fe::cast(r.e, r.control.end_logical(op, a, b), ly::Scalar::u1));
  });
}

Node declare(Node initial) {
  return in_kernel([&](Recording& r) { return r.add(fe::declare(r.e, r.value(initial))); });
}

Node subscript(Node whole, List<Node> indices) {
  return in_kernel([&](Recording& r) {
    std::vector<fe::Subscript> subscripts;
    for (Tensor& index : r.values(indices)) {
      const auto known = index.is_scalar() ? r.e.kernel().integer(index[0]) : std::nullopt;
      const bool is_array = std::holds_alternative<ArrayPointer>(r[whole]);
      subscripts.push_back(known && !is_array ? fe::Subscript(*known) : std::move(index));
    }
    if (const auto* array = std::get_if<ArrayPointer>(&r[whole])) {
      return r.add(fe::element(r.e, *array, subscripts));
    }
    if (const auto* place = std::get_if<Place>(&r[whole])) {
      return r.add(fe::narrow(r.e, *place, fe::subscript(r.e, place->shape(), subscripts)));
    }
    const Tensor value = r.value(whole);
    return r.add(fe::take(r.e, value, fe::subscript(r.e, value.shape, subscripts)));
  });
}

void store(Node place, Node value) {
  in_kernel([&](Recording& r) { fe::store(r.e, std::get<Place>(r[place]), r.value(value)); });
}

void divide(Node place, Node divisor) {
  in_kernel([&](Recording& r) {
    fe::update(r.e, fe::Binary::raw_div, std::get<Place>(r[place]), r.value(divisor));
  });
}

Node update(std::string_view operation, Node place, Node value) {
  return in_kernel([&](Recording& r) {
    const fe::Binary op = binary_named(operation).value();
    return r.add(fe::atomic(r.e, op, std::get<Place>(r[place]), r.value(value)));
  });
}

Node exchange(Node place, Node value) {
  return in_kernel([&](Recording& r) {
    return r.add(fe::exchange(r.e, std::get<Place>(r[place]), r.value(value)));
  });
}

Node compare_and_swap(Node place, Node expected, Node value) {
  return in_kernel([&](Recording& r) {
    const Tensor wanted = r.value(expected);
    return r.add(fe::exchange(r.e, std::get<Place>(r[place]), r.value(value), wanted));
  });
}

Node array_parameter(Type element, int rank) {
  return in_kernel([&](Recording& r) {
    r.parameters.push_back({.type = element, .rank = rank});
    const std::string name = strf("argument{}", r.parameters.size());
    const ly::driver::ArrayType type{{{"", scalar_of(element.scalar), element_shape(element)}},
                                     rank};
    return r.add(std::make_shared<const fe::Container>(
        fe::Container{r.draft.add_array(name, type)[0], name}));
  });
}

Node array_of(const FieldData& field) {
  return in_kernel([&](Recording& r) {
    if (field.owner.get() != &r.owner) {
      refuse(field.field->description() + " belongs to another program");
    }
    if (!r.fields.contains(field.field)) {
      const std::string description = field.field->description();
      const std::string name = "field_" + description.substr(description.rfind(':') + 1);
      r.fields.emplace(field.field, std::make_shared<const fe::Container>(fe::Container{
                                        r.draft.add_field(field.field, name), name, true}));
    }
    return r.add(r.fields.at(field.field));
  });
}

Node extent(Node array, int axis) {
  return in_kernel([&](Recording& r) {
    const fe::Container& container = *std::get<ArrayPointer>(r[array]);
    if (axis < 0 || axis >= container.access.rank) refuse(strf("the array has no axis {}", axis));
    return r.add(container.extent(r.e, axis));
  });
}

Node state_of(const TreeNodeData& node, std::span<const Node> indices, std::string_view use) {
  return in_kernel([&](Recording& r) {
    return r.add(fe::element(r.e, states_of(r, node, use), subscripts_of(r, indices)));
  });
}

Node append(const TreeNodeData& node, std::span<const Node> indices, List<Node> values) {
  return in_kernel([&](Recording& r) {
    const ArrayPointer lengths = states_of(r, node, "append");
    std::vector<Tensor> scalars;
    for (const Tensor& value : r.values(values)) {
      for (int k = 0; k < value.shape.size(); ++k) scalars.push_back(value.entry(k));
    }
    const auto members = r.draft.add_members(*node.tree, node.node, scalars.size());
    for (std::size_t k = 0; k < std::min(members.size(), scalars.size()); ++k) {
      if (members[k].array < 0) continue;
      const ly::Scalar to = r.e.kernel().arrays[static_cast<std::size_t>(members[k].array)].element;
      const ly::Scalar from = scalars[k].type;
      const ly::ir::Inst& source = r.e.kernel()[scalars[k][0]];
      if (source.op == ly::ir::Op::constant && (ly::is_float(to) || !ly::is_float(from))) {
        scalars[k] =
            Tensor::scalar(to, converted(r.e.ir(), to, from, static_cast<ly::Bits>(source.imm)));
      } else if (fe::promote(to, from) != to) {
        refuse(strf("appending {} to {} needs a cast", ly::name_of(from), ly::name_of(to)));
      }
    }
    return r.add(fe::append(r.e, lengths, subscripts_of(r, indices), members, scalars));
  });
}

void branch(Node condition, const Action& then, const Action& otherwise) {
  in_kernel([&](Recording& r) {
    r.control.begin_if(r.value(condition));
    then();
    if (otherwise) {
      r.control.begin_else();
      otherwise();
    }
    r.control.end_if();
  });
}

void loop(bool is_parallel, std::span<const Node> bounds, const LoopBody& body) {
  in_kernel([&](Recording& r) {
    std::vector<fe::Range> ranges;
    for (std::size_t k = 0; k < bounds.size(); k += 2) {
      ranges.push_back({r.value(bounds[k]), r.value(bounds[k + 1])});
    }
    const bool runs_parallel = is_parallel && r.e.at_top_level();
    r.run_loop(runs_parallel, r.control.begin_for(ranges, {runs_parallel, is_parallel ? 0 : 1}),
               body);
  });
}

void loop_over(bool is_parallel, Node array, const LoopBody& body) {
  in_kernel([&](Recording& r) {
    const ArrayPointer container = std::get<ArrayPointer>(r[array]);
    const bool runs_parallel = is_parallel && r.e.at_top_level();
    r.run_loop(runs_parallel, r.control.begin_for(*container, {runs_parallel, is_parallel ? 0 : 1}),
               body);
  });
}

void loop_while(const std::function<Node()>& condition, const Action& body) {
  in_kernel([&](Recording& r) {
    r.control.begin_while();
    r.run_loop(false, {}, [&](const Node*) {
      r.control.leave_unless(r.value(condition()));
      body();
    });
  });
}

void leave(bool whole_loop) {
  in_kernel([&](Recording& r) {
    if (r.loops.empty()) refuse("there is no serial_for, parallel_for or while_ to leave here");
    if (!whole_loop) return r.control.continue_loop();
    if (r.loops.back()) refuse("break_ cannot leave a parallel_for; make it a serial_for");
    r.control.break_loop();
  });
}

void print(List<Piece> pieces) {
  in_kernel([&](Recording& r) { r.report(pieces).text("\n").print(r.e); });
}

void check(Node condition, List<Piece> pieces) {
  in_kernel([&](Recording& r) {
    const fe::Report message = pieces.size() == 0 ? fe::Report("a check failed") : r.report(pieces);
    message.fail_when(r.e, r.e.ir().bit_not(r.value(condition)[0]));
  });
}

std::shared_ptr<KernelData> make_kernel(ProgramData& program, std::string name,
                                        const std::function<Node()>& body, Where where) {
  return on_host(where, [&] {
    program.program->materialize();
    Recording r(program, std::move(name));
    r.locate(where);
    const auto stop = [](Recording*) { current = nullptr; };
    const std::unique_ptr<Recording, decltype(stop)> scope(current = &r, stop);

    const Node result = body();
    if (r.has_failed) refuse("the kernel went on after an error, and so is incomplete");
    if (result.kernel != 0) {
      const Tensor value = r.value(result);
      std::vector<Tensor> scalars;
      for (int k = 0; k < value.shape.size(); ++k) scalars.push_back(value.entry(k));
      r.draft.ir().results.assign(scalars.size(), value.type);
      r.draft.ir().scratch_bytes = std::ssize(scalars) * std::int64_t{sizeof(ly::Bits)};
      r.control.return_(scalars);
    }
    r.control.end_body();
    auto kernel =
        std::make_shared<ly::driver::Kernel>(program.program->engine(), std::move(r.draft));
    return std::make_shared<KernelData>(
        KernelData{program.shared_from_this(), std::move(kernel), std::move(r.parameters)});
  });
}

}  // namespace liangyi::detail
