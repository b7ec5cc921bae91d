#include "codegen/source/glsl_memory.h"

#include <algorithm>
#include <bit>

#include "support/error.h"

namespace ly::codegen {
namespace {

using runtime::has;

template <class List>
std::size_t position_in(List& list, std::uint32_t item) {
  const auto found = std::ranges::find(list, item);
  if (found != list.end()) return static_cast<std::size_t>(found - list.begin());
  list.push_back(item);
  return list.size() - 1;
}

bool is_narrow(Scalar type) { return byte_size(type) < 4; }

std::string_view function_for(Combine how) {
  switch (how) {
    case Combine::add: return "atomicAdd";
    case Combine::min: return "atomicMin";
    case Combine::max: return "atomicMax";
    case Combine::bit_and: return "atomicAnd";
    case Combine::bit_or: return "atomicOr";
    case Combine::bit_xor: return "atomicXor";
    default: return {};
  }
}

bool has_wide_atomics(const GridTarget& target, const ir::Array& array) {
  return has(target, array.shared ? runtime::kSharedAtomic64 : runtime::kAtomic64);
}

}  // namespace

bool GlslMemory::is_native(const GridTarget& target, const ir::Array& array, Combine how) {
  if (is_narrow(array.element) || function_for(how).empty()) return false;
  if (is_integer(array.element)) {
    return bit_width(array.element) == 32 || has_wide_atomics(target, array);
  }
  if (how != Combine::add) return false;
  if (array.element == Scalar::f64) return !array.shared && has(target, runtime::kAtomicAddF64);
  return has(target, array.shared ? runtime::kSharedAtomicAddF32 : runtime::kAtomicAddF32);
}

// Each type through which OpenGL sees a buffer counts against a low limit, so it sees words.
GlslMemory::Form GlslMemory::form_of(const ir::Array& array) const {
  const int size = byte_size(array.element);
  if (array.shared) return size < 4 || use_.swapped.contains(&array) ? Form::bits : Form::typed;
  if (size < 4) {
    return has(glsl_.target(), size == 1 ? runtime::kStorage8 : runtime::kStorage16) ? Form::bits
                                                                                     : Form::packed;
  }
  return glsl_.is_vulkan() ? Form::typed : size == 4 ? Form::bits : Form::split;
}

std::string GlslMemory::word(int slot, int half) {
  return strf("LY_WORD({})", position_in(words_, static_cast<std::uint32_t>(2 * slot + half)));
}

std::string GlslMemory::argument(Scalar type, int slot) {
  std::string name = strf("slot{}_{}", slot, name_of(type));
  if (globals_.contains(name)) return name;
  const std::string low = word(slot, 0);
  const std::string value =
      bit_width(type) == 64 ? glsl_.join(type, strf("uvec2({}, {})", low, word(slot, 1)))
                            : glsl_.from_bits(type, glsl_.cast(bits_type(type), Scalar::u32, low));
  globals_[name] = strf("{} {} = {};", glsl_.type(type), name, value);
  return name;
}

std::string GlslMemory::location_type(const ir::Array& array) const {
  if (array.shared || !glsl_.is_vulkan()) return "int";
  return glsl_.type(Scalar::u64);
}

std::string GlslMemory::origin(const ir::Array& array) {
  const int size = byte_size(array.element);
  std::string name = identifier(strf("slot{}_by{}", array.slot, size), array.name);
  if (globals_.contains(name)) return name;
  std::string value = word(array.slot, 0);
  if (glsl_.is_vulkan()) {
    value = glsl_.join(Scalar::u64, strf("uvec2({}, {})", value, word(array.slot, 1)));
  } else {
    value = strf("int({} / {}u)", value, size);
  }
  globals_[name] = strf("{} {} = {};", location_type(array), name, value);
  return name;
}

// An index into an array behind a reference could be neither negative nor past 4 GiB.
std::string GlslMemory::locate(const ir::Array& array, const std::string& index) {
  const int size = byte_size(array.element);
  if (array.shared) return strf("int({})", index);
  if (!glsl_.is_vulkan()) return strf("({} + int({}))", origin(array), index);
  if (has(glsl_.target(), runtime::kInt64)) {
    return strf("({} + uint64_t(int64_t({}) * {}))", origin(array), index, size);
  }
  glsl_.require("GL_EXT_buffer_reference_uvec2");
  const std::string doublings = glsl_.integer(Scalar::u64, std::countr_zero(unsigned(size)));
  return glsl_.apply(ir::Op::add, Scalar::u64,
                     {origin(array), glsl_.apply(ir::Op::shl, Scalar::u64, {index, doublings})});
}

std::string GlslMemory::shared_name(const ir::Array& array) {
  const auto [entry, is_new] =
      shared_.try_emplace(&array, identifier(strf("shared{}", shared_.size()), array.name));
  if (is_new) {
    const Scalar type = form_of(array) == Form::typed ? array.element : bits_type(array.element);
    shared_declarations_ += strf("shared {} {}[{}];\n", glsl_.type(type), entry->second,
                                 std::max<std::int64_t>(array.size(), 1));
    shared_bytes_ += array.size() * byte_size(held_as(type));
  }
  return entry->second;
}

std::string GlslMemory::cell(const ir::Array& array, Scalar view, const std::string& at,
                             bool fresh) {
  if (array.shared) return strf("{}[{}]", shared_name(array), at);
  if (!glsl_.is_vulkan()) {
    const bool is_coherent = use_.coherent_slots.contains(array.slot);
    if (fresh) volatile_slots_.insert(array.slot);
    const std::size_t point = position_in(bindings_, static_cast<std::uint32_t>(array.slot));
    const std::string name = strf("buffer{}_{}", point, name_of(view));
    blocks_[name] =
        strf("layout(std430, binding = {0}) {1}buffer {2}_block {{ {3} {2}[]; }};", point,
             volatile_slots_.contains(array.slot) ? "coherent volatile "
             : is_coherent                        ? "coherent "
                                                  : "",
             name, glsl_.type(view));
    return strf("{}[{}]", name, at);
  }
  if (is_narrow(view)) glsl_.require(strf("GL_EXT_shader_{}bit_storage", bit_width(view)));
  const std::string kind = is_narrow(view) ? strf("uint{}_t", bit_width(view)) : glsl_.type(view);
  return strf("{}({}).value",
              reference_type(array, kind, static_cast<std::size_t>(byte_size(view)), fresh), at);
}

std::string GlslMemory::wide_cell(const ir::Array& array, const std::string& index,
                                  const std::string& kind, std::size_t bytes) {
  return strf("{}({}).value", reference_type(array, kind, bytes, false), locate(array, index));
}

std::string GlslMemory::reference_type(const ir::Array& array, const std::string& kind,
                                       std::size_t bytes, bool fresh) {
  glsl_.require("GL_EXT_buffer_reference");
  const bool is_coherent = use_.coherent_slots.contains(array.slot);
  const std::string_view care = fresh ? "volatile " : is_coherent ? "coherent " : "";
  const std::string name = identifier("at_" + kind, care);
  blocks_[name] =
      strf("layout(buffer_reference, buffer_reference_align = {}) {}buffer {} {{ {} value; }};",
           bytes, care, name, kind);
  return name;
}

std::string GlslMemory::word_location(const ir::Array& array, const std::string& at) {
  return glsl_.is_vulkan() ? strf("{} & {}", at, glsl_.literal(Scalar::u64, ~Bits{3}))
                           : strf("{} >> {}", at, 3 - byte_size(array.element));
}

std::pair<std::string, std::string> GlslMemory::half_locations(const std::string& at) {
  if (!glsl_.is_vulkan()) return {"2 * " + at, "2 * " + at + " + 1"};
  return {at, glsl_.apply(ir::Op::add, Scalar::u64, {at, glsl_.integer(Scalar::u64, 4)})};
}

std::string GlslMemory::call_atomic(std::string_view function, const ir::Array& array, Scalar view,
                                    const std::string& at, const Texts& operands) {
  const std::string list = comma_separated(operands);
  if (!glsl_.is_metal() || array.shared) {
    return strf("{}({}, {})", function, cell(array, view, at), list);
  }
  // SPIRV-Cross, before 2024, translates an atomic only if its reference is in a variable.
  const std::string kind =
      reference_type(array, glsl_.type(view), static_cast<std::size_t>(byte_size(view)), false);
  const bool swaps = operands.size() == 2;
  const std::string helper = glsl_.helper(
      strf("{}_{}", function, kind), view, "$T", strf("{} at, $T x{}", kind, swaps ? ", $T y" : ""),
      strf("return {}(at.value, x{});", function, swaps ? ", y" : ""));
  return strf("{}({}({}), {})", helper, kind, at, list);
}

std::string GlslMemory::shift_within_word(const ir::Array& array, const std::string& at) const {
  return strf("int((uint({}) * {}u) & 31u)", at,
              glsl_.is_vulkan() ? 8 : 8 * byte_size(array.element));
}

std::string GlslMemory::helper_name(const ir::Array& array, std::string_view job) {
  if (array.shared) return strf("{}_{}", job, shared_name(array));
  const bool is_special = !glsl_.is_vulkan() || use_.coherent_slots.contains(array.slot);
  return is_special ? strf("{}_slot{}", job, array.slot) : std::string(job);
}

std::string GlslMemory::load_by_atomics(const ir::Array& array, const std::string& at) {
  const Scalar type = array.element;
  const auto word_at = [&](const std::string& place) {
    return call_atomic("atomicOr", array, Scalar::u32, place, {"0u"});
  };
  if (bit_width(type) == 64) {
    if (array.shared) return cell(array, type, at);  // It cannot be seen as words.
    const auto [low, high] = half_locations(at);
    return glsl_.join(type, strf("uvec2({}, {})", word_at(low), word_at(high)));
  }
  if (array.shared || !is_narrow(type)) return glsl_.from_bits(type, word_at(at));
  return glsl_.from_bits(type,
                         strf("bitfieldExtract({}, {}, {})", word_at(word_location(array, at)),
                              shift_within_word(array, at), 8 * byte_size(type)));
}

std::string GlslMemory::load(const ir::Array& array, const std::string& index, bool fresh) {
  const Scalar type = array.element;
  const std::string at = locate(array, index);
  // On the way to Metal `volatile` may be dropped, and a fence may become a barrier.
  if (fresh && glsl_.is_metal()) return load_by_atomics(array, at);
  switch (form_of(array)) {
    case Form::typed: return cell(array, type, at, fresh);
    case Form::bits: {
      const std::string bits = cell(array, bits_type(type), at, fresh);
      return glsl_.from_bits(type, is_narrow(type) ? strf("uint({})", bits) : bits);
    }
    case Form::packed:
      return glsl_.from_bits(type, strf("bitfieldExtract({}, {}, {})",
                                        cell(array, Scalar::u32, word_location(array, at), fresh),
                                        shift_within_word(array, at), 8 * byte_size(type)));
    default:
      return glsl_.join(type, strf("uvec2({}, {})", cell(array, Scalar::u32, "2 * " + at, fresh),
                                   cell(array, Scalar::u32, "2 * " + at + " + 1", fresh)));
  }
}

std::string GlslMemory::store(const ir::Array& array, const std::string& index,
                              const std::string& value) {
  const Scalar type = array.element;
  const std::string at = locate(array, index);
  switch (form_of(array)) {
    case Form::typed: return strf("{} = {}", cell(array, type, at), value);
    case Form::bits:
      return strf(is_narrow(type) && !array.shared ? "{0} = uint{2}_t({1})" : "{0} = {1}",
                  cell(array, bits_type(type), at), glsl_.to_bits(type, value),
                  8 * byte_size(type));
    case Form::packed:
      if (!use_.is_alone) {
        return strf("{}({}, {})", updater(array, "store", "$T value", "value", false), at, value);
      }
      return strf("{0} = bitfieldInsert({0}, {1}, {2}, {3})",
                  cell(array, Scalar::u32, word_location(array, at)), glsl_.to_bits(type, value),
                  shift_within_word(array, at), 8 * byte_size(type));
    default: {
      const std::string body =
          strf("uvec2 halves = {};\n{} = halves.x;\n{} = halves.y;", glsl_.split(type, "value"),
               cell(array, Scalar::u32, "2 * at"), cell(array, Scalar::u32, "2 * at + 1"));
      return strf("{}({}, {})",
                  glsl_.helper(helper_name(array, "store"), type, "void", "int at, $T value", body),
                  at, value);
    }
  }
}

void GlslMemory::require_atomics(const ir::Array& array, Scalar view) {
  const bool vulkan = glsl_.is_vulkan();
  if (is_float(view)) {
    glsl_.require(vulkan                ? "GL_EXT_shader_atomic_float"
                  : view == Scalar::f32 ? "GL_NV_shader_atomic_float"
                                        : "GL_NV_shader_atomic_float64");
  } else if (bit_width(view) == 64) {
    if (!has_wide_atomics(glsl_.target(), array)) {
      throw Error(ErrorKind::compilation,
                  strf("this {} device has no 64-bit atomics{}, which this update of an {} needs; "
                       "use a 32-bit type",
                       name_of(glsl_.target().backend), array.shared ? " on shared arrays" : "",
                       name_of(array.element)));
    }
    glsl_.require(vulkan ? "GL_EXT_shader_atomic_int64" : "GL_NV_shader_atomic_int64");
  }
}

std::string GlslMemory::updater(const ir::Array& array, std::string_view name,
                                std::string_view params, const std::string& after,
                                bool is_often_same) {
  const Scalar type = array.element;
  const Scalar view = held_as(bits_type(type));
  require_atomics(array, view);
  retries_ = true;
  const bool is_part = is_narrow(type) && !array.shared;
  const std::string place = is_part ? word_location(array, "at") : "at";
  std::string seen = "seen";
  std::string wanted = glsl_.to_bits(type, "after");
  if (is_part) {
    const std::string field = strf("{}, {}", shift_within_word(array, "at"), 8 * byte_size(type));
    seen = strf("bitfieldExtract(seen, {})", field);
    wanted = strf("bitfieldInsert(seen, {}, {})", wanted, field);
  }
  const std::string body =
      strf(R"($U found = {0};
for (;;) {{
  $U seen = found;
  $T before = {1};
  $T after = {2};
  $U wanted = {3};
  {4}found = {5};
  if (found == seen) return before;
}})",
           cell(array, view, place), glsl_.from_bits(type, seen), after, wanted,
           is_often_same ? "if (wanted != seen) " : "",
           call_atomic("atomicCompSwap", array, view, place, {"seen", "wanted"}));
  return glsl_.helper(helper_name(array, name), type, "$T",
                      strf("{} at, {}", location_type(array), params), body);
}

std::string GlslMemory::updater_of_halves(const ir::Array& array, Combine how) {
  const auto [low, high] = half_locations("at");
  const std::string body = strf(
      "uvec2 halves = {};\nuint low = {};\n{}{};", glsl_.split(array.element, "amount"),
      call_atomic(function_for(how), array, Scalar::u32, low, {"halves.x"}),
      how == Combine::add ? "halves.y += uint(low + halves.x < low);\nif (halves.y != 0u) " : "",
      call_atomic(function_for(how), array, Scalar::u32, high, {"halves.y"}));
  return glsl_.helper(helper_name(array, strf("halves_{}", name_of(how))), array.element, "void",
                      strf("{} at, $T amount", location_type(array)), body);
}

std::string GlslMemory::atomic(const ir::Array& array, const std::string& index, Combine how,
                               const std::string& amount, bool wants_old) {
  const Scalar type = array.element;
  const std::string at = locate(array, index);
  if (is_integer(type) && bit_width(type) == 64 && !has_wide_atomics(glsl_.target(), array) &&
      !array.shared && !wants_old && (how == Combine::add || is_bitwise(how))) {
    return strf("{}({}, {})", updater_of_halves(array, how), at, amount);
  }
  const bool needs_own_type = is_float(type) || (is_extremum(how) && is_signed_integer(type));
  const Scalar view = form_of(array) == Form::typed || needs_own_type ? type : bits_type(type);
  // A shared array cannot be seen as a second type.
  const bool has_view = !array.shared || form_of(array) == Form::typed || !needs_own_type;
  if (!is_native(glsl_.target(), array, how) || !has_view) {
    const std::string function =
        updater(array, strf("atomic_{}", name_of(how)), "$T amount",
                glsl_.combine(how, type, "before", "amount"), is_extremum(how));
    return strf("{}({}, {})", function, at, amount);
  }
  require_atomics(array, view);
  return glsl_.cast(
      type, view,
      call_atomic(function_for(how), array, view, at, {glsl_.cast(view, type, amount)}));
}

std::string GlslMemory::compare_exchange(const ir::Array& array, const std::string& index,
                                         const std::string& expected, const std::string& desired) {
  const std::string at = locate(array, index);
  const Scalar type = array.element;
  const auto bits = [&](const std::string& x) { return glsl_.to_bits(type, x); };
  if (is_narrow(type)) {
    const std::string after = strf("{} == {} ? desired : before", bits("before"), bits("expected"));
    const std::string function =
        updater(array, "exchange", "$T expected, $T desired", after, false);
    return strf("{}({}, {}, {})", function, at, expected, desired);
  }
  require_atomics(array, bits_type(type));
  return glsl_.from_bits(type, call_atomic("atomicCompSwap", array, bits_type(type), at,
                                           {bits(expected), bits(desired)}));
}

std::string GlslMemory::idle_atomic() {
  globals_["idle"] = "shared uint idle;";
  return "atomicAdd(idle, 1u)";
}

std::string GlslMemory::declare_arguments() const {
  if (words_.empty()) return {};
  const std::string list = strf("uint words[{}];", words_.size());
  if (!glsl_.is_vulkan()) return strf("uniform {}\n#define LY_WORD(k) words[k]\n", list);
  const std::string push = "layout(push_constant) uniform pushed";
  if (words_.size() <= runtime::kMostPushedWords) {
    return strf("{} {{ {} }};\n#define LY_WORD(k) words[k]\n", push, list);
  }
  glsl_.require("GL_EXT_buffer_reference");
  return strf(R"(layout(buffer_reference, std430) readonly buffer spilled {{ {} }};
{} {{ spilled arguments; }};
#define LY_WORD(k) arguments.words[k]
)",
              list, push);
}

std::string GlslMemory::declarations() const {
  const GridTarget& target = glsl_.target();
  if (shared_bytes_ > target.max_shared_bytes) {
    throw Error(
        ErrorKind::compilation,
        strf("this loop's shared arrays take {} bytes, with 4 or more for each element, but "
             "the device has {}",
             shared_bytes_, target.max_shared_bytes));
  }
  if (!glsl_.is_vulkan() && std::ssize(blocks_) > target.version) {
    throw Error(ErrorKind::compilation,
                strf("this code needs {} buffers, but a shader on this OpenGL device can have {}; "
                     "place several fields in one SNode, or use ti.vulkan",
                     blocks_.size(), target.version));
  }
  std::string text;
  for (const auto& [name, declaration] : blocks_) text += declaration + "\n";
  text += shared_declarations_ + declare_arguments() + "\n";
  text += glsl_.helpers();  // They reach memory, and arguments may need them.
  for (const auto& [name, declaration] : globals_) text += declaration + "\n";
  return text;
}

}  // namespace ly::codegen
