#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <map>
#include <utility>

#include "ir/builder.h"
#include "ir/scanner.h"
#include "ir/spelling.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/error.h"

namespace ly::ir {
namespace {

constexpr int kDeepestNesting = 1000;

template <class Names>
int position_in(const Names& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? -1 : static_cast<int>(found - names.begin());
}

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text), leaves_(k_) {}

  Kernel run() {
    in_.skip_blank_lines();
    header();
    for (in_.skip_blank_lines(); in_.peek() != '{'; in_.skip_blank_lines()) declaration();
    k_.body = block(0);
    in_.skip_blank_lines();
    if (!in_.at_end()) in_.fail("text follows the kernel");
    return std::move(k_);
  }

 private:
  template <class Item>
  void list(const Item& item) {
    do item();
    while (in_.accept(','));
  }

  template <class Names>
  int one_of(const Names& names) {
    const std::string_view name = in_.word();
    const int position = position_in(names, name);
    if (position < 0) in_.fail(strf("unexpected '{}'", name));
    return position;
  }

  int at_least(int least) {
    const std::int64_t value = in_.integer();
    if (value < least || value > INT_MAX) in_.fail(strf("{} is out of range", value));
    return static_cast<int>(value);
  }

  int small() { return at_least(0); }
  int small_or_none() { return at_least(-1); }

  double real(std::string_view word) const {
    const std::string text(word);
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    if (*end != '\0') in_.fail(strf("'{}' is not a number", text));
    return value;
  }

  int slot() {
    in_.expect('$');
    return small();
  }

  Quantity quantity() { return in_.peek() == '$' ? Quantity{0, slot()} : Quantity{in_.integer()}; }

  static std::optional<Type> type_named(std::string_view name) {
    const std::size_t cross = name.find('x');
    const auto scalar = scalar_named(name.substr(0, cross));
    if (!scalar || cross == std::string_view::npos) return scalar;
    for (int lanes = 2; lanes <= 64; lanes *= 2) {
      if (name.substr(cross + 1) == std::to_string(lanes)) return Type{*scalar, lanes};
    }
    return std::nullopt;
  }

  Type type() {
    const std::string_view name = in_.word();
    const auto result = type_named(name);
    if (!result) in_.fail(strf("'{}' is not a type", name));
    return *result;
  }

  Scalar scalar(Type type) const {
    if (type.is_vector()) in_.fail("a vector type cannot stand here");
    return type.scalar;
  }

  Combine combine(std::string_view name) const {
    if (const Combine found = combine_named(name); found != Combine::none) return found;
    in_.fail(strf("unexpected '{}'", name));
  }

  std::vector<Type> types() {
    std::vector<Type> result;
    in_.expect('(');
    if (in_.peek() != ')') list([&] { result.push_back(type()); });
    in_.expect(')');
    return result;
  }

  void header() {
    in_.expect("kernel");
    k_.name = in_.word();
    k_.stage = static_cast<Stage>(one_of(kStageNames));
    in_.expect("slots");
    k_.slot_count = small();
    if (in_.accept("scratch")) k_.scratch_bytes = in_.integer();
    if (in_.accept("results")) {
      for (const Type result : types()) k_.results.push_back(scalar(result));
    }
    if (in_.accept("strays")) {
      k_.stray_reads = static_cast<Stray>(one_of(kStrayNames));
      k_.stray_writes = static_cast<Stray>(one_of(kStrayNames));
    }
  }

  void declaration() {
    constexpr std::array<std::string_view, 5> kinds = {"array", "message", "task", "level",
                                                       "function"};
    switch (one_of(kinds)) {
      case 0: array(); break;
      case 1: message(); break;
      case 2: task(); break;
      case 3: level(); break;
      default: function(); break;
    }
  }

  Axis axis() {
    Axis result;
    result.extent = quantity();
    if (in_.accept("from")) result.first = in_.integer();
    in_.expect("by");
    result.digits.push_back({0, quantity()});
    while (in_.accept(',')) {
      const std::int64_t size = in_.integer();
      in_.expect("by");
      result.digits.push_back({size, quantity()});
    }
    in_.expect(']');
    return result;
  }

  void array() {
    Array result;
    in_.expect('@');
    result.name = in_.word();
    if (std::ranges::count(k_.arrays, result.name, &Array::name) != 0) {
      in_.fail(strf("@{} is declared twice", result.name));
    }
    result.element = scalar(type());
    result.slot = slot();
    while (in_.accept('[')) result.axes.push_back(axis());
    if (in_.accept("offset")) result.offset = in_.integer();
    if (in_.accept("element_axes")) result.element_axes = small();
    if (in_.accept("alias")) result.alias_group = small();
    if (in_.accept("level")) {
      result.level = small();
      result.role = static_cast<Role>(one_of(kRoleNames));
    }
    if (in_.accept("axes")) result.axis_set = static_cast<unsigned>(small());
    if (in_.accept("block")) result.block_stride = in_.integer();
    if (in_.accept("words")) result.words = small();
    while (in_.accept("bits")) result.bits.push_back(bit_field());
    result.checked = in_.accept("checked");
    result.padded = in_.accept("padded");
    result.wide = in_.accept("wide");
    result.aligned = in_.accept("aligned");
    result.shared = in_.accept("shared");
    result.block_local = in_.accept("block_local");
    k_.add_array(std::move(result));
  }

  BitField bit_field() {
    BitField field{.kind = static_cast<BitField::Kind>(one_of(kBitFieldNames))};
    const auto stretch = [&](int& bits, int& shift) {
      bits = at_least(1);
      in_.expect("at");
      shift = small();
    };
    stretch(field.bits, field.shift);
    if (in_.accept("scale")) field.scale = real(in_.word());
    if (!std::isfinite(field.scale)) in_.fail("a scale must be finite");
    if (in_.accept("exponent")) stretch(field.exponent_bits, field.exponent_shift);
    field.is_signed = !in_.accept("unsigned");
    field.shares_exponent = in_.accept("common");
    return field;
  }

  void level() {
    Level& result = k_.levels.emplace_back();
    result.kind = static_cast<Level::Kind>(one_of(kLevelNames));
    result.name = in_.string();
    in_.expect("parent");
    result.parent = small_or_none();
    in_.expect("arrays");
    for (int* array : {&result.cells, &result.state, &result.shared, &result.list, &result.owners,
                       &result.spare, &result.words}) {
      *array = small_or_none();
    }
    if (in_.accept("longest")) result.longest = in_.integer();
    result.activates = !in_.accept("passive");
  }

  void message() {
    Message result;
    result.is_failure = in_.accept("fail");
    if (!result.is_failure) in_.expect("print");
    result.is_notice = in_.accept("notice");
    while (in_.peek() == '"') {
      Message::Piece& piece = result.pieces.emplace_back();
      piece.text = in_.string();
      if (in_.peek_word().empty()) continue;
      piece.type = scalar(type());
      piece.format = in_.string();
    }
    k_.messages.push_back(std::move(result));
  }

  void task() {
    TaskInfo& result = k_.tasks.emplace_back();
    result.policy = static_cast<ThreadPolicy>(one_of(kThreadPolicyNames));
    if (in_.accept("lanes")) result.lanes = small();
    if (in_.accept("threads")) result.max_threads = small();
    result.recurses = in_.accept("recurses");
    while (in_.accept("scatter")) {
      result.scatters.push_back({slot(), slot(), scalar(type()), combine(in_.word())});
    }
    k_.reports.emplace_back();
  }

  void function() {
    Function result;
    result.name = in_.word();
    result.results = types();
    result.body = block(0);
    result.params = leaves_.types(result.body.params);
    k_.functions.push_back(std::move(result));
  }

  Value allocate(Inst inst) {
    k_.insts.push_back(std::move(inst));
    return {static_cast<std::uint32_t>(k_.insts.size() - 1)};
  }

  std::string value_name() {
    in_.expect('%');
    return std::string(in_.word());
  }

  Value define(const std::string& name, Inst inst) {
    const Value v = allocate(std::move(inst));
    if (!values_.emplace(name, v).second) in_.fail(strf("%{} is defined twice", name));
    return v;
  }

  Type annotation() {
    in_.expect(':');
    return type();
  }

  Value variable() {
    Value& var = values_["&" + std::string(in_.word())];
    const Type element = annotation();
    std::int64_t count = 1;
    if (in_.accept('[')) {
      count = in_.integer();
      in_.expect(']');
    }
    if (!var) var = leaves_.variable(element, count);
    if (count < 1 || k_[var].type != element || k_[var].imm != count) {
      in_.fail("a variable has one type, and one size above 0");
    }
    return var;
  }

  Bits bits_of(std::string_view text, Scalar type) const {
    const int spare = 64 - bit_width(type);
    if (is_float(type) && !text.starts_with("0x")) {
      return bits_of_real(type, real(text));
    }
    if (text.starts_with('-')) {
      const std::optional<std::int64_t> value = read_number<std::int64_t>(text);
      const Bits bits = bits_of_integer(type, value.value_or(0));
      if (is_signed_integer(type) && integer_value(type, bits) == value) return bits;
    } else {
      const bool is_raw = text.starts_with("0x");
      const auto bits = is_raw ? read_number<Bits>(text.substr(2), 16) : read_number<Bits>(text);
      const int unused = spare + (!is_raw && is_signed_integer(type) ? 1 : 0);
      if (bits && *bits <= ~Bits{0} >> unused) return *bits;
    }
    in_.fail(strf("'{}' is not a value of {}", text, name_of(type)));
  }

  Value literal() {
    const std::string_view text = in_.word();
    if (text == "true" || text == "false") return leaves_.boolean(text == "true");
    const Type of = annotation();
    return text == "undef" ? leaves_.undef(of) : leaves_.constant(of, bits_of(text, of.scalar));
  }

  Value operand() {
    if (in_.accept('&')) return variable();
    if (in_.peek() == '$') {
      const int number = slot();
      return leaves_.arg(scalar(annotation()), number);
    }
    if (in_.peek() != '%') return literal();
    const std::string name = value_name();
    const auto found = values_.find(name);
    if (found == values_.end()) in_.fail(strf("%{} is not defined", name));
    return found->second;
  }

  Values operands() {
    Values result;
    const char next = in_.peek();
    if (next == '%' || next == '$' || next == '&' || !in_.peek_word().empty()) {
      list([&] { result.push_back(operand()); });
    }
    return result;
  }

  Block block(int depth) {
    if (depth > kDeepestNesting) in_.fail("blocks are nested too deeply");
    Block result;
    in_.expect('{');
    if (in_.accept('(')) {
      list([&] {
        const std::string name = value_name();
        const auto position = static_cast<std::int64_t>(result.params.size());
        result.params.push_back(
            define(name, {.op = Op::param, .type = annotation(), .imm = position}));
      });
      in_.expect(')');
    }
    for (in_.skip_blank_lines(); !in_.accept('}'); in_.skip_blank_lines()) {
      if (!result.yields.empty()) in_.fail("nothing may follow a yield");
      if (in_.accept("yield")) {
        result.yields = operands();
      } else {
        result.body.push_back(instruction(depth));
      }
    }
    return result;
  }

  void mnemonic(Inst& inst) {
    std::string_view text = in_.word();
    const auto op = op_named(text.substr(0, text.find('.')));
    if (!op) in_.fail(strf("'{}' is not an operation", text));
    inst.op = *op;
    while (text.find('.') != std::string_view::npos) {
      text.remove_prefix(text.find('.') + 1);
      const std::string_view suffix = text.substr(0, text.find('.'));
      if (const int bit = position_in(kFlagNames, suffix); bit >= 0) {
        inst.flags |= 1U << static_cast<unsigned>(bit);
        continue;
      }
      inst.combine = combine(suffix);
    }
  }

  std::int64_t immediate() {
    if (in_.accept('#')) return in_.integer();
    if (!in_.accept('@')) return 0;
    const std::string_view name = in_.word();
    const auto found = std::ranges::find(k_.arrays, name, &Array::name);
    if (found == k_.arrays.end()) in_.fail(strf("@{} is not declared", name));
    return found - k_.arrays.begin();
  }

  Value instruction(int depth) {
    std::vector<std::string> names;
    if (in_.peek() == '%') {
      list([&] { names.push_back(value_name()); });
      in_.expect('=');
    }
    Inst inst;
    mnemonic(inst);
    std::vector<Type> result_types;
    if (in_.peek() == '(') result_types = types();
    const bool has_value = result_types.empty() && type_named(in_.peek_word());
    if (has_value) inst.type = type();
    if (names.size() != (has_value ? 1 : result_types.size())) in_.fail("one name a result");
    inst.imm = immediate();
    inst.args = operands();
    if (in_.accept("in_bounds")) inst.in_bounds = static_cast<std::uint16_t>(small());
    if (in_.accept('!')) {
      inst.location = static_cast<std::uint32_t>(k_.locations.size());
      k_.locations.push_back({"", small(), ""});
    }
    while (in_.peek() == '{') inst.regions.push_back(block(depth + 1));
    for (std::size_t i = 0; i < result_types.size(); ++i) {
      inst.results.push_back(
          define(names[i],
                 {.op = Op::result, .type = result_types[i], .imm = static_cast<std::int64_t>(i)}));
    }
    return has_value ? define(names[0], std::move(inst)) : allocate(std::move(inst));
  }

  Scanner in_;
  Kernel k_;
  Builder leaves_;
  std::map<std::string, Value> values_;
};

}  // namespace

Kernel parse(std::string_view text) {
  Kernel kernel = Parser(text).run();
  try {
    verify(kernel);
  } catch (const InternalError& problem) {
    const std::string_view what = problem.what();
    throw Error(ErrorKind::type, std::string(what.substr(what.find("invalid IR"))));
  }
  return kernel;
}

}  // namespace ly::ir
