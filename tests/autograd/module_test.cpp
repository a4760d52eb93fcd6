#include <cmath>

#include "helpers.hpp"

namespace {

using Names = std::vector<std::string>;

Names names_of(const ag::StateDict& state) {
  Names names;
  for (const auto& [name, tensor] : state) names.push_back(name);
  return names;
}

/// Runs one layer twice, and shares its weight with another.
struct Tied : nn::Module {
  nn::Linear first{2, 2};
  nn::Linear second{2, 2, {.bias = false}};
  Tensor gain = ag::ones({}, {.requires_grad = true});

  Tied() { second.weight = first.weight; }
  Tensor operator()(const Tensor& x) const { return gain * second(first(first(x))); }

  void members(nn::Members& visit) override {
    visit.module("first", first);
    visit.module("second", second);
    visit.parameter("gain", gain);
  }
};

}  // namespace

TEST_CASE("keys are PyTorch's, in its order", "[module]") {
  const nn::Sequential model = recorded_network({});
  CHECK(names_of(model.state_dict()) == Names{"0.weight", "1.weight", "1.bias", "1.running_mean", "1.running_var",
                                              "1.num_batches_tracked", "4.weight", "4.bias", "5.2.weight", "5.2.bias"});
  CHECK(model.parameters().size() == 7);
  CHECK(model.state_dict().at("1.num_batches_tracked").dtype() == ag::int64);
  CHECK(nn::BatchNorm2d{2, {.affine = false, .track_running_stats = false}}.state_dict().empty());
  CHECK_REFUSED(model.state_dict().at("7.bias"), "none of its 10 keys is '7.bias'");
}

TEST_CASE("a shared weight is one parameter with the sum of its gradients", "[module]") {
  const Tied model;
  CHECK(names_of(model.named_parameters()) == Names{"gain", "first.weight", "first.bias"});
  CHECK(names_of(model.state_dict()) == Names{"gain", "first.weight", "first.bias", "second.weight"});
  model.first.weight.detach().copy_(ag::tensor({2, 0, 0, 1}).view({2, 2}));
  model.first.bias.detach().zero_();
  model(ag::tensor({1.0, 0.0})).select(0, 0).backward();
  CHECK(reals(model.first.weight.grad()) == Reals{12, 0, 0, 0});
}

TEST_CASE("weights start uniform within PyTorch's bounds", "[module]") {
  ag::manual_seed(0);
  const nn::Conv2d conv{64, 512, 3, {.groups = 4}};
  const nn::Linear dense{144, 512};
  for (const Tensor& values : {conv.weight, conv.bias, dense.weight, dense.bias}) {
    CHECK(values.requires_grad());
    CHECK(values.abs().max().item<double>() == Approx(1.0 / 12).epsilon(0.02));
    CHECK(values.pow(2).mean().sqrt().item<double>() == Approx(1 / std::sqrt(3.0) / 12).epsilon(0.08));
  }
}

TEST_CASE("a copy shares the tensors and has a mode of its own", "[module]") {
  nn::Sequential model{nn::ReLU{}, nn::Sequential{nn::BatchNorm2d{2}, nn::ReLU{}}};
  nn::Sequential copy = model;
  copy.eval();
  CHECK(model.at<nn::Sequential>(1).at(0).is_training());
  CHECK_FALSE(copy.at<nn::Sequential>(1).at(0).is_training());
  copy.parameters()[0].detach().fill_(3);
  CHECK(reals(model.parameters()[0]) == Reals{3, 3});
  CHECK_REFUSED(model.at(2), "index 2 is out of range for 2 layers");
  CHECK_REFUSED(model.at<nn::Linear>(0), "layer 0 is not of the type asked for");
}

DEVICE_TEST_CASE("moving a module moves its gradients, and earlier handles follow", "[module]") {
  nn::Conv2d conv{2, 3, 2};
  const Tensor handle = conv.parameters()[0];
  const Reals before = reals(handle);
  conv(ag::ones({1, 2, 2, 2})).sum().backward();
  conv.to(ag::float64);
  conv.to(device);
  CHECK(reals(handle) == before);
  CHECK((handle.device() == device && handle.dtype() == ag::float64 && handle.is_leaf() && handle.requires_grad()));
  CHECK(equal(handle.grad(), ones_like(handle)));
  CHECK(handle.is_contiguous(ag::MemoryFormat::channels_last));
}

TEST_CASE("missing, extra and misshapen keys are listed together and change nothing", "[module]") {
  nn::Sequential model = recorded_network({});
  ag::StateDict state = pytorch_under("training/after/");
  CHECK(state.erase("1.bias"));
  state.insert_or_assign("9.weight", ag::zeros({1}));
  state.insert_or_assign("5.2.bias", ag::zeros({1}));
  const std::string error = error_of([&] { model.load_state_dict(state); });
  CHECK_THAT(error, ContainsSubstring("missing key '1.bias'"));
  CHECK_THAT(error, ContainsSubstring("unexpected key '9.weight'"));
  CHECK_THAT(error, ContainsSubstring("key '5.2.bias' has shape [1], expected [3]"));
  for (const auto& [name, tensor] : model.state_dict()) CHECK(equal(tensor, pytorch().at("training/before/" + name)));
}

TEST_CASE("layers refuse sizes that make no sense", "[module]") {
  CHECK_REFUSED((nn::Linear{0, 3}), "Linear: expected positive sizes");
  CHECK_REFUSED((nn::Conv2d{3, 4, 3, {.groups = 2}}), "groups that divide 3 and 4 channels");
  CHECK_REFUSED(nn::BatchNorm2d{2}(ag::zeros({4, 2})), "BatchNorm2d: expected an input (N, C, H, W)");
}
