#pragma once

#include <vector>

#include "support/bit_field.h"
#include "support/scalar.h"

namespace ly::layout {

/// Throws unless a quantised type can be encoded and computed in `compute`.
void check_bit_field(const BitField& field, Scalar compute);

/// The unsigned type of a word that holds bit fields. Throws unless there is one of that width.
Scalar word_type(int bits);

/// Gives fields their places in a word from bit `used` on, and returns how many are used then.
/// Changes none if it throws.
int pack_bit_fields(const std::vector<BitField*>& fields, int word_bits, int used,
                    bool share_exponent);

}  // namespace ly::layout
