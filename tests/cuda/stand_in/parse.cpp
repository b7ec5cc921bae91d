#include <algorithm>
#include <cctype>
#include <optional>
#include <set>
#include <utility>

#include "ptx.h"

namespace stand_in {
namespace {

#define STAND_IN_ENTRY(name) {#name, Kind::name},

std::optional<Op> op_named(std::string_view name) {
  using Kind = Op;
  static const std::map<std::string_view, Op> ops = {STAND_IN_OPS(STAND_IN_ENTRY){"and", Op::and_},
                                                     {"or", Op::or_},
                                                     {"xor", Op::xor_},
                                                     {"not", Op::not_},
                                                     {"exit", Op::ret}};
  const auto found = ops.find(name);
  return found == ops.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Modifier> modifier_named(std::string_view name) {
  using Kind = Modifier;
  static const std::map<std::string_view, Modifier> modifiers = {
      STAND_IN_MODIFIERS(STAND_IN_ENTRY){"and", Modifier::and_},
      {"or", Modifier::or_},
      {"xor", Modifier::xor_}};
  const auto found = modifiers.find(name);
  return found == modifiers.end() ? std::nullopt : std::optional(found->second);
}

bool changes_nothing_here(std::string_view modifier) {
  static const std::set<std::string_view> names = {
      "rn", "approx", "uni", "to", "local", "param", "sync", "popc", "cta", "gl", "volatile"};
  return names.contains(modifier);
}

std::optional<Type> type_named(std::string_view name) {
  if (name == "pred") return Type{'b', 1};
  for (const int bits : {8, 16, 32, 64}) {
    if (std::string_view("busf").find(name[0]) != std::string_view::npos &&
        name.substr(1) == std::to_string(bits)) {
      return Type{name[0], bits};
    }
  }
  return std::nullopt;
}

std::vector<std::string_view> tokens_of(std::string_view text) {
  const auto is_word = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%' ||
           c == '.';
  };
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    std::size_t length = 1;
    if (text.starts_with("//")) {
      length = std::min(text.find('\n'), text.size());
    } else if (std::isspace(static_cast<unsigned char>(text[0])) == 0) {
      while (is_word(text[0]) && length < text.size() && is_word(text[length])) ++length;
      tokens.push_back(text.substr(0, length));
    }
    text.remove_prefix(length);
  }
  return tokens;
}

class Parser {
 public:
  Parser(std::string_view text, Module& module) : tokens_(tokens_of(text)), module_(module) {}

  void run() {
    while (position_ < tokens_.size()) {
      const std::string_view word = take();
      if (word == ".version" || word == ".target" || word == ".address_size") {
        take();
      } else if (word == ".extern" && accept(".shared")) {
        while (!accept("[")) shared_name_ = take();
        skip_statement();
      } else if (word == ".entry" || word == ".func") {
        function();
      } else if (word != ".visible") {
        refuse(word);
      }
    }
  }

 private:
  [[noreturn]] static void refuse(std::string_view what) {
    throw Failure(Result::invalid_ptx, "the stand-in does not know '" + std::string(what) + "'");
  }

  std::string_view peek() const { return position_ < tokens_.size() ? tokens_[position_] : ""; }
  std::string_view take() {
    if (position_ == tokens_.size()) refuse("the end of the text");
    return tokens_[position_++];
  }
  bool accept(std::string_view token) { return peek() == token && (++position_, true); }
  void expect(std::string_view token) {
    if (!accept(token)) refuse(peek());
  }
  void skip_statement() {
    while (take() != ";") {
    }
  }

  Word number() {
    const bool is_negative = accept("-");
    const std::string text(take());
    const bool is_real = text.starts_with("0f") || text.starts_with("0d");
    const Word value =
        is_real ? std::stoull(text.substr(2), nullptr, 16) : std::stoull(text, nullptr, 0);
    return is_negative ? -value : value;
  }

  int new_register(Word initial = 0) {
    f_.registers.push_back(initial);
    return static_cast<int>(f_.registers.size()) - 1;
  }

  Variable variable() {
    std::size_t bytes = 0;
    while (peek().starts_with('.')) {
      const std::string_view word = take();
      if (word == ".align") number();
      if (const auto type = type_named(word.substr(1)))
        bytes = static_cast<std::size_t>(type->bits) / 8;
    }
    const std::string_view name = take();
    if (accept("[")) {
      bytes *= number();
      expect("]");
    }
    const Variable made{new_register(), f_.frame_bytes, bytes};
    f_.frame_bytes += (bytes + 15) / 16 * 16;
    registers_[name] = made.address;
    return variables_[name] = f_.variables.emplace_back(made);
  }

  template <class Item>
  std::vector<Variable> list(const Item& item) {
    std::vector<Variable> items;
    if (!accept("(")) return items;
    for (; !accept(")"); accept(",")) items.push_back(item());
    return items;
  }

  void function() {
    f_ = {.module = &module_};
    registers_ = {{"%tid.x", kThread},        {"%ntid.x", kBlockSize}, {"%ctaid.x", kBlock},
                  {"%nctaid.x", kBlockCount}, {"%laneid", kLane},      {shared_name_, kShared}};
    labels_.clear();
    jumps_.clear();
    f_.results = list([&] { return variable(); });
    const std::string name(take());
    f_.parameters = list([&] { return variable(); });
    if (accept(";")) return;
    if (accept(".maxntid")) f_.most_threads = static_cast<unsigned>(number());
    while (accept(",")) f_.most_threads *= static_cast<unsigned>(number());
    expect("{");
    statements();
    f_.code.push_back({.op = Op::ret});
    for (const auto& [at, label] : jumps_) f_.code[at].offset = labels_.at(label);
    module_.functions[name] = std::move(f_);
  }

  void statements() {
    while (!accept("}")) {
      if (accept("{")) {
        statements();
      } else if (peek() == ".reg" || peek() == ".pragma") {
        skip_statement();
      } else if (peek() == ".local" || peek() == ".param") {
        variable();
        expect(";");
      } else if (position_ + 1 < tokens_.size() && tokens_[position_ + 1] == ":") {
        labels_[take()] = std::ssize(f_.code);
        take();
      } else {
        f_.code.push_back(instruction());
        expect(";");
      }
    }
  }

  int operand() {
    if (peek() == "-" || std::isdigit(static_cast<unsigned char>(peek().at(0))) != 0) {
      return new_register(number());
    }
    const std::string_view name = take();
    if (const auto known = registers_.find(name); known != registers_.end()) return known->second;
    if (name.find('.') != std::string_view::npos || name == "!" || name == "|") refuse(name);
    return registers_[name] = new_register();
  }

  void opcode(Instruction& inst) {
    const std::string_view whole = take();
    std::string_view rest = whole;
    const auto part = [&] {
      const std::string_view first = rest.substr(0, rest.find('.'));
      rest.remove_prefix(std::min(first.size() + 1, rest.size()));
      return first;
    };
    const std::optional<Op> op = op_named(part());
    if (!op) refuse(whole);
    inst.op = *op;
    while (!rest.empty()) {
      const std::string_view name = part();
      if (const auto type = type_named(name)) {
        (inst.type.bits == 0 ? inst.type : inst.source) = *type;
      } else if (const auto modifier = modifier_named(name)) {
        inst.modifiers |= Word{1} << static_cast<int>(*modifier);
      } else if (!changes_nothing_here(name)) {
        refuse(whole);
      }
    }
  }

  void call(Instruction& inst) {
    const auto named = [&] { return variables_.at(take()); };
    inst.offset = std::ssize(f_.calls);
    Call& made = f_.calls.emplace_back();
    made.results = list(named);
    accept(",");
    made.callee = take();
    accept(",");
    made.arguments = list(named);
  }

  void operands(Instruction& inst) {
    const auto add = [&] {
      inst.operands.at(static_cast<std::size_t>(inst.operand_count++)) = operand();
    };
    for (; peek() != ";"; accept(",")) {
      if (accept("[")) {
        add();
        if (accept("+")) inst.offset = static_cast<std::int64_t>(number());
        expect("]");
      } else if (accept("{")) {
        if (inst.op == Op::mov) inst.op = inst.operand_count == 0 ? Op::unpack : Op::pack;
        for (; !accept("}"); accept(",")) add();
      } else {
        add();
      }
    }
  }

  Instruction instruction() {
    Instruction inst;
    if (accept("@")) {
      inst.guard_is_negated = accept("!");
      inst.guard = operand();
    }
    opcode(inst);
    if (inst.op == Op::bra) {
      jumps_.emplace_back(f_.code.size(), take());
    } else if (inst.op == Op::call) {
      call(inst);
    } else {
      operands(inst);
    }
    if (inst.op == Op::setp && inst.operand_count != 3) refuse("setp with a third operand");
    return inst;
  }

  std::vector<std::string_view> tokens_;
  std::size_t position_ = 0;
  Module& module_;
  std::string_view shared_name_;

  // Of the open function.
  Function f_;
  std::map<std::string_view, int> registers_;
  std::map<std::string_view, Variable> variables_;
  std::map<std::string_view, std::int64_t> labels_;
  std::vector<std::pair<std::size_t, std::string_view>> jumps_;
};

}  // namespace

void parse(std::string_view text, Module& module) { Parser(text, module).run(); }

}  // namespace stand_in
