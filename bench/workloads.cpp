#include "workloads.hpp"

#include <autograd/autograd.hpp>

#include "../autograd/examples/mobilenet_v2.hpp"
#include "convnext.hpp"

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
    return linear(ln(x), tok.weight);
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
Workload training(Model network, Tensor inputs, Tensor labels, ag::AutocastOptions autocast,
                  const std::function<Optimizer(const std::vector<Tensor>&)>& optimizer_for) {
  const auto model = std::make_shared<Model>(std::move(network));
  model->to(inputs.device());
  const auto optimizer = std::make_shared<Optimizer>(optimizer_for(model->parameters()));
  const auto step = [=](const Tensor& x, const Tensor& y) {
    optimizer->zero_grad();
    Tensor loss = [&] {
      const ag::AutocastGuard guard{x.device(), autocast};
      return cross_entropy((*model)(x).flatten(0, -2), y);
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
Workload classifier(Model network, const ag::Shape& shape, std::int64_t classes, ag::AutocastOptions autocast,
                    ag::Device device) {
  return training<Model, ag::optim::SGD>(
      std::move(network), images(shape, {.device = device}), ag::randint(classes, {shape[0]}, {.device = device}),
      autocast, [](const auto& parameters) { return ag::optim::SGD{parameters, {.lr = 0.01, .momentum = 0.9}}; });
}

ag::optim::AdamW adam(const std::vector<Tensor>& parameters) { return ag::optim::AdamW{parameters, {.lr = 1e-4}}; }

template <class Model>
Workload language_model(Model network, std::int64_t vocabulary, const ag::Shape& shape, ag::AutocastOptions autocast,
                        ag::Device device) {
  const Tensor ids = ag::randint(vocabulary, shape, {.device = device});
  return training<Model, ag::optim::AdamW>(std::move(network), ids, ids.roll(1, 1).flatten(), autocast, adam);
}

/// With random weights that are made on the device.
ag::models::Llama llama(const ag::models::LlamaConfig& config, ag::TensorOptions options) {
  ag::models::Llama model = [&] {
    const ag::MetaGuard no_values;
    return ag::models::Llama{config};
  }();
  ag::StateDict state;
  for (const auto& [name, weight] : model.named_parameters()) {
    state.insert_or_assign(
        name, weight.dim() == 1 ? ag::ones(weight.shape(), options) : ag::randn(weight.shape(), options).mul_(0.02));
  }
  model.load_state_dict(state, {.assign = true});
  return model;
}

/// Greedy, round and round a cache of 512.
Workload decoding(const ag::models::LlamaConfig& config, ag::DType dtype, ag::Device device) {
  constexpr std::int64_t room = 512;
  const auto model = std::make_shared<ag::models::Llama>(llama(config, {dtype, device}));
  const Tensor token = ag::zeros({1, 1}, {ag::int64, device});
  const Tensor position = ag::zeros({1}, {ag::int64, device});
  const auto step = [=, cache = model->make_cache(1, room)](const Tensor& /*inputs*/, const Tensor& /*labels*/) {
    const ag::NoGradGuard no_grad;
    Tensor next = model->next_logits(token, cache, position).argmax(-1);
    token.copy_(next);
    position.copy_(remainder(position + 1, room));
    return next;
  };
  return {model, {}, {}, step, false, true};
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
  return {model, images({1, 3, 224, 224}, {dtype, device}), ag::zeros({0}, {.device = device}), forward, false};
}

}  // namespace

const std::vector<std::string>& workload_names() {
  static const std::vector<std::string> names{"small", "resnet50", "resnet50-b32", "mobilenet-v2", "convnext-t",
                                              "gpt2",  "llama",    "infer",        "decode",       "decode-1b"};
  return names;
}

Workload make_workload(const std::string& name, ag::AutocastOptions autocast, ag::Device device, bool drops) {
  if (name == "small") return classifier(small_cnn(), {128, 1, 28, 28}, 10, autocast, device);
  if (name == "mobilenet-v2")
    return classifier(mobilenet::MobileNetV2{1000, drops ? 0.2 : 0}, {128, 3, 224, 224}, 1000, autocast, device);
  if (name == "convnext-t") {
    return training<convnext::Tiny, ag::optim::AdamW>(convnext::Tiny{drops ? 0.1 : 0},
                                                      images({64, 3, 224, 224}, {.device = device}),
                                                      ag::randint(1000, {64}, {.device = device}), autocast, adam);
  }
  if (name == "gpt2") return language_model(Gpt2{}, 50257, {16, context}, autocast, device);
  if (name == "llama")
    return language_model(llama({32000, 2048, 8192, 4, 32, 8}, {.device = device}), 32000, {4, 2048}, autocast, device);
  if (name.starts_with("decode")) {
    // The shapes of SmolLM2-135M and of Llama 3.2 1B.
    auto config = name == "decode" ? ag::models::LlamaConfig{49152, 576, 1536, 30, 9, 3}
                                   : ag::models::LlamaConfig{128256, 2048, 8192, 16, 32, 8};
    config.tie_word_embeddings = true;
    return decoding(config, *autocast.dtype, device);
  }
  if (name == "infer") return inference(*autocast.dtype, device);
  return classifier(ag::models::resnet50(), {name == "resnet50" ? 256 : 32, 3, 224, 224}, 1000, autocast, device);
}

}  // namespace bench
