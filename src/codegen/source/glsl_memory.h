#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "codegen/source/glsl_dialect.h"
#include "ir/kernel.h"
#include "runtime/devices/shader_abi.h"

namespace ly::codegen {

/// What one task does with memory, as far as that decides how memory is declared.
struct MemoryUse {
  bool is_alone = false;  ///< One thread runs it.
  /// The slots through which threads may pass data to each other while it runs.
  std::set<int> coherent_slots;
  /// The shared arrays that atomics must see as words.
  std::set<const ir::Array*> swapped;
};

/// How one shader reaches its arguments and arrays: by address on Vulkan, and through a binding for
/// each slot on OpenGL. What the device lacks is built from 32-bit words.
class GlslMemory {
 public:
  GlslMemory(GlslDialect& dialect, MemoryUse use) : glsl_(dialect), use_(std::move(use)) {}

  /// Whether the device has one instruction for this update.
  static bool is_native(const GridTarget& target, const ir::Array& array, Combine how);

  std::string argument(Scalar type, int slot);
  std::string load(const ir::Array& array, const std::string& index, bool fresh);
  /// Gives a statement, without its semicolon.
  std::string store(const ir::Array& array, const std::string& index, const std::string& value);
  /// On Vulkan: aligned `bytes` from an element, as an lvalue of the GLSL type `kind`.
  std::string wide_cell(const ir::Array& array, const std::string& index, const std::string& kind,
                        std::size_t bytes);
  // Both give the old element, if it is wanted, and throw `Error` if the device cannot.
  std::string atomic(const ir::Array& array, const std::string& index, Combine how,
                     const std::string& amount, bool wants_old);
  std::string compare_exchange(const ir::Array& array, const std::string& index,
                               const std::string& expected, const std::string& desired);
  /// An atomic on a word that nothing else uses.
  std::string idle_atomic();

  /// Whether some access is a loop.
  bool retries() const { return retries_; }
  /// Declares all that has been used, helpers too. Throws `Error` if it is more than the device
  /// has.
  std::string declarations() const;
  /// What the device must pass.
  runtime::Shader interface() const { return {words_, bindings_, {}}; }

 private:
  /// How an element lies in the cells that the shader can reach.
  enum class Form : std::uint8_t {
    typed,   ///< A cell of its own type.
    bits,    ///< A cell of an unsigned type.
    packed,  ///< Part of a word.
    split,   ///< Two words.
  };

  Form form_of(const ir::Array& array) const;
  std::string word(int slot, int half);
  std::string origin(const ir::Array& array);
  /// Where an element is: an address on Vulkan, and otherwise its number in a declared array.
  std::string locate(const ir::Array& array, const std::string& index);
  std::string location_type(const ir::Array& array) const;
  /// Memory at a location, as an lvalue of type `view`. For a binding, the location counts `view`s.
  std::string cell(const ir::Array& array, Scalar view, const std::string& at, bool fresh = false);
  std::string reference_type(const ir::Array& array, const std::string& kind, std::size_t bytes,
                             bool fresh);
  /// Calls one of GLSL's atomic functions on a cell.
  std::string call_atomic(std::string_view function, const ir::Array& array, Scalar view,
                          const std::string& at, const Texts& operands);
  std::string load_by_atomics(const ir::Array& array, const std::string& at);
  /// Of the two words of an element of 64 bits, the low one first.
  std::pair<std::string, std::string> half_locations(const std::string& at);
  /// The word that holds an element of 8 or 16 bits, and how far up in it the element is.
  std::string word_location(const ir::Array& array, const std::string& at);
  std::string shift_within_word(const ir::Array& array, const std::string& at) const;
  /// A function that replaces an element by `after`, which may name `before` and `params`.
  std::string updater(const ir::Array& array, std::string_view name, std::string_view params,
                      const std::string& after, bool is_often_same);
  /// A function that updates a 64-bit integer by two atomics, which is right once all have ended.
  std::string updater_of_halves(const ir::Array& array, Combine how);
  std::string helper_name(const ir::Array& array, std::string_view job);
  std::string shared_name(const ir::Array& array);
  void require_atomics(const ir::Array& array, Scalar view);
  std::string declare_arguments() const;

  GlslDialect& glsl_;
  MemoryUse use_;
  std::vector<std::uint32_t> words_;
  std::vector<std::uint32_t> bindings_;
  std::map<std::string, std::string> blocks_;   // Declarations, by name.
  std::map<std::string, std::string> globals_;  // Likewise. They read the arguments.
  std::set<int> volatile_slots_;
  std::map<const ir::Array*, std::string> shared_;
  std::string shared_declarations_;
  std::int64_t shared_bytes_ = 0;
  bool retries_ = false;
};

}  // namespace ly::codegen
