#pragma once

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own
class App;
}

namespace bench {

/// Adds the subcommand `step`, which runs when it is parsed.
void add_step_command(CLI::App& app);

}  // namespace bench
