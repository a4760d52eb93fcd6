// `assume_static`, with which a compiled function's C++ is skipped.
#include <array>
#include <tuple>

#include "helpers.hpp"

namespace {

constexpr ag::CompileOptions is_static{.assume_static = true};

}  // namespace

DEVICE_TEST_CASE("a static step runs its C++ twice, and trains as the eager one does", "[compile]") {
  std::array<std::vector<Tensor>, 2> logs;
  for (const bool compiles : {false, true}) {
    ag::manual_seed(4);
    nn::Sequential model{nn::Linear{4, 8}, nn::Dropout{0.5}, nn::Tanh{}};
    model.to(device, ag::float64);
    ag::optim::AdamW adam{model.parameters(), {.lr = 0.01}};
    ag::optim::CosineAnnealingLR schedule{adam, 600};
    int runs = 0;
    const auto train = [&](const Tensor& x) {
      ++runs;
      const Tensor y = model(x);
      const Tensor loss = (y - 0.5).square().mean();
      adam.zero_grad();
      loss.backward();
      adam.step();
      schedule.step();
      return std::tuple{loss, y[0], Tensor{}};
    };
    auto step = ag::compile(train, is_static);
    const Tensor data = ag::randn({600, 2, 4}, {ag::float64, device});
    std::vector<Tensor>& log = logs[compiles ? 1 : 0];
    for (int i = 0; i < 600; ++i) {
      const auto [loss, row, none] = compiles ? step(data[i]) : train(data[i]);
      if (i % 50 == 49) log.insert(log.end(), {loss.view({1}), row, model.parameters()[1].grad().clone()});
    }
    CHECK(runs == (compiles ? 2 : 600));
    CHECK(schedule.last_epoch() == 600);
  }
  CHECK(error_between(ag::cat(logs[1]), ag::cat(logs[0])) < 1e-9);
}

DEVICE_TEST_CASE("a static step records again for other numbers, modes or tensors", "[compile]") {
  Tensor scale = ag::full({2, 2}, 2.0, {.device = device});
  int runs = 0;
  auto step = ag::compile(
      [&](const Tensor& x, double shift) {
        ++runs;
        return matmul(x, scale) + shift;
      },
      is_static);
  const auto first_of = [&](double value, double shift) { return reals(step(full_like(scale, value), shift))[0]; };
  for (int i = 0; i < 5; ++i) CHECK(first_of(i, 1) == (4 * i) + 1);
  CHECK(runs == 2);
  for (int i = 0; i < 10; ++i) CHECK(first_of(i, i % 2) == (4 * i) + (i % 2));
  runs = 0;
  for (int i = 0; i < 10; ++i) CHECK(first_of(i, i % 2) == (4 * i) + (i % 2));
  CHECK(runs == 0);

  scale = scale * 2;
  CHECK(first_of(1, 1) == 9);
  const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16}};
  CHECK(step(scale, 1.0).dtype() == ag::bfloat16);
}

DEVICE_TEST_CASE("a static step goes on recording where a replay would be wrong", "[compile]") {
  const Tensor w = ag::ones({2}, {.device = device, .requires_grad = true});
  const Tensor x = ag::ones({2}, {.device = device});
  Tensor state = x * 0;
  auto backbone = ag::compile([&](const Tensor& a) { return w * a; }, is_static);
  auto carry = ag::compile([&](const Tensor& a) { state = state + a; }, is_static);
  auto both = ag::compile([](const Tensor& a, const Tensor& b) { return a.add_(1) * b; }, is_static);
  for (int i = 1; i <= 5; ++i) {
    backbone(x).sum().backward();
    CHECK(reals(w.grad()) == Reals(2, i));
    carry(x);
    CHECK(reals(state) == Reals(2, i));
    CHECK(reals(both(x * i, x)) == Reals(2, i + 1));
  }
  const Tensor twice = x * 2;
  CHECK(reals(both(twice, twice)) == Reals(2, 9));
}

DEVICE_TEST_CASE("a static step marks what it changes", "[compile]") {
  const Tensor state = ag::ones({1}, {.device = device});
  auto step = ag::compile([&] { state.add_(1); }, is_static);
  auto doubled = ag::compile([&] { return (state * 2).sum(); }, is_static);
  for (int i = 2; i < 6; ++i) {
    const Tensor stale = ones_like(state).requires_grad_() * state;
    step();
    CHECK_REFUSED(stale.backward(), "changed in place");
    CHECK(doubled().item<int>() == 2 * i);
  }
}
