#pragma once

#include <csignal>

namespace ly {

/// The `Ticker`'s. It is ignored by default and by debuggers.
constexpr int kTickSignal = SIGURG;

}  // namespace ly
