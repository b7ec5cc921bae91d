#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "codegen/source/dialect.h"
#include "ir/kernel.h"

namespace ly::codegen {

/// Writes scalar deep IR as the statements that C and GLSL share: one constant for each value, and
/// structured control flow. A subclass says how a language reaches the world outside a function.
class Writer {
 public:
  /// `waiting` is the kernel's `accesses_while_waiting`, and must outlast this.
  Writer(const ir::Kernel& kernel, Dialect& dialect, const std::set<const ir::Inst*>& waiting);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  virtual ~Writer() = default;

 protected:
  /// The value of a launch slot.
  virtual std::string argument(Scalar type, int slot) = 0;
  /// Element `index` of the buffer of an access's array. With `fresh`, another thread may be
  /// waited for, so the element must be read anew each time.
  virtual std::string load(const ir::Inst& access, const std::string& index, bool fresh) = 0;
  virtual void store(const ir::Inst& access, const std::string& index,
                     const std::string& value) = 0;
  /// Moves several elements of a `read` or a `write` at once, from its `first`, and says how many.
  virtual std::size_t move_together(const ir::Inst&, std::size_t /*first*/) { return 0; }
  /// Whether no other thread runs meanwhile, so that updates need no atomics.
  virtual bool is_alone() const = 0;
  // Both give the old element.
  virtual std::string compare_exchange(const ir::Inst& access, const std::string& index,
                                       const std::string& expected, const std::string& desired) = 0;
  virtual std::string atomic(const ir::Inst& access, const std::string& index,
                             const std::string& amount) = 0;
  /// Writes a statement that calls a function and assigns its results to the variables `results`.
  virtual void call(std::size_t function, Texts args, const Texts& results) = 0;
  /// Writes what only the subclass knows, and passes the rest on to here.
  virtual void write(ir::Value v);
  /// An index of an element, in the form that the accesses take.
  virtual std::string as_index(Scalar /*type*/, const std::string& index) { return index; }
  /// What precedes the type in the definition of a value.
  virtual std::string_view qualifier(const ir::Inst&) const { return "const "; }

  void line(const std::string& text);
  /// Starts a compound statement, which `close` ends.
  void open(const std::string& head);
  void close();
  /// Takes all that has been written.
  std::string take_text();

  /// Declares the variables that a function's body uses.
  void declare_variables(const ir::Block& body);
  /// Writes a block's instructions, and gives its yields.
  Texts write_block(const ir::Block& block);
  void define(ir::Value v, const std::string& expression);
  std::string name(ir::Value v);
  Texts names(const ir::Values& values, std::size_t first = 0);
  Scalar type_of(ir::Value v) const { return k_.type(v).scalar; }
  bool is_used(ir::Value v) const { return uses_[v] != 0; }
  /// The index into its buffer of an access's element number `further`.
  std::string element_index(const ir::Inst& access, std::int64_t further = 0);
  /// The source line of the instruction that is being written.
  const SourceLocation& where() const { return k_.locations[location_]; }

  const ir::Kernel& k_;

 private:
  void declare_results(const ir::Inst& inst, const Texts& initial = {});
  void assign(const ir::Values& variables, const Texts& values, std::size_t first = 0);
  void write_if(const ir::Inst& branch);
  void write_loop(const ir::Inst& loop);
  void write_access(const ir::Inst& access);
  void write_compare_exchange(ir::Value v);
  void write_variable_access(ir::Value v);
  std::string operation(const ir::Inst& inst);

  Dialect& dialect_;
  ir::ValueMap<std::uint32_t> uses_;
  const std::set<const ir::Inst*>& waiting_;
  std::string text_;
  int depth_ = 0;
  std::uint32_t location_ = 0;
  int commented_line_ = 0;
};

}  // namespace ly::codegen
