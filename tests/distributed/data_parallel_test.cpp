#include <autograd/compile.hpp>
#include <autograd/distributed/data_parallel.hpp>
#include <autograd/functional/loss.hpp>
#include <autograd/nn/convolution.hpp>
#include <autograd/nn/linear.hpp>
#include <autograd/optim/adam.hpp>
#include <autograd/optim/grad_scaler.hpp>
#include <autograd/optim/sgd.hpp>
#include <cmath>

#include "group.hpp"

namespace {

using distributed::DataParallel;
using distributed::ProcessGroup;

struct Network : nn::Module {
  nn::Conv2d conv{2, 3, 2};
  nn::Linear hidden{12, 700};
  nn::Linear head{700, 4};
  nn::Linear spare{1, 1};
  Tensor mark = ag::rand({2});

  Network(ag::Device device, ag::DType dtype) {
    to(dtype);
    to(device);
  }

  Tensor operator()(const Tensor& images) const { return head(hidden(conv(images).flatten(1).tanh()).tanh()); }

  void members(nn::Members& visit) override {
    visit.module("conv", conv);
    visit.module("hidden", hidden);
    visit.module("head", head);
    visit.module("spare", spare);
    visit.buffer("mark", mark);
  }
};

/// The same network on rank 0 each time, and another on each other rank.
Network network_of(int rank, ag::Device device, ag::DType dtype = ag::float64) {
  ag::manual_seed(rank);
  return {device, dtype};
}

Tensor slice_for(const ProcessGroup& group, const Tensor& batch) {
  const auto edge = [&](int rank) { return batch.size(0) * rank / group.size(); };
  return batch.narrow(0, edge(group.rank()), edge(group.rank() + 1) - edge(group.rank()));
}

void check_same(const ProcessGroup& group, const Network& model, const Network& alone, double tolerance) {
  for (const auto& [name, tensor] : model.state_dict()) {
    INFO(name);
    CHECK(error_between(tensor, alone.state_dict().at(name)) < tolerance);
    CHECK((group.all_gather(tensor) == tensor).all().item<bool>());
  }
}

Tensor losses_of(const Network& model, const Tensor& images, const Tensor& labels) {
  return cross_entropy(model(images), labels, {.reduction = ag::Reduction::none});
}

}  // namespace

DEVICE_TEST_CASE("ranks end with the weights of one process, also with uneven and empty slices", "[parallel]") {
  const bool compiled = GENERATE(false, true);
  const ProcessGroup group = group_on(device);
  const Network alone = network_of(0, {});
  const Network model = network_of(group.rank(), group.device());
  const DataParallel parallel{model, group, {.bucket_cap_mb = 0.01}};
  ag::optim::AdamW reference{alone.parameters(), {.lr = 0.01, .eps = 1e-3}};
  ag::optim::AdamW optimizer{model.parameters(), {.lr = 0.01, .eps = 1e-3}};
  const auto learn = [&](const Tensor& images, const Tensor& labels) {
    optimizer.zero_grad();
    parallel.mean(losses_of(model, images, labels)).backward();
    optimizer.step({.max_grad_norm = 0.5});
  };
  auto step = ag::compile(learn);

  ag::manual_seed(7);
  for (const std::int64_t size : {6, 6, 6, 5, 1, 6}) {
    const Tensor images = ag::randn({size, 2, 3, 3}, {ag::float64});
    const Tensor labels = ag::randint(4, {size});
    reference.zero_grad();
    losses_of(alone, images, labels).mean().backward();
    reference.step({.max_grad_norm = 0.5});
    const Tensor my_images = slice_for(group, images).to(group.device());
    const Tensor my_labels = slice_for(group, labels).to(group.device());
    compiled ? step(my_images, my_labels) : learn(my_images, my_labels);
  }
  check_same(group, model, alone, 1e-11);
  CHECK_FALSE(model.spare.weight.grad().defined());
}

DEVICE_TEST_CASE("gradients add up without traffic, and are then averaged once", "[parallel]") {
  const bool compiled = GENERATE(false, true);
  const ProcessGroup group = group_on(device);
  Network model = network_of(0, group.device(), ag::float32);
  const DataParallel parallel{model, group};
  const auto add = [&](const Tensor& x) { model.spare(x).sum().backward(); };
  auto step = ag::compile(add);
  const Tensor x = ag::full({1}, group.rank() + 1, {ag::float32, group.device()});
  for (int round = 0; round < 2; ++round) {
    model.zero_grad();
    {
      const auto no_sync = parallel.no_sync();
      // Ranks that talked here would be out of step.
      for (int i = 0; i <= group.rank(); ++i) compiled ? step(x) : add(x);
      CHECK(model.spare.weight.grad().item<float>() == std::pow(group.rank() + 1, 2));
    }
    compiled ? step(x) : add(x);
    const double n = group.size();
    CHECK(model.spare.weight.grad().item<double>() == Approx((n + 1) * (n + 2) / 3));
  }
}

DEVICE_TEST_CASE("a parameter that only one rank uses counts as zero on the others", "[parallel]") {
  const bool compiled = GENERATE(false, true);
  const ProcessGroup group = group_on(device);
  Network model = network_of(0, group.device());
  const DataParallel parallel{model, group, {.bucket_cap_mb = GENERATE(1e-9, 25.0)}};
  const auto learn = [&] {
    model.zero_grad();
    const Tensor shared = model.head.bias.sum();
    (group.rank() == 0 ? shared + model.conv.weight.pow(2).sum() : shared).backward();
  };
  auto step = ag::compile(learn);
  for (int i = 0; i < 2; ++i) {
    compiled ? step() : learn();
    CHECK(error_between(model.conv.weight.grad(), model.conv.weight * 2 / group.size()) < 1e-15);
    CHECK(error_between(model.head.bias.grad(), ones_like(model.head.bias)) < 1e-15);
    CHECK_FALSE(model.head.weight.grad().defined());
  }
}

DEVICE_TEST_CASE("an overflow on one rank makes all skip the step", "[parallel]") {
  const ProcessGroup group = group_on(device);
  const Network model = network_of(0, group.device(), ag::float32);
  const DataParallel parallel{model, group};
  ag::optim::SGD sgd{model.parameters(), {.lr = 1}};
  ag::optim::GradScaler scaler{group.device(), {.init_scale = 1024}};
  auto step = ag::compile([&](const Tensor& gain) {
    sgd.zero_grad();
    scaler.scale((model.spare.bias.to(ag::float16) * gain).to(ag::float32)).backward();
    scaler.step(sgd);
    scaler.update();
  });
  const auto before = model.spare.bias.item<float>();
  step(ag::full({1}, group.rank() == group.size() - 1 ? 100 : 1, {ag::float16, group.device()}));
  CHECK(model.spare.bias.item<float>() == before);
  CHECK(scaler.get_scale() == 512);
  step(ag::ones({1}, {ag::float16, group.device()}));
  CHECK(model.spare.bias.item<float>() == Approx(before - 1));
}

DEVICE_TEST_CASE("a compiled step sends its first bucket before backward has ended", "[parallel]") {
  const ProcessGroup group = group_on(device);
  Network model = network_of(0, group.device(), ag::float32);
  auto step = ag::compile([&](const Tensor& images) {
    model.zero_grad();
    model(images).sum().backward();
  });
  const Tensor images = ag::ones({2, 2, 3, 3}, {.device = group.device()});
  if (group.size() > 1 || group.backend() == distributed::Backend::nccl) {
    const DataParallel parallel{model, group, {.bucket_cap_mb = 0.01}};
    step(images);
    const std::string trace = step.trace();
    CHECK(trace.find("all_reduce(") < trace.rfind("conv"));
  }
  step(images);
  CHECK(step.trace().find("all_reduce(") == std::string::npos);
}

TEST_CASE("ranks with different models are told so", "[.][several]") {
  const ProcessGroup group = group_on({});
  const nn::Linear model{2, group.rank() + 1};
  CHECK_REFUSED(DataParallel(model, group), "rank 0 is at broadcast(0) of float32 [1, 2]");
  CHECK_REFUSED(DataParallel(model, group, {.bucket_cap_mb = 0}), "expected a positive bucket_cap_mb, got 0");
}
