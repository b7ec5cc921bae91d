#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "driver/signature.h"
#include "layout/layout.h"

namespace ly::driver {

/// The places in a kernel's signature that any fields of the same layouts can fill. Code holds no
/// addresses, so it serves them all. It keeps no field alive.
class OpenFields {
 public:
  OpenFields() = default;
  /// Takes the `open` fields, which are plain, out of a signature. Those that are also `kept`, in
  /// whole or in part, stay. One that the signature lacks is ignored.
  OpenFields(Signature& signature, std::span<const Field* const> open,
             std::span<const Field* const> kept);

  /// The signature with one of `fields` for each that was open, or nothing if they lie otherwise or
  /// share memory in another way.
  std::optional<Signature> fill(Signature signature, std::span<const Field* const> fields) const;

 private:
  struct Component {
    layout::Placement placement;
    std::size_t buffer = 0;  ///< In the signature.
  };
  struct Place {
    std::size_t given = 0;  ///< Among the open fields.
    std::size_t field = 0;  ///< In the signature, which has the whole of a part.
    std::size_t first_component = 0;
    layout::Shape shape;
    layout::Shape element_shape;
    std::vector<Component> components;
  };

  static bool fill(const Place& place, const Field& field, Signature& signature);

  std::vector<Place> places_;
};

}  // namespace ly::driver
