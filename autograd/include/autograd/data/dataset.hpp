#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "autograd/data/example.hpp"

namespace autograd::data {

/// Examples that can be fetched by number. Unless a loader has a collate function, all must have the same fields,
/// shapes and types.
class Dataset {
 public:
  Dataset() = default;
  Dataset(const Dataset&) = default;
  Dataset& operator=(const Dataset&) = default;
  virtual ~Dataset() = default;

  /// The number of examples.
  [[nodiscard]] virtual std::int64_t size() const = 0;

  /// Example `index`, for 0 <= index < size(). A loader calls this from several threads at once. Base every random
  /// choice on `seed`, which differs by example and epoch: then threads, ranks and interruptions change no result.
  [[nodiscard]] virtual Example get(std::int64_t index, std::uint64_t seed) const = 0;
};

/// Shared ownership of a dataset. Any dataset converts to it, by a copy or a move.
class SharedDataset : public std::shared_ptr<const Dataset> {
 public:
  template <std::derived_from<Dataset> Kind>
  SharedDataset(Kind dataset) : shared_ptr(std::make_shared<const Kind>(std::move(dataset))) {}
  template <std::derived_from<Dataset> Kind>
  SharedDataset(std::shared_ptr<Kind> dataset) noexcept : shared_ptr(std::move(dataset)) {}
};

/// The slices of tensors along their first dimension. A loader makes its batches on their device, with no threads.
class TensorDataset final : public Dataset {
 public:
  /// Throws InvalidArgument unless all have one length and one device.
  explicit TensorDataset(Tensor inputs, Tensor targets = {}, StateDict fields = {});

  [[nodiscard]] std::int64_t size() const override { return all_.input.size(0); }
  [[nodiscard]] Example get(std::int64_t index, std::uint64_t seed) const override;

  [[nodiscard]] const Tensor& inputs() const noexcept { return all_.input; }
  [[nodiscard]] const Tensor& targets() const noexcept { return all_.target; }
  [[nodiscard]] const StateDict& fields() const noexcept { return all_.fields; }

  /// The same examples on `device`.
  [[nodiscard]] TensorDataset to(Device device) const;

 private:
  Example all_;
};

/// The examples of another dataset that `indices` name.
class Subset final : public Dataset {
 public:
  /// Throws InvalidArgument for an index out of range.
  Subset(SharedDataset dataset, std::vector<std::int64_t> indices);

  [[nodiscard]] std::int64_t size() const override { return std::ssize(indices_); }
  [[nodiscard]] Example get(std::int64_t index, std::uint64_t seed) const override;

 private:
  SharedDataset dataset_;
  std::vector<std::int64_t> indices_;
};

/// Two disjoint lists of indices, each in ascending order.
struct HoldOut {
  std::vector<std::int64_t> kept;
  std::vector<std::int64_t> held;
};

/// Holds out `fraction` of each label's examples, rounded up, but never all of them. `seed` decides which.
[[nodiscard]] HoldOut hold_out(const std::vector<std::int64_t>& labels, double fraction, std::uint64_t seed = 0);

}  // namespace autograd::data
