#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "driver/signature.h"
#include "frontend/access.h"
#include "ir/kernel.h"

namespace ly::driver {

using frontend::Access;

/// A kernel that the front end is building. It hands out launch slots and `ir::Array`s.
class KernelDraft {
 public:
  explicit KernelDraft(std::string name) { kernel_.name = std::move(name); }

  ir::Kernel& ir() { return kernel_; }
  Signature& signature() { return signature_; }

  /// Declares `count` scalar arguments, and returns the first of their consecutive slots.
  int add_scalars(int count);
  /// Declares the next array argument, and returns an access for each member.
  std::vector<Access> add_array(const std::string& name, const ArrayType& type);
  /// May be called any number of times for one field. `name` is how the source first spelt it.
  Access add_field(const std::shared_ptr<const Field>& field, const std::string& name);

  /// From `ti.stop_grad`: an instruction that marks a block, and an array that is constant in it.
  std::vector<std::pair<ir::Value, int>> gradient_stops;

 private:
  int take_slots(int count);
  const Access& declare(const std::shared_ptr<const Field>& field, const std::string& name);
  int bind(const std::shared_ptr<runtime::Buffer>& buffer, ir::Array array);

  ir::Kernel kernel_;
  Signature signature_;
  std::unordered_map<const Field*, Access> fields_;
  std::unordered_map<const runtime::Buffer*, std::size_t> buffers_;
};

}  // namespace ly::driver
