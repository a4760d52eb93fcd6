#include "autograd/data/dataset.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/check.hpp"
#include "data/sampler.hpp"

namespace autograd::data {

using detail::require;

TensorDataset::TensorDataset(Tensor inputs, Tensor targets) : inputs_(std::move(inputs)), targets_(std::move(targets)) {
  require(inputs_.defined() && inputs_.dim() > 0, "TensorDataset", "expected inputs of at least one dimension");
  if (!targets_.defined()) return;
  require(targets_.dim() > 0 && targets_.size(0) == size(), "TensorDataset",
          "expected as many targets as inputs, got shapes {} and {}", targets_.shape(), inputs_.shape());
  require(targets_.device() == inputs_.device(), "TensorDataset",
          "expected the inputs and the targets on one device, got {} and {}", inputs_.device(), targets_.device());
}

Example TensorDataset::get(std::int64_t index, std::uint64_t /*seed*/) const {
  detail::check_example_index("TensorDataset", index, size());
  return {inputs_.select(0, index), targets_.defined() ? targets_.select(0, index) : Tensor{}};
}

TensorDataset TensorDataset::to(Device device) const {
  return TensorDataset{inputs_.to(device), targets_.defined() ? targets_.to(device) : Tensor{}};
}

Subset::Subset(SharedDataset dataset, std::vector<std::int64_t> indices)
    : dataset_(std::move(dataset)), indices_(std::move(indices)) {
  require(dataset_ != nullptr, "Subset", "the dataset is null");
  for (const std::int64_t index : indices_) detail::check_example_index("Subset", index, dataset_->size());
}

Example Subset::get(std::int64_t index, std::uint64_t seed) const {
  detail::check_example_index("Subset", index, size());
  return dataset_->get(indices_[index], seed);
}

HoldOut hold_out(const std::vector<std::int64_t>& labels, double fraction, std::uint64_t seed) {
  require(fraction >= 0 && fraction < 1, "hold_out", "expected a fraction in [0, 1), got {}", fraction);
  std::map<std::int64_t, std::int64_t> quotas;
  for (const std::int64_t label : labels) ++quotas[label];
  for (auto& [label, count] : quotas) {
    // A tenth of 30 is a little more than 3 in floating point.
    count = std::min(static_cast<std::int64_t>(std::ceil((fraction * static_cast<double>(count)) - 1e-9)), count - 1);
  }

  HoldOut split;
  // No loader has an epoch -1, so this order is unrelated to theirs.
  for (const std::int64_t index : detail::make_order(std::ssize(labels), true, seed, -1).indices) {
    (quotas[labels[index]]-- > 0 ? split.held : split.kept).push_back(index);
  }
  std::ranges::sort(split.kept);
  std::ranges::sort(split.held);
  return split;
}

}  // namespace autograd::data
