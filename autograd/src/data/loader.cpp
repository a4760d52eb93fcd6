#include "autograd/data/loader.hpp"

#include <map>
#include <utility>

#include "autograd/creation.hpp"
#include "core/tracing.hpp"
#include "data/prefetcher.hpp"
#include "data/sampler.hpp"
#include "ops/image/transform_images.hpp"

namespace autograd::data {

using detail::Place;
using detail::require;

struct DataLoader::State {
  /// An epoch's order, with the copies on the device that the batches have needed so far.
  struct Epoch {
    detail::Order order;
    Tensor indices{};
    Tensor seeds{};
  };

  SharedDataset dataset;
  DataLoaderOptions options;
  detail::Batching batching;
  Device device{};
  std::optional<Example> resident{};  ///< All the examples, if they are tensors on `device`.

  Place place{};
  std::int64_t last_batch_size = 0;
  std::map<std::int64_t, Epoch> epochs{};
  std::unique_ptr<detail::Prefetcher> prefetcher{};
  Place ahead{};  ///< Of the next batch to submit to the prefetcher.

  bool is_just_loaded = false;
  bool has_cut_short = false;  ///< Whether the last loop left an unfinished epoch, and none has ended since.
  std::int64_t loops = 0;
  std::int64_t leading_loop = 0;  ///< The one that `place` belongs to.

  Epoch& epoch_at(Place where) {
    if (!epochs.contains(where.epoch)) {
      epochs[where.epoch].order = detail::make_order(batching.examples, options.shuffle, options.seed, where.epoch);
    }
    return epochs.at(where.epoch);
  }

  /// This batch's part of `values`, which go to the device once an epoch, as `copy`.
  [[nodiscard]] Tensor on_device(const std::vector<std::int64_t>& values, Tensor& copy) const {
    if (!copy.defined()) copy = tensor(values, {.device = device});
    const auto [first, count] = batching.slice(place);
    return copy.narrow(0, first, count);
  }

  [[nodiscard]] Tensor transformed(const Tensor& images, const Tensor& rows) {
    Epoch& epoch = epoch_at(place);
    return detail::transform_images(*options.transform, images, rows, on_device(epoch.order.seeds, epoch.seeds));
  }

  Example gather() {
    Epoch& epoch = epoch_at(place);
    const Tensor rows = on_device(epoch.order.indices, epoch.indices);
    const auto& [inputs, targets] = *resident;
    return {options.transform ? transformed(inputs, rows) : inputs.index_select(0, rows),
            targets.defined() ? targets.index_select(0, rows) : Tensor{}};
  }

  Example fetch() {
    // A prefetcher that has thrown has lost a batch, so it is dropped and the next call starts another.
    std::unique_ptr<detail::Prefetcher> source = std::move(prefetcher);
    if (source == nullptr) {
      source = std::make_unique<detail::Prefetcher>(dataset, epoch_at(place).order.indices[place.position], device,
                                                    ((batching.whole({}) - 1) / batching.world_size) + 1,
                                                    options.num_workers);
      ahead = place;
    }
    for (; source->pending() <= (options.num_workers > 0 ? options.prefetch : 0); ahead = batching.after(ahead)) {
      const detail::Order& order = epoch_at(ahead).order;
      const auto [first, count] = batching.slice(ahead);
      source->submit(std::span{order.indices}.subspan(first, count), std::span{order.seeds}.subspan(first, count));
    }
    Example batch = source->take();
    if (options.transform) batch.input = transformed(batch.input, {});
    prefetcher = std::move(source);
    return batch;
  }

  void go_to(Place where) {
    prefetcher.reset();
    epochs.clear();
    place = where.position > 0 ? batching.settled(where) : where;
  }
};

DataLoader::DataLoader(SharedDataset dataset, DataLoaderOptions options) {
  require(dataset != nullptr, "DataLoader", "the dataset is null");
  require(options.batch_size > 0, "DataLoader", "expected a batch_size of at least 1, got {}", options.batch_size);
  require(options.num_workers >= 0 && options.prefetch >= 0, "DataLoader",
          "expected num_workers and prefetch of at least 0, got {} and {}", options.num_workers, options.prefetch);
  require(options.rank >= 0 && options.rank < options.world_size, "DataLoader",
          "expected 0 <= rank < world_size, got {} and {}", options.rank, options.world_size);

  const auto* const tensors = dynamic_cast<const TensorDataset*>(dataset.get());
  const Device home = tensors != nullptr ? tensors->inputs().device() : Device::cpu();
  const Device device = options.device.value_or(home);
  require(home.is_cpu() || home == device, "DataLoader", "expected a dataset on the CPU or on {}, got one on {}",
          device, home);
  const detail::Batching batching{dataset->size(), options.batch_size, options.drop_last, options.rank,
                                  options.world_size};
  state_ = std::make_unique<State>(State{std::move(dataset), std::move(options), batching, device});
  if (tensors == nullptr || home != device) return;

  // index_select would pack all of a sliced tensor again for each batch. The transform takes any strides.
  const auto dense = [](const Tensor& all) {
    return all.defined() && !detail::layout_of(all).is_dense() ? all.contiguous() : all;
  };
  state_->resident = {state_->options.transform ? tensors->inputs() : dense(tensors->inputs()),
                      dense(tensors->targets())};
}

DataLoader::DataLoader(DataLoader&&) noexcept = default;
DataLoader& DataLoader::operator=(DataLoader&&) noexcept = default;
DataLoader::~DataLoader() = default;

Example DataLoader::next() {
  State& state = *state_;
  const detail::Eagerly eagerly;
  require(size() > 0, "DataLoader", "{} examples make no batch of {}", state.batching.examples,
          state.batching.batch_size);
  Example batch = state.resident ? state.gather() : state.fetch();
  state.is_just_loaded = false;
  state.last_batch_size = state.batching.whole(state.place);
  state.place = state.batching.after(state.place);
  if (state.place.position == 0) state.has_cut_short = false;
  state.epochs.erase(state.place.epoch - 1);
  return batch;
}

DataLoader::Iterator DataLoader::begin() {
  State& state = *state_;
  const auto [epoch, position] = state.place;
  // A look at one batch must not cost an epoch, and loops that all stop early must not all get the same examples.
  const bool was_look = position <= state.batching.batch_size && !state.has_cut_short;
  state.has_cut_short = position > 0 && !state.is_just_loaded;
  if (state.has_cut_short) state.go_to({was_look ? epoch : epoch + 1, 0});
  state.leading_loop = ++state.loops;
  return Iterator{*this};
}

DataLoader::Iterator::Iterator(DataLoader& loader)
    : loader_(&loader), number_(loader.state_->loops), epoch_(loader.epoch()), position_(loader.position()) {
  ++*this;
}

DataLoader::Iterator& DataLoader::Iterator::operator++() {
  State& state = *loader_->state_;
  if (std::exchange(state.leading_loop, number_) != number_) state.go_to({epoch_, position_});
  position_ = state.place.position + state.batching.whole(state.place);
  batch_ = state.place.epoch == epoch_ && loader_->size() > 0 ? loader_->next() : Example{};
  return *this;
}

std::int64_t DataLoader::size() const noexcept { return state_->batching.batches(); }
std::int64_t DataLoader::last_batch_size() const noexcept { return state_->last_batch_size; }
std::int64_t DataLoader::epoch() const noexcept { return state_->place.epoch; }
std::int64_t DataLoader::position() const noexcept { return state_->place.position; }

std::int64_t DataLoader::examples_per_epoch() const noexcept {
  const detail::Batching& batching = state_->batching;
  return batching.drop_last ? size() * batching.batch_size : batching.examples;
}

void DataLoader::set_epoch(std::int64_t epoch) {
  require(epoch >= 0, "DataLoader", "expected an epoch of at least 0, got {}", epoch);
  // A loop that calls this before each epoch keeps what was prefetched.
  if (epoch != this->epoch() || position() != 0) state_->go_to({epoch, 0});
}

StateDict DataLoader::state_dict() const {
  return {{"epoch", full({}, epoch())},
          {"position", full({}, position())},
          {"seed", full({}, static_cast<std::int64_t>(state_->options.seed))},
          {"examples", full({}, state_->batching.examples)}};
}

void DataLoader::load_state_dict(const StateDict& state) {
  const auto number = [&](std::string_view key) { return state.at(key).item<std::int64_t>(); };
  const std::int64_t examples = state_->batching.examples;
  const Place place{number("epoch"), number("position")};
  require(number("examples") == examples, "DataLoader", "the state is for a dataset of {} examples, and this has {}",
          number("examples"), examples);
  require(place.epoch >= 0 && place.position >= 0 && place.position <= examples, "DataLoader",
          "there is no position {} in epoch {}", place.position, place.epoch);
  state_->options.seed = static_cast<std::uint64_t>(number("seed"));
  state_->go_to(place);
  state_->is_just_loaded = true;
}

}  // namespace autograd::data
