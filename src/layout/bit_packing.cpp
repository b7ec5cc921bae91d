#include "layout/bit_packing.h"

#include <cmath>

#include "support/error.h"

namespace ly::layout {
namespace {

using Kind = BitField::Kind;

void require(bool holds, const std::string& problem, ErrorKind kind = ErrorKind::state) {
  if (!holds) throw Error(kind, problem);
}

void require_between(int value, int least, int most, std::string_view what) {
  require(least <= value && value <= most,
          strf("{} needs from {} to {} bits, but has {}", what, least, most, value));
}

}  // namespace

void check_bit_field(const BitField& field, Scalar compute) {
  if (field.kind == Kind::integer) {
    require(is_integer(compute),
            strf("a quantised integer cannot compute in {}", name_of(compute)));
    require_between(field.bits, 1, 64, "a quantised integer");
  } else if (field.kind == Kind::fixed) {
    require(is_float(compute), strf("a fixed-point type cannot compute in {}", name_of(compute)));
    require_between(field.bits, 1, 32, "a fixed-point type");
    require(std::isnormal(field.scale), strf("a fixed-point type cannot step by {}", field.scale));
  } else {
    require(compute == Scalar::f32, "a quantised float computes in f32; pass compute=ti.f32");
    require_between(field.exponent_bits, 1, 8, "the exponent of a quantised float");
    require_between(field.bits - (field.is_signed ? 1 : 0), 1, 23,
                    "the fraction of a quantised float, less its sign,");
  }
}

Scalar word_type(int bits) {
  require(bits == 8 || bits == 16 || bits == 32 || bits == 64,
          strf("max_num_bits must be 8, 16, 32 or 64, not {}", bits));
  return integer_type(bits, false);
}

int pack_bit_fields(const std::vector<BitField*>& fields, int word_bits, int used,
                    bool share_exponent) {
  require(!share_exponent || fields.size() > 1, "an exponent needs two or more numbers to share it",
          ErrorKind::syntax);
  std::vector<BitField> placed;
  for (const BitField* field : fields) {
    require(bool(*field), "only fields of a ti.types.quant type can be packed into bits");
    BitField& next = placed.emplace_back(*field);
    require(!share_exponent ||
                (next.kind == Kind::real && next.exponent_bits == placed[0].exponent_bits),
            "only quantised floats with equally many exponent bits can share an exponent");
    next.shares_exponent = share_exponent;
    const bool has_own = !share_exponent || placed.size() == 1;
    next.exponent_shift = has_own ? used : placed[0].exponent_shift;
    next.shift = used + (has_own ? next.exponent_bits : 0);
    used = next.shift + next.bits;
  }
  require(used <= word_bits,
          strf("the packed fields need {} bits, but max_num_bits is {}", used, word_bits));
  for (std::size_t k = 0; k < fields.size(); ++k) *fields[k] = placed[k];
  return used;
}

}  // namespace ly::layout
