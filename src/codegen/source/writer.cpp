#include "codegen/source/writer.h"

#include <algorithm>
#include <utility>

#include "analysis/effects.h"
#include "support/error.h"

namespace ly::codegen {

using ir::Op;

namespace {

/// An expression without the parentheses that enclose all of it, if any do.
std::string bare(const std::string& expression) {
  int depth = 0;
  for (std::size_t i = 0; i + 1 < expression.size(); ++i) {
    depth += expression[i] == '(' ? 1 : expression[i] == ')' ? -1 : 0;
    if (depth == 0) return expression;
  }
  return depth == 0 ? expression : expression.substr(1, expression.size() - 2);
}

}  // namespace

Writer::Writer(const ir::Kernel& kernel, Dialect& dialect, const std::set<const ir::Inst*>& waiting)
    : k_(kernel), dialect_(dialect), uses_(analysis::count_uses(kernel)), waiting_(waiting) {}

void Writer::line(const std::string& text) {
  constexpr int kDeepestIndent = 24;
  if (!text.empty())
    text_.append(2 * static_cast<std::size_t>(std::min(depth_, kDeepestIndent)), ' ');
  text_ += text + '\n';
}

void Writer::open(const std::string& head) {
  line(head.empty() ? "{" : head + " {");
  ++depth_;
}

void Writer::close() {
  --depth_;
  line("}");
}

std::string Writer::take_text() { return std::exchange(text_, {}); }

std::string Writer::name(ir::Value v) {
  const ir::Inst& inst = k_[v];
  LY_ASSERT(!inst.type.is_vector());
  switch (inst.op) {
    case Op::constant: return dialect_.literal(inst.type.scalar, static_cast<Bits>(inst.imm));
    case Op::undef: return dialect_.literal(inst.type.scalar, 0);
    case Op::arg: return argument(inst.type.scalar, static_cast<int>(inst.imm));
    default: return strf("v{}", v.id);
  }
}

Texts Writer::names(const ir::Values& values, std::size_t first) {
  Texts result;
  for (std::size_t i = first; i < values.size(); ++i) result.push_back(name(values[i]));
  return result;
}

void Writer::define(ir::Value v, const std::string& expression) {
  line(strf("{}{} {} = {};", qualifier(k_[v]), dialect_.type(type_of(v)), name(v),
            bare(expression)));
}

void Writer::declare_variables(const ir::Block& body) {
  std::set<ir::Value> declared;
  ir::walk(k_, body, [&](ir::Value, const ir::Inst& inst) {
    const ir::Value var = inst.args.empty() ? ir::Value{} : inst.args[0];
    if (k_[var].op != Op::var || !declared.insert(var).second) return;
    location_ = inst.location;
    line(strf("{} {}[{}];", dialect_.type(type_of(var)), name(var), k_[var].imm));
  });
}

void Writer::declare_results(const ir::Inst& inst, const Texts& initial) {
  for (std::size_t i = 0; i < inst.results.size(); ++i) {
    const ir::Value result = inst.results[i];
    line(strf("{} {}{};", dialect_.type(type_of(result)), name(result),
              initial.empty() ? "" : " = " + bare(initial[i])));
  }
}

void Writer::assign(const ir::Values& variables, const Texts& values, std::size_t first) {
  for (std::size_t i = 0; i < variables.size(); ++i) {
    line(strf("{} = {};", name(variables[i]), bare(values[first + i])));
  }
}

Texts Writer::write_block(const ir::Block& block) {
  for (const ir::Value v : block.body) {
    if (k_[v].location != 0) location_ = k_[v].location;
    if (std::exchange(commented_line_, where().line) != where().line) {
      line(strf("// line {}", where().line));
    }
    write(v);
  }
  return names(block.yields);
}

void Writer::write_if(const ir::Inst& branch) {
  declare_results(branch);
  open(strf("if ({})", bare(name(branch.args[0]))));
  assign(branch.results, write_block(branch.regions[0]));
  if (!branch.regions[1].body.empty() || !branch.results.empty()) {
    --depth_;
    open("} else");
    assign(branch.results, write_block(branch.regions[1]));
  }
  close();
}

// The results are variables, and each pass starts by copying them, so they change all at once.
void Writer::write_loop(const ir::Inst& loop) {
  const ir::Block& body = loop.regions[0];
  const bool counts = loop.op == Op::for_;
  declare_results(loop, names(loop.args, counts ? 3 : 0));
  if (counts) {
    const Scalar type = type_of(body.params[0]);
    const std::string index = name(body.params[0]);
    open(strf("for ({0} {1} = {2}; {3}; {1} = {4})", dialect_.type(type), index, name(loop.args[0]),
              bare(dialect_.in_range(Op::lt, type, index, name(loop.args[1]))),
              bare(dialect_.in_range(Op::add, type, index, name(loop.args[2])))));
  } else {
    open("for (;;)");
  }
  for (std::size_t i = 0; i < loop.results.size(); ++i) {
    const ir::Value carried = body.params[i + (counts ? 1 : 0)];
    if (is_used(carried)) define(carried, name(loop.results[i]));
  }
  const Texts yields = write_block(body);
  assign(loop.results, yields, 1);
  if (!k_.is_integer(body.yields[0], 1)) line(strf("if (!{}) break;", yields[0]));
  if (counts && !k_.is_integer(loop.args[2], 1)) {
    // Past the last pass the index may overflow, so a longer step compares what is left.
    const Scalar type = type_of(body.params[0]);
    const auto bits = [&](ir::Value v) { return dialect_.to_bits(type, name(v)); };
    const std::string left =
        dialect_.in_range(Op::sub, bits_type(type), bits(loop.args[1]), bits(body.params[0]));
    line(strf("if ({}) break;",
              bare(dialect_.in_range(Op::le, bits_type(type), left, bits(loop.args[2])))));
  }
  close();
}

std::string Writer::element_index(const ir::Inst& access, std::int64_t further) {
  const std::int64_t constant =
      k_.array_of(access).offset + k_.integer(access.args[1]).value_or(0) + further;
  const Scalar given = type_of(access.args[0]);
  const Scalar type = std::abs(constant) < (std::int64_t{1} << 30) ? given : Scalar::i64;
  if (const auto offset = k_.integer(access.args[0]))
    return as_index(type, dialect_.integer(type, *offset + constant));
  const std::string offset = dialect_.cast(type, given, name(access.args[0]));
  if (constant == 0) return as_index(type, offset);
  return as_index(type, dialect_.in_range(Op::add, type, offset, dialect_.integer(type, constant)));
}

void Writer::write_access(const ir::Inst& access) {
  const ir::Array& array = k_.array_of(access);
  const std::size_t count = access.op == Op::read ? access.results.size() : access.args.size() - 2;
  const bool fresh = waiting_.contains(&access);
  for (std::size_t i = 0; i < count; ++i) {
    if (const std::size_t moved = access.op == Op::modify || fresh ? 0 : move_together(access, i)) {
      i += moved - 1;
      continue;
    }
    const std::string index = element_index(access, static_cast<std::int64_t>(i));
    if (access.op == Op::read) {
      if (is_used(access.results[i])) define(access.results[i], load(access, index, fresh));
      continue;
    }
    const std::string value = name(access.args[i + 2]);
    if (access.op == Op::write) {
      store(access, index, value);
      continue;
    }
    const bool plain = (access.flags & ir::Plain) != 0 || is_alone();
    std::string before = plain ? load(access, index, false) : atomic(access, index, value);
    if (!access.results.empty() && (plain || is_used(access.results[i]))) {
      define(access.results[i], before);
      before = name(access.results[i]);
    } else if (!plain) {
      line(before + ";");
    }
    if (plain) store(access, index, dialect_.combine(access.combine, array.element, before, value));
  }
}

void Writer::write_compare_exchange(ir::Value v) {
  const ir::Inst& access = k_[v];
  const std::string index = element_index(access);
  const Texts values = names(access.args, 2);
  if (!is_alone()) return define(v, compare_exchange(access, index, values[0], values[1]));
  define(v, load(access, index, false));
  const auto bits = [&](const std::string& x) { return dialect_.to_bits(type_of(v), x); };
  open(strf("if ({} == {})", bits(name(v)), bits(values[0])));
  store(access, index, values[1]);
  close();
}

void Writer::write_variable_access(ir::Value v) {
  const ir::Inst& access = k_[v];
  const ir::Inst& var = k_[access.args[0]];
  std::string index = "0";
  if (var.imm > 1 && access.op != Op::accumulate) {
    const auto known = k_.integer(access.args[1]);
    index = known && *known >= 0 && *known < var.imm
                ? name(access.args[1])
                : dialect_.apply(Op::min, Scalar::u32,
                                 {dialect_.to_bits(Scalar::i32, name(access.args[1])),
                                  dialect_.integer(Scalar::u32, var.imm - 1)});
  }
  const std::string cell = strf("{}[{}]", name(access.args[0]), bare(index));
  if (access.op == Op::get) return define(v, cell);
  std::string value = name(access.args.back());
  if (access.op == Op::accumulate) {
    value = dialect_.combine(access.combine, var.type.scalar, cell, value);
  }
  line(strf("{} = {};", cell, bare(value)));
}

std::string Writer::operation(const ir::Inst& inst) {
  if (!ir::has(inst.op, ir::Pure) || inst.args.empty()) {
    LY_BUG("no source code for '{}'", ir::info(inst.op).name);
  }
  const Scalar from = type_of(inst.args.back());
  const Texts args = names(inst.args);
  switch (inst.op) {
    case Op::cast: return dialect_.cast(inst.type.scalar, from, args[0]);
    case Op::bitcast: return dialect_.from_bits(inst.type.scalar, dialect_.to_bits(from, args[0]));
    case Op::div:
    case Op::rem:
    case Op::floor_div:
    case Op::mod:
      if (const std::int64_t divisor = k_.integer(inst.args[1]).value_or(0); divisor > 0) {
        return dialect_.divide_by(inst.op, from, args[0], divisor);
      }
      [[fallthrough]];
    default: return dialect_.apply(inst.op, from, args);
  }
}

void Writer::write(ir::Value v) {
  const ir::Inst& inst = k_[v];
  switch (inst.op) {
    case Op::if_: return write_if(inst);
    case Op::for_:
    case Op::while_: return write_loop(inst);
    case Op::call:
      declare_results(inst);
      return call(static_cast<std::size_t>(inst.imm), names(inst.args), names(inst.results));
    case Op::get:
    case Op::set:
    case Op::accumulate: return write_variable_access(v);
    case Op::read:
    case Op::write:
    case Op::modify: return write_access(inst);
    case Op::compare_exchange: return write_compare_exchange(v);
    default: return define(v, operation(inst));
  }
}

}  // namespace ly::codegen
