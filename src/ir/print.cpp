#include <cctype>
#include <cmath>
#include <set>

#include "ir/spelling.h"
#include "ir/text.h"
#include "support/format.h"

namespace ly::ir {
namespace {

std::string type_text(Type type) {
  const std::string_view scalar = name_of(type.scalar);
  return type.is_vector() ? strf("{}x{}", scalar, type.lanes) : std::string(scalar);
}

std::string quoted(const std::string& text) {
  std::string result = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    result += c == '"' || c == '\\' || byte < 32 ? strf("\\{:02x}", byte) : std::string(1, c);
  }
  return result + '"';
}

std::string word(const std::string& name) {
  std::string result = name.empty() ? "_" : name;
  for (char& c : result) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '.') c = '_';
  }
  return result;
}

std::string number_text(Scalar type, Bits bits) {
  if (is_signed_integer(type)) return std::to_string(integer_value(type, bits));
  if (is_integer(type)) return std::to_string(bits);
  const double value = real_value(type, bits);
  if (std::isnan(value)) return strf("0x{:x}", bits);
  return type == Scalar::f64 ? strf("{}", value) : strf("{}", static_cast<float>(value));
}

std::string quantity_text(const Quantity& quantity) {
  return quantity.is_known() ? std::to_string(quantity.value) : strf("${}", quantity.slot);
}

template <class Range, class Text>
std::string joined(const Range& items, const Text& text) {
  std::string result;
  for (const auto& item : items) {
    if (!result.empty()) result += ", ";
    result += text(item);
  }
  return result;
}

class Printer {
 public:
  Printer(const Kernel& kernel, PrintOptions options)
      : k_(kernel), options_(options), numbers_(kernel, -1) {}

  std::string run() {
    out_ = strf("kernel {} {} slots {}", word(k_.name),
                kStageNames.at(static_cast<std::size_t>(k_.stage)), k_.slot_count);
    if (k_.scratch_bytes != 0) out_ += strf(" scratch {}", k_.scratch_bytes);
    if (!k_.results.empty()) out_ += strf(" results ({})", joined(k_.results, type_text));
    if (k_.stray_writes != Stray::trusted) {
      out_ += strf(" strays {} {}", kStrayNames.at(static_cast<std::size_t>(k_.stray_reads)),
                   kStrayNames.at(static_cast<std::size_t>(k_.stray_writes)));
    }
    out_ += '\n';
    for (const Array& array : k_.arrays) declare(array);
    for (const Level& level : k_.levels) declare(level);
    for (const Message& message : k_.messages) declare(message);
    for (const TaskInfo& task : k_.tasks) declare(task);
    for (const Function& function : k_.functions) {
      out_ += strf("function {} ({}) ", word(function.name), joined(function.results, type_text));
      block(function.body, 0);
      out_ += '\n';
    }
    block(k_.body, 0);
    return out_ + '\n';
  }

 private:
  void declare(const Array& array) {
    std::string name = word(array.name);
    while (!taken_names_.insert(name).second) name += strf(".{}", array_names_.size());
    array_names_.push_back(name);
    out_ += strf("array @{} {} ${}", name, name_of(array.element), array.slot);
    for (const Axis& axis : array.axes) {
      out_ += " [" + quantity_text(axis.extent);
      if (axis.first != 0) out_ += strf(" from {}", axis.first);
      out_ += " by " + quantity_text(axis.digits[0].stride);
      for (std::size_t i = 1; i < axis.digits.size(); ++i) {
        out_ += strf(", {} by {}", axis.digits[i].size, quantity_text(axis.digits[i].stride));
      }
      out_ += ']';
    }
    if (array.offset != 0) out_ += strf(" offset {}", array.offset);
    if (array.element_axes != 0) out_ += strf(" element_axes {}", array.element_axes);
    if (array.alias_group >= 0) out_ += strf(" alias {}", array.alias_group);
    if (array.level >= 0) {
      out_ +=
          strf(" level {} {}", array.level, kRoleNames.at(static_cast<std::size_t>(array.role)));
    }
    if (array.axis_set != 0) out_ += strf(" axes {}", array.axis_set);
    if (array.block_stride != 0) out_ += strf(" block {}", array.block_stride);
    if (array.words >= 0) out_ += strf(" words {}", array.words);
    for (const BitField& field : array.bits) declare(field);
    out_ += strf("{}{}{}", array.checked ? " checked" : "", array.padded ? " padded" : "",
                 array.wide ? " wide" : "");
    out_ += strf("{}{}{}\n", array.aligned ? " aligned" : "", array.shared ? " shared" : "",
                 array.block_local ? " block_local" : "");
  }

  void declare(const BitField& field) {
    out_ += strf(" bits {} {} at {}", kBitFieldNames.at(static_cast<std::size_t>(field.kind)),
                 field.bits, field.shift);
    if (field.scale != 1) out_ += strf(" scale {}", field.scale);
    if (field.exponent_bits != 0) {
      out_ += strf(" exponent {} at {}", field.exponent_bits, field.exponent_shift);
    }
    out_ +=
        strf("{}{}", field.is_signed ? "" : " unsigned", field.shares_exponent ? " common" : "");
  }

  void declare(const Level& level) {
    out_ += strf("level {} {} parent {} arrays {} {} {} {} {} {} {}",
                 kLevelNames.at(static_cast<std::size_t>(level.kind)), quoted(level.name),
                 level.parent, level.cells, level.state, level.shared, level.list, level.owners,
                 level.spare, level.words);
    if (level.longest != 0) out_ += strf(" longest {}", level.longest);
    out_ += level.activates ? "\n" : " passive\n";
  }

  void declare(const Message& message) {
    out_ += message.is_failure ? "message fail" : "message print";
    if (message.is_notice) out_ += " notice";
    for (const Message::Piece& piece : message.pieces) {
      out_ += ' ' + quoted(piece.text);
      if (piece.type != Scalar::none) {
        out_ += strf(" {} {}", name_of(piece.type), quoted(piece.format));
      }
    }
    out_ += '\n';
  }

  void declare(const TaskInfo& task) {
    out_ += strf("task {}", kThreadPolicyNames.at(static_cast<std::size_t>(task.policy)));
    if (task.lanes != 1) out_ += strf(" lanes {}", task.lanes);
    if (task.max_threads != 0) out_ += strf(" threads {}", task.max_threads);
    if (task.recurses) out_ += " recurses";
    for (const ScatterTarget& target : task.scatters) {
      out_ += strf(" scatter ${} ${} {} {}", target.shared_slot, target.private_slot,
                   name_of(target.element), name_of(target.combine));
    }
    out_ += '\n';
  }

  int number(Value v, int& counter) {
    if (numbers_[v] < 0) numbers_[v] = counter++;
    return numbers_[v];
  }

  std::string operand(Value v) {
    const Inst& inst = k_[v];
    const std::string type = type_text(inst.type);
    switch (inst.op) {
      case Op::constant:
        if (inst.type == Scalar::u1) return inst.imm != 0 ? "true" : "false";
        return number_text(inst.type.scalar, static_cast<Bits>(inst.imm)) + ':' + type;
      case Op::undef: return "undef:" + type;
      case Op::arg: return strf("${}:{}", inst.imm, type);
      case Op::var:
        return strf("&{}:{}{}", number(v, variables_), type,
                    inst.imm == 1 ? "" : strf("[{}]", inst.imm));
      default: return strf("%{}", number(v, values_));
    }
  }

  std::string operands(const Values& values) {
    return joined(values, [&](Value v) { return operand(v); });
  }

  void block(const Block& body, std::size_t depth) {
    out_ += '{';
    if (!body.params.empty()) {
      const auto param = [&](Value v) { return operand(v) + ": " + type_text(k_.type(v)); };
      out_ += strf(" ({})", joined(body.params, param));
    }
    if (!body.body.empty() || !body.yields.empty()) {
      out_ += '\n';
      for (const Value v : body.body) instruction(v, depth + 1);
      if (!body.yields.empty()) {
        out_ += std::string(2 * depth + 2, ' ') + "yield " + operands(body.yields) + '\n';
      }
      out_.append(2 * depth, ' ');
    }
    out_ += '}';
  }

  void instruction(Value v, std::size_t depth) {
    const Inst& inst = k_[v];
    const bool has_value = inst.type.scalar != Scalar::none;
    out_.append(2 * depth, ' ');
    if (has_value || !inst.results.empty()) {
      out_ += (has_value ? operand(v) : operands(inst.results)) + " = ";
    }
    out_ += info(inst.op).name;
    if (inst.combine != Combine::none) out_ += strf(".{}", name_of(inst.combine));
    for (std::size_t bit = 0; bit < kFlagNames.size(); ++bit) {
      if ((inst.flags & (1U << bit)) != 0) out_ += strf(".{}", kFlagNames[bit]);
    }
    if (has_value) out_ += ' ' + type_text(inst.type);
    if (!inst.results.empty()) {
      out_ += strf(" ({})", joined(inst.results, [&](Value r) { return type_text(k_.type(r)); }));
    }
    if (info(inst.op).immediate == Immediate::array) {
      out_ += " @" + array_names_.at(static_cast<std::size_t>(inst.imm));
    } else if (inst.imm != 0) {
      out_ += strf(" #{}", inst.imm);
    }
    if (!inst.args.empty()) out_ += ' ' + operands(inst.args);
    if (inst.in_bounds != 0) out_ += strf(" in_bounds {}", inst.in_bounds);
    if (options_.lines && k_.where(inst).line != 0) out_ += strf(" !{}", k_.where(inst).line);
    for (const Block& region : inst.regions) {
      out_ += ' ';
      block(region, depth);
    }
    out_ += '\n';
  }

  const Kernel& k_;
  PrintOptions options_;
  ValueMap<int> numbers_;
  int values_ = 0;
  int variables_ = 0;
  std::vector<std::string> array_names_;
  std::set<std::string> taken_names_;
  std::string out_;
};

}  // namespace

std::string print(const Kernel& kernel, PrintOptions options) {
  return Printer(kernel, options).run();
}

}  // namespace ly::ir
