#include "export/c_interface.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "support/format.h"

namespace ly::exporting {
namespace {

// The tables spell a `Scalar` by its number.
static_assert(static_cast<int>(Scalar::u1) == LIANGYI_U1 &&
              static_cast<int>(Scalar::i8) == LIANGYI_I8 &&
              static_cast<int>(Scalar::u8) == LIANGYI_U8 &&
              static_cast<int>(Scalar::f16) == LIANGYI_F16 &&
              static_cast<int>(Scalar::f64) == LIANGYI_F64);

using Texts = std::vector<std::string>;

std::string joined(const Texts& items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items)
    text += (&item == items.data() ? "" : separator), text += item;
  return text;
}

std::string literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    quoted += is_plain ? std::string(1, c) : strf("\\{:03o}", static_cast<unsigned char>(c));
  }
  return quoted + '"';
}

/// No text can end the comment, open another, or make a trigraph or a joined line.
std::string comment(std::string_view text) {
  std::string safe = "/* ";
  for (const char c : text) {
    const char last = safe.back();
    if ((last == '*' && c == '/') || (last == '/' && c == '*') || (last == '?' && c == '?')) {
      safe += ' ';
    }
    if (c == '\n') {
      safe += "\n * ";
    } else {
      safe += c == '\\' || (c >= 0 && c < ' ') ? ' ' : c;
    }
  }
  return safe + " */";
}

std::string_view c_type(Scalar type) {
  constexpr std::array<std::string_view, 13> kNames = {
      "void",     "bool",     "int8_t",   "int16_t",  "int32_t", "int64_t", "uint8_t",
      "uint16_t", "uint32_t", "uint64_t", "uint16_t", "float",   "double"};
  return kNames[static_cast<std::size_t>(type)];
}

std::string type_constant(Scalar type) {
  const std::string_view name = name_of(type);
  return strf("LIANGYI_{}{}", static_cast<char>(name[0] - 'a' + 'A'), name.substr(1));
}

/// The user's names may be keywords or macros in C, so the header has them as comments.
std::string prototype(const Entry& entry, const Options& options, bool is_definition) {
  Texts list = {is_definition ? "liangyi_context* context" : "liangyi_context*"};
  const auto add = [&](const std::string& type, const Parameter& p) {
    const std::string label = p.entries > 0 ? strf("{}[{}]", p.name, p.entries) : p.name;
    list.push_back(type + " " + (is_definition ? strf("a{}", list.size()) : comment(label)));
  };
  for (const Parameter& p : entry.parameters) {
    add(p.is_array() ? "liangyi_array" : strf(p.entries > 0 ? "const {}*" : "{}", c_type(p.type)),
        p);
  }
  for (const Parameter& result : entry.results) add(strf("{}*", c_type(result.type)), result);
  return strf("liangyi_status {}_{}(\n    {})", options.name, entry.name, joined(list, ",\n    "));
}

std::vector<std::pair<const Parameter*, const driver::ArrayParameter*>> arrays_of(
    const CompiledEntry& compiled) {
  std::vector<std::pair<const Parameter*, const driver::ArrayParameter*>> pairs;
  for (const Parameter& parameter : compiled.entry->parameters) {
    if (parameter.is_array()) pairs.emplace_back(&parameter, &compiled.arrays[pairs.size()]);
  }
  return pairs;
}

std::vector<Extent> all_extents(const Parameter& parameter, const driver::ArrayParameter& array) {
  std::vector<Extent> extents = parameter.extents;
  for (const std::int64_t size : array.element_shape) extents.push_back({size, ""});
  return extents;
}

std::string documentation(const CompiledEntry& compiled) {
  Texts lines;
  if (!compiled.entry->documentation.empty()) lines.push_back(compiled.entry->documentation);
  for (const auto& [parameter, array] : arrays_of(compiled)) {
    Texts shape;
    for (const Extent& extent : all_extents(*parameter, *array)) {
      const std::string name = extent.name.empty() ? "any" : extent.name;
      shape.push_back(extent.fixed >= 0 ? std::to_string(extent.fixed) : name);
    }
    lines.push_back(strf("{}: {} of the shape [{}], {}.", array->name, name_of(array->element),
                         joined(shape, ", "), array->is_written ? "written" : "only read"));
  }
  return lines.empty() ? "" : comment(joined(lines, "\n")) + "\n";
}

class TableWriter {
 public:
  explicit TableWriter(const Options& options) : options_(options) {}

  void write(const CompiledEntry& compiled) {
    const Entry& entry = *compiled.entry;
    Texts variants;
    Texts values;
    Texts results;
    Texts passed_arrays;
    Texts passed_values;
    Texts passed_results;
    std::size_t position = 0;
    for (const Variant& variant : compiled.variants) variants.push_back(describe(variant));
    for (const Parameter& parameter : entry.parameters) {
      const bool is_scalar = !parameter.is_array() && parameter.entries == 0;
      (parameter.is_array() ? passed_arrays : passed_values)
          .push_back(strf("{}a{}", is_scalar ? "&" : "", ++position));
      if (!parameter.is_array()) values.push_back(describe(parameter));
    }
    for (const Parameter& result : entry.results) {
      passed_results.push_back(strf("a{}", ++position));
      results.push_back(describe(result));
    }

    const Texts members = {std::to_string(LIANGYI_INTERFACE_VERSION),
                           literal(options_.name + "_" + entry.name),
                           "ly_missing_feature",
                           options_.fast_math ? "true" : "false",
                           counted("ly_array", describe_arrays(compiled)),
                           counted("ly_value", values),
                           counted("ly_value", results),
                           table("ly_variant", variants)};
    const std::string kernel = table("ly_kernel", {"{" + joined(members, ", ") + "}"});
    std::string lists;
    const auto passed = [&](std::string_view type, const char* name, const Texts& items) {
      if (items.empty()) return "NULL";
      lists += strf("  {} {}[] = {{{}}};\n", type, name, joined(items, ", "));
      return name;
    };
    const Texts arguments = {"context", kernel,
                             passed("const liangyi_array", "arrays", passed_arrays),
                             passed("const void* const", "values", passed_values),
                             passed("void* const", "results", passed_results)};
    text += strf("{} {{\n{}  return liangyi_call({});\n}}\n\n", prototype(entry, options_, true),
                 lists, joined(arguments, ", "));
  }

  std::string text;

 private:
  /// Defines an array unless an equal one has been, and returns its name.
  std::string table(std::string_view type, const Texts& rows) {
    if (rows.empty()) return "NULL";
    const std::string body = joined(rows, ",\n    ");
    const auto [known, is_new] =
        tables_.try_emplace(std::string(type) + body, strf("ly_table{}", tables_.size()));
    if (is_new) text += strf("static const {} {}[] = {{\n    {}}};\n\n", type, known->second, body);
    return known->second;
  }

  std::string counted(std::string_view type, const Texts& rows) {
    return strf("{}, {}", rows.size(), table(type, rows));
  }

  static std::string describe(const Parameter& value) {
    return strf("{{{}, {}, {}, {}}}", literal(value.name), type_constant(value.type),
                std::max(value.entries, 1), value.slot);
  }

  static Texts describe_arrays(const CompiledEntry& compiled) {
    std::map<std::string, std::string> first_with_name;
    Texts rows;
    for (const auto& [parameter, array] : arrays_of(compiled)) {
      Texts extents;
      for (const Extent& extent : all_extents(*parameter, *array)) {
        const auto [first, is_first] =
            first_with_name.try_emplace(extent.name, strf("{}, {}", rows.size(), extents.size()));
        const bool is_tied = !is_first && !extent.name.empty();
        extents.push_back(strf("{{{}, {}}}", extent.fixed, is_tied ? first->second : "-1, 0"));
      }
      rows.push_back(strf("{{{}, {}, {}, {}, {}, {}, {}, {{{}}}}}", literal(array->name),
                          type_constant(array->element), array->rank, array->axes(),
                          compiled.packed_axes[rows.size()], array->slot, array->is_written,
                          extents.empty() ? "{-1, -1, 0}" : joined(extents, ", ")));
    }
    return rows;
  }

  std::string describe(const Variant& variant) {
    Texts tasks;
    Texts messages;
    for (const TaskInfo& task : variant.info.tasks) {
      tasks.push_back(describe(task, variant.prefix, tasks.size()));
    }
    for (const Message& message : variant.info.messages) messages.push_back(describe(message));
    const std::string task_table = counted("ly_task", tasks);
    return strf("{{{}, {}, {}, {}, {}}}", variant.allows, variant.info.slot_count,
                variant.info.scratch_bytes, task_table, table("ly_message", messages));
  }

  std::string describe(const TaskInfo& task, const std::string& prefix, std::size_t number) {
    const std::string run = strf("{}run{}", prefix, number);
    const bool is_serial = task.policy == ThreadPolicy::serial;
    const std::string measure = is_serial ? "NULL" : strf("{}measure{}", prefix, number);
    text += strf("LY_EXTERN ly_run {};\n", run);
    if (!is_serial) text += strf("LY_EXTERN ly_measure {};\n", measure);

    bool is_alone = options_.one_thread;
    Texts scatters;
    for (const ScatterTarget& target : task.scatters) {
      is_alone |= bit_width(target.element) < 32;  // The runtime does not merge these.
      scatters.push_back(strf("{{{}, {}, {}, {}, UINT64_C({:#x})}}", target.shared_slot,
                              target.private_slot, type_constant(target.element),
                              static_cast<int>(target.combine),
                              identity_of(target.combine, target.element)));
    }
    return strf("{{{}, {}, {}, {}, {}, {}, {}}}", run, measure, static_cast<int>(task.policy),
                is_alone ? 1 : task.max_threads, task.cost_per_unit, task.cost_is_guess,
                counted("ly_scatter", scatters));
  }

  std::string describe(const Message& message) {
    Texts pieces;
    for (const Message::Piece& piece : message.pieces) {
      std::string format = piece.format;
      if (is_integer(piece.type)) format.insert(format.size() - 1, "ll");
      pieces.push_back(strf("{{{}, {}, {}, {}}}", literal(piece.text), piece.text.size(),
                            static_cast<int>(piece.type), literal(format)));
    }
    if (message.is_notice && message.is_failure) pieces.emplace_back("LY_NOTICE");
    const std::string& path = message.where.file;
    const std::string where =
        strf("{}:{}", path.substr(path.find_last_of("/\\") + 1), message.where.line);
    return strf("{{{}, {}}}", message.is_failure ? literal(where) : "NULL",
                counted("ly_piece", pieces));
  }

  const Options& options_;
  std::map<std::string, std::string> tables_;
};

}  // namespace

std::string c_header(const Compiled& compiled, const Options& options) {
  std::string functions;
  for (const CompiledEntry& each : compiled.entries) {
    functions += documentation(each) + prototype(*each.entry, options, false) + ";\n\n";
  }
  constexpr std::string_view kHeader = R"(/* Written by liangyi export, {2}. */

#ifndef LIANGYI_EXPORTED_{0}_H
#define LIANGYI_EXPORTED_{0}_H

#include "liangyi_runtime.h"

#if LIANGYI_INTERFACE_VERSION != {1}
#error "{0}.h needs version {1} of liangyi_runtime.h; export again"
#endif

#ifdef __cplusplus
extern "C" {{
#endif

{3}#ifdef __cplusplus
}}
#endif

#endif
)";
  return strf(kHeader, options.name, LIANGYI_INTERFACE_VERSION,
              options.as_source ? "as portable source" : "for " + compiled.cpu, functions);
}

std::string c_tables(const Compiled& compiled, const Options& options) {
  std::string tests = compiled.features.empty() ? "" : "  __builtin_cpu_init();\n";
  for (const std::string& feature : compiled.features) {
    tests += strf("  if (!__builtin_cpu_supports({0})) return {0};\n", literal(feature));
  }
  TableWriter writer(options);
  for (const CompiledEntry& entry : compiled.entries) writer.write(entry);
  writer.text.pop_back();
  return strf(
      "/* Written by liangyi export: describes the kernels to the runtime. */\n\n"
      "#include \"{}.h\"\n\n#include \"liangyi_tables.h\"\n\n"
      "static const char* ly_missing_feature(void) {{\n{}  return NULL;\n}}\n\n{}",
      options.name, tests, writer.text);
}

}  // namespace ly::exporting
