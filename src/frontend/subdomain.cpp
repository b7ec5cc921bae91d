#include "frontend/subdomain.h"

#include <algorithm>
#include <string>

#include "frontend/report.h"

namespace ly::frontend {
namespace {

using ir::Value;

struct Span {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

bool is_checked(const Emitter& e, const Subdomain& subdomain) {
  return subdomain.is_checked || e.options().check_bounds;
}

/// On each axis, the owned cells and their ghosts.
std::vector<Span> held_by(Emitter& e, const Container& container) {
  const auto array = static_cast<std::size_t>(container.access.components[0].array);
  std::vector<Span> spans;
  for (std::size_t k = 0; k < container.subdomain->axes.size(); ++k) {
    const ir::Axis& axis = e.kernel().arrays[array].axes[k];
    spans.push_back({axis.first, axis.first + axis.extent.value});
  }
  return spans;
}

Value lies_within(ir::Builder& ir, const ir::Values& indices, const std::vector<Span>& spans) {
  Value all = ir.boolean(true);
  for (std::size_t k = 0; k < spans.size(); ++k) {
    const ir::Type type = ir.type(indices[k]);
    all = ir.bit_and(all, ir.le(ir.integer(type, spans[k].begin), indices[k]));
    all = ir.bit_and(all, ir.lt(indices[k], ir.integer(type, spans[k].end)));
  }
  return all;
}

std::string as_slices(const std::vector<Span>& spans) {
  std::string text;
  for (const Span& span : spans) {
    text += strf("{}{}:{}", text.empty() ? "" : ", ", span.begin, span.end);
  }
  return "[" + text + "]";
}

/// The index of the same cell in the period that covers the owned cells and most of their ghosts.
Value wrapped(ir::Builder& ir, Value index, const Subdomain::Axis& axis, Span held) {
  const bool is_split = axis.owned() < axis.extent;
  const bool holds_the_seam = held.begin < 0 || held.end > axis.extent;
  if (!axis.is_periodic || !is_split || !holds_the_seam) return index;
  const ir::Type type = ir.type(index);
  const Value start = ir.integer(type, std::max(held.begin, axis.end - axis.extent));
  return ir.add(ir.binary(ir::Op::mod, ir.sub(index, start), ir.integer(type, axis.extent)), start);
}

}  // namespace

void locate_in_subdomain(Emitter& e, const Container& container, Place& place) {
  const Subdomain& subdomain = *container.subdomain;
  const std::vector<Span> held = held_by(e, container);
  const ir::Values given = place.indices;
  for (std::size_t k = 0; k < held.size(); ++k) {
    place.indices[k] = wrapped(e.ir(), given[k], subdomain.axes[k], held[k]);
  }
  if (!is_checked(e, subdomain)) return;

  place.entries.in_bounds = lies_within(e.ir(), place.indices, held);
  Report(strf("{}[", container.name))
      .list(e, given)
      .text(strf("] is not on rank {}, which holds {} with the ghosts; loop over the field or "
                 "over the grid's ndrange(...), test its owns(...), or give it more ghosts",
                 subdomain.rank, as_slices(held)))
      .fail_when(e, e.ir().bit_not(place.entries.in_bounds));
}

void require_owned(Emitter& e, const Place& place) {
  const Subdomain* subdomain = place.container ? place.container->subdomain.get() : nullptr;
  if (subdomain == nullptr || !is_checked(e, *subdomain)) return;

  // Ghosts beyond a wall have no owner, and may hold a boundary condition.
  std::vector<Span> writable = held_by(e, *place.container);
  for (std::size_t k = 0; k < writable.size(); ++k) {
    const Subdomain::Axis& axis = subdomain->axes[k];
    if (axis.is_periodic || axis.begin > 0) writable[k].begin = axis.begin;
    if (axis.is_periodic || axis.end < axis.extent) writable[k].end = axis.end;
  }
  ir::Builder& ir = e.ir();
  const Value is_foreign = ir.bit_not(lies_within(ir, place.indices, writable));
  Report(strf("{}[", place.container->name))
      .list(e, place.indices)
      .text(strf("] is a ghost on rank {}, which may write only {}; let each cell read from its "
                 "neighbours instead of writing to them",
                 subdomain->rank, as_slices(writable)))
      .fail_when(e, ir.bit_and(place.entries.in_bounds, is_foreign));
}

}  // namespace ly::frontend
