// What a module is told about layers that it forgot to name, and how an error names a layer.
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "helpers.hpp"

namespace {

/// Names its first layer, and not the `Extra` that is the last thing in it.
template <class Extra>
struct Forgetful : nn::Module {
  explicit Forgetful(Extra unnamed) : extra(std::move(unnamed)) {}
  void members(nn::Members& visit) override { visit.module("first", first); }

  nn::Linear first{4, 4};
  Extra extra;
};

struct Pair : nn::Module {
  nn::Linear up{4, 8};
  nn::LayerNorm norm{7};

  Tensor operator()(const Tensor& x) const { return norm(up(x)); }
  void members(nn::Members& visit) override {
    visit.module("up", up);
    visit.module("norm", norm);
  }
};

struct Tower : nn::Module {
  nn::ModuleList<Pair> pairs{Pair{}, Pair{}};
  void members(nn::Members& visit) override { visit.module("pairs", pairs); }
};

}  // namespace

TEST_CASE("a layer that members leaves out is reported", "[module]") {
  Forgetful model{nn::Linear{4, 2}};
  CHECK_REFUSED(model.parameters(), "Forgetful does not name its Linear with a weight of shape [2, 4]");
  CHECK_REFUSED(model.state_dict(), "does not name its Linear");
  CHECK_REFUSED(model.to(ag::float64), "does not name its Linear");
  CHECK_REFUSED(nn::ModuleList<decltype(model)>{model}.parameters(), "does not name its Linear");
  CHECK_REFUSED((Forgetful{std::optional{Tower{}}}.parameters()), "does not name its Tower");
  CHECK_REFUSED((Forgetful{std::array{nn::Conv1d{1, 1, 1}}}.parameters()), "does not name its Conv1d");
  CHECK_REFUSED((Forgetful{nn::BatchNorm1d{3, {.affine = false}}}.state_dict()), "with a running_mean of shape [3]");
}

TEST_CASE("a layer may be left out if nothing of it is lost", "[module]") {
  Forgetful teaching{nn::BatchNorm1d{3}};
  teaching.extra.requires_grad_(false);
  teaching.extra.eval();
  teaching.train();
  CHECK(teaching.parameters().size() == 2);
  CHECK_FALSE(teaching.extra.is_training());

  Forgetful sharing{nn::Sequential{}};
  sharing.extra.append(sharing.first);
  CHECK(sharing.state_dict().size() == 2);

  struct {
    Forgetful<nn::Dropout> dropping{nn::Dropout{0.5}};
    nn::Linear neighbour{4, 4};
  } side_by_side;
  side_by_side.dropping.eval();
  CHECK_FALSE(side_by_side.dropping.extra.is_training());
  CHECK(side_by_side.neighbour.is_training());
}

TEST_CASE("a layer that is left out in a vector or behind a pointer is reported by the first step", "[module]") {
  const auto train = [](auto& model, const auto& hidden) {
    ag::optim::SGD sgd{model.parameters(), {.lr = 1}};
    const Tensor bias = model.first.bias.detach().clone();
    hidden(model.first(ag::ones({1, 4}))).square().sum().backward();
    std::string error = error_of([&] { sgd.step(); });
    CHECK(equal(model.first.bias, bias));
    return error;
  };
  Forgetful listing{std::vector{nn::Linear{4, 2}}};
  CHECK_THAT(train(listing, listing.extra[0]),
             ContainsSubstring("SGD: no `members` names a Linear with a weight of shape [2, 4]"));
  Forgetful pointing{std::make_unique<nn::TransformerEncoder>(nn::TransformerEncoderLayer{4, 1, {8}}, 1)};
  CHECK_THAT(train(pointing, *pointing.extra), ContainsSubstring("no `members` names a Transformer"));
  Forgetful sharing{std::vector{std::make_shared<nn::Sequential>(nn::Linear{4, 3}, nn::Tanh{})}};
  sharing.extra[0]->apply([](nn::Module& /*initialised*/) {});
  CHECK_THAT(train(sharing, *sharing.extra[0]), ContainsSubstring("no `members` names a Sequential"));
}

TEST_CASE("a layer that is in sight, or that somebody has listed, need not be trained", "[module]") {
  const nn::Sequential local{nn::Linear{4, 4}, nn::Tanh{}};
  static const nn::ModuleList<nn::Linear> lasting{nn::Linear{4, 4}};
  std::vector others{nn::Linear{4, 4}, nn::Linear{4, 4}, nn::Linear{4, 4}, nn::Linear{4, 4}};
  others[0].requires_grad_(false);
  others[1].load_state_dict(nn::Linear{4, 4}.state_dict());
  const ag::optim::SGD another{{others[2].weight, others[2].bias}};

  const auto model = std::make_unique<nn::Linear>(4, 4);
  ag::optim::SGD sgd{model->parameters(), {.lr = 1}};
  const Tensor bias = model->bias.detach().clone();
  const Tensor x = ag::checkpoint(local, lasting[0](ag::ones({4}, {.requires_grad = true})));
  (*model)(others[2](others[1](others[0](x)))).sum().backward({.retain_graph = true});
  sgd.step();
  CHECK(equal(model->bias, bias - 1));
}

TEST_CASE("a parameter that can never train is reported, unless it was frozen", "[module]") {
  nn::Linear layer{4, 2};
  layer.weight = ag::ones({2, 4});
  ag::optim::SGD sgd{layer.parameters(), {.lr = 1}};
  const Tensor bias = layer.bias.detach().clone();
  layer(ag::ones({4})).sum().backward();
  CHECK_REFUSED(sgd.step(), "SGD: parameter 0 of shape [2, 4] does not require grad, so it would never be trained");
  layer.weight.requires_grad_(false);
  sgd.step();
  CHECK(equal(layer.bias, bias - 1));
}

TEST_CASE("an error names the layer that it came from", "[module]") {
  const Tensor x = ag::ones({3, 4});
  CHECK_REFUSED(nn::Linear(5, 2)(x), "(in Linear)");
  CHECK_REFUSED(Pair{}(x), "last sizes are [7], got [3, 8] (in layer 'norm' of Pair, a LayerNorm)");
  CHECK_REFUSED((nn::Sequential{nn::ReLU{}, nn::Sequential{nn::Tanh{}, Pair{}}}(x)), "layer '1.1.norm' of Sequential,");
  CHECK_REFUSED((nn::Sequential{nn::ReLU{}, nn::MaxPool3d{2}}(x)), "layer '1' of Sequential");
  Tower tower;
  tower.eval();
  CHECK_REFUSED(tower.pairs[1](x.t()), "(in layer 'pairs.1.up' of Tower, a Linear)");
}
