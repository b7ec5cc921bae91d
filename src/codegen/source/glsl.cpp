#include "codegen/source/glsl.h"

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

#include "analysis/alignment.h"
#include "analysis/effects.h"
#include "analysis/waiting.h"
#include "codegen/source/glsl_memory.h"
#include "codegen/source/glsl_pairs.h"
#include "codegen/source/spirv.h"
#include "codegen/source/writer.h"
#include "support/error.h"

namespace ly::codegen {
namespace {

using ir::Op;
using runtime::Subgroups;
using Waiting = std::set<const ir::Inst*>;

/// Calls `visit` on each instruction of a task and of the functions that it reaches, and returns
/// those functions.
template <class Visit>
std::set<std::size_t> walk_task(const ir::Kernel& kernel, const ir::Inst& task,
                                const Visit& visit) {
  std::set<std::size_t> functions;
  std::vector<const ir::Block*> pending = {&task.regions[0]};
  while (!pending.empty()) {
    const ir::Block* block = pending.back();
    pending.pop_back();
    ir::walk(kernel, *block, [&](ir::Value, const ir::Inst& inst) {
      visit(inst);
      const auto callee = static_cast<std::size_t>(inst.imm);
      if (inst.op == Op::call && functions.insert(callee).second) {
        pending.push_back(&kernel.functions[callee].body);
      }
    });
  }
  return functions;
}

MemoryUse memory_use(const ir::Kernel& kernel, const ir::Inst& task, const GridTarget& target,
                     const Waiting& waiting) {
  MemoryUse use{.is_alone = task.op == Op::serial};
  std::set<int> written;
  bool synchronizes = false;
  walk_task(kernel, task, [&](const ir::Inst& inst) {
    synchronizes |=
        inst.op == Op::fence || inst.op == Op::barrier || inst.op == Op::subgroup_barrier;
    synchronizes |= waiting.contains(&inst);
    if (!analysis::is_array_access(inst)) return;
    const ir::Array& array = kernel.array_of(inst);
    if (array.shared && waiting.contains(&inst) && byte_size(array.element) == 4 &&
        runtime::has(target, runtime::kBecomesMetal)) {
      use.swapped.insert(&array);
    }
    if (!ir::has(inst.op, ir::Writes)) return;
    if (!array.shared) {
      written.insert(array.slot);
    } else if (has(inst.op, ir::Reads) && !GlslMemory::is_native(target, array, inst.combine)) {
      use.swapped.insert(&array);
    }
  });
  if (synchronizes && !use.is_alone) use.coherent_slots = written;
  return use;
}

Subgroups subgroups_of(const ir::Kernel& kernel, const ir::Inst& task, const GridTarget& target,
                       int block_size) {
  bool are_used = false;
  walk_task(kernel, task, [&](const ir::Inst& inst) {
    are_used |= inst.op == Op::shuffle || inst.op == Op::subgroup_reduce ||
                inst.op == Op::subgroup_scan || inst.op == Op::subgroup_barrier;
  });
  if (!are_used) return Subgroups::unused;
  return block_size % target.subgroup_size == 0 ? Subgroups::whole : Subgroups::partial;
}

std::string_view subgroup_name(Combine how) {
  constexpr std::string_view kNames[] = {"", "Add", "Mul", "Min", "Max", "And", "Or", "Xor"};
  return kNames[static_cast<int>(how)];
}

/// What the first lane gets from an exclusive scan, as from Vulkan's own.
Bits neutral_of(Combine how, Scalar type) {
  if (!is_float(type) || !is_extremum(how)) return identity_of(how, type);
  return identity_of(how == Combine::min ? Combine::minimum : Combine::maximum, type);
}

class GlslWriter : public Writer {
 public:
  GlslWriter(const ir::Kernel& kernel, std::size_t number, int block_size, GlslDialect& dialect,
             const Waiting& waiting)
      : Writer(kernel, dialect, waiting),
        glsl_(dialect),
        number_(number),
        task_(kernel[kernel.body.body[number]]),
        block_size_(block_size),
        subgroups_(subgroups_of(kernel, task_, dialect.target(), block_size)),
        use_(memory_use(kernel, task_, dialect.target(), waiting)),
        memory_(dialect, use_) {}

  /// The result's `code` is GLSL.
  runtime::Shader run() {
    const SourceLocation* place = nullptr;
    try {
      write_functions();
      place = &k_.tasks[number_].where;
      const std::string declarations = memory_.declarations();
      runtime::Shader shader = memory_.interface();
      shader.code =
          strf("{}// Task {} of {}\nlayout(local_size_x = {}) in;\n{}\n{}", glsl_.preamble(),
               number_, identifier("kernel", k_.name), block_size_, declarations, take_text());
      shader.subgroups = subgroups_;
      return shader;
    } catch (const Error& refusal) {
      throw Error(refusal.kind(), refusal.what(), place != nullptr ? *place : where());
    }
  }

 private:
  std::string function_name(std::size_t index) const {
    return identifier(strf("function{}", index), k_.functions[index].name);
  }

  std::string function_head(std::size_t index) {
    const ir::Function& function = k_.functions[index];
    Texts params;
    for (const ir::Value param : function.body.params) {
      params.push_back(strf("{} {}", glsl_.type(type_of(param)), name(param)));
    }
    for (std::size_t i = 0; i < function.results.size(); ++i) {
      params.push_back(strf("out {} result{}", glsl_.type(function.results[i].scalar), i));
    }
    return strf("void {}({})", function_name(index), comma_separated(params));
  }

  void write_body(const ir::Block& body) {
    declare_variables(body);
    const Texts results = write_block(body);
    for (std::size_t i = 0; i < results.size(); ++i) line(strf("result{} = {};", i, results[i]));
  }

  void write_functions() {
    std::vector<const ir::Inst*> loops;
    const std::set<std::size_t> functions = walk_task(k_, task_, [&](const ir::Inst& inst) {
      if (ir::is_loop(inst.op)) loops.push_back(&inst);
    });
    for (const std::size_t index : functions) line(function_head(index) + ";");
    for (const std::size_t index : functions) {
      open(function_head(index));
      write_body(k_.functions[index].body);
      close();
      line("");
    }
    open("void main()");
    write_body(task_.regions[0]);
    if (may_pass_loop_limit(loops)) write_loop_alarm();
    close();
  }

  bool may_pass_loop_limit(const std::vector<const ir::Inst*>& loops) const {
    if (!runtime::has(glsl_.target(), runtime::kLimitsLoops)) return false;
    // Subgroup operations and 64-bit quotients may be loops too.
    if (memory_.retries() || loops.size() > 1 || goes_by_lanes_ ||
        !runtime::has(glsl_.target(), runtime::kInt64)) {
      return true;
    }
    // A grid's only loop is the one in which its threads stride. That has 65,535 threads or one for
    // each iteration, so a 32-bit count leaves few enough passes for each.
    return !loops.empty() && (task_.op != Op::grid || loops[0]->op != Op::for_ ||
                              type_of(loops[0]->args[0]) != Scalar::i32);
  }

  // Once the driver's allowance is spent, every loop ends after its first pass.
  void write_loop_alarm() {
    const auto added = [&](int slot) {
      return memory_.argument(Scalar::u32, k_.slot_count + slot);
    };
    const ir::Array alarm{
        .name = "alarm", .element = Scalar::u32, .slot = k_.slot_count + runtime::kAlarmSlot};
    const std::string wanted = added(runtime::kAlarmProbeSlot);
    line("// Has the driver cut a loop short?");
    line("uint passes = 0u;");
    line(strf("for (;;) if (++passes >= {}) break;", wanted));
    line(strf("if (passes != {}) {};", wanted,
              memory_.store(alarm, as_index(Scalar::i32, "0"), added(runtime::kAlarmTagSlot))));
  }

  // A driver may otherwise regroup and fuse as it likes.
  std::string_view qualifier(const ir::Inst& inst) const override {
    const bool rounds = inst.op == Op::add || inst.op == Op::sub || inst.op == Op::mul ||
                        inst.op == Op::div || inst.op == Op::fma;
    return rounds && is_float(inst.type.scalar) ? "precise " : "";
  }

  std::string argument(Scalar type, int slot) override { return memory_.argument(type, slot); }

  std::string load(const ir::Inst& access, const std::string& index, bool fresh) override {
    const ir::Array& array = k_.array_of(access);
    // A shared array cannot be declared volatile.
    if (fresh && array.shared && !glsl_.is_metal()) write_fence(ir::FenceScope::block);
    return memory_.load(array, index, fresh);
  }

  // GLSL widens an `int` by itself, but not to a pair.
  std::string as_index(Scalar type, const std::string& index) override {
    const bool needs_pair = glsl_.is_vulkan() && !runtime::has(glsl_.target(), runtime::kInt64);
    return needs_pair ? glsl_.cast(Scalar::i64, type, index) : index;
  }

  void store(const ir::Inst& access, const std::string& index, const std::string& value) override {
    line(memory_.store(k_.array_of(access), index, value) + ";");
  }

  // As 64-bit integers, since Mesa's software driver pays for each component.
  std::size_t move_together(const ir::Inst& access, std::size_t first) override {
    const ir::Array& array = k_.array_of(access);
    const Scalar type = array.element;
    const auto size = static_cast<std::size_t>(byte_size(type));
    const std::size_t count = analysis::aligned_run(k_, access, static_cast<std::int64_t>(first));
    if (count == 1 || size < 4 || array.shared) return 0;
    const std::size_t per_part = 8 / size;
    const std::string kind = count == per_part ? "uint64_t" : "u64vec2";
    const std::string place = memory_.wide_cell(
        array, element_index(access, static_cast<std::int64_t>(first)), kind, count * size);
    if (access.op == Op::write) {
      Texts parts;
      for (std::size_t i = first; i < first + count; i += per_part) {
        const auto bits = [&](std::size_t k) {
          return glsl_.to_bits(type, name(access.args[2 + k]));
        };
        parts.push_back(size == 8 ? bits(i)
                                  : strf("packUint2x32(uvec2({}, {}))", bits(i), bits(i + 1)));
      }
      line(strf("{} = {}({});", place, kind, comma_separated(parts)));
      return count;
    }
    const std::string all = name(access.results[first]) + "_run";
    line(strf("{} {} = {};", kind, all, place));
    for (std::size_t i = 0; i < count; ++i) {
      const std::string part = count == per_part ? all : strf("{}[{}]", all, i / per_part);
      define(access.results[first + i],
             glsl_.from_bits(type, size == 8 ? part : strf("unpackUint2x32({})[{}]", part, i % 2)));
    }
    return count;
  }

  bool is_alone() const override { return use_.is_alone; }

  std::string atomic(const ir::Inst& access, const std::string& index,
                     const std::string& amount) override {
    const bool wants_old =
        std::ranges::any_of(access.results, [&](ir::Value v) { return is_used(v); });
    return memory_.atomic(k_.array_of(access), index, access.combine, amount, wants_old);
  }

  std::string compare_exchange(const ir::Inst& access, const std::string& index,
                               const std::string& expected, const std::string& desired) override {
    return memory_.compare_exchange(k_.array_of(access), index, expected, desired);
  }

  void call(std::size_t function, Texts args, const Texts& results) override {
    args.insert(args.end(), results.begin(), results.end());
    line(strf("{}({});", function_name(function), comma_separated(args)));
  }

  std::string shuffled(Scalar type, const std::string& value, const std::string& lane) {
    glsl_.require("GL_KHR_shader_subgroup_shuffle");
    const bool is_wide = bit_width(type) == 64;
    const std::string moved =
        strf("subgroupShuffle({}, uint({}))", is_wide ? glsl_.split(type, value) : value, lane);
    return is_wide ? glsl_.join(type, moved) : moved;
  }

  /// A reduction or a scan that the device lacks, in which each active lane is read in turn.
  void write_by_lanes(ir::Value v) {
    const ir::Inst& inst = k_[v];
    const Scalar type = inst.type.scalar;
    goes_by_lanes_ = true;
    glsl_.require("GL_KHR_shader_subgroup_ballot");
    const std::string_view kind = inst.op == Op::subgroup_reduce ? "reduce"
                                  : inst.imm == 1                ? "exclusive"
                                                                 : "inclusive";
    const std::string counts = inst.op == Op::subgroup_reduce ? "true"
                               : inst.imm == 1                ? "lane < gl_SubgroupInvocationID"
                                                              : "lane <= gl_SubgroupInvocationID";
    const std::string body = strf(R"(uvec4 lanes = subgroupBallot(true);
$T total = {};
for (uint lane = 0u; lane < {}u; ++lane) {{
  $T other = {};
  total = subgroupBallotBitExtract(lanes, lane) && {} ? {} : total;
}}
return total;)",
                                  glsl_.literal(type, neutral_of(inst.combine, type)),
                                  glsl_.target().subgroup_size, shuffled(type, "x", "lane"), counts,
                                  glsl_.combine(inst.combine, type, "total", "other"));
    const std::string function =
        glsl_.helper(strf("{}_{}", kind, name_of(inst.combine)), type, "$T", "$T x", body);
    define(v, strf("{}({})", function, name(inst.args[1])));
  }

  void write_subgroup_operation(ir::Value v) {
    const ir::Inst& inst = k_[v];
    const Scalar type = inst.type.scalar;
    const std::string value = name(inst.args[1]);
    if (inst.op == Op::shuffle) return define(v, shuffled(type, value, name(inst.args[2])));
    const bool is_wide_integer = is_integer(type) && bit_width(type) == 64;
    const bool is_rare_scan = inst.op == Op::subgroup_scan && inst.combine != Combine::add &&
                              inst.combine != Combine::mul;
    if ((is_wide_integer && !runtime::has(glsl_.target(), runtime::kWideSubgroupValues)) ||
        (is_rare_scan && !runtime::has(glsl_.target(), runtime::kAllScans))) {
      return write_by_lanes(v);
    }
    glsl_.require("GL_KHR_shader_subgroup_arithmetic");
    if (is_wide_integer) glsl_.require("GL_EXT_shader_subgroup_extended_types_int64");
    const std::string_view extent = inst.op == Op::subgroup_reduce ? ""
                                    : inst.imm == 1                ? "Exclusive"
                                                                   : "Inclusive";
    define(v, strf("subgroup{}{}({})", extent, subgroup_name(inst.combine), value));
  }

  void write_fence(ir::FenceScope scope) {
    // That driver runs on a CPU, where any atomic is a fence.
    if (runtime::has(glsl_.target(), runtime::kFencesAreBarriers)) {
      return line(memory_.idle_atomic() + ";");
    }
    const bool is_subgroup = scope == ir::FenceScope::subgroup && glsl_.target().subgroup_size > 0;
    if (is_subgroup) glsl_.require("GL_KHR_shader_subgroup_basic");
    line(is_subgroup                       ? "subgroupMemoryBarrier();"
         : scope == ir::FenceScope::device ? "memoryBarrier();"
                                           : "groupMemoryBarrier();");
  }

  // Vulkan does not say which threads of a block make a subgroup, so they are numbered by that.
  std::string thread_index() {
    if (subgroups_ != Subgroups::whole) return "int(gl_LocalInvocationID.x)";
    glsl_.require("GL_KHR_shader_subgroup_basic");
    return strf("int(gl_SubgroupID * {}u + gl_SubgroupInvocationID)", glsl_.target().subgroup_size);
  }

  void write(ir::Value v) override {
    switch (k_[v].op) {
      case Op::thread_index: return define(v, thread_index());
      case Op::block_index: return define(v, "int(gl_WorkGroupID.x)");
      case Op::block_count: return define(v, "int(gl_NumWorkGroups.x)");
      case Op::fence: return write_fence(static_cast<ir::FenceScope>(k_[v].imm));
      case Op::barrier: line("groupMemoryBarrier();"); return line("barrier();");
      case Op::subgroup_barrier:
        glsl_.require("GL_KHR_shader_subgroup_basic");
        return line("subgroupBarrier();");
      case Op::shuffle:
      case Op::subgroup_reduce:
      case Op::subgroup_scan: return write_subgroup_operation(v);
      default: return Writer::write(v);
    }
  }

  GlslDialect& glsl_;
  std::size_t number_;
  const ir::Inst& task_;
  int block_size_;
  Subgroups subgroups_;
  MemoryUse use_;
  GlslMemory memory_;
  bool goes_by_lanes_ = false;
};

}  // namespace

std::string emit_shader(const ir::Kernel& kernel, const GridInfo& grid,
                        const GridOptions& options) {
  std::vector<runtime::Shader> shaders;
  std::string listing;
  const Waiting waiting = analysis::accesses_while_waiting(kernel);
  for (std::size_t task = 0; task < grid.tasks.size(); ++task) {
    const std::unique_ptr<GlslDialect> dialect =
        runtime::has(options.target, runtime::kInt64)
            ? std::make_unique<GlslDialect>(options.target)
            : std::make_unique<PairDialect>(options.target);
    shaders.push_back(
        GlslWriter(kernel, task, grid.tasks[task].block_size, *dialect, waiting).run());
    listing += (task == 0 ? "" : "\n") + shaders.back().code;
  }
  if (options.shows("glsl")) options.show("glsl", listing);
  if (options.target.backend != Backend::opengl) {
    for (runtime::Shader& shader : shaders) shader.code = compile_to_spirv(shader.code);
  }
  return runtime::encode_shaders(shaders);
}

}  // namespace ly::codegen
