#pragma once

#include "autodiff/autodiff.h"
#include "autodiff/trace.h"
#include "driver/derivative.h"

namespace ly::driver {

enum class CompanionKind : std::uint8_t { gradient, dual };

/// Declares the companions of a draft's places, and tells `problem` where they are.
void declare_companions(KernelDraft& draft, const Roles& roles, CompanionKind kind,
                        autodiff::Problem& problem);

autodiff::Trace declare_trace(KernelDraft& draft, const autodiff::TraceLayout& layout);

/// See `Differentiable::through_cells`. Result `k` is stored to the array `first_result + k`.
void pass_through_cells(KernelDraft& draft, const std::vector<CellArgument>& arguments,
                        bool keeps_results, int first_result);

}  // namespace ly::driver
