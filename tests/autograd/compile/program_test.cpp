// The parts of a compiled step around its kernels: the prologue, lanes, the arena and the reports.
#include <algorithm>
#include <array>
#include <bitset>
#include <random>

#include "compile/arena.hpp"
#include "compile/rewrites.hpp"
#include "compile/schedule.hpp"
#include "compile/step_order.hpp"
#include "device/block_cache.hpp"

namespace detail = ag::detail;

DEVICE_TEST_CASE("work on unchanged tensors is hoisted, and done again however they change", "[compile]") {
  const Tensor weight = ag::full({4}, 2.0, {.device = device});
  const Tensor x = ag::ones({4}, {.device = device});
  auto step = ag::compile([&](const Tensor& input) { return (((weight * 3) + 1) * input).sum(); });
  CHECK(step(x).item<double>() == 28);
  CHECK(count_in(step.trace(), "when changed") == 2);
  CHECK(step(x * 2).item<double>() == 56);

  weight.narrow(0, 0, 1).fill_(0);
  CHECK(step(x).item<double>() == 22);
  ag::compile([&] { weight.add_(1); })();
  CHECK(step(x).item<double>() == 34);
}

TEST_CASE("memory whose address the user holds is read on every call", "[compile]") {
  std::vector<float> own{1, 2};
  const Tensor borrowed = ag::from_blob(own.data(), {2});
  const Tensor made = ag::zeros({2});
  auto step = ag::compile([&] { return ((borrowed * 2) + (made * 2)).sum(); });
  CHECK(step().item<double>() == 6);
  own[0] = 5;
  CHECK(step().item<double>() == 14);
  static_cast<float*>(made.data_ptr())[1] = 1;
  CHECK(step().item<double>() == 16);
}

DEVICE_TEST_CASE("an argument that is only converted is read where it is, whatever its strides and offset",
                 "[compile]") {
  const Tensor values = ag::arange(12, {ag::float32, device});
  auto step = ag::compile([&](const Tensor& x) { return x.narrow(1, 1, 2).to(ag::float64).flip(0).sum({0}); });
  CHECK(reals(step(values.narrow(0, 0, 6).view({2, 3}))) == Reals{5, 7});
  CHECK(count_in(step.trace(), "on the way in") == 1);
  CHECK(reals(step(values.narrow(0, 4, 6).view({2, 3}))) == Reals{13, 15});
  CHECK(step.trace_count() == 1);
  CHECK(reals(step(values.narrow(0, 5, 6).view({2, 3}))) == Reals{15, 17});
  CHECK(reals(step(values.narrow(0, 0, 6).view({3, 2}).t())) == Reals{5, 9});
  CHECK(count_in(step.trace(), "on the way in") == 1);

  auto returning = ag::compile([](const Tensor& x) { return std::pair{x, x.to(ag::float64).sum()}; });
  returning(values);
  CHECK(reals(returning(values + 1).first) == reals(values + 1));
}

TEST_CASE("the optimizer keeps the half-precision weights, also when they are changed from outside", "[compile][gpu]") {
  NEEDS_GPU();
  const ag::Device gpu = ag::Device::cuda();
  std::array<Reals, 2> losses;
  for (const bool rewrite : {false, true}) {
    ag::manual_seed(2);
    nn::Sequential model{nn::Conv2d{8, 8, 3, {.bias = false}}, nn::Flatten{}, nn::Linear{32, 8, {.bias = false}}};
    model.to(gpu);
    ag::optim::SGD sgd{model.parameters(), {.lr = 0.1, .momentum = 0.9}};
    auto step = ag::compile(
        [&](const Tensor& x) {
          const ag::AutocastGuard autocast{gpu, {ag::float16}};
          Tensor loss = model(x).square().mean();
          sgd.zero_grad();
          loss.backward();
          sgd.step();
          return loss;
        },
        {.rewrite = rewrite});
    const Tensor x = ag::randn({4, 8, 4, 4}, {.device = gpu});
    for (int i = 0; i < 6; ++i) {
      if (i == 3) model.parameters()[0].detach().mul_(3);
      losses[rewrite ? 1 : 0].push_back(step(x).item<double>());
    }
    INFO(step.trace());
    CHECK((count_in(step.trace(), "float16[8,8,3,3] = copy(@") == 1));
    CHECK((count_in(step.trace(), "float32[8,8,3,3]) when changed") == 1) == rewrite);
  }
  CHECK(error_between(ag::tensor(losses[1]), ag::tensor(losses[0])) < 1e-3);
}

DEVICE_TEST_CASE("a compiled step prints its trace and times its ops", "[compile]") {
  const Tensor total = ag::zeros({}, {.device = device});
  auto step = ag::compile([&](const Tensor& x) { total.add_(relu(x * 2).flip(0).sum()); });
  CHECK_REFUSED(step.trace(), "call the compiled function first");
  CHECK_REFUSED(step.profile(), "call the compiled function first");
  step(ag::ones({3, 5}, {.device = device}));
  CHECK_THAT(step.trace(), ContainsSubstring("%1 float32[15] = fused[mul relu](@0 float32[15])"));

  const ag::Profile profile = step.profile();
  CHECK(total.item<double>() == 60);
  REQUIRE(profile.steps.size() == 3);
  CHECK(profile.steps[0].bytes == 120);
  CHECK(profile.steps[0].ms > 0);
  CHECK_THAT(profile.table(), ContainsSubstring("fused[mul relu]\n") && ContainsSubstring("100.0%      3"));
}

DEVICE_TEST_CASE("the traces of a function share one arena, and a steady call needs no more", "[compile]") {
  constexpr std::int64_t bytes = 1 << 20;
  const Tensor x = ag::ones({bytes / 4}, {.device = device});
  detail::BlockCache& cache = detail::block_cache(device);
  Tensor kept;
  auto step = ag::compile([&](std::int64_t length) {
    kept = {};
    kept = x.narrow(0, 0, length).flip(0).flip(0).flip(0);
  });
  const std::int64_t before = cache.bytes_in_use();
  for (int call = 0; call < 8; ++call) {
    const std::int64_t length = x.numel() / (2 - (call % 2));
    step(length);
    CHECK(reals(kept) == Reals(length, 1));
  }
  kept = {};
  // A result of each size, and one temporary. The other lies in the result.
  CHECK(cache.bytes_in_use() - before == bytes + (bytes / 2) + bytes);
}

TEST_CASE("no two lifetimes that meet share memory, and the arena is near the least possible", "[compile]") {
  std::mt19937 engine{1};
  for (int trial = 0; trial <= 50; ++trial) {
    // The last trial is an unrolled loop.
    std::vector<detail::Lifetime> lifetimes(trial < 50 ? 40 : 4200);
    std::vector<std::int64_t> needed(2 * lifetimes.size());
    for (detail::Lifetime& lifetime : lifetimes) {
      lifetime.bytes = static_cast<std::int64_t>(trial < 50 ? engine() % 100000 : 4096 * (engine() % 4));
      lifetime.first = engine() % lifetimes.size();
      lifetime.last = lifetime.first + (engine() % (lifetimes.size() / 2));
      for (std::size_t s = lifetime.first; s <= lifetime.last; ++s) needed[s] += lifetime.bytes;
    }
    const detail::ArenaPlan plan = detail::plan_arena(lifetimes);
    bool apart = true;
    for (std::size_t i = 0; i < lifetimes.size(); ++i) {
      apart = apart && plan.offsets[i] % 256 == 0 && plan.offsets[i] + lifetimes[i].bytes <= plan.bytes;
      for (std::size_t j = 0; j < i; ++j) {
        apart = apart && (lifetimes[i].last < lifetimes[j].first || lifetimes[j].last < lifetimes[i].first ||
                          plan.offsets[i] + lifetimes[i].bytes <= plan.offsets[j] ||
                          plan.offsets[j] + lifetimes[j].bytes <= plan.offsets[i]);
      }
    }
    CHECK(apart);
    CHECK(plan.bytes <= *std::max_element(needed.begin(), needed.end()) * 5 / 4);
  }
}

TEST_CASE("positions rise along the steps, however many are put in one place", "[compile]") {
  std::mt19937 engine{3};
  detail::StepOrder order;
  std::vector<detail::StepId> expected;
  for (detail::StepId id = 0; id < 3000; ++id) {
    const std::size_t index = std::min<std::size_t>(expected.size(), id % 3 == 0 ? engine() % 50 : id / 1000);
    order.insert(id, index < expected.size() ? expected[index] : detail::StepOrder::end);
    expected.insert(expected.begin() + static_cast<std::ptrdiff_t>(index), id);
    if (id % 7 != 6) continue;
    order.erase(expected.back());
    expected.pop_back();
  }
  std::vector<detail::StepId> actual;
  for (auto id = order.next(detail::StepOrder::end); id != detail::StepOrder::end; id = order.next(id))
    actual.push_back(id);
  CHECK(actual == expected);
  CHECK(std::ranges::adjacent_find(actual, [&](auto a, auto b) { return order.position(a) >= order.position(b); }) ==
        actual.end());
}

TEST_CASE("steps on any lanes wait for all that they conflict with, and for all whose memory they may get",
          "[compile]") {
  std::mt19937 engine{2};
  constexpr std::size_t count = 60;
  for (int trial = 0; trial < 100; ++trial) {
    detail::Trace trace{.buffers = std::vector<detail::Trace::Buffer>(40)};
    for (std::size_t s = 0; s < count; ++s) {
      const auto lane = static_cast<detail::Lane>(engine() % 2 == 0 ? 0 : engine() % detail::lane_count);
      trace.steps.push_back({nullptr, {{engine() % 40}, {engine() % 40}}, {{engine() % 40}}, lane});
    }
    const detail::Schedule order = detail::schedule(trace);

    std::vector<std::bitset<count>> follows(count);
    bool safe = true;
    for (std::size_t s = 0; s < count; ++s) {
      const detail::Trace::Step& step = trace.steps[s];
      for (std::size_t e = 0; e < s; ++e) {
        if (trace.steps[e].lane == step.lane || std::count(order.waits[s].begin(), order.waits[s].end(), e) > 0) {
          (follows[s] |= follows[e]).set(e);
        }
      }
      for (std::size_t e = 0; e < s; ++e) {
        const detail::Trace::Step& earlier = trace.steps[e];
        const std::size_t written = earlier.outputs[0].buffer;
        const bool must =
            order.ends[e] < s || step.reads(written) || step.writes(written) || earlier.reads(step.outputs[0].buffer);
        safe = safe && (!must || follows[s][e]);
      }
    }
    CHECK(safe);
  }
}
