#pragma once

#include "settings.hpp"

namespace programs {

/// Chooses what the flags leave open, trains, and saves. Returns the signal that stopped it early, or 0.
int train(Settings settings);

}  // namespace programs
