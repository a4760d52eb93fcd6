#include "autograd/data/dataset.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/check.hpp"
#include "data/fields.hpp"
#include "data/sampler.hpp"

namespace autograd::data {

using detail::require;

TensorDataset::TensorDataset(Tensor inputs, Tensor targets, StateDict fields)
    : all_{std::move(inputs), std::move(targets), std::move(fields)} {
  const Tensor& first = all_.input;
  require(first.defined() && first.dim() > 0, "TensorDataset", "expected inputs of at least one dimension");
  for (const auto& [name, value] : detail::fields_of("TensorDataset", all_)) {
    const std::string what = name == "target" ? "targets" : fmt::format("rows of '{}'", name);
    require(value.dim() > 0 && value.size(0) == size(), "TensorDataset",
            "expected as many {} as inputs, got shapes {} and {}", what, value.shape(), first.shape());
    require(value.device() == first.device(), "TensorDataset",
            "expected the inputs and the {} on one device, got {} and {}", what, first.device(), value.device());
  }
}

Example TensorDataset::get(std::int64_t index, std::uint64_t /*seed*/) const {
  detail::check_example_index("TensorDataset", index, size());
  return detail::example_of(detail::fields_of("TensorDataset", all_),
                            [&](const std::string& /*name*/, const Tensor& all) { return all.select(0, index); });
}

TensorDataset TensorDataset::to(Device device) const {
  const Example moved =
      detail::example_of(detail::fields_of("TensorDataset", all_),
                         [&](const std::string& /*name*/, const Tensor& all) { return all.to(device); });
  return TensorDataset{moved.input, moved.target, moved.fields};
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
