#pragma once

#include <map>
#include <vector>

#include "math/term.h"
#include "support/bit_field.h"

namespace ly::passes::sparse {

/// Emits the encoding and decoding of one quantised number in a word.
class BitCodec {
  using Term = math::Term;

 public:
  /// `fields` are the number's own and then those that share its exponent. `slot` counts the equal
  /// fields that lie below it in the word.
  BitCodec(const std::vector<BitField>& fields, Scalar compute, Scalar word, Term slot);

  Term read(Term word) const;
  /// These give the new word.
  Term write(Term word, Term value) const;
  Term add(Term word, Term amount) const;

  /// What was just stored in other fields of the word, by shift. A shared exponent is chosen for
  /// these, so that a vector's first entries lose nothing to the old values of its last.
  std::map<int, Term> exact;

 private:
  Term wide(Term word) const { return word.to(wide_); }
  Term extract(Term word, int shift, int bits) const;
  Term insert(Term word, int shift, int bits, Term digits) const;
  /// An integer or fixed-point number's digits, with their sign.
  Term digits_in(Term word) const;
  /// The same for a value, which may overflow the field.
  Term quantise(Term value) const;
  /// Stores such digits. An integer wraps, and a fixed-point number stops at the ends of its range.
  Term write_digits(Term word, Term digits) const;
  Term read_real(Term word, const BitField& field) const;
  Term write_real(Term word, Term value) const;
  Term write_shared(Term word, Term value) const;

  const std::vector<BitField>& fields_;
  const BitField& own_;
  Scalar compute_;
  Scalar word_;
  Scalar wide_;  // The word's type, or u32 if that is narrower.
  Term base_;    // The shift of slot 0.
};

}  // namespace ly::passes::sparse
