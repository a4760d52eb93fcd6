#pragma once

#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

/// Throws `NotSupported` for a program that an engine might accept and then fault on or compute wrongly.
void refuse_if_unsafe(const Program& program);

}  // namespace cudnnxx::detail::builder
