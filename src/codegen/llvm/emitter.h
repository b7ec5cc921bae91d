#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <array>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/signals.h"
#include "ir/kernel.h"
#include "support/machine.h"

namespace ly::codegen {

class InstructionMarks;

/// Translates deep IR to LLVM's, one instruction at a time. All decisions were made before.
/// It writes code for a CPU, and what is virtual is what differs on a GPU.
class Emitter {
 public:
  Emitter(const ir::Kernel& kernel, llvm::Module& module, const MachineModel& machine);
  virtual ~Emitter() = default;

  /// Defines the run function, and any measure function, of each task in the kernel's body.
  void emit_kernel() { emit_tasks(0, k_.body.body.size()); }
  /// The same for some of them, with the functions that they call.
  void emit_tasks(std::size_t first, std::size_t end);

  InstructionMarks* marks = nullptr;  ///< Unless it is null, it is told of each instruction.

 protected:
  using Value = llvm::Value*;
  using Values = std::vector<llvm::Value*>;

  // functions.cpp
  virtual llvm::Function* declare(const std::string& name, llvm::Type* result,
                                  std::vector<llvm::Type*> params);
  void begin_function(llvm::Function* function, const ir::Block& body);
  void end_function();
  void open_function(llvm::Function* function);
  void close_function();
  virtual void emit_task(const ir::Inst& task, std::size_t number);
  /// Declares it on first use.
  llvm::Function* function_numbered(std::size_t index);
  /// The form in which a value crosses a call, since each function has its own width of masks.
  llvm::Type* passed_type(ir::Type type);
  Value to_passed(ir::Value v);
  Value from_passed(Value passed, ir::Type type);
  void emit_function(std::size_t index);
  /// The slots and the host, for a callee.
  virtual Values call_context();
  void emit_call(const ir::Inst& call);
  void emit_report(const ir::Inst& report);
  llvm::Type* type_of(ir::Type type);
  llvm::Type* storage_type(ir::Type type);
  Value to_storage(Value v, ir::Type type);
  Value from_storage(Value v, ir::Type type);
  Value value(ir::Value v);
  Values values(ir::ValueSpan list);
  void bind(const ir::Values& list, const Values& made);
  Value floating(const ir::Inst& inst);
  Value slot(int number, llvm::Type* type);
  llvm::Align register_alignment() const {
    return llvm::Align(machine_.has_mask_registers ? 64 : 32);
  }
  llvm::AllocaInst* allocate(llvm::Type* type);

  // pieces.cpp
  struct Piece {
    ir::Block block;  // Yields what is used outside it.
    llvm::Function* function;
  };
  std::int64_t weigh(const ir::Block& block);
  /// Emits a giant block's instructions, and returns false for any other block.
  bool emit_in_pieces(const ir::Block& block);
  void call_piece(const ir::Block& block, std::set<ir::Value>& stored);
  void emit_pieces();
  llvm::Type* cell_type(ir::Value v);
  Value frame_cell(ir::Value v);
  Value from_frame(ir::Value v);
  void to_frame(ir::Value v);

  // control.cpp
  Values emit_block(const ir::Block& block);
  virtual void emit_instruction(ir::Value v);
  /// Returns the instruction that was marked before.
  ir::Value mark(ir::Value v);
  void cut_long_block();
  llvm::BasicBlock* new_block();
  Values branch(Value condition, const std::function<Values()>& then,
                const std::function<Values()>& otherwise, bool unlikely = false);
  /// Runs `body` at least once. It gives whether to go on, and then the next state.
  Values repeat(const Values& initial, const std::function<Values(const Values&)>& body);
  void emit_for(const ir::Inst& loop);
  void for_active_lanes(Value mask, const std::function<void(Value lane)>& body);
  void emit_each_lane(const ir::Inst& loop);
  /// Stack room for a vector, until `release_spills`.
  Value spill_room(llvm::Type* type);
  Value spill(Value vector);
  void release_spills();

  // arithmetic.cpp
  Value emit_operation(const ir::Inst& inst);
  Value emit_integer(ir::Op op, Scalar type, const Values& args);
  virtual Value emit_real(ir::Op op, const Values& args);
  Value emit_across_lanes(const ir::Inst& inst, const Values& args);
  Value divide(ir::Op op, Scalar type, Value x, Value y);
  /// `uniform_y` is the divisor of every lane, or null. With it, 0 and -1 give anything.
  Value divide_as_reals(Value x, Value y, Value uniform_y, bool is_signed, bool rounds_down);
  Value convert(Value x, ir::Type from, ir::Type to);
  Value combine(Combine how, Scalar type, Value x, Value y);
  /// Converts between our form of a mask and LLVM's vector of i1.
  Value as_bits(Value mask);
  Value as_mask(Value bits);
  Value all_set(Value mask);

  // memory.cpp
  virtual Value array_address(const ir::Inst& access);
  Value element_address(const ir::Inst& access, Value offset, std::int64_t further = 0);
  Value load(llvm::Type* type, Value address);
  void store(Value v, Value address);
  virtual Value emit_compare_exchange(const ir::Inst& exchange);
  void emit_scalar_access(const ir::Inst& access);
  std::size_t update_as_vectors(const ir::Inst& update);
  virtual Value emit_atomic(const ir::Inst& modify, Value address, Value amount);
  Value emit_variable_access(const ir::Inst& access);

  // vector_memory.cpp
  void emit_vector_read(const ir::Inst& access);
  void emit_vector_write(const ir::Inst& access);
  Value lane_offsets(const ir::Inst& access);
  Value safe_offsets(const ir::Inst& access);
  Values split_offsets(Value offsets);
  Values lane_addresses(const ir::Inst& access, Value offsets);
  Values read_interleaved(const ir::Inst& access, std::int64_t stride);
  /// Empty unless the array is so small that registers hold it.
  Values read_from_table(const ir::Inst& gather);
  Values read_records(const ir::Inst& access, const Values& addresses);
  Values read_columns(const ir::Array& array, const Values& addresses, std::size_t count);
  void write_columns(const Values& addresses, const Values& columns);
  /// A loop over the first `count` columns, four at a time. `body` gets the addresses of those, and
  /// where their vectors are within `room`.
  void for_column_groups(const Values& addresses, Value room, llvm::Type* column, std::size_t count,
                         const std::function<void(const Values&, const Values&)>& body);
  void write_all_lanes(const ir::Inst& access, const Values& columns);
  void write_active_lanes(const ir::Inst& access, const Values& columns);
  Value mix_fours(Value x, Value y, std::array<int, 4> pattern);
  Values transpose_fours(const Values& rows);

  // queues.cpp
  void emit_enqueue(const ir::Inst& inst);
  Value emit_queue_read(const ir::Inst& inst);
  Value packing_order(Value bits, unsigned words);
  /// Word `k` of the result is word `order[k]` of `words`. Both have 32-bit integers. With AVX2,
  /// eight words take only the low bits of `order`.
  Value permute(Value words, Value order);

  const ir::Kernel& k_;
  llvm::Module& module_;
  MachineModel machine_;
  llvm::IRBuilder<> b_;
  std::vector<llvm::Function*> functions_;
  std::vector<std::size_t> undefined_functions_;
  ir::ValueMap<Value> made_;
  ir::ValueMap<std::uint32_t> uses_;
  ir::ValueMap<std::int64_t> weights_;
  analysis::Signals signals_;  // None where the processor keeps their order by itself.

  // Of the function being emitted and its pieces, which follow it.
  std::vector<Piece> pieces_;
  Value frame_ = nullptr;
  std::uint64_t frame_bytes_ = 0;
  std::map<ir::Value, std::uint64_t> cells_;  // Offsets in the frame.

  // Of the function being emitted.
  llvm::IRBuilder<> entry_;
  ir::Value marked_;
  /// Without mask registers, a mask's lanes are integers of this many bits, all ones or all zeros.
  /// LLVM would otherwise pack and unpack its vectors of i1 between blocks.
  unsigned mask_bits_ = 32;
  llvm::BasicBlock* counted_block_ = nullptr;
  int block_length_ = 0;
  std::map<ir::Value, Value> floating_;
  std::map<std::pair<int, llvm::Type*>, Value> slots_;
  std::vector<llvm::AllocaInst*> registers_;  // Variables of one element.
  std::multimap<llvm::Type*, Value> free_spills_;
  std::vector<llvm::AllocaInst*> used_spills_;
  std::map<ir::Value, Value> spilled_;  // The vectors that the open `each_lane` reads.
};

}  // namespace ly::codegen
