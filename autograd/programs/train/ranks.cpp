#include "ranks.hpp"

#include <autograd/creation.hpp>
#include <autograd/error.hpp>
#include <cstdio>

namespace programs {

namespace ag = autograd;

ProcessGroup join_ranks(const std::string& device) {
  const bool takes_own_gpu = device == "auto" || (device == "cuda" && ag::cuda::is_available());
  ProcessGroup group{{.device = takes_own_gpu ? std::nullopt : std::optional{ag::Device{device}}}};
  if (group.rank() != 0 && std::freopen("/dev/null", "w", stdout) == nullptr) {
    throw ag::FileError("cannot open /dev/null");
  }
  return group;
}

int greatest(const ProcessGroup& group, int value) {
  if (group.size() == 1) return value;
  const ag::Tensor values = ag::full({}, value);
  group.all_reduce(values, ag::distributed::ReduceOp::max);
  return values.item<int>();
}

std::string from_first_rank(const ProcessGroup& group, const std::string& text) {
  std::vector<std::uint8_t> bytes{text.begin(), text.end()};
  bytes.resize(greatest(group, group.rank() == 0 ? static_cast<int>(text.size()) : 0));
  const ag::Tensor shared = ag::tensor(bytes);
  group.broadcast(shared);
  bytes = shared.tolist<std::uint8_t>();
  return {bytes.begin(), bytes.end()};
}

}  // namespace programs
