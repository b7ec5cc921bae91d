#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "frontend/place.h"
#include "frontend/report.h"

namespace ly::frontend {

/// One axis of a loop. Its index is an i32 unless a bound needs 64 bits.
struct Range {
  Tensor begin, end;
  std::optional<Tensor> step{};
};

class EmptyBlocks;

struct LoopOptions {
  bool is_parallel = false;
  int max_threads = 0;  ///< For a serial loop, 1 says that its sums must keep their order.
  std::vector<int>
      order{};  ///< The axes, slowest first. Empty for the order that they are given in.
  bool is_unordered = false;  ///< The program says that any order of the iterations will do.
};

/// Makes control flow, for a caller that translates the bodies between `begin` and `end` calls.
class Control {
 public:
  explicit Control(Emitter& emitter) : e_(emitter) {}

  void begin_if(const Tensor& condition);
  void begin_else();
  void end_if();

  /// Returns the index of each axis.
  std::vector<Tensor> begin_for(const std::vector<Range>& ranges, const LoopOptions& options,
                                EmptyBlocks* empty_blocks = nullptr);
  /// Visits each element. A parallel loop follows memory, and a serial one the order of the axes.
  std::vector<Tensor> begin_for(const Container& container, LoopOptions options);
  /// The loop's condition is translated inside it, and given to `leave_unless`.
  void begin_while();
  void leave_unless(const Tensor& condition);
  void end_loop();
  void break_loop();
  void continue_loop();
  /// Statements that `leave_scope` skips the rest of: an unrolled loop, or one of its iterations.
  /// Returns the number to leave it by.
  std::size_t begin_scope();
  void leave_scope(std::size_t number);
  void end_scope();
  /// The number of the thread. Lanes would share one, so the loop that asks gets a single thread.
  Tensor thread_index();

  /// What lies between these two is the message's values, computed only on failure.
  void begin_assertion(const Tensor& condition);
  void end_assertion(const Report& message);

  /// An operand that is evaluated only if it is needed lies between `begin_operand` and the call
  /// that takes it. `a and b` and `a or b` have one, and a conditional expression has two.
  void begin_operand();
  Tensor end_logical(Binary op, const Tensor& a, const Tensor& b);
  void begin_other_operand();
  /// Each operand has several values, which are the members of a struct, or one.
  std::vector<Tensor> end_conditional(const Tensor& condition, const std::vector<Tensor>& a,
                                      const std::vector<Tensor>& b);
  /// Drops the operands of a conditional expression that turned out to have no run-time part.
  void abandon_conditional();

  /// The body of an inlined function that may return early.
  void begin_call();
  /// Leaves it. The returns of one call must agree in shapes, and their types are promoted.
  void return_from_call(const std::vector<Tensor>& results);
  std::vector<Tensor> end_call();

  /// Declares a function that stays a call, and returns its number.
  int declare_function(std::string name, const std::vector<Scalar>& params,
                       const std::vector<Scalar>& results);
  std::vector<Tensor> call(int function, const std::vector<Tensor>& scalars);
  /// Opens a function's body, once the kernel's own has ended, and returns its parameters.
  std::vector<Tensor> begin_function(int function);
  /// Leaves the kernel or the function, with scalars of its result types.
  void return_(const std::vector<Tensor>& scalars);
  /// Closes the body of the kernel or the function.
  void end_body();

 private:
  struct Branch {
    ir::Value condition;
    std::uint32_t location = 0;
    std::optional<ir::Block> first{};
  };
  struct Loop {
    ir::Op op = ir::Op::for_;
    std::int64_t label = 0;
    std::uint32_t location = 0;
    int max_threads = 0;
    std::uint8_t flags = 0;
    ir::Values bounds{};  ///< Begin and end of each axis, slowest first.
  };
  struct Scope {
    std::int64_t label = 0;
    bool is_left = false;
  };
  struct Call {
    std::int64_t label = 0;
    Place alternative;                               ///< Which of `alternatives` holds the results.
    std::vector<std::vector<Place>> alternatives{};  ///< One for each list of result types.
  };

  void open_arm(bool is_first);
  std::vector<Tensor> choose(ir::Value condition, ir::Block first, const std::vector<Tensor>& a,
                             ir::Block second, const std::vector<Tensor>& b);
  bool is_cheap(const ir::Block& block);

  Emitter& e_;
  std::vector<Branch> branches_;
  std::vector<ir::Block> operands_;
  std::vector<Loop> loops_;
  std::vector<Scope> scopes_;
  std::vector<Call> calls_;
  std::optional<std::size_t> function_;
};

}  // namespace ly::frontend
