#include <autograd/compile.hpp>
#include <cmath>
#include <cstdlib>
#include <thread>

#include "group.hpp"

using distributed::ReduceOp;

DEVICE_TEST_CASE("all_reduce combines every type in every way", "[group]") {
  const distributed::ProcessGroup group = group_on(device);
  const double n = group.size();
  const auto reduced = [&](ag::DType dtype, ReduceOp op) {
    const Tensor values = ag::tensor({group.rank() + 1, group.rank()}, {dtype, group.device()});
    group.all_reduce(values, op);
    return reals(values);
  };
  for (const ag::DType dtype : {ag::uint8, ag::int32, ag::int64, ag::float16, ag::bfloat16, ag::float32, ag::float64}) {
    INFO(to_string(dtype));
    CHECK(reduced(dtype, ReduceOp::sum) == Reals{n * (n + 1) / 2, n * (n - 1) / 2});
    CHECK(reduced(dtype, ReduceOp::product) == Reals{std::tgamma(n + 1), 0});
    CHECK(reduced(dtype, ReduceOp::min) == Reals{1, 0});
    CHECK(reduced(dtype, ReduceOp::max) == Reals{n, n - 1});
    if (is_floating_point(dtype)) CHECK(reduced(dtype, ReduceOp::avg) == Reals{(n + 1) / 2, (n - 1) / 2});
  }
  CHECK(reduced(ag::boolean, ReduceOp::sum) == Reals{1, n > 1 ? 1.0 : 0.0});
  CHECK(reduced(ag::boolean, ReduceOp::product) == Reals{1, 0});
}

DEVICE_TEST_CASE("broadcast and all_gather keep the logical order of any strides", "[group]") {
  const distributed::ProcessGroup group = group_on(device);
  const Tensor base = ag::arange(6, {.device = group.device()}).view({2, 3});
  Tensor mine = base + 10 * group.rank();
  if (group.rank() % 2 == 0) mine = mine.t().contiguous().t();

  const Tensor all = group.all_gather(mine);
  REQUIRE(all.shape() == Shape{group.size(), 2, 3});
  for (int rank = 0; rank < group.size(); ++rank) CHECK(equal(all.select(0, rank), base + 10 * rank));
  group.broadcast(mine, group.size() - 1);
  CHECK(equal(mine, all.select(0, -1)));
  CHECK(group.all_gather(mine.narrow(0, 0, 0)).shape() == Shape{group.size(), 0, 3});
  group.barrier();
}

DEVICE_TEST_CASE("collectives are replayed, even those whose result one rank drops", "[group]") {
  const distributed::ProcessGroup group = group_on(device);
  auto step = ag::compile([&](const Tensor& x) {
    const Tensor total = x * 2;
    group.all_reduce(total);
    const Tensor all = group.all_gather(x);
    return group.rank() == 0 ? total + all.sum(0) : x * (3 * group.size());
  });
  for (int i = 1; i <= 3; ++i) {
    const Tensor x = ag::full({70'000}, i, {ag::float32, group.device()});
    CHECK(equal(step(x), x * (3 * group.size())));
  }
  CHECK_FALSE(step.profile().steps.empty());
}

DEVICE_TEST_CASE("each rank of a compiled step may have shapes and host reads of its own", "[group]") {
  const distributed::ProcessGroup group = group_on(device);
  auto step = ag::compile([&](const Tensor& x) {
    const Tensor total = x.sum();
    if (group.rank() == 0) CHECK(total.item<int>() == 1);
    group.all_reduce(total);
    group.barrier();
    return total;
  });
  const int others = group.size() - 1;
  for (int size = 1; size <= 12; ++size) {
    const Tensor x = ag::ones({group.rank() == 0 ? 1 : size}, {.device = group.device()});
    CHECK(step(x).item<int>() == 1 + (others * size));
  }
}

TEST_CASE("collectives refuse bad arguments", "[group]") {
  const distributed::ProcessGroup group = group_on({});
  CHECK(group.local_rank() == group.rank());
  CHECK_REFUSED(group.all_reduce(ag::arange(2), ReduceOp::avg),
                "expected a floating-point tensor to average, got int64");
  CHECK_REFUSED(group.all_reduce(ag::ones({1}).expand({2})), "share one address");
  CHECK_REFUSED(group.broadcast(ag::ones({1}), -1), "broadcast: expected a source rank in [0, ");
  CHECK_REFUSED(distributed::ProcessGroup({ag::Device::cpu(), distributed::Backend::nccl}),
                "NCCL needs a GPU, got cpu");
}

TEST_CASE("ranks that go different ways all get an error, and can go on", "[.][several]") {
  const distributed::ProcessGroup group = group_on({});
  CHECK_REFUSED(
      group.all_reduce(ag::ones({group.rank() == 1 ? 3 : 2})),
      "rank 0 is at all_reduce(sum) of float32 [2] on the CPU, but rank 1 is at all_reduce(sum) of float32 [3]");
  const Tensor x = ag::ones({});
  auto step = ag::compile([&] { group.all_reduce(x); });
  step();
  CHECK_REFUSED(group.rank() == 0 ? group.barrier() : step(), "rank 0 is at barrier(), but rank 1 is at all_reduce");
  step();
  CHECK(x.item<int>() == group.size() * group.size());
}

TEST_CASE("a rank that has left is named", "[.][leaves]") {
  const distributed::ProcessGroup group = group_on({});
  REQUIRE(group.size() > 1);
  if (group.rank() != 1) CHECK_REFUSED(group.barrier(), "but rank 1 is at its exit");
}

TEST_CASE("a rank that is stuck is not waited for", "[.][stuck]") {
  group_on({}).barrier();
  const distributed::ProcessGroup group{{.device = ag::Device::cpu(), .timeout = std::chrono::seconds{2}}};
  if (group.rank() == 1) std::this_thread::sleep_for(std::chrono::minutes{5});
  group.barrier();
}
