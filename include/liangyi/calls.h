#pragma once

// What the templates of the other headers call in the library. Not for programs to use.

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>

#include "liangyi/types.h"

namespace liangyi::detail {

/// A value, a place or an array of the kernel that this thread is making.
struct Node {
  std::uint32_t kernel = 0;
  std::uint32_t number = 0;
};

/// A scalar, a vector or a matrix; or an array, whose strides are in elements.
struct Argument {
  const void* data = nullptr;
  const std::int64_t* shape = nullptr;
  const std::int64_t* strides = nullptr;
};

/// Text, or a value if `node` is one.
struct Piece {
  std::string_view text{};
  Node node{};
};

struct ProgramData;
struct FieldData;
struct TreeNodeData;
struct KernelData;

template <class T>
using List = std::initializer_list<T>;
using Extents = std::vector<std::int64_t>;
using Action = std::function<void()>;
using LoopBody = std::function<void(const Node* indices)>;

// While a kernel is being made. What has no `Where` counts to the last line that was located.

LIANGYI_API void locate(Where where);
LIANGYI_API Node parameter(Type type);
/// Converts, and throws if an integer does not fit.
LIANGYI_API Node constant(Scalar to, Type type, const void* entries);
LIANGYI_API Node read(Node node);
LIANGYI_API Node assemble(Type type, List<Node> parts);
LIANGYI_API Node apply(std::string_view operation, Scalar result, List<Node> operands);
LIANGYI_API std::vector<Node> decompose(std::string_view operation, Node matrix);
LIANGYI_API Node short_circuit(bool is_or, Node first, const std::function<Node()>& second);

LIANGYI_API Node declare(Node initial);
/// Of a vector or a matrix, or of an array; a place, unless `whole` is a mere value.
LIANGYI_API Node subscript(Node whole, List<Node> indices);
LIANGYI_API void store(Node place, Node value);
/// Loses no update by another iteration.
LIANGYI_API void divide(Node place, Node divisor);
/// Atomic where other iterations reach the place. Gives the old value.
LIANGYI_API Node update(std::string_view operation, Node place, Node value);
LIANGYI_API Node exchange(Node place, Node value);
LIANGYI_API Node compare_and_swap(Node place, Node expected, Node value);

LIANGYI_API Node array_parameter(Type element, int rank);
LIANGYI_API Node array_of(const FieldData& field);
LIANGYI_API Node extent(Node array, int axis);

/// The place of a sparse node's state in one cell, which `use` of the node must be able to have.
LIANGYI_API Node state_of(const TreeNodeData& node, std::span<const Node> indices,
                          std::string_view use);
LIANGYI_API Node append(const TreeNodeData& node, std::span<const Node> indices, List<Node> values);

LIANGYI_API void branch(Node condition, const Action& then, const Action& otherwise);
/// `bounds` has the begin and the end of each axis.
LIANGYI_API void loop(bool is_parallel, std::span<const Node> bounds, const LoopBody& body);
LIANGYI_API void loop_over(bool is_parallel, Node array, const LoopBody& body);
LIANGYI_API void loop_while(const std::function<Node()>& condition, const Action& body);
LIANGYI_API void leave(bool whole_loop);
LIANGYI_API void print(List<Piece> pieces);
LIANGYI_API void check(Node condition, List<Piece> pieces);

// On the host.

LIANGYI_API std::shared_ptr<ProgramData> open(const Options& options, Where where);
LIANGYI_API void synchronize(ProgramData& program, Where where);

/// With no `shape`, it is left for `place`.
LIANGYI_API std::shared_ptr<FieldData> new_field(ProgramData& program, Type element, int rank,
                                                 const std::int64_t* shape, Where where);
LIANGYI_API std::shared_ptr<FieldData> new_quantised_field(ProgramData& program, Type element,
                                                           int rank, const Quant& quant,
                                                           Where where);
LIANGYI_API Extents shape_of(const FieldData& field, Where where);
LIANGYI_API void fill(const FieldData& field, const void* element, Where where);
LIANGYI_API void transfer(const FieldData& field, Argument array, bool is_write, Where where);

LIANGYI_API std::shared_ptr<TreeNodeData> root(ProgramData& program, Where where);
/// `detail` is the chunk of a dynamic node, or the bits of a packed one.
LIANGYI_API std::shared_ptr<TreeNodeData> child(const TreeNodeData& parent, std::string_view kind,
                                                const std::vector<int>& axes, const Extents& sizes,
                                                std::int64_t detail, Where where);
LIANGYI_API void place(TreeNodeData& parent, const FieldData& field, const Extents& offset,
                       Where where);
LIANGYI_API void deactivate_all(const TreeNodeData& node, Where where);

/// `body` declares the parameters, and gives the result or a default `Node`.
LIANGYI_API std::shared_ptr<KernelData> make_kernel(ProgramData& program, std::string name,
                                                    const std::function<Node()>& body, Where where);
LIANGYI_API void launch(const KernelData& kernel, List<Argument> arguments, void* result,
                        Where where);

}  // namespace liangyi::detail
