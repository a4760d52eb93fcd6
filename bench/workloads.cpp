#include "workloads.hpp"

#include <autograd/autograd.hpp>

namespace bench {
namespace {

namespace ag = autograd;
namespace nn = autograd::nn;
using ag::Tensor;

constexpr std::int64_t width = 768;
constexpr std::int64_t heads = 12;
constexpr std::int64_t context = 1024;

struct Block : nn::Module {
  Tensor operator()(const Tensor& input) const {
    std::vector<Tensor> parts = qkv(ln1(input)).split(width, 2);
    for (Tensor& part : parts) part = part.view({input.size(0), input.size(1), heads, -1}).transpose(1, 2);
    const Tensor attended = scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
    const Tensor x = input + proj(attended.transpose(1, 2).reshape(input.shape()));
    return x + down(gelu(up(ln2(x)), {.approximate = ag::Approximate::tanh}));
  }

  void members(nn::Members& visit) override {
    visit.module("ln1", ln1);
    visit.module("ln2", ln2);
    visit.module("qkv", qkv);
    visit.module("proj", proj);
    visit.module("up", up);
    visit.module("down", down);
  }

  nn::LayerNorm ln1{width};
  nn::LayerNorm ln2{width};
  nn::Linear qkv{width, 3 * width};
  nn::Linear proj{width, width};
  nn::Linear up{width, 4 * width};
  nn::Linear down{4 * width, width};
};

/// GPT-2 as it is usually trained for speed: no dropout, and the vocabulary rounded up.
struct Gpt2 : nn::Module {
  Gpt2() {
    nn::init::normal_(tok.weight, {.std = 0.02});
    for (int i = 0; i < 12; ++i) blocks.append(Block{});
  }

  Tensor operator()(const Tensor& ids) const {
    Tensor x = tok(ids) + pos.weight.narrow(0, 0, ids.size(1));
    for (const Block& block : blocks) x = block(x);
    return linear(ln(x), tok.weight).flatten(0, 1);
  }

  void members(nn::Members& visit) override {
    visit.module("tok", tok);
    visit.module("pos", pos);
    visit.module("blocks", blocks);
    visit.module("ln", ln);
  }

  nn::Embedding tok{50304, width};
  nn::Embedding pos{context, width};
  nn::ModuleList<Block> blocks;
  nn::LayerNorm ln{width};
};

nn::Sequential small_cnn() {
  const auto unit = [](std::int64_t in, std::int64_t out) {
    return nn::Sequential{nn::Conv2d{in, out, 3, {.padding = 1, .bias = false}}, nn::BatchNorm2d{out}, nn::ReLU{}};
  };
  return nn::Sequential{unit(1, 32),      unit(32, 32),  nn::MaxPool2d{2},         unit(32, 64),  unit(64, 64),
                        nn::MaxPool2d{2}, unit(64, 128), nn::AdaptiveAvgPool2d{1}, nn::Flatten{}, nn::Linear{128, 10}};
}

template <class Model, class Optimizer>
Workload training(Model network, Tensor inputs, Tensor labels, ag::DType dtype,
                  const std::function<Optimizer(const std::vector<Tensor>&)>& optimizer_for) {
  const auto model = std::make_shared<Model>(std::move(network));
  model->to(inputs.device());
  const auto optimizer = std::make_shared<Optimizer>(optimizer_for(model->parameters()));
  const auto step = [=](const Tensor& x, const Tensor& y) {
    optimizer->zero_grad();
    Tensor loss = [&] {
      const ag::AutocastGuard autocast{x.device(), {dtype}};
      return cross_entropy((*model)(x), y);
    }();
    loss.backward();
    optimizer->step();
    return loss;
  };
  return {model, std::move(inputs), std::move(labels), step};
}

Tensor images(const ag::Shape& shape, ag::TensorOptions options) {
  return ag::randn(shape, options).contiguous(ag::MemoryFormat::channels_last);
}

template <class Model>
Workload classifier(Model network, const ag::Shape& shape, std::int64_t classes, ag::DType dtype, ag::Device device) {
  return training<Model, ag::optim::SGD>(
      std::move(network), images(shape, {.device = device}), ag::randint(classes, {shape[0]}, {.device = device}),
      dtype, [](const auto& parameters) { return ag::optim::SGD{parameters, {.lr = 0.01, .momentum = 0.9}}; });
}

Workload language_model(ag::DType dtype, ag::Device device) {
  const Tensor ids = ag::randint(50257, {16, context}, {.device = device});
  const Tensor labels = ag::cat({ids.narrow(1, context - 1, 1), ids.narrow(1, 0, context - 1)}, 1).flatten();
  return training<Gpt2, ag::optim::AdamW>(
      Gpt2{}, ids, labels, dtype, [](const auto& parameters) { return ag::optim::AdamW{parameters, {.lr = 1e-4}}; });
}

Workload inference(ag::DType dtype, ag::Device device) {
  const auto model = std::make_shared<ag::models::ResNet>(ag::models::resnet50());
  model->to(device);
  model->to(dtype);
  model->eval();
  const auto forward = [model](const Tensor& x, const Tensor& /*labels*/) {
    const ag::NoGradGuard no_grad;
    return (*model)(x);
  };
  return {model, images({1, 3, 224, 224}, {dtype, device}), ag::zeros({0}, {.device = device}), forward};
}

}  // namespace

const std::vector<std::string>& workload_names() {
  static const std::vector<std::string> names{"small", "resnet50", "resnet50-b32", "gpt2", "infer"};
  return names;
}

Workload make_workload(const std::string& name, ag::DType dtype, ag::Device device) {
  if (name == "small") return classifier(small_cnn(), {128, 1, 28, 28}, 10, dtype, device);
  if (name == "gpt2") return language_model(dtype, device);
  if (name == "infer") return inference(dtype, device);
  return classifier(ag::models::resnet50(), {name == "resnet50" ? 256 : 32, 3, 224, 224}, 1000, dtype, device);
}

}  // namespace bench
