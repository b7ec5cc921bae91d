#include "driver/derivative.h"

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>

#include "autodiff/hazards.h"
#include "driver/engine.h"
#include "driver/field_tree.h"
#include "driver/pairing.h"
#include "driver/program.h"
#include "ir/views.h"
#include "support/error.h"

namespace ly::driver {

struct Analyses {
  ir::Kernel prepared;
  std::optional<autodiff::Survey> survey;
  std::vector<Differentiable::Site> sites;
  std::vector<std::pair<std::weak_ptr<FieldTree>, layout::NodeId>> structures;
  std::list<std::pair<Roles, std::vector<int>>> varied;
  std::list<Differentiable::Route> routes;  ///< Without their kernels.
};

namespace {

std::size_t at(int number) { return static_cast<std::size_t>(number); }

template <class List, class Key, class Make>
auto& find_or_make(List& known, const Key& key, const Make& make) {
  for (auto& entry : known) {
    if (entry.first == key) return entry.second;
  }
  return known.emplace_back(key, make()).second;
}

void mark_as_gradient(ir::Kernel& ir) {
  ir.name += ".grad";
  // The gradient of a read that gave 0 goes nowhere, and the kernel itself has reported the rest.
  ir.stray_reads = ir.stray_writes = std::min(ir.stray_writes, ir::Stray::ignored);
}

/// Finds out how the arrays of a launch lie, and launches nothing.
class Measurement final : public Invocation {
 public:
  using Invocation::Invocation;
  void print(std::string_view) override {}
};

}  // namespace

Differentiable::Differentiable(std::weak_ptr<Program> program, std::weak_ptr<Kernel> kernel,
                               std::shared_ptr<Analyses> shared)
    : program_(std::move(program)), kernel_(std::move(kernel)), analyses_(std::move(shared)) {
  if (analyses_) return;
  analyses_ = new_analyses();
  owned_.push_back(kernel_);
}

Differentiable::~Differentiable() {
  const auto program = program_.lock();
  for (const std::weak_ptr<Kernel>& kernel : owned_) {
    if (program) program->drop(kernel.lock());
  }
}

std::shared_ptr<Analyses> Differentiable::new_analyses() { return std::make_shared<Analyses>(); }

std::shared_ptr<Kernel> Differentiable::living(const std::weak_ptr<Kernel>& kernel) {
  if (auto locked = kernel.lock()) return locked;
  throw Error(ErrorKind::runtime,
              "a recorded kernel cannot run, because ti.init(), ti.reset() or the destroy() of a "
              "tree has come since its call");
}

Analyses& Differentiable::analyses() {
  Analyses& known = *analyses_;
  if (known.survey) return known;
  const std::shared_ptr<Kernel> own = kernel();
  KernelDraft draft = own->reopen();
  std::vector<autodiff::GradientStop> stops;
  for (const auto& [marker, array] : draft.gradient_stops) stops.push_back({marker, array});
  known.prepared = own->frontend();
  autodiff::prepare(known.prepared, stops);

  known.sites.resize(known.prepared.arrays.size());
  int place = 0;
  for (const auto& field : own->signature().fields) {
    for (const Access::Component& component : draft.add_field(field, {}).components) {
      known.sites[at(component.array)].place = place;
    }
    ++place;
  }
  for (const ArrayParameter& each : own->signature().arrays) {
    known.sites[at(each.array)].place = place++;
  }
  std::vector<int> tops;
  for (std::size_t array = 0; array < known.sites.size(); ++array) {
    const int top = autodiff::top_level(known.prepared, known.prepared.arrays[array]);
    if (top < 0) continue;
    const auto found = std::ranges::find(tops, top);
    known.sites[array].structure = static_cast<int>(found - tops.begin());
    if (found != tops.end()) continue;
    tops.push_back(top);
    known.structures.push_back(draft.origin_of(top));
  }
  known.survey.emplace(known.prepared, own->engine().accelerator() == nullptr);
  return known;
}

const autodiff::Survey& Differentiable::survey() { return *analyses().survey; }
const std::vector<Differentiable::Site>& Differentiable::sites() { return analyses().sites; }

std::vector<Differentiable::Structure> Differentiable::structures() {
  std::vector<Structure> found;
  for (const auto& [tree, top] : analyses().structures) {
    if (tree.expired()) living({});
    found.push_back({tree.lock(), top});
  }
  return found;
}

std::vector<const Field*> Differentiable::written_gradients() {
  const std::shared_ptr<Kernel> own = kernel();
  const auto& fields = own->signature().fields;
  std::vector<const Field*> written;
  if (std::ranges::none_of(fields, [](const auto& each) { return each->holds_derivative; })) {
    return written;
  }
  for (const autodiff::Reach& reach : survey().writes) {
    const int place = sites()[at(reach.array)].place;
    if (place < 0 || at(place) >= fields.size() || !fields[at(place)]->holds_derivative) continue;
    written.push_back(fields[at(place)].get());
  }
  return written;
}

KernelDraft Differentiable::draft_with(const ir::Kernel& ir) const {
  KernelDraft draft = kernel()->reopen();
  draft.ir() = ir;
  draft.gradient_stops.clear();
  return draft;
}

std::weak_ptr<Kernel> Differentiable::keep(KernelDraft draft) {
  return owned_.emplace_back(program_.lock()->add_kernel(std::move(draft)));
}

ir::Kernel Differentiable::prepared(const Roles& roles) {
  ir::Kernel ir = analyses().prepared;
  if (roles.aliases.empty()) return ir;
  const std::vector<Site>& all = sites();
  std::vector<std::int64_t> array_for(all.size());
  for (std::size_t array = 0; array < all.size(); ++array) {
    const int alias = all[array].place < 0 ? Roles::kApart : roles.aliases[at(all[array].place)];
    if (alias == Roles::kOverlaps) ir.arrays[array].alias_group = 0;
    array_for[array] = alias < 0 ? static_cast<std::int64_t>(array)
                                 : std::ranges::find(all, alias, &Site::place) - all.begin();
  }
  ir::walk(ir, [&](ir::Value, ir::Inst& inst) {
    if (ir::is_array_access(inst)) inst.imm = array_for[static_cast<std::size_t>(inst.imm)];
  });
  return ir;
}

autodiff::Problem Differentiable::problem_for(const Roles& roles) {
  Engine& engine = kernel()->engine();
  autodiff::Problem problem;
  problem.fast_math = engine.options().fast_math;
  problem.on_cpu = engine.accelerator() == nullptr;
  problem.must_repeat = roles.must_repeat;
  problem.splits_values = roles.splits_values;
  for (std::size_t array = 0; array < sites().size(); ++array) {
    if (sites()[array].place < 0) continue;
    const Role role = roles.of[at(sites()[array].place)];
    const auto number = static_cast<std::int64_t>(array);
    if (role == Role::gradient) problem.gradients.insert(number);
    if (!has_companion(role) || !is_float(analyses().prepared.arrays[array].element)) continue;
    problem.companions[number] = {.is_only_a_seed = role == Role::seed,
                                  .is_read_as_constant = role == Role::sink};
  }
  return problem;
}

const std::vector<int>& Differentiable::varied_by(const Roles& roles) {
  return find_or_make(analyses().varied, roles, [&] {
    std::set<std::int64_t> sources;
    std::set<std::int64_t> constant;
    for (std::int64_t array = 0; const Site& site : sites()) {
      const Role role = site.place < 0 ? Role::constant : roles.of[at(site.place)];
      if (role == Role::sink || role == Role::gradient) {
        constant.insert(array);
      } else if (has_companion(role)) {
        sources.insert(array);
      }
      ++array;
    }
    std::set<int> places;
    for (const std::int64_t array :
         autodiff::arrays_varied_by(prepared(roles), sources, constant)) {
      places.insert(sites()[static_cast<std::size_t>(array)].place);
    }
    places.erase(-1);
    return std::vector(places.begin(), places.end());
  });
}

std::shared_ptr<Kernel> Differentiable::forward_mode(const Roles& roles) {
  return living(find_or_make(forward_modes_, roles, [&] {
    KernelDraft draft = draft_with(prepared(roles));
    autodiff::Problem problem = problem_for(roles);
    declare_companions(draft, roles, CompanionKind::dual, problem);
    autodiff::forward_mode(draft.ir(), problem);
    draft.ir().name += ".dual";
    return keep(std::move(draft));
  }));
}

std::shared_ptr<Kernel> Differentiable::reverse_mode(const Roles& roles,
                                                     std::vector<autodiff::Note>& warnings) {
  return living(find_or_make(reverse_modes_, roles, [&] {
    KernelDraft draft = draft_with(prepared(roles));
    autodiff::Problem problem = problem_for(roles);
    declare_companions(draft, roles, CompanionKind::gradient, problem);
    warnings = autodiff::reverse_mode(draft.ir(), problem);
    mark_as_gradient(draft.ir());
    return keep(std::move(draft));
  }));
}

Differentiable::Route& Differentiable::route(const Roles& roles) {
  for (Route& known : routes_) {
    if (known.roles == roles) return known;
  }
  for (const Route& known : analyses().routes) {
    if (known.roles == roles) return routes_.emplace_back(known);
  }
  Route made{.roles = roles};
  for (const autodiff::Reach& reach : survey().writes) {
    const int place = sites()[at(reach.array)].place;
    if (place >= 0 && has_companion(roles.of[at(place)])) made.written.push_back(place);
  }
  made.has_shadows =
      std::ranges::any_of(roles.of, [](Role role) { return role >= Role::shadowed; });
  try {
    if (!made.written.empty() || roles.must_repeat) {
      autodiff::Problem problem = problem_for(roles);
      if (made.written.empty()) problem.companions.clear();
      made.reversal = std::make_shared<autodiff::Reversal>(prepared(roles), problem, survey());
    }
  } catch (const Error&) {  // It matters only if a gradient arrives.
    made.refusal = std::current_exception();
  }
  return routes_.emplace_back(analyses().routes.emplace_back(std::move(made)));
}

std::shared_ptr<Kernel> Differentiable::forward(Route& route, bool is_traced, bool is_run_again) {
  std::weak_ptr<Kernel>& known = route.kernels[(is_traced ? 1 : 0) + (is_run_again ? 2 : 0)];
  if (auto found = known.lock()) return found;
  const std::set<std::int64_t> gradients = problem_for(route.roles).gradients;
  const auto is_gradient = [&](const autodiff::Reach& each) {
    return gradients.contains(each.array);
  };
  const bool must_be_silenced =
      is_run_again && (survey().prints || std::ranges::any_of(survey().writes, is_gradient));
  const bool is_changed = is_traced || (route.reversal && route.reversal->changes_kernel);
  if (!is_changed && !must_be_silenced) return living(known = kernel_);

  KernelDraft draft = draft_with(is_changed ? route.reversal->forward : analyses().prepared);
  if (is_traced) {
    const autodiff::Trace trace = declare_trace(draft, route.reversal->traced.trace);
    autodiff::record_trace(draft.ir(), trace);
  }
  if (must_be_silenced) autodiff::silence(draft.ir(), gradients);
  return living(known = keep(std::move(draft)));
}

std::shared_ptr<Kernel> Differentiable::reverse(Route& route, bool is_traced) {
  std::weak_ptr<Kernel>& known = route.kernels[is_traced ? 4 : 5];
  if (auto found = known.lock()) return found;
  if (route.refusal) std::rethrow_exception(route.refusal);
  KernelDraft draft = draft_with(route.reversal->reduced);
  autodiff::Problem problem = problem_for(route.roles);
  problem.distrusts_memory = true;
  declare_companions(draft, route.roles, CompanionKind::gradient, problem);
  const autodiff::TraceLayout none;
  const autodiff::Trace trace =
      declare_trace(draft, is_traced ? route.reversal->traced.trace : none);
  autodiff::reverse_with_trace(draft.ir(), problem, trace);
  mark_as_gradient(draft.ir());
  return living(known = keep(std::move(draft)));
}

std::shared_ptr<Differentiable> Differentiable::tangent(const Roles& roles) {
  return find_or_make(tangents_, roles, [&] {
    KernelDraft draft = draft_with(prepared(roles));
    autodiff::Problem problem = problem_for(roles);
    problem.is_first_of_several = true;
    declare_companions(draft, roles, CompanionKind::dual, problem);
    autodiff::forward_mode(draft.ir(), problem);
    draft.ir().name += ".dual";
    return std::make_shared<Differentiable>(program_, program()->add_kernel(std::move(draft)));
  });
}

std::shared_ptr<Differentiable> Differentiable::through_cells(
    const std::vector<CellArgument>& arguments, bool keeps_results) {
  return find_or_make(with_cells_, std::pair(arguments, keeps_results), [&] {
    KernelDraft draft = draft_with(analyses().prepared);
    pass_through_cells(draft, arguments, keeps_results,
                       static_cast<int>(kernel()->frontend().arrays.size()));
    return std::make_shared<Differentiable>(program_, program()->add_kernel(std::move(draft)));
  });
}

void find_aliases(Kernel& kernel, std::span<const ArrayArgument> arrays, Roles& roles) {
  roles.aliases.clear();
  if (arrays.empty()) return;
  std::array<std::byte, 8192> stack;
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  Measurement measured(kernel, memory);
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    ArrayArgument array = arrays[k];
    array.cuda_device = -1;  // Only its address counts.
    measured.set_array(k, array);
  }
  const Signature& signature = kernel.signature();
  const VariantKey key = choose_variant(signature, measured.scalars_from(0), memory);
  const std::size_t first = signature.fields.size();
  const auto mark = [&](std::size_t place, int alias) {
    roles.aliases.resize(roles.of.size(), Roles::kApart);
    roles.aliases[place] = alias;
  };
  bool may_merge = true;
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const int same = key.arrays[k].same_as;
    may_merge &=
        !key.arrays[k].aliased && (same < 0 || roles.of[first + k] == roles.of[first + at(same)]);
  }
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const int same = key.arrays[k].same_as;
    if (same >= 0 && may_merge) {
      mark(first + k, static_cast<int>(first) + same);
    } else if (same >= 0 || key.arrays[k].aliased) {
      mark(first + k, Roles::kOverlaps);
      if (same >= 0) mark(first + at(same), Roles::kOverlaps);
    }
  }
  for (const int buffer : key.aliased_buffers) {
    for (std::size_t place = 0; place < first; ++place) {
      const auto& own = signature.fields[place]->components()[0].buffer;
      if (own == signature.buffers[at(buffer)].buffer) mark(place, Roles::kOverlaps);
    }
  }
}

bool uses_seed(const Kernel& kernel) {
  return std::ranges::any_of(kernel.frontend().insts, [](const ir::Inst& inst) {
    return inst.op == ir::Op::random || (inst.op == ir::Op::arg && inst.imm == kSeedSlot);
  });
}

bool may_replay_random_numbers(const Kernel& kernel) {
  const auto has_gradient = [](const auto& field) {
    return field->adjoint && field->adjoint->is_placed();
  };
  const auto is_real = [](const ArrayParameter& array) { return is_float(array.element); };
  return (std::ranges::any_of(kernel.signature().fields, has_gradient) ||
          std::ranges::any_of(kernel.signature().arrays, is_real)) &&
         uses_seed(kernel);
}

}  // namespace ly::driver
