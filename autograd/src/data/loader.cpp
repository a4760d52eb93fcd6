#include "autograd/data/loader.hpp"

#include <map>
#include <utility>

#include "autograd/creation.hpp"
#include "core/tracing.hpp"
#include "data/fields.hpp"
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
  StateDict resident{};  ///< The fields of all the examples, if they are tensors on `device`.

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
      detail::Order order = detail::make_order(batching.examples, options.shuffle, options.seed, where.epoch);
      if (!options.group_by_length.empty()) {
        order = detail::grouped(order, options.group_by_length, batching.batch_size, options.shuffle, options.seed,
                                where.epoch);
      }
      epochs[where.epoch].order = std::move(order);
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
    require(images.defined(), "DataLoader", "the transform is for the inputs, and the examples have none");
    Epoch& epoch = epoch_at(place);
    return detail::transform_images(*options.transform, images, rows, on_device(epoch.order.seeds, epoch.seeds));
  }

  Example gather() {
    Epoch& epoch = epoch_at(place);
    const Tensor rows = on_device(epoch.order.indices, epoch.indices);
    return detail::example_of(resident, [&](const std::string& name, const Tensor& all) {
      return options.transform && name == "input" ? transformed(all, rows) : all.index_select(0, rows);
    });
  }

  /// Only an example can show what an empty batch from a collate function is like.
  [[nodiscard]] bool needs_stand_in(Place where) const {
    return options.collate_fn && batching.slice(where).count == 0;
  }

  [[nodiscard]] std::int64_t grouping() const {
    return detail::grouping_digest(options.group_by_length, batching.batch_size);
  }

  Example fetch() {
    // A prefetcher that has thrown has lost a batch, so it is dropped and the next call starts another.
    std::unique_ptr<detail::Prefetcher> source = std::move(prefetcher);
    if (source == nullptr) {
      source = std::make_unique<detail::Prefetcher>(dataset, epoch_at(place).order.indices[place.position], device,
                                                    options.collate_fn, options.num_workers);
      ahead = place;
    }
    for (; source->pending() <= (options.num_workers > 0 ? options.prefetch : 0); ahead = batching.after(ahead)) {
      const detail::Order& order = epoch_at(ahead).order;
      const auto [first, count] =
          needs_stand_in(ahead) ? detail::Batching::Slice{ahead.position, 1} : batching.slice(ahead);
      source->submit(std::span{order.indices}.subspan(first, count), std::span{order.seeds}.subspan(first, count));
    }
    Example batch = source->take();
    if (needs_stand_in(place)) {
      batch = detail::example_of(
          detail::fields_of("DataLoader", batch),
          [](const std::string& /*name*/, const Tensor& one) { return one.dim() > 0 ? one.narrow(0, 0, 0) : one; });
    }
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
  require(options.group_by_length.empty() || std::ssize(options.group_by_length) == dataset->size(), "DataLoader",
          "expected a length for each of the {} examples, got {}", dataset->size(), options.group_by_length.size());

  const auto* const tensors = dynamic_cast<const TensorDataset*>(dataset.get());
  const Device home = tensors != nullptr ? tensors->inputs().device() : Device::cpu();
  const Device device = options.device.value_or(home);
  require(home.is_cpu() || home == device, "DataLoader", "expected a dataset on the CPU or on {}, got one on {}",
          device, home);
  require(home.is_cpu() || !options.collate_fn, "DataLoader",
          "a collate function needs a dataset on the CPU, got one on {}", home);
  const detail::Batching batching{dataset->size(), options.batch_size, options.drop_last, options.rank,
                                  options.world_size};
  state_ = std::make_unique<State>(State{std::move(dataset), std::move(options), batching, device});
  if (tensors == nullptr || home != device || state_->options.collate_fn) return;

  // index_select would pack all of a sliced tensor again for each batch. The transform takes any strides.
  for (const auto& [name, all] :
       detail::fields_of("DataLoader", {tensors->inputs(), tensors->targets(), tensors->fields()})) {
    const bool stays = detail::layout_of(all).is_dense() || (state_->options.transform && name == "input");
    state_->resident.insert_or_assign(name, stays ? all : all.contiguous());
  }
}

DataLoader::DataLoader(DataLoader&&) noexcept = default;
DataLoader& DataLoader::operator=(DataLoader&&) noexcept = default;
DataLoader::~DataLoader() = default;

Example DataLoader::next() {
  State& state = *state_;
  const detail::Eagerly eagerly;
  require(size() > 0, "DataLoader", "{} examples make no batch of {}", state.batching.examples,
          state.batching.batch_size);
  Example batch = state.resident.empty() ? state.fetch() : state.gather();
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
  batch_ = state.place.epoch == epoch_ && loader_->size() > 0 ? std::optional{loader_->next()} : std::nullopt;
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
  StateDict state{{"epoch", full({}, epoch())},
                  {"position", full({}, position())},
                  {"seed", full({}, static_cast<std::int64_t>(state_->options.seed))},
                  {"examples", full({}, state_->batching.examples)}};
  if (!state_->options.group_by_length.empty()) state.insert_or_assign("grouping", full({}, state_->grouping()));
  return state;
}

void DataLoader::load_state_dict(const StateDict& state) {
  const auto number = [&](std::string_view key) { return state.at(key).item<std::int64_t>(); };
  const std::int64_t examples = state_->batching.examples;
  const Place place{number("epoch"), number("position")};
  require(number("examples") == examples, "DataLoader", "the state is for a dataset of {} examples, and this has {}",
          number("examples"), examples);
  require(place.epoch >= 0 && place.position >= 0 && place.position <= examples, "DataLoader",
          "there is no position {} in epoch {}", place.position, place.epoch);
  require(place.position == 0 || (state.contains("grouping") ? number("grouping") : 0) == state_->grouping(),
          "DataLoader",
          "the state is from the middle of an epoch, so it needs the group_by_length that it was saved with and, if "
          "there was one, the same batch_size");
  state_->options.seed = static_cast<std::uint64_t>(number("seed"));
  state_->go_to(place);
  state_->is_just_loaded = true;
}

}  // namespace autograd::data
