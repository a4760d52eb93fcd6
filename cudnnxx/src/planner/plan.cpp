#include "base/errors.hpp"
#include "planner/checks.hpp"

namespace cudnnxx {

std::size_t Plan::workspace_size() const noexcept { return state_->workspace_size; }
const std::string& Plan::engine() const noexcept { return state_->engine; }
Numerics Plan::numerics() const noexcept { return state_->numerics; }
std::size_t Plan::steps() const noexcept { return state_->executable->steps(); }
std::optional<double> Plan::milliseconds() const noexcept { return state_->milliseconds; }
std::span<const Slice> Plan::slices() const& noexcept { return state_->slices; }
std::vector<Slice> Plan::slices() const&& { return state_->slices; }
Device Plan::device() const noexcept { return state_->device; }

std::string Plan::to_string() const {
  const std::string time = milliseconds() ? fmt::format("; {:.3g} ms", *milliseconds()) : "";
  const std::string count = steps() > 1 ? fmt::format("{} steps; ", steps()) : "";
  return fmt::format("{} ({}{}; {} of workspace{})", engine(), count, numerics(),
                     detail::bytes_to_string(workspace_size()), time);
}

void Plan::run(HandleView handle, std::span<const detail::Memory> operands, DeviceSpan<std::byte> workspace) const {
  detail::check_and_run(state_->description, state_->slots, *state_->executable, state_->device, handle, operands,
                        workspace);
}

}  // namespace cudnnxx
