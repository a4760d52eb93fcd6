#include <algorithm>
#include <atomic>
#include <autograd/data/loader.hpp>
#include <functional>

#include "helpers.hpp"

namespace {

namespace data = ag::data;
using data::DataLoader;
using data::Example;

/// A dataset that is not a TensorDataset, so a loader fetches its examples one by one.
class Computed final : public data::Dataset {
 public:
  Computed(std::int64_t size, std::function<Example(std::int64_t, std::uint64_t)> get)
      : size_(size), get_(std::move(get)) {}
  explicit Computed(const data::TensorDataset& set)
      : Computed(set.size(), std::bind_front(&data::TensorDataset::get, set)) {}

  [[nodiscard]] std::int64_t size() const override { return size_; }
  [[nodiscard]] Example get(std::int64_t index, std::uint64_t seed) const override { return get_(index, seed); }

 private:
  std::int64_t size_;
  std::function<Example(std::int64_t, std::uint64_t)> get_;
};

/// Random pictures, labelled with their numbers.
data::TensorDataset numbered(std::int64_t size, std::int64_t side = 6) {
  return data::TensorDataset{ag::randint(256, {size, 3, side, side}, {ag::uint8}), ag::arange(size)};
}

Integers labels_of_epoch(DataLoader& loader) {
  Integers all;
  for (const Example& batch : loader) std::ranges::copy(integers(batch.target), std::back_inserter(all));
  return all;
}

data::DataLoaderOptions augmenting(ag::Device device, int workers = 0) {
  return {.batch_size = 5,
          .shuffle = true,
          .num_workers = workers,
          .seed = 9,
          .device = device,
          .transform = data::ImageTransform{.padding = 1, .random_crop = 6, .random_flip = true}};
}

bool same(const Example& a, const Example& b) { return equal(a.input, b.input) && equal(a.target, b.target); }

}  // namespace

DEVICE_TEST_CASE("an epoch has each example once, in an order that the seed and the epoch decide", "[data]") {
  const data::TensorDataset set = numbered(23).to(device);
  const Integers in_order = integers(set.targets());
  DataLoader plain{set, {.batch_size = 5}};
  CHECK(plain.size() == 5);
  CHECK(labels_of_epoch(plain) == in_order);
  CHECK((plain.epoch() == 1 && plain.position() == 0 && plain.last_batch_size() == 3));

  DataLoader loader{set, {.batch_size = 5, .shuffle = true}};
  const Integers first = labels_of_epoch(loader);
  CHECK((first != in_order && std::ranges::is_permutation(first, in_order)));
  CHECK(labels_of_epoch(loader) != first);
  loader.set_epoch(0);
  CHECK(labels_of_epoch(loader) == first);
  const auto [images, labels] = loader.next();
  CHECK(equal(images, set.inputs().index_select(0, labels)));

  loader = DataLoader{set, {.batch_size = 5, .shuffle = true, .drop_last = true, .seed = 1}};
  const Integers other = labels_of_epoch(loader);
  CHECK((loader.size() == 4 && loader.examples_per_epoch() == 20 && other.size() == 20));
  CHECK(other != Integers(first.begin(), first.begin() + 20));
}

DEVICE_TEST_CASE("inputs and targets may be columns of one table", "[data]") {
  const Tensor table = ag::arange(9, {.device = device}).view({3, 3});
  const Example batch =
      DataLoader{data::TensorDataset{table.narrow(1, 0, 2), table.select(1, 2)}, {.batch_size = 2}}.next();
  CHECK(integers(batch.input) == Integers{0, 1, 3, 4});
  CHECK(integers(batch.target) == Integers{2, 5});
}

TEST_CASE("every order is as likely as any other", "[data]") {
  DataLoader loader{data::TensorDataset{ag::arange(3)}, {.batch_size = 3, .shuffle = true}};
  std::map<Integers, double> counts;
  for (int epoch = 0; epoch < 1200; ++epoch) ++counts[integers(loader.next().input)];
  CHECK(counts.size() == 6);
  // Four standard deviations.
  for (const auto& [order, count] : counts) CHECK_THAT(count, WithinAbs(200, 52));
}

DEVICE_TEST_CASE("workers, and where the examples live, change no batch", "[data]") {
  const data::TensorDataset set = numbered(23);
  for (const int workers : {0, 1, 4}) {
    DataLoader resident{set.to(device), augmenting(device)};
    DataLoader computed{Computed{set}, augmenting(device, workers)};
    DataLoader uploaded{set, augmenting(device, workers)};
    for (int step = 0; step < 12; ++step) {
      CAPTURE(workers, step);
      const Example expected = resident.next();
      CHECK(expected.input.device() == device);
      CHECK(same(computed.next(), expected));
      CHECK(same(uploaded.next(), expected));
    }
  }
}

DEVICE_TEST_CASE("batches stay right while the loader runs ahead of the device", "[data]") {
  const data::TensorDataset set = numbered(256, device.is_cuda() ? 128 : 8);
  DataLoader loader{Computed{set}, {.batch_size = 16, .num_workers = 4, .prefetch = 2, .device = device}};
  const Tensor ballast = ag::zeros({device.is_cuda() ? 1 << 27 : 1}, {.device = device});
  std::vector<Tensor> batches;
  for (const Example& batch : loader) {
    for (int i = 0; i < 10; ++i) ballast.add_(1);
    batches.push_back(batch.input);
  }
  CHECK(equal(ag::cat(batches).cpu(), set.inputs()));
}

DEVICE_TEST_CASE("the ranks' slices make the batch of one process", "[data]") {
  const data::TensorDataset set = numbered(11);
  for (const data::SharedDataset& dataset : {data::SharedDataset{set.to(device)}, data::SharedDataset{Computed{set}}}) {
    DataLoader whole{dataset, augmenting(device)};
    std::vector<DataLoader> ranks;
    data::DataLoaderOptions options = augmenting(device, 2);
    for (options.world_size = 3; options.rank < 3; ++options.rank) ranks.emplace_back(dataset, options);
    for (int step = 0; step < 6; ++step) {
      std::vector<Tensor> inputs;
      std::vector<Tensor> targets;
      for (DataLoader& rank : ranks) {
        const Example slice = rank.next();
        inputs.push_back(slice.input);
        targets.push_back(slice.target);
      }
      CHECK(same({ag::cat(inputs), ag::cat(targets)}, whole.next()));
      CHECK(inputs.back().size(0) == (step % 3 == 2 ? 0 : 1));
      CHECK(ranks.back().position() == whole.position());
    }
  }
}

DEVICE_TEST_CASE("a loader goes on from the state of another, whatever their ranks", "[data]") {
  const Computed set{numbered(23)};
  for (const int steps : {0, 2, 5, 7}) {
    data::DataLoaderOptions options = augmenting(device, 2);
    DataLoader expected{set, options};
    options.world_size = 2;
    DataLoader stopped{set, options};
    for (int step = 0; step < steps; ++step) CHECK(stopped.next().target.numel() < expected.next().target.numel());

    options = augmenting(device, 3);
    options.seed = 1234;
    DataLoader resumed{set, options};
    static_cast<void>(resumed.next());
    resumed.load_state_dict(stopped.state_dict());
    for (int step = 0; step < 6; ++step) CHECK(same(resumed.next(), expected.next()));
  }
  CHECK_REFUSED(DataLoader{numbered(22)}.load_state_dict(DataLoader{set}.state_dict()),
                "the state is for a dataset of 23 examples, and this has 22");
}

TEST_CASE("a new loop is a whole epoch, however the last one ended", "[data]") {
  const Computed set{numbered(23)};
  const data::DataLoaderOptions options{.batch_size = 5, .shuffle = true, .num_workers = GENERATE(0, 2)};
  DataLoader undisturbed{set, options};
  std::vector<Integers> epochs(6);
  std::ranges::generate(epochs, [&] { return labels_of_epoch(undisturbed); });
  DataLoader loader{set, options};

  SECTION("a look at one batch costs no epoch") {
    static_cast<void>(loader.begin());
    CHECK(labels_of_epoch(loader) == epochs[0]);
    static_cast<void>(loader.next());
    CHECK(labels_of_epoch(loader) == epochs[1]);
    static_cast<void>(loader.begin());
    CHECK(labels_of_epoch(loader) == epochs[2]);
  }
  SECTION("loops that stop early go on to new orders") {
    for (int loop = 0; loop < 3; ++loop) CHECK(integers((*++loader.begin()).target)[0] == epochs[loop][5]);
    CHECK(labels_of_epoch(loader) == epochs[3]);
  }
  SECTION("so do looks that follow each other") {
    for (const int epoch : {0, 0, 1, 2}) CHECK(integers((*loader.begin()).target)[0] == epochs[epoch][0]);
  }
  SECTION("a loop inside another takes nothing from it") {
    Integers outer;
    for (const Example& batch : loader) {
      std::ranges::copy(integers(batch.target), std::back_inserter(outer));
      CHECK(std::ranges::is_permutation(labels_of_epoch(loader), epochs[0]));
    }
    CHECK((outer == epochs[0] && loader.epoch() == 1));
  }
  SECTION("but the first after loading ends the saved epoch") {
    static_cast<void>(++loader.begin());
    undisturbed.load_state_dict(loader.state_dict());
    CHECK(labels_of_epoch(undisturbed) == Integers(epochs[0].begin() + 10, epochs[0].end()));
    undisturbed.load_state_dict(loader.state_dict());
    static_cast<void>(undisturbed.begin());
    CHECK(labels_of_epoch(undisturbed) == epochs[1]);
  }
}

TEST_CASE("an example's seed differs by example and by epoch, and not by its place", "[data]") {
  const Computed set{4, [](std::int64_t index, std::uint64_t seed) {
                       return Example{ag::full({}, static_cast<std::int64_t>(seed)), ag::full({}, index)};
                     }};
  DataLoader loader{set, {.batch_size = 4}};
  const Tensor seeds = loader.next().input;
  const Example shuffled = DataLoader{set, {.batch_size = 4, .shuffle = true}}.next();
  CHECK(equal(shuffled.input, seeds.index_select(0, shuffled.target)));
  Integers all = integers(ag::cat({seeds, loader.next().input}));
  std::ranges::sort(all);
  CHECK(std::ranges::adjacent_find(all) == all.end());
}

DEVICE_TEST_CASE("an error comes with its own batch, and the loader keeps its place", "[data]") {
  std::atomic<bool> is_broken = true;
  const Computed set{8, [&](std::int64_t index, std::uint64_t /*seed*/) {
                       if (index >= 4 && is_broken) throw ag::FileError(fmt::format("number {} is broken", index));
                       return Example{ag::full({}, index)};
                     }};
  DataLoader loader{set, {.batch_size = 3, .num_workers = 3, .device = device}};
  CHECK(integers(loader.next().input) == Integers{0, 1, 2});
  CHECK_REFUSED(loader.next(), "number 4 is broken");
  is_broken = false;
  const Example batch = loader.next();
  CHECK(integers(batch.input) == Integers{3, 4, 5});
  CHECK_FALSE(batch.target.defined());
}

TEST_CASE("examples may differ in memory order, and not in shape", "[data]") {
  const Tensor square = ag::arange(4).view({2, 2});
  const Computed set{3, [&](std::int64_t index, std::uint64_t /*seed*/) {
                       return Example{index == 0 ? square : (index == 1 ? square.t() : square.flatten())};
                     }};
  DataLoader loader{set, {.batch_size = 2}};
  CHECK(integers(loader.next().input) == Integers{0, 1, 2, 3, 0, 2, 1, 3});
  CHECK_REFUSED(loader.next(), "the input of example 2 is int64 [4], but that of example 0 is int64 [2, 2]");
}

TEST_CASE("a loader says what it cannot take", "[data]") {
  const data::TensorDataset set = numbered(3);
  CHECK_REFUSED((DataLoader{set, {.batch_size = 0}}), "expected a batch_size of at least 1");
  CHECK_REFUSED((DataLoader{set, {.num_workers = -1}}), "expected num_workers and prefetch of at least 0");
  CHECK_REFUSED((DataLoader{set, {.rank = 2, .world_size = 2}}), "expected 0 <= rank < world_size");
  DataLoader empty{set, {.batch_size = 4, .drop_last = true}};
  CHECK(labels_of_epoch(empty).empty());
  CHECK_REFUSED(empty.next(), "3 examples make no batch of 4");
}
