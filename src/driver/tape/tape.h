#pragma once

// A tape runs calls and keeps what their gradients will need. Before a call it works out the boxes
// that the call may write, and saves those parts that an earlier call's gradient needs. The reverse
// pass puts them back as it goes, and ends with memory as the last call left it.
//
// Past half of its budget a tape keeps only checkpoints. The reverse pass then runs each stretch
// between two of them again, in the same way, with the budget that is left.

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "driver/derivative.h"
#include "driver/tape/stores.h"

namespace ly::driver {

/// An array parameter's memory in one call.
struct TapeArray : KeptArray {
  Store* store = nullptr;
  bool is_constant = false;  ///< No gradient passes through what the call reads from it.
  /// A gradient that is not the store's, if any. It is told whether it will be written.
  std::function<KeptArray(bool)> gradient;
  bool is_only_a_seed = false;
};

struct TapeCall {
  std::shared_ptr<Differentiable> kernel;
  std::span<const std::pair<int, Bits>> scalars;  ///< Each with its slot.
  std::vector<TapeArray> arrays;
  /// It has no gradient, as within a step of the user's. What it overwrites is still saved.
  bool is_hidden = false;
  std::uint64_t seed = 0;
};

/// One thread at a time may use it.
class Tape {
 public:
  struct Options {
    std::int64_t budget = 0;  ///< In bytes, or 0 for the usual.
    int layer = 0;  ///< Of its shadows. Tapes that are in use together need different ones.
    bool uses_own_gradients = true;  ///< Otherwise every gradient is in a shadow.
    bool clears_ndarrays = false;    ///< Their gradients, as it meets each.
    bool keeps_start = false;        ///< For `rewind`.
    /// It records the forward mode of each call, whose gradient is a second derivative.
    bool carries_tangents = false;
    bool must_repeat = false;  ///< See `autodiff::Problem`.
    /// Its calls have run before, or run only for their gradients.
    bool is_run_again = false;
    bool skips_needless_calls = false;  ///< For a tape of one call, of which only that is wanted.
    std::optional<std::uint64_t> seed;  ///< From which those of its calls follow.
  };

  /// Code of the host's.
  struct Step {
    std::function<void()> forward;  ///< For `run_again`, in place of the hidden calls.
    std::function<void()> backward;
  };

  struct Usage {
    std::int64_t peak_bytes = 0;
    std::int64_t calls = 0;
    std::int64_t calls_run_again = 0;
  };

  Tape(const std::shared_ptr<Program>& program, const Options& options);
  ~Tape();

  const Options& options() const { return options_; }
  Stores& stores() { return stores_; }
  Usage usage() const;

  // Recording.

  /// Whether a call gives a float that has a gradient, were it made `through_cells`.
  bool varies_results(const TapeCall& call, runtime::Caller& caller);
  std::uint64_t next_seed();
  /// Gives the kernel's results.
  void run(TapeCall& call, runtime::Caller& caller, std::vector<Bits>* results = nullptr);
  void deactivate(const std::shared_ptr<FieldTree>& tree, layout::NodeId node,
                  runtime::Caller& caller);
  void insert(Step step, runtime::Caller& caller);
  /// From now on, notices what is written to a field through a view.
  void watch(const Field& field, runtime::Caller& caller);
  /// Notices what has been written to a box without a call, before the host reads it.
  void look_before_read(Store& store, const Box& box, runtime::Caller& caller);
  /// Notices what a step has written through the views of fields.
  void look_after_step(runtime::Caller& caller);

  // Afterwards.

  /// Gradients in shadows stay until `Stores::forget_shadows`.
  void run_backward(runtime::Caller& caller);
  void run_again(runtime::Caller& caller);
  /// Puts back what was there before the first call.
  void rewind(runtime::Caller& caller);
  Checkpoint& start() { return start_; }

 private:
  using Route = Differentiable::Route;

  /// A kernel's stores on this tape.
  struct Bound {
    std::shared_ptr<Differentiable> kernel;
    const std::vector<Differentiable::Site>* sites = nullptr;
    const autodiff::Survey* survey = nullptr;
    std::vector<Store*> fields;
    std::vector<StructureStore*> structures;
    std::vector<ArrayParameter> parameters;
    std::vector<Bits> slots;
    // The route of its last call, which holds while nothing new is varied.
    Route* route = nullptr;
    std::uint64_t generation = 0;
    bool was_hidden = false;
  };

  /// An entry that is no call.
  struct Action {
    Store* store = nullptr;  ///< That it writes, if any.
    Box box;
    bool deactivates = false;
    std::function<void(runtime::Caller&)> run, undo;
    Step step;
  };

  /// What most entries of a program that keeps its history do without.
  struct Extra {
    std::vector<TapeArray> arrays;
    std::vector<Saved> saved;
    std::vector<std::pair<Block, KeptArray>> trace;
    std::unique_ptr<Action> action;
  };

  struct Entry {
    Bound* bound = nullptr;
    Route* route = nullptr;
    std::size_t first_scalar = 0;
    std::uint32_t scalars = 0;
    bool is_hidden = false;
    bool is_traced = false;
    std::uint64_t seed = 0;
    std::unique_ptr<Extra> extra;

    Extra& more();
    std::span<const TapeArray> arrays() const;
  };

  /// Entries that keep nothing.
  struct Segment {
    std::size_t begin = 0;
    Checkpoint checkpoint;
    std::int64_t cost = 0;  ///< What they would have kept.
  };

  /// One run forward over some entries.
  struct Sweep {
    bool is_first = true;
    std::int64_t kept = 0;
    std::int64_t room = 0;          ///< For what entries keep, before the segments begin.
    std::int64_t segment_cost = 0;  ///< At which a segment ends.
    std::int64_t checkpoint_room = 0;
    std::vector<Segment> segments;
  };

  // tape.cpp
  std::int64_t budget() const;
  void record(TapeCall& call, runtime::Caller& caller, std::vector<Bits>* results);
  void record(Action action, bool is_hidden, runtime::Caller& caller);
  void begin_entry(Sweep& sweep, std::size_t number, bool must_be_in_segment);
  void advance(Entry& entry, Sweep& sweep, runtime::Caller& caller, std::vector<Bits>* results);
  void advance_call(Entry& entry, Sweep& sweep, runtime::Caller& caller,
                    std::vector<Bits>* results);
  void before_write(Entry& entry, Sweep& sweep, Store& store, const Box& box,
                    runtime::Caller& caller);
  bool needs_trace(const Entry& entry);
  std::int64_t make_trace(Entry& entry, bool only_measures);
  void launch_with_table(Entry& entry, Sweep& sweep, runtime::Caller& caller,
                         std::vector<Bits>* results);

  // routes.cpp
  Bound& bind(const std::shared_ptr<Differentiable>& kernel, runtime::Caller& caller);
  Roles roles_of(Bound& bound, const TapeCall& call, Store* Store::* companion);
  Route& route_of(Bound& bound, const TapeCall& call);
  void add_tangents(TapeCall& call, runtime::Caller& caller);
  void evaluate(const Entry& entry, const autodiff::Ranges& ranges);
  Store* find(const Entry& entry, const autodiff::Reach& reach, const autodiff::Ranges& ranges,
              Box& box) const;
  static Store& store_at(const Bound& bound, std::span<const TapeArray> arrays, int place);
  /// Gives the last result, if there is one.
  Bits launch(Kernel& kernel, const Entry& entry, std::span<const KeptArray> companions,
              runtime::Caller& caller, std::vector<Bits>* results);

  // watching.cpp
  void look(Store& store, const Box& box, bool is_hidden, runtime::Caller& caller);
  void look_again(Store& store, const Box& box, runtime::Caller& caller);
  void undo_change(Store& store, const Saved& before, const Saved& after, bool was_varied,
                   runtime::Caller& caller);

  // backward.cpp
  void undo(Sweep& sweep, std::size_t begin, std::size_t end, runtime::Caller& caller);
  void undo_segment(Segment& segment, std::size_t end, runtime::Caller& caller);
  void undo_entry(Entry& entry, runtime::Caller& caller);
  void undo_call(Entry& entry, runtime::Caller& caller);
  void undo_deactivation(StructureStore& structure, runtime::Caller& caller);
  void put_back(const std::vector<Saved>& saves, runtime::Caller& caller);

  Options options_;
  std::uint64_t serial_;
  std::shared_ptr<Engine> engine_;
  Pool pool_;
  Stores stores_;
  std::deque<Bound> bounds_;
  std::unordered_map<const Differentiable*, Bound*> bound_to_;
  std::deque<Entry> entries_;
  std::vector<std::pair<int, Bits>> scalars_;
  std::vector<autodiff::Bounds> values_;  // Of the ranges that were last evaluated.
  Sweep first_;
  Checkpoint start_;
  Checkpoint end_;  // Of what the reverse pass has changed.
  std::int64_t written_bytes_ = 0;
  Usage usage_;
  bool has_failed_ = false;
};

}  // namespace ly::driver
