#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "helpers.hpp"

DEVICE_TEST_CASE("ranges, diagonals and one-hot rows are PyTorch's", "[creation]") {
  const ag::TensorOptions here{.device = device};
  CHECK(integers(ag::arange(2, 9, 3, here)) == Integers{2, 5, 8});
  CHECK(integers(ag::arange(5, -1, -2, here)) == Integers{5, 3, 1});
  CHECK(integers(ag::arange(1LL << 60, (1LL << 60) + 2, here)) == Integers{1LL << 60, (1LL << 60) + 1});
  CHECK(ag::arange(3, 3, here).shape() == Shape{0});
  CHECK(reals(ag::arange(0, 1, 0.25, here)) == Reals{0, 0.25, 0.5, 0.75});
  CHECK(ag::arange(2.5, here).dtype() == ag::float32);
  CHECK(reals(ag::linspace(1, -1, 5, here)) == Reals{1, 0.5, 0, -0.5, -1});
  CHECK(reals(ag::linspace(3, 9, 1, here)) == Reals{3});
  CHECK(ag::linspace(0.1, 0.7, 7, {ag::float64, device})[-1].item<double>() == 0.7);
  CHECK(reals(ag::eye(2, 3, here)) == Reals{1, 0, 0, 0, 1, 0});
  CHECK(integers(one_hot(ag::tensor({2, 0}, here), 3)) == Integers{0, 0, 1, 1, 0, 0});

  CHECK_REFUSED(ag::arange(0, 5, 0, here), "arange: steps of 0 do not lead from 0 to 5");
  CHECK_REFUSED(ag::arange(-1, here), "arange: steps of 1 do not lead from 0 to -1");
  CHECK_REFUSED(ag::linspace(0, 1, -1, here), "linspace: expected steps of at least 0");
  CHECK_REFUSED(integers(one_hot(ag::tensor({3}, here), 3)), "one_hot: index 3 is out of range [0, 3)");
}

DEVICE_TEST_CASE("a tensor like another has its shape and memory order", "[creation]") {
  const Tensor x = ag::zeros({2, 3}, {ag::float64, device}).t();
  for (const Tensor& y : {empty_like(x), ones_like(x), rand_like(x), randn_like(x)}) {
    CHECK((y.shape() == x.shape() && y.strides() == x.strides() && y.dtype() == x.dtype() && y.device() == device));
  }
  const Tensor changed = full_like(x, 2, {ag::float16, ag::Device::cpu(), true});
  CHECK((changed.dtype() == ag::float16 && changed.device().is_cpu() && changed.requires_grad()));
  CHECK(reals(changed) == Reals(6, 2));
}

TEST_CASE("a tensor over the caller's memory copies nothing, and holds its owner", "[creation]") {
  auto memory = std::make_shared<std::array<float, 7>>(std::array<float, 7>{0, 1, 2, 3, 4, 5, 6});
  const std::weak_ptr<void> watcher = memory;
  float* const first = memory->data() + 1;
  Tensor column = ag::from_blob(first, {3, 2}, {.strides = Shape{1, 3}, .owner = std::move(memory)}).select(1, 1);
  CHECK(reals(column) == Reals{4, 5, 6});
  CHECK(column.data_ptr() == first + 3);
  column *= 10;
  CHECK(first[5] == 60);
  CHECK_FALSE(watcher.expired());

  CHECK_REFUSED(ag::from_blob(nullptr, {1}), "from_blob: expected memory for shape [1], got a null pointer");
  CHECK_REFUSED(ag::from_blob(first, {2}, {.strides = Shape{-1}}), "from_blob: expected a stride of at least 0");
  CHECK_REFUSED(ag::from_blob(reinterpret_cast<char*>(first) + 1, {1}), "an address that is a multiple of 4");
  column = {};
  CHECK(watcher.expired());
}

DEVICE_TEST_CASE("borrowed memory at any alignment serves libraries and compiled steps", "[creation]") {
  const Tensor own = ag::randn({1 + (2 * 8 * 4 * 4)}, {.device = device}).slice(0, 1).view({2, 4, 4, 8});
  const Tensor borrowed = ag::from_blob(own.data_ptr(), own.shape(), {.device = device});
  const Tensor filters = ag::randn({8, 8, 1, 1}, {.device = device});
  const auto convolve = [&](const Tensor& x) { return conv2d(x.permute({0, 3, 1, 2}), filters); };
  CHECK(error_between(convolve(borrowed), convolve(own.clone())) < 1e-6);

  auto total = ag::compile([&] { return (borrowed * 2).sum(); });
  total();
  total();
  own.fill_(1);
  CHECK(total().item<int>() == 512);
}

DEVICE_TEST_CASE("the random state can be kept and put back", "[creation]") {
  ag::manual_seed(5);
  static_cast<void>(ag::rand({3}, {.device = device}));
  const Tensor state = ag::get_rng_state(device);
  const Tensor next = ag::rand({3}, {.device = device});
  ag::manual_seed(6);
  ag::set_rng_state(state, device);
  CHECK(equal(ag::rand({3}, {.device = device}), next));
  CHECK_REFUSED(ag::set_rng_state(next, device), "set_rng_state: expected int64 [2]");
}

DEVICE_TEST_CASE("permutations and coins follow their distributions", "[creation]") {
  const ag::TensorOptions here{.device = device};
  ag::manual_seed(1);
  const Tensor order = ag::randperm(1000, here);
  CHECK(equal(order.sort().values, ag::arange(1000, here)));
  CHECK((order.slice(0, 1) > order.slice(0, 0, -1)).sum().item<double>() == Approx(500).margin(40));

  const Tensor coins = bernoulli(ag::tensor({0.0, 0.3, 1.0}, here).expand({10'000, 3}));
  CHECK(error_between(coins.mean(0), ag::tensor({0.0, 0.3, 1.0})) < 0.02);
  CHECK(ag::empty({10'000}, {ag::boolean, device}).bernoulli_(0.8).sum().item<double>() == Approx(8000).margin(160));
}

DEVICE_TEST_CASE("multinomial draws in proportion to the weights", "[creation]") {
  constexpr std::int64_t draws = 10'000;
  ag::manual_seed(2);
  const Tensor weights = ag::tensor({1.0, 0.0, 6.0, 3.0, 0.0}, {.device = device});
  const auto check_shares = [&](const Tensor& picks, const Reals& expected) {
    const Tensor shares = one_hot(picks.flatten(), 5).sum(0) / draws;
    CHECK(error_between(shares, ag::tensor(expected)) < 0.02);
    CHECK(shares[1].item<double>() + shares[4].item<double>() == 0);
  };
  check_shares(multinomial(weights, draws, {.replacement = true}), {0.1, 0, 0.6, 0.3, 0});
  check_shares(multinomial(weights.expand({draws, 5}), 1), {0.1, 0, 0.6, 0.3, 0});

  const std::vector<Tensor> pairs = multinomial(weights.expand({draws, 5}), 2).unbind(1);
  CHECK((pairs[0] != pairs[1]).all().item<bool>());
  check_shares(pairs[0], {0.1, 0, 0.6, 0.3, 0});
  check_shares(pairs[1], {(0.6 / 4) + (0.3 / 7), 0, (0.6 / 9) + (1.8 / 7), (0.3 / 9) + (1.8 / 4), 0});

  for (const Tensor& bad : {weights * 0, weights - 0.5, weights / 0}) {
    CHECK_REFUSED(integers(multinomial(bad, 1)), "multinomial: expected weights that are finite and not negative");
  }
  CHECK_REFUSED(multinomial(weights, 6), "multinomial: cannot draw 6 of 5 classes without replacement");
}

DEVICE_TEST_CASE("a number makes a 0-D tensor, and rows make a matrix", "[creation]") {
  CHECK((ag::tensor(2.5).shape().empty() && ag::tensor(2.5).dtype() == ag::float32));
  CHECK(ag::tensor(2).dtype() == ag::int64);
  CHECK(ag::tensor({2}).shape() == Shape{1});
  CHECK(ag::tensor({{1}, {2}}).shape() == Shape{2, 1});
  CHECK(ag::tensor({{true, false}}).dtype() == ag::boolean);
  const Tensor matrix = ag::tensor({{0.1, 2.0, 3.0}, {4.0, 5.0, 6.0}}, {ag::float64, device, true});
  CHECK(fmt::format("{}", matrix.shape()) == "[2, 3]");
  CHECK(reals(matrix) == Reals{0.1, 2, 3, 4, 5, 6});
  CHECK((matrix.is_leaf() && matrix.requires_grad() && matrix.device() == device));
  CHECK_REFUSED(ag::tensor({{1, 2}, {3}}), "tensor: expected rows of one length, got 2 and 1");
  static_assert(!std::is_assignable_v<decltype(matrix[0]), Tensor>, "x[0] = y would change nothing");
}
