#include "codegen/source/c.h"

#include <set>
#include <utility>

#include "analysis/effects.h"
#include "analysis/signals.h"
#include "analysis/waiting.h"
#include "codegen/llvm/symbols.h"
#include "codegen/source/writer.h"
#include "ir/views.h"
#include "support/error.h"

namespace ly::codegen {
namespace {

using ir::Op;

constexpr std::string_view kPreamble = R"(#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#elif defined __GNUC__ && (defined __cplusplus || !defined __STRICT_ANSI__)
#pragma GCC optimize("fp-contract=off")
#endif

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
#define LY_TASK extern "C"
#else
#define LY_TASK extern
#endif

struct ly_host {
  void (*report)(struct ly_host* host, int32_t message, const uint64_t* values);
};

)";

constexpr std::string_view kCommonParams = "const uint64_t* slots, struct ly_host* host";

std::string c_type(Scalar type) {
  if (type == Scalar::u1) return "bool";
  if (is_float(type)) return type == Scalar::f32 ? "float" : "double";
  return strf("{}int{}_t", is_signed_integer(type) ? "" : "u", bit_width(type));
}

/// What memory holds of the types that C has no fit for.
bool is_stored_as_bits(Scalar type) { return type == Scalar::u1 || type == Scalar::f16; }
std::string stored_type(Scalar type) {
  return c_type(is_stored_as_bits(type) ? bits_type(type) : type);
}

class CDialect : public Dialect {
 public:
  explicit CDialect(bool has_fma) : has_fma_(has_fma) {}

 private:
  Syntax syntax() const override {
    return {.helper_qualifiers = "static inline ", .i64_suffix = "ll", .f64_suffix = ""};
  }
  std::string type_name(Scalar type) override { return c_type(type); }
  std::string conversion(Scalar type) override { return "(" + c_type(type) + ")"; }

  std::string reinterpret(Scalar to, const std::string& x) override {
    const Scalar real = bit_width(to) == 32 ? Scalar::f32 : Scalar::f64;
    const std::string function =
        is_float(to) ? helper("value_of", real, "$T", "$U bits",
                              "union { $U bits; $T x; } both = {bits};\nreturn both.x;")
                     : helper("bits_of", real, "$U", "$T x",
                              "union { $T x; $U bits; } both = {x};\nreturn both.bits;");
    return strf("{}({})", function, x);
  }

  std::string builtin(Op op, Scalar type, const Texts& args) override {
    if (!is_float(type)) return {};
    const auto library = [&](std::string_view name) {
      return strf("{}{}({})", name, type == Scalar::f32 ? "f" : "", comma_separated(args));
    };
    switch (op) {
      case Op::abs: return library("fabs");
      case Op::floor:
      case Op::ceil:
      case Op::trunc:
      case Op::rint:
      case Op::sqrt:
      case Op::copysign: return library(ir::info(op).name);
      case Op::fma: return has_fma_ ? library("fma") : "";
      default: return {};
    }
  }

  bool has_fma_;
};

class CWriter : public Writer {
 public:
  CWriter(const CKernel& kernel, Dialect& dialect, const COptions& options,
          const std::set<const ir::Inst*>& waiting)
      : Writer(*kernel.kernel, dialect, waiting),
        c_(dialect),
        prefix_(kernel.prefix),
        options_(options) {}

  std::string run() {
    line("// " + identifier("kernel", k_.name));
    for (std::size_t i = 0; i < k_.functions.size(); ++i) line(function_head(i) + ";");
    for (std::size_t i = 0; i < k_.functions.size(); ++i) {
      write_function(function_head(i), k_.functions[i].body, "*result{}");
    }
    for (std::size_t i = 0; i < k_.body.body.size(); ++i) write_task(k_[k_.body.body[i]], i);
    return take_text();
  }

 private:
  std::string function_name(std::size_t index) const {
    return identifier(strf("{}function{}", prefix_, index), k_.functions[index].name);
  }

  std::string function_head(std::size_t index) {
    const ir::Function& function = k_.functions[index];
    Texts params = {std::string(kCommonParams)};
    for (const ir::Value param : function.body.params) {
      params.push_back(strf("{} {}", c_.type(type_of(param)), name(param)));
    }
    for (std::size_t i = 0; i < function.results.size(); ++i) {
      params.push_back(strf("{}* result{}", c_.type(function.results[i].scalar), i));
    }
    return strf("static void {}({})", function_name(index), comma_separated(params));
  }

  void write_task(const ir::Inst& task, std::size_t number) {
    const auto head = [&](const std::string& symbol, const std::string& params) {
      return strf("{}void {}{}({}, {})", options_.is_static ? "static " : "LY_TASK ", prefix_,
                  symbol, kCommonParams, params);
    };
    if (task.op == Op::range_for) {
      write_function(head(measure_symbol(number), "int64_t* out"), ir::RangeFor{task}.measure(),
                     "out[{}]");
    }
    const ir::Block& body = task.body();
    const Texts range = body.params.empty() ? Texts{"begin", "end"} : names(body.params);
    write_function(head(run_symbol(number), strf("int64_t {}, int64_t {}", range[0], range[1])),
                   body, "");
  }

  /// `destination` is a pattern for where each of the yields goes.
  void write_function(const std::string& head, const ir::Block& body,
                      std::string_view destination) {
    line("");
    open(head);
    read_slots(body);
    declare_variables(body);
    const Texts yields = write_block(body);
    for (std::size_t i = 0; i < yields.size(); ++i) {
      line(strf("{} = {};", strf(destination, i), yields[i]));
    }
    close();
  }

  // Once, since the compiler cannot know that no store changes them.
  void read_slots(const ir::Block& body) {
    std::set<ir::Value> arguments;
    ir::for_each_use(k_, body, [&](ir::Value v) {
      if (k_[v].op != Op::arg || !arguments.insert(v).second) return;
      const Scalar type = type_of(v);
      define(v, c_.from_bits(type,
                             c_.cast(bits_type(type), Scalar::u64, strf("slots[{}]", k_[v].imm))));
    });
    std::set<std::int64_t> arrays;
    ir::walk(k_, body, [&](ir::Value, const ir::Inst& inst) {
      if (!is_array_access(inst) || !arrays.insert(inst.imm).second) return;
      const ir::Array& array = k_.array_of(inst);
      line(strf("{0}* const {1} = ({0}*)(uintptr_t)slots[{2}];", stored_type(array.element),
                pointer(inst), array.slot));
    });
  }

  std::string pointer(const ir::Inst& access) const {
    return identifier(strf("a{}", access.imm), k_.array_of(access).name);
  }

  std::string argument(Scalar type, int slot) override {
    return strf("slot{}_{}", slot, name_of(type));
  }

  std::string unpack(Scalar type, const std::string& stored) {
    return is_stored_as_bits(type) ? c_.from_bits(type, stored) : stored;
  }

  std::string pack(Scalar type, const std::string& value) {
    if (held_as(type) == type && type != Scalar::u1) return value;
    return strf("({}){}", stored_type(type),
                is_stored_as_bits(type) ? c_.to_bits(type, value) : value);
  }

  std::string load(const ir::Inst& access, const std::string& index, bool fresh) override {
    const Scalar type = k_.array_of(access).element;
    if (!fresh) return unpack(type, strf("{}[{}]", pointer(access), index));
    const std::string function =
        c_.helper("acquire", type, "$T", strf("const volatile {}* at", stored_type(type)),
                  strf("{} seen = *at;\n__atomic_thread_fence(__ATOMIC_ACQUIRE);\nreturn {};",
                       stored_type(type), unpack(type, "seen")));
    return strf("{}({} + {})", function, pointer(access), index);
  }

  void store(const ir::Inst& access, const std::string& index, const std::string& value) override {
    if (signals_.sent.contains(&access)) line("__atomic_thread_fence(__ATOMIC_RELEASE);");
    line(strf("{}[{}] = {};", pointer(access), index, pack(k_.array_of(access).element, value)));
  }

  bool is_alone() const override { return options_.one_thread; }

  std::string compare_exchange(const ir::Inst& access, const std::string& index,
                               const std::string& expected, const std::string& desired) override {
    const Scalar type = k_.array_of(access).element;
    const std::string function =
        c_.helper("exchange", type, "$T", strf("{0}* at, {0} seen, {0} desired", stored_type(type)),
                  "__atomic_compare_exchange(at, &seen, &desired, false, __ATOMIC_ACQ_REL, "
                  "__ATOMIC_ACQUIRE);\nreturn " +
                      unpack(type, "seen") + ";");
    return strf("{}({} + {}, {}, {})", function, pointer(access), index, pack(type, expected),
                pack(type, desired));
  }

  std::string atomic_body(Combine how, Scalar type) {
    if (is_integer(type) && type != Scalar::u1 && (how == Combine::add || is_bitwise(how))) {
      return strf("return __atomic_fetch_{}(at, {}, __ATOMIC_ACQ_REL);", name_of(how),
                  pack(type, "amount"));
    }
    const std::string stored = stored_type(type);
    const std::string wanted = pack(type, c_.combine(how, type, "before", "amount"));
    return strf(R"({0} seen;
__atomic_load(at, &seen, __ATOMIC_ACQUIRE);
for (;;) {{
  $T before = {1};
  {0} wanted = {2};
  if (__atomic_compare_exchange(at, &seen, &wanted, true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {{
    return before;
  }}
}})",
                stored, unpack(type, "seen"), wanted);
  }

  std::string atomic(const ir::Inst& access, const std::string& index,
                     const std::string& amount) override {
    const Scalar type = k_.array_of(access).element;
    const std::string function =
        c_.helper(strf("atomic_{}", name_of(access.combine)), type, "$T",
                  stored_type(type) + "* at, $T amount", atomic_body(access.combine, type));
    return strf("{}({} + {}, {})", function, pointer(access), index, amount);
  }

  void call(std::size_t function, Texts args, const Texts& results) override {
    args.insert(args.begin(), "slots, host");
    for (const std::string& result : results) args.push_back("&" + result);
    line(strf("{}({});", function_name(function), comma_separated(args)));
  }

  void write(ir::Value v) override {
    const ir::Inst& inst = k_[v];
    if (inst.op != Op::print && inst.op != Op::fail) return Writer::write(v);
    Texts words;
    for (const ir::Value arg : inst.args) words.push_back(c_.to_bits(type_of(arg), name(arg)));
    open("");
    line(strf("const uint64_t words[] = {{{}}};", words.empty() ? "0" : comma_separated(words)));
    line(strf("host->report(host, {}, words);", inst.imm));
    close();
  }

  Dialect& c_;
  analysis::Signals signals_ = analysis::find_signals(k_);
  std::string prefix_;
  COptions options_;
};

}  // namespace

std::string write_c(const std::vector<CKernel>& kernels, const COptions& options) {
  CDialect dialect(options.has_fma);
  std::string functions;
  for (const CKernel& kernel : kernels) {
    const auto waiting = analysis::accesses_while_waiting(*kernel.kernel);
    functions += (functions.empty() ? "" : "\n") + CWriter(kernel, dialect, options, waiting).run();
  }
  return std::string(kPreamble) + dialect.helpers() + functions;
}

}  // namespace ly::codegen
