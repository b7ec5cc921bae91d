#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "bindings/recorded_call.h"

namespace ly::driver {
class Field;
class Tape;
struct TapeArray;
}  // namespace ly::driver

namespace ly::bindings {

class ArrayReader;
struct PassedArray;

/// What becomes of kernel calls inside `ti.ad.Tape` or `ti.ad.FwdMode`. Python derives from it, and
/// has the methods that follow values through Python code. The interpreter's lock guards it.
class CallRecorder {
 public:
  enum class Mode : std::uint8_t {
    tape,
    forward,
    capture,  ///< Keeps one call, and does not make it.
  };

  /// A recorder, and whether what happens now is hidden from its gradient.
  struct Recipient {
    CallRecorder* recorder = nullptr;
    bool is_hidden = false;
  };

  explicit CallRecorder(Mode mode);
  ~CallRecorder();
  CallRecorder(const CallRecorder&) = delete;
  CallRecorder& operator=(const CallRecorder&) = delete;

  /// False if no thread has a recorder.
  static bool may_watch() { return threads_recording != 0; }
  /// Makes a call as this thread's recorder says, or that of a thread whose tape it concerns, or
  /// else plainly. Gives its results. `captured` are the objects that the kernel reads from Python.
  static std::vector<Bits> run(RecordedCall& call, std::span<PyObject* const> captured = {});
  /// The tape that must hear of what this thread does to a field, if any.
  static Recipient tape_for(const driver::Field& field);
  /// Passes a `deactivate_all` to the tape that must hear of it. Returns false if there is none.
  static bool deactivate(driver::FieldTree& tree, layout::NodeId node);

  Mode mode() const { return mode_; }
  /// Throws unless it has one.
  driver::Tape& tape() const;
  bool has_tape() const { return tape_ != nullptr; }
  /// Between these two, its tape takes the calls of threads that have no recorder.
  void open();
  /// Its tape takes no more calls.
  void close();
  void run_backward();
  /// Frees all that it holds.
  void clear();
  /// Whether a gradient can pass through a field.
  bool follows(const driver::Field& field) const;
  /// Whether its tape would have to save or repeat a write to a field.
  bool minds(const driver::Field& field) const;

  static inline int threads_recording = 0;
  /// Whether Python has been given values that carry gradients.
  bool follows_values = false;
  bool is_in_step = false;  ///< Whose calls are hidden, on any thread.

 private:
  friend class TapeMethods;
  friend void bind_array_functions(nanobind::module_& module);

  /// One thread at a time uses a tape.
  class Turn {
   public:
    explicit Turn(CallRecorder& recorder);
    ~Turn() { --recorder_.turns_; }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    CallRecorder& recorder_;
    nanobind::object held_;
  };

  static Recipient tape_for(const RecordedCall& call);
  std::vector<Bits> run_on_tape(RecordedCall& call, bool is_hidden,
                                std::span<PyObject* const> captured);
  void add_arrays(const RecordedCall& call, const driver::Kernel& kernel, ArrayReader& reader,
                  std::vector<driver::TapeArray>& arrays);
  driver::TapeArray describe(const PassedArray& passed, nanobind::handle source, Scalar element,
                             std::size_t member, bool is_written, const std::string& name);
  /// The parts of the last call that it has captured.
  std::shared_ptr<driver::Differentiable> captured_kernel() const;
  const std::vector<std::pair<int, Bits>>& captured_scalars() const;
  const CallPlan& captured_plan() const;

  Mode mode_;
  std::unique_ptr<driver::Tape> tape_;
  std::optional<RecordedCall> captured_;
  std::thread::id holder_;
  int turns_ = 0;
  bool is_closed_ = false;
  /// Reads the gradients of tensors, during the reverse pass.
  struct Gradients;
  std::unique_ptr<Gradients> gradients_;
};

void bind_tape_methods(nanobind::class_<CallRecorder>& type);

}  // namespace ly::bindings
