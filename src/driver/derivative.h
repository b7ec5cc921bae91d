#pragma once

// The kernels that are derived from one kernel. Its places are its fields, in the order of its
// signature, and then its array parameters.

#include <array>
#include <cstdint>
#include <exception>
#include <list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "autodiff/reversal.h"
#include "driver/box.h"
#include "driver/invocation.h"

namespace ly::driver {

class Program;

/// What a place is to a derivative.
enum class Role : std::uint8_t {
  constant,
  gradient,  ///< Constant, but the reverse pass itself changes it.
  active,    ///< It has a companion of its own.
  seed,      ///< The same; see `Companion::is_only_a_seed`.
  shadowed,  ///< A field's companion is one of its shadows.
  sink,      ///< The same, and what is read from it is constant.
};

inline bool has_companion(Role role) { return role >= Role::active; }

/// All that tells the derivatives of one kernel apart.
struct Roles {
  static constexpr int kApart = -1;
  static constexpr int kOverlaps = -2;

  std::vector<Role> of;  ///< For each place.
  /// Empty, or for each place one of the above or an earlier parameter's place that is the same.
  std::vector<int> aliases;
  int layer = 0;  ///< Of the shadows.
  bool must_repeat = false;
  bool splits_values = false;

  bool operator==(const Roles&) const = default;
};

/// A scalar argument that comes from memory, and so can have a gradient.
struct CellArgument {
  int slot = 0;
  Scalar element = Scalar::none;  ///< In memory.
  layout::Shape shape;            ///< Its scalars fill consecutive slots.

  bool operator==(const CellArgument&) const = default;
};

/// What holds for a kernel on any choice of fields.
struct Analyses;

/// A kernel on one choice of fields. A derivative takes its arguments, then the companion of each
/// array parameter that has one, and then the arrays of its trace.
class Differentiable {
 public:
  /// Where the elements of one of the kernel's arrays are. Either may be -1.
  struct Site {
    int place = -1;
    int structure = -1;
  };

  /// A sparse node with no other above it.
  struct Structure {
    std::shared_ptr<FieldTree> tree;
    layout::NodeId top = 0;
  };

  /// One way through a tape.
  struct Route {
    Roles roles;
    /// Null if the kernel runs as it is and has no gradient, or if there is a `refusal`.
    std::shared_ptr<const autodiff::Reversal> reversal;
    std::exception_ptr refusal;
    std::vector<int> written;  ///< The places with companions that it writes to.
    bool has_shadows = false;
    std::int64_t table_rows = 1024;  ///< As many as its trace last wanted.
    std::array<std::weak_ptr<Kernel>, 6> kernels;
  };

  /// It owns the kernel, unless it is given the `shared` analyses of that.
  Differentiable(std::weak_ptr<Program> program, std::weak_ptr<Kernel> kernel,
                 std::shared_ptr<Analyses> shared = nullptr);
  ~Differentiable();
  Differentiable(const Differentiable&) = delete;
  Differentiable& operator=(const Differentiable&) = delete;
  static std::shared_ptr<Analyses> new_analyses();

  /// Throws if the program has dropped it.
  std::shared_ptr<Kernel> kernel() const { return living(kernel_); }
  static std::shared_ptr<Kernel> living(const std::weak_ptr<Kernel>& kernel);
  std::shared_ptr<Program> program() const { return program_.lock(); }
  const autodiff::Survey& survey();
  const std::vector<Site>& sites();
  std::vector<Structure> structures();
  /// The gradients among its fields that it writes to.
  std::vector<const Field*> written_gradients();

  /// The places that it gives values which depend on those that have companions.
  const std::vector<int>& varied_by(const Roles& roles);

  // Without a tape.

  /// Also computes the `.dual` of what it writes.
  std::shared_ptr<Kernel> forward_mode(const Roles& roles);
  /// Gives the warnings when it is first made.
  std::shared_ptr<Kernel> reverse_mode(const Roles& roles, std::vector<autodiff::Note>& warnings);

  // On a tape.

  Route& route(const Roles& roles);
  /// Run again, it prints nothing and leaves gradients alone.
  std::shared_ptr<Kernel> forward(Route& route, bool is_traced, bool is_run_again);
  std::shared_ptr<Kernel> reverse(Route& route, bool is_traced);
  /// Its forward mode, with tangents in shadows.
  std::shared_ptr<Differentiable> tangent(const Roles& roles);
  /// It takes an array of no axes for each of `arguments`, and then if it `keeps_results` one for
  /// each result that is a float.
  std::shared_ptr<Differentiable> through_cells(const std::vector<CellArgument>& arguments,
                                                bool keeps_results);

  /// For the tape that last met it.
  std::pair<std::uint64_t, void*> last_tape{};

 private:
  Analyses& analyses();
  KernelDraft draft_with(const ir::Kernel& ir) const;
  ir::Kernel prepared(const Roles& roles);
  autodiff::Problem problem_for(const Roles& roles);
  std::weak_ptr<Kernel> keep(KernelDraft draft);

  std::weak_ptr<Program> program_;
  std::weak_ptr<Kernel> kernel_;
  std::shared_ptr<Analyses> analyses_;
  std::vector<std::weak_ptr<Kernel>> owned_;
  std::list<Route> routes_;
  std::list<std::pair<Roles, std::weak_ptr<Kernel>>> forward_modes_, reverse_modes_;
  std::list<std::pair<Roles, std::shared_ptr<Differentiable>>> tangents_;
  std::list<std::pair<std::pair<std::vector<CellArgument>, bool>, std::shared_ptr<Differentiable>>>
      with_cells_;
};

/// The elements of `whole` that a launch reaches. Returns false if there are none.
inline bool find_box(const autodiff::Reach& reach, const autodiff::Ranges& ranges,
                     const std::vector<autodiff::Bounds>& values, const Box& whole, Box& box) {
  box.rank = whole.rank;
  for (std::size_t k = 0; k < whole.rank; ++k) {
    Box::Side side = whole.sides[k];
    if (k < reach.axes.size()) {
      const autodiff::Bounds& bounds = ranges.at(reach.axes[k], values);
      side = {std::max(side.begin, bounds.low), std::min(side.end, bounds.high + 1)};
    }
    if (side.begin >= side.end) return false;
    box.sides[k] = side;
  }
  return true;
}

/// Fills in `roles.aliases` from the memory of the array parameters.
void find_aliases(Kernel& kernel, std::span<const ArrayArgument> arrays, Roles& roles);

/// Whether the kernel draws random numbers and could have a gradient.
bool may_replay_random_numbers(const Kernel& kernel);
/// Whether the kernel's code depends on the seed of its launch.
bool uses_seed(const Kernel& kernel);

}  // namespace ly::driver
