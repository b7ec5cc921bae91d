#pragma once

// The words that the printer and the parser share.

#include <array>
#include <string_view>

namespace ly::ir {

constexpr std::array<std::string_view, 3> kStageNames = {"frontend", "shallow", "deep"};
/// By bit number in `Inst::flags`.
constexpr std::array<std::string_view, 8> kFlagNames = {"fast",    "unlikely",     "nowrap",
                                                        "plain",   "speculatable", "non_temporal",
                                                        "ordered", "indivisible"};
constexpr std::array<std::string_view, 4> kStrayNames = {"trusted", "ignored", "noticed", "raised"};
constexpr std::array<std::string_view, 3> kRoleNames = {"data", "activity", "presence"};
constexpr std::array<std::string_view, 3> kLevelNames = {"pointer", "bitmasked", "dynamic"};
constexpr std::array<std::string_view, 4> kBitFieldNames = {"none", "integer", "fixed", "real"};
constexpr std::array<std::string_view, 4> kThreadPolicyNames = {"serial", "balanced",
                                                                "ordered_when_short", "blocks"};

}  // namespace ly::ir
