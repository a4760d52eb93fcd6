#include <autograd/nn/init.hpp>
#include <autograd/nn/module_list.hpp>
#include <autograd/nn/summary.hpp>
#include <cmath>
#include <utility>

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

/// Has every kind of part that may be left out of the keys.
struct Stack : nn::Module {
  nn::ModuleList<nn::Linear> layers{nn::Linear{2, 600}, nn::Linear{600, 2}};
  std::optional<nn::Linear> absent;
  std::optional<Tied> inlined{std::in_place};
  Tensor mask = ag::ones({4});

  void members(nn::Members& visit) override {
    visit.module("layers", layers);
    visit.module("absent", absent);
    visit.module("", inlined);
    visit.buffer("mask", mask, {.persistent = false});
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

TEST_CASE("the layers of a Sequential can be called one by one, and replaced", "[module]") {
  const auto make = []() -> nn::Sequential { return {nn::ReLU6{}, nn::Linear{4, 4}, nn::Unflatten{0, {2, 2}}}; };
  nn::Sequential model = make();
  model[1] = nn::Identity{};
  CHECK(model.parameters().empty());
  Tensor x = ag::tensor({-1.0, 2.0, 6.0, 9.0});
  for (const nn::AnyLayer& layer : std::as_const(model)) x = layer(x);
  CHECK(equal(x, ag::tensor({{0.0, 2.0}, {6.0, 6.0}})));
  CHECK_REFUSED(model[3], "index 3 is out of range for 3 layers");
}

TEST_CASE("a batch norm loads from a state that lacks its count of batches", "[module]") {
  nn::Sequential model{nn::BatchNorm1d{2}};
  model(ag::randn({3, 2}));
  ag::StateDict state = nn::Sequential{nn::BatchNorm1d{2}}.state_dict();
  CHECK(state.erase("0.num_batches_tracked"));
  CHECK(model.load_state_dict(state).missing_keys.empty());
  CHECK(reals(model.at<nn::BatchNorm1d>(0).running_var) == Reals{1, 1});
  CHECK(model.at<nn::BatchNorm1d>(0).num_batches_tracked.item<int>() == 1);
}

DEVICE_TEST_CASE("the hard activations have no gradient at their corners, and keep a NaN", "[module]") {
  const auto slopes = [&](const nn::AnyLayer& layer, const Reals& at) {
    const Tensor x = ag::tensor(at, {.device = device, .requires_grad = true});
    CHECK(layer(ag::full({}, NAN, {.device = device})).isnan().item<bool>());
    return reals(ag::grad({layer(x).sum()}, {x})[0]);
  };
  CHECK(slopes(nn::ReLU6{}, {0, 1, 6}) == Reals{0, 1, 0});
  CHECK(slopes(nn::Hardtanh{}, {-1, 0, 1}) == Reals{0, 1, 0});
  CHECK(slopes(nn::Hardswish{}, {-3, 0, 3}) == Reals{0, 0.5, 1});
  CHECK_REFUSED(hardtanh(ag::ones({}), 2, 1), "hardtanh: expected min_val <= max_val, got 2 and 1");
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

TEST_CASE("absent children and unsaved buffers have no keys", "[module]") {
  Stack model;
  CHECK(names_of(model.state_dict()) == Names{"layers.0.weight", "layers.0.bias", "layers.1.weight", "layers.1.bias",
                                              "gain", "first.weight", "first.bias", "second.weight"});
  CHECK(names_of(model.named_buffers()) == Names{"mask"});
  model.to(ag::float64);
  CHECK(model.mask.dtype() == ag::float64);
  CHECK_REFUSED(model.layers[2], "ModuleList: index 2 is out of range for 2 modules");

  std::vector<const nn::Module*> visited;
  model.layers.apply([&](nn::Module& module) { visited.push_back(&module); });
  CHECK(visited == std::vector<const nn::Module*>{&model.layers[0], &model.layers[1], &model.layers});
}

TEST_CASE("a tied weight loads from either key, and a lenient load lists what it passed over", "[module]") {
  Tied model;
  ag::StateDict state{{"gain", ag::zeros({})}, {"first.bias", ag::zeros({2})}, {"second.weight", ag::ones({2, 2})}};
  model.load_state_dict(state);
  CHECK(reals(model.first.weight) == Reals{1, 1, 1, 1});

  state = {{"extra", ag::zeros({})}, {"first.bias", ag::ones({3})}, {"first.weight", ag::zeros({2, 2})}};
  CHECK_REFUSED(model.load_state_dict(state, {.strict = false}), "key 'first.bias' has shape [3], expected [2]");
  const nn::IncompatibleKeys keys = model.load_state_dict(state, {.strict = false, .ignore_mismatched_sizes = true});
  CHECK(keys.missing_keys == Names{"gain"});
  CHECK(keys.unexpected_keys == Names{"extra"});
  CHECK(keys.mismatched_keys == Names{"first.bias"});
  CHECK(reals(model.second.weight) == Reals{0, 0, 0, 0});
  CHECK(reals(model.first.bias) == Reals{0, 0});
}

TEST_CASE("a frozen module gets no gradient, and the summary counts it apart", "[module]") {
  nn::Sequential model{nn::Linear{2, 600}, nn::Sequential{nn::ReLU{}, nn::Linear{600, 2}}, Tied{}};
  model.at(0).requires_grad_(false);
  model(ag::ones({2})).sum().backward();
  CHECK_FALSE(model.at<nn::Linear>(0).weight.grad().defined());
  CHECK(model.at<Tied>(2).gain.grad().defined());
  CHECK(summary(model, {.depth = 1}) ==
        "Name     Type        Shapes                       Parameters\n"
        "(model)  Sequential                                    3,009\n"
        "0        Linear      weight [600, 2], bias [600]       1,800\n"
        "1        Sequential                                    1,202\n"
        "2        Tied        gain []                               7\n"
        "1,209 trainable and 1,800 frozen parameters; 0.01 MiB with the buffers\n");
  CHECK_THAT(summary(model), ContainsSubstring("1.1       Linear      weight [2, 600], bias [2]"));
}

DEVICE_TEST_CASE("initialisers have PyTorch's deviations and bounds", "[module]") {
  namespace init = nn::init;
  ag::manual_seed(0);
  const Tensor w = ag::empty({400, 25, 2, 2}, {ag::float64, device, true});
  const auto check = [](const Tensor& values, double mean, double deviation, double reach) {
    const auto top = (values - mean).abs().max().item<double>() / deviation;
    CHECK(values.mean().item<double>() == Approx(mean).margin(0.02 * deviation));
    CHECK((values - mean).pow(2).mean().sqrt().item<double>() == Approx(deviation).epsilon(0.02));
    CHECK(top == Approx(reach).epsilon(reach > 4 ? 0.25 : 0.01));
  };
  const double uniform = std::sqrt(3);
  const double normal = 4.3;
  check(init::uniform_(w, {1, 3}), 2, 1 / uniform, uniform);
  check(init::normal_(w, {1, 3}), 1, 3, normal);
  check(init::xavier_uniform_(w), 0, std::sqrt(2.0 / 1700), uniform);
  check(init::xavier_normal_(w, {init::calculate_gain(init::Nonlinearity::tanh)}), 0, 5 * std::sqrt(2.0 / 1700) / 3,
        normal);
  check(init::kaiming_uniform_(w, {.a = std::sqrt(5)}), 0, 0.1 / uniform, uniform);
  check(init::kaiming_normal_(w, {0, init::FanMode::fan_out, init::Nonlinearity::relu}), 0, std::sqrt(2.0) / 40,
        normal);
  // The moments of the standard normal distribution within [-2, 2], and beyond 10.
  check(init::trunc_normal_(w), 0, 0.8796, 2 / 0.8796);
  CHECK(init::trunc_normal_(w, {.a = 10, .b = 20}).mean().item<double>() == Approx(10.098).margin(0.003));
  CHECK((init::constant_(w, 7) == 7).all().item<bool>());
  CHECK((w.requires_grad() && w.is_leaf()));
  CHECK_REFUSED(init::kaiming_normal_(ag::empty({3})), "kaiming_normal_: expected a weight (out, in, ...), got [3]");
}
