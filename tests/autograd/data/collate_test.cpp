// Examples with further fields and shapes of their own.
#include <algorithm>
#include <numeric>
#include <set>

#include "helpers.hpp"

namespace {

namespace data = ag::data;
using data::DataLoader;
using data::Example;

/// Example i counts up from i, for 1 to 37 tokens.
struct Sentences final : data::Dataset {
  explicit Sentences(std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) lengths.push_back(1 + (i * 14 % 37));
  }
  [[nodiscard]] std::int64_t size() const override { return std::ssize(lengths); }
  [[nodiscard]] Example get(std::int64_t index, std::uint64_t seed) const override {
    return {.fields = {{"ids", ag::arange(lengths[index]) + index},
                       {"mask", ag::ones({lengths[index]}, {ag::boolean})},
                       {"number", ag::full({}, index)},
                       {"seed", ag::full({}, static_cast<std::int64_t>(seed))}}};
  }

  Integers lengths;
};

data::DataLoaderOptions grouping(const Sentences& set, ag::Device device = ag::Device::cpu(), int workers = 0) {
  return {.batch_size = 4,
          .shuffle = true,
          .num_workers = workers,
          .seed = 3,
          .device = device,
          .collate_fn = data::pad_collate({{"ids", {.value = -1, .multiple = 4}}, {"mask", {.multiple = 4}}}),
          .group_by_length = set.lengths};
}

Integers field(const Example& batch, const std::string& name) { return integers(batch.fields.at(name)); }

Integers numbers_of_epoch(DataLoader& loader) {
  Integers all;
  for (const Example& batch : loader) std::ranges::copy(field(batch, "number"), std::back_inserter(all));
  return all;
}

}  // namespace

TEST_CASE("pad_collate pads the fields that it is told of, and stacks the rest", "[data]") {
  const auto example = [](std::int64_t rows, std::int64_t columns) {
    return Example{ag::arange(1, rows + 1),
                   ag::full({}, rows),
                   {{"grid", ag::arange(rows * columns).view({columns, rows}).t() + 0.5}}};
  };
  const std::vector<Example> examples{example(1, 2), example(3, 1)};
  const Example batch =
      data::pad_collate({{"input", {.value = -7, .multiple = 4, .left = true}}, {"grid", {.dims = {0, -1}}}})(examples);
  const auto& [input, target] = batch;
  CHECK(integers(input) == Integers{-7, -7, -7, 1, -7, 1, 2, 3});
  CHECK(integers(target) == Integers{1, 3});
  CHECK(batch.fields.at("grid").shape() == Shape{2, 3, 2});
  CHECK(reals(batch.fields.at("grid")) == Reals{0.5, 1.5, 0, 0, 0, 0, 0.5, 0, 1.5, 0, 2.5, 0});

  CHECK_REFUSED(data::pad_collate({{"input", {}}, {"grid", {}}})(examples),
                "the grid of example 1 is float32 [3, 1], but that of example 0 is float32 [1, 2]");
  CHECK_REFUSED(data::pad_collate({{"labels", {}}})(examples), "the examples have no field 'labels'");
  CHECK_REFUSED(data::pad_collate({{"target", {}}})(examples), "the field 'target' has no dimension to pad");
  CHECK_REFUSED(data::pad_collate({{"input", {.multiple = 0}}}), "expected a multiple in [1, 2^31) for 'input'");
  CHECK_REFUSED(data::pad_collate({})({{input}, {input, target}}), "but that of example 0 is undefined");
  CHECK_REFUSED(data::pad_collate({})({{.fields = {{"target", target}}}}), "not a further field named 'target'");
}

DEVICE_TEST_CASE("further fields are batched as inputs are, with no collate function", "[data]") {
  const Tensor table = ag::arange(30).view({10, 3});
  const data::TensorDataset set{ag::arange(10), {}, {{"row", table}, {"half", table.select(1, 1) / 2}}};
  Integers all(10);
  std::iota(all.begin(), all.end(), 0);
  for (const data::SharedDataset& dataset :
       {data::SharedDataset{set.to(device)}, data::SharedDataset{data::Subset{set, all}}}) {
    DataLoader loader{dataset, {.batch_size = 4, .shuffle = true, .num_workers = 2, .device = device}};
    for (const Example& batch : loader) {
      CHECK(equal(batch.fields.at("row"), table.to(device).index_select(0, batch.input)));
      CHECK(equal(batch.fields.at("half"), ((batch.input * 3) + 1) / 2));
    }
    CHECK(loader.epoch() == 1);
  }
  CHECK_REFUSED((data::TensorDataset{table, {}, {{"row", table.t()}}}), "expected as many rows of 'row' as inputs");
  CHECK_REFUSED((DataLoader{Sentences{4}, {.batch_size = 2}}.next()), "the dimensions that vary to pad_collate");
}

DEVICE_TEST_CASE("collated batches of every width arrive whole, with any number of workers", "[data]") {
  const Sentences set{42};
  DataLoader loader{set, grouping(set, device, GENERATE(0, 3))};
  std::vector<Example> batches;
  for (const Example& batch : loader) batches.push_back(batch);
  REQUIRE(batches.size() == 11);
  for (const Example& batch : batches) {
    const Integers numbers = field(batch, "number");
    std::int64_t width = 0;
    for (const std::int64_t number : numbers) width = std::max(width, (set.lengths[number] + 3) / 4 * 4);
    Integers ids;
    for (const std::int64_t number : numbers) {
      for (std::int64_t i = 0; i < width; ++i) ids.push_back(i < set.lengths[number] ? number + i : -1);
    }
    CHECK(batch.fields.at("ids").device() == device);
    CHECK(field(batch, "ids") == ids);
    CHECK(equal(batch.fields.at("mask"), batch.fields.at("ids") >= 0));
  }
}

TEST_CASE("a collate function may make anything, and its error comes with its batch", "[data]") {
  const Tensor values = ag::arange(6);
  const auto join = [](const std::vector<Example>& examples) {
    if (examples[0].input.item<int>() == 4) throw ag::InvalidArgument("four is refused");
    return Example{examples[1].input, ag::arange(examples[0].input.item<int>())};
  };
  DataLoader loader{data::TensorDataset{values}, {.batch_size = 2, .num_workers = 2, .collate_fn = join}};
  loader.next().input.zero_();
  CHECK(integers(values) == Integers{0, 1, 2, 3, 4, 5});
  auto [input, target] = loader.next();
  CHECK((input.item<int>() == 3 && integers(target) == Integers{0, 1}));
  CHECK_REFUSED(loader.next(), "four is refused");
  CHECK(loader.position() == 4);
}

TEST_CASE("grouping by length saves padding, and keeps each example with its seed", "[data]") {
  const Sentences set{403};
  struct Tally {
    std::int64_t padding = 0;
    std::map<std::int64_t, std::int64_t> seeds;
    std::set<std::set<std::int64_t>> batches;
  };
  const auto tally = [](DataLoader& loader) {
    Tally sum;
    for (const Example& batch : loader) {
      const Integers numbers = field(batch, "number");
      sum.padding += std::ranges::count(field(batch, "ids"), -1);
      sum.batches.emplace(numbers.begin(), numbers.end());
      for (std::size_t i = 0; i < numbers.size(); ++i) sum.seeds[numbers[i]] = field(batch, "seed")[i];
    }
    return sum;
  };
  data::DataLoaderOptions options = grouping(set);
  DataLoader grouped{set, options};
  options.group_by_length.clear();
  DataLoader plain{set, options};
  const Tally first = tally(grouped);
  const Tally ungrouped = tally(plain);
  CHECK(first.seeds.size() == 403);
  CHECK(first.seeds == ungrouped.seeds);
  CHECK(first.padding < ungrouped.padding / 4);
  const auto is_repeated = [&](const auto& batch) { return first.batches.contains(batch); };
  CHECK(std::ranges::count_if(tally(grouped).batches, is_repeated) < 5);
}

// A checkpoint holds only a place in this order.
TEST_CASE("the order of grouped examples is fixed", "[data]") {
  const Sentences set{22};
  data::DataLoaderOptions options = grouping(set);
  DataLoader loader{set, options};
  CHECK(numbers_of_epoch(loader) ==
        Integers{5, 15, 12, 19, 7, 20, 4, 17, 3, 16, 8, 0, 9, 1, 14, 6, 21, 13, 18, 10, 2, 11});
  CHECK(loader.state_dict().at("grouping").item<std::int64_t>() == 364204328278683232);
  options.shuffle = false;
  loader = DataLoader{set, options};
  CHECK(numbers_of_epoch(loader) ==
        Integers{13, 5, 18, 10, 2, 15, 7, 12, 4, 17, 9, 1, 14, 6, 19, 11, 3, 16, 8, 0, 20, 21});
}

DEVICE_TEST_CASE("ranks resume a grouped epoch where one process stopped", "[data]") {
  const Sentences set{21};
  for (const int steps : {0, 3, 7}) {
    DataLoader whole{set, grouping(set, device)};
    for (int step = 0; step < steps; ++step) static_cast<void>(whole.next());
    std::vector<DataLoader> ranks;
    data::DataLoaderOptions options = grouping(set, device, 2);
    options.seed = 99;
    for (options.world_size = 3; options.rank < 3; ++options.rank)
      ranks.emplace_back(set, options).load_state_dict(whole.state_dict());
    // Each epoch ends with one example, which leaves two ranks with none.
    for (int step = 0; step < 7; ++step) {
      std::vector<Example> slices;
      slices.reserve(ranks.size());
      for (DataLoader& rank : ranks) slices.push_back(rank.next());
      const Example expected = whole.next();
      for (const char* const name : {"number", "seed", "ids"}) {
        Integers joined;
        for (const Example& slice : slices) std::ranges::copy(field(slice, name), std::back_inserter(joined));
        Integers wanted = field(expected, name);
        std::erase(joined, -1);
        std::erase(wanted, -1);
        CHECK(joined == wanted);
      }
    }
  }
}

TEST_CASE("an epoch that was begun is not resumed under another grouping", "[data]") {
  const Sentences set{21};
  DataLoader saved{set, grouping(set)};
  const ag::StateDict at_start = saved.state_dict();
  static_cast<void>(saved.next());
  std::vector options(3, grouping(set));
  options[0].batch_size = 2;
  options[1].group_by_length[5] += 1;
  options[2].group_by_length.clear();
  for (const data::DataLoaderOptions& other : options) {
    DataLoader loader{set, other};
    CHECK_REFUSED(loader.load_state_dict(saved.state_dict()), "needs the group_by_length that it was saved with");
    CHECK_NOTHROW(loader.load_state_dict(at_start));
  }
  CHECK_REFUSED((DataLoader{Sentences{5}, grouping(set)}), "expected a length for each of the 5 examples, got 21");
}
