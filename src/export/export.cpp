#include "export/export.h"

#include <xxhash.h>

#include <algorithm>
#include <set>

#include "codegen/cpu/bundle.h"
#include "driver/field.h"
#include "driver/variant.h"
#include "export/c_interface.h"
#include "ir/text.h"
#include "support/error.h"
#include "support/os/build_id.h"
#include "support/os/fork.h"

namespace ly::exporting {
namespace {

constexpr int kMostAxes = LIANGYI_MAX_AXES;

constexpr std::string_view kSourcePreface =
    R"(/* Written by liangyi export. Build it without -ffast-math. */

#if defined(__FAST_MATH__)
#error "-ffast-math would break the kernels' own sin, exp and tests for NaN"
#endif
/* These would speak of the kernels' logic, such as a value that goes unused or a test that cannot
 * fail, which nobody could mend here. */
#if defined(__GNUC__) || defined(__clang__)
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#endif
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wunused-but-set-variable"
#pragma clang diagnostic ignored "-Winfinite-recursion"
#pragma clang diagnostic ignored "-Wself-assign"
#elif defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Winfinite-recursion"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC optimize("fp-contract=off", "no-strict-aliasing")
#endif

)";

template <class... Args>
[[noreturn]] void refuse(const Entry& entry, std::string_view pattern, const Args&... args) {
  throw Error(ErrorKind::value, strf("the kernel {} cannot be exported: {}", entry.draft->ir().name,
                                     strf(pattern, args...)));
}

void require_identifier(const std::string& name, std::string_view what) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto may_follow = [&](char c) {
    return is_letter(c) || c == '_' || (c >= '0' && c <= '9');
  };
  if (name.empty() || !(is_letter(name[0]) || name[0] == '_') ||
      !std::ranges::all_of(name, may_follow)) {
    throw Error(ErrorKind::value,
                strf("'{}' cannot be the name of {}, as it is no identifier of C; give another",
                     name, what));
  }
}

void check_names(const std::vector<Entry>& entries, const Options& options) {
  require_identifier(options.name, "an export");
  if (options.name == "ly" || options.name.starts_with("liangyi")) {
    throw Error(ErrorKind::value, strf("the runtime's own names start as '{}' does", options.name));
  }
  if (entries.empty()) throw Error(ErrorKind::value, "there is no kernel to export");
  std::set<std::string> seen;
  for (const Entry& entry : entries) {
    require_identifier(entry.name, "an exported kernel");
    if (!seen.insert(entry.name).second) refuse(entry, "the name '{}' is taken", entry.name);
  }
}

/// The kernel's arrays, which must be exactly those that the caller passes.
std::vector<driver::ArrayParameter> arrays_of(const Entry& entry) {
  const driver::Signature& signature = entry.draft->signature();
  if (!signature.fields.empty()) {
    refuse(entry, "it reaches {}; pass the data as an ndarray", signature.fields[0]->description());
  }
  std::vector<driver::ArrayParameter> arrays = signature.arrays;
  if (std::ssize(arrays) != std::ranges::count_if(entry.parameters, &Parameter::is_array)) {
    refuse(entry, "it reaches '{}'; pass that as an array of its own", arrays.back().name);
  }
  const ir::Kernel& kernel = entry.draft->ir();
  for (driver::ArrayParameter& array : arrays) {
    if (array.axes() > kMostAxes) refuse(entry, "'{}' has over {} axes", array.name, kMostAxes);
    ir::walk(kernel, [&](ir::Value, const ir::Inst& inst) {
      array.is_written |= ir::info(inst.op).immediate == ir::Immediate::array &&
                          ir::has(inst.op, ir::Writes) && inst.imm == array.array;
    });
  }
  return arrays;
}

/// Contiguous along the last axis, and along the one before while a fixed extent is small.
driver::ArrayForm packed_form(const driver::ArrayParameter& array, const Parameter& parameter) {
  driver::ArrayForm form;
  form.packed_axes = static_cast<std::uint8_t>(array.element_shape.size() + (array.rank > 0));
  for (std::size_t k = 0; k < form.small_extents.size() && k + 1 < parameter.extents.size(); ++k) {
    const std::int64_t extent = parameter.extents.rbegin()[static_cast<std::ptrdiff_t>(k)].fixed;
    if (extent < 1 || extent > driver::kSmallExtent) break;
    form.small_extents[k] = static_cast<std::uint8_t>(extent);
    ++form.packed_axes;
  }
  return form;
}

/// No compiler is at hand when a call comes, so a few variants must cover all arguments.
std::vector<int> variants_for(const std::vector<driver::ArrayParameter>& arrays) {
  if (arrays.empty()) return {0};
  std::vector<int> all = {0, LY_WIDE, LY_WIDE | LY_STRIDED};
  if (std::ranges::any_of(arrays, &driver::ArrayParameter::is_written)) {
    all.push_back(LY_WIDE | LY_STRIDED | LY_OVERLAPPING);
  }
  return all;
}

/// LLVM and MinGW's library pass a half float in different registers.
void refuse_half_calls(const std::string& object) {
  for (const char* function : {"__extendhfsf2", "__truncsfhf2", "__truncdfhf2"}) {
    if (object.find(function) == std::string::npos) continue;
    throw Error(ErrorKind::value,
                "an object for Windows can convert f16 only from and to f32, and only for "
                "x86-64-v3 or later; export these kernels as C");
  }
}

/// Makes it an error to link the code of one export with the tables of another.
std::uint32_t digest(const ir::Kernel& kernel, const Options& options) {
  const std::string text = strf("{} {} {} {} {} {}", ir::print(kernel), options.as_source,
                                options.cpu, options.system, options.one_thread, build_id());
  return static_cast<std::uint32_t>(XXH3_64bits(text.data(), text.size()));
}

CompiledEntry plan(const Entry& entry, const Options& options,
                   std::vector<codegen::BundledKernel>& kernels) {
  CompiledEntry planned{&entry, arrays_of(entry)};
  driver::VariantKey packed;
  for (const Parameter& parameter : entry.parameters) {
    if (!parameter.is_array()) continue;
    packed.arrays.push_back(packed_form(planned.arrays[packed.arrays.size()], parameter));
    planned.packed_axes.push_back(packed.arrays.back().packed_axes);
  }
  for (const int allows : variants_for(planned.arrays)) {
    driver::VariantKey key = packed;
    for (driver::ArrayForm& form : key.arrays) {
      if ((allows & LY_STRIDED) != 0) form = {};
      form.wide = (allows & LY_WIDE) != 0;
      form.aliased = (allows & LY_OVERLAPPING) != 0;
    }
    ir::Kernel kernel = entry.draft->ir();
    driver::specialize(kernel, entry.draft->signature(), key);
    const std::string prefix =
        strf("{}_{}_{}_{:08x}_", options.name, entry.name, allows, digest(kernel, options));
    planned.variants.push_back({allows, prefix});
    kernels.push_back({std::move(kernel), prefix});
  }
  return planned;
}

}  // namespace

std::map<std::string, std::string> export_kernels(const std::vector<Entry>& entries,
                                                  const Options& options) {
  check_names(entries, options);
  Compiled compiled;
  std::vector<codegen::BundledKernel> kernels;
  for (const Entry& entry : entries) compiled.entries.push_back(plan(entry, options, kernels));

  const ForkDelay delay;
  codegen::Bundle bundle;
  if (options.as_source) {
    bundle = codegen::bundle_as_c(std::move(kernels), options.one_thread);
    bundle.code.insert(0, kSourcePreface);
  } else {
    const codegen::Cpu cpu = codegen::cpu_named(options.cpu, options.system);
    bundle = codegen::bundle_as_object(std::move(kernels), cpu, options.one_thread);
    if (cpu.triple.find("windows") != std::string::npos) refuse_half_calls(bundle.code);
    compiled.cpu = strf("{} ({})", cpu.name, cpu.triple);
    compiled.features = bundle.features;
  }
  auto info = bundle.infos.begin();
  for (CompiledEntry& entry : compiled.entries) {
    for (Variant& variant : entry.variants) variant.info = std::move(*info++);
  }
  std::map<std::string, std::string> files = {
#include "runtime_files.inc"
  };
  files[options.name + ".h"] = c_header(compiled, options);
  files[options.name + ".c"] = c_tables(compiled, options);
  files[options.name + (options.as_source ? "_code.c" : "_code.o")] = std::move(bundle.code);
  return files;
}

}  // namespace ly::exporting
