#pragma once

#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "autograd/data/collate.hpp"
#include "autograd/data/dataset.hpp"
#include "autograd/data/image_transform.hpp"
#include "autograd/state_dict.hpp"

namespace autograd::data {

/// The options of DataLoader.
struct DataLoaderOptions {
  std::int64_t batch_size = 1;  ///< Of all ranks together.
  bool shuffle = false;
  int num_workers = 0;  ///< Threads that fetch examples ahead; with none, the caller's thread fetches them.
  bool drop_last = false;
  int prefetch = 3;        ///< The batches that the workers may be ahead.
  std::uint64_t seed = 0;  ///< With the epoch, it decides the order and each example's random choices.
  /// Where the batches arrive; by default the device of a TensorDataset, and the CPU for any other.
  std::optional<Device> device{};
  std::optional<ImageTransform> transform{};  ///< Applied to the inputs on `device`.
  /// Each batch is cut into `world_size` slices, as even as can be, and this loader gives slice `rank`. That is empty
  /// for some ranks if a last batch has fewer examples than there are ranks.
  int rank = 0;
  int world_size = 1;
  /// Makes each rank's batch of its examples, as `pad_collate` does. By default they are stacked. An empty slice is the
  /// batch of one example, with no rows left.
  Collate collate_fn{};
  /// The length of each example. If given, those of like length share a batch, which then needs little padding.
  std::vector<std::int64_t> group_by_length{};
};

/// Batches of a dataset, epoch after epoch. The number of workers or ranks changes nothing in their examples. One
/// thread at a time may use a loader.
class DataLoader {
 public:
  class Iterator;

  explicit DataLoader(SharedDataset dataset, DataLoaderOptions options = {});
  DataLoader(DataLoader&&) noexcept;
  DataLoader& operator=(DataLoader&&) noexcept;
  ~DataLoader();

  /// The next batch, which owns its memory. After an epoch's last comes the first of the next. If the dataset throws,
  /// so does this, and the loader keeps its place.
  [[nodiscard]] Example next();

  /// A loop over a whole epoch or, just after `load_state_dict`, over the rest of the saved one. An epoch that was
  /// begun is given up for the next, except after one look at its first batch, when it starts again.
  [[nodiscard]] Iterator begin();
  [[nodiscard]] static std::default_sentinel_t end() noexcept { return {}; }

  /// The batches in an epoch.
  [[nodiscard]] std::int64_t size() const noexcept;
  /// The examples in an epoch, and in the batch that came last, of all ranks together.
  [[nodiscard]] std::int64_t examples_per_epoch() const noexcept;
  [[nodiscard]] std::int64_t last_batch_size() const noexcept;

  /// The place of the next batch: the epochs that are complete, and the examples of this one that all ranks have had.
  [[nodiscard]] std::int64_t epoch() const noexcept;
  [[nodiscard]] std::int64_t position() const noexcept;
  /// Goes to the start of `epoch`.
  void set_epoch(std::int64_t epoch);

  /// The place and the seed. Loading throws InvalidArgument if the dataset had another size, or if an epoch that was
  /// begun was grouped by other lengths or into other batches.
  [[nodiscard]] StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Takes a batch from the loader when it arrives at it. After another loop inside its own, it goes on where it was.
class DataLoader::Iterator {
 public:
  using value_type = Example;
  using difference_type = std::ptrdiff_t;

  [[nodiscard]] const Example& operator*() const noexcept { return *batch_; }
  Iterator& operator++();
  void operator++(int) { ++*this; }
  [[nodiscard]] bool operator==(std::default_sentinel_t /*end*/) const noexcept { return !batch_; }

 private:
  friend DataLoader;
  explicit Iterator(DataLoader& loader);

  DataLoader* loader_;
  std::int64_t number_;  ///< Among the loader's loops.
  std::int64_t epoch_;
  std::int64_t position_;  ///< Just past `batch_`.
  std::optional<Example> batch_;
};

}  // namespace autograd::data
