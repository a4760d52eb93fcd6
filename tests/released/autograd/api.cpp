// A user's program that calls autograd's public API widely. Expected values are worked out from the definitions.
#include <unistd.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <numbers>
#include <optional>
#include <sstream>

#include "check.hpp"

namespace {

namespace fs = std::filesystem;
namespace data = ag::data;
using ag::Device;
using Tensors = std::vector<Tensor>;
using std::numbers::e;
using std::numbers::ln2;

/// 0, 1, 2, ... in float32.
Tensor counting(const Shape& shape, Device device) {
  return ag::arange(ag::empty(shape).numel(), {.dtype = ag::float32, .device = device}).view(shape);
}

void creation(Device device) {
  const ag::TensorOptions on{.device = device};
  const Tensor x = ag::tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}}, on);
  check(x.shape() == Shape{2, 3} && x.strides() == Shape{3, 1} && x.dim() == 2 && x.size(-1) == 3 && x.numel() == 6);
  check(x.dtype() == ag::float32 && x.device() == device && x.is_contiguous() && !Tensor{}.defined());
  check(x.to(ag::bfloat16).dtype() == ag::bfloat16 && x.to("cpu").device() == Device{} && !x.cpu().is_cuda());
  check(ag::promote_types(ag::int64, ag::float16) == ag::float16 && ag::element_size(ag::float64) == 8);
  check(ag::tensor(7, on).item<std::int64_t>() == 7 && Device{"cuda:1"}.index() == 1);
  check_values(ag::zeros({2}, on) + ag::ones({2}, on) + ag::full({2}, 0.5, on), {1.5, 1.5});
  check_values(ag::arange(1, 8, 3, on) + ag::linspace(0, 1, 3, on), {1, 4.5, 8});
  check_values(ag::eye(2, on) + ag::one_hot(ag::tensor({1, 1}, on), 2), {1, 1, 0, 2});
  check_values(ag::zeros_like(x[0]) + ag::ones_like(x[0]) + ag::full_like(x[0], 2), {3, 3, 3});
  std::array<float, 2> own{1, 2};
  ag::from_blob(own.data(), {2}).mul_(3);
  check(own[1] == 6);

  std::ostringstream text;
  text << ag::tensor({1, 2}) << ' ' << ag::float16 << ' ' << Device::cuda(1);
  check(text.str() == "tensor([1, 2]) float16 cuda:1" && fmt::format("{}", x.shape()) == "[2, 3]");

  const Tensor state = ag::get_rng_state(device);
  const Tensor first = ag::randn({4000}, on);
  check(std::abs(first.mean().item<double>()) < 0.1 && std::abs(first.std().item<double>() - 1) < 0.1);
  ag::set_rng_state(state, device);
  check(ag::equal(ag::randn({4000}, on), first));
  check_values(ag::randperm(4, on).sort().values, {0, 1, 2, 3});
  check_values(ag::randint(3, 4, {2}, on) + ag::bernoulli(ag::tensor({0.0, 1.0}, on)), {3, 4});
  check_values(ag::multinomial(ag::tensor({0.0, 0.0, 2.0}, on), 2, {.replacement = true}), {2, 2});
  check_throws<ag::InvalidArgument>([&] { return x + ag::ones({4}, on); });
}

void arithmetic(Device device) {
  const Tensor x = ag::tensor({-1.0, 0.0, 4.0}, {.device = device});
  check_values((2 * x + 1) / 2 - x.abs().sqrt() + (-x).pow(2), {-0.5, 0.5, 18.5});
  check_values(x.exp().log() + x.sin().square() + x.cos().square() + x.sign(), {-1, 1, 6});
  check_values(ag::floor_divide(x, 3) * 3 + ag::remainder(x, 3), {-1, 0, 4});
  check_values(x.clamp(0, 2) + x.clamp({.max = 0}) + ag::maximum(x, 1) + ag::minimum(x, 1), {-1, 1, 7});
  check_values(ag::where((x > 0) | ~(x != 0), x, 9).masked_fill(x >= 4, 1), {9, 0, 1});
  check_values(x.log().isnan() + 2 * x.log().isinf(), {1, 2, 0});
  check(ag::allclose(x.tanh(), 2 * (2 * x).sigmoid() - 1, {.atol = 1e-5}));
  check_values(x.relu() + ag::relu6(2 * x) + ag::leaky_relu(x, 0.5) + ag::hardtanh(x), {-1.5, 0, 15});
  check_values(ag::elu(x) + ag::hardswish(x), {(1 / e) - 1 - (1.0 / 3), 0, 8});
  check_close(ag::silu(x), x * x.sigmoid());
  check_close(ag::gelu(x), x * (1 + (x / std::numbers::sqrt2).erf()) / 2);
  check_close(ag::softplus(x), -ag::logsigmoid(-x));

  const Tensor m = counting({2, 3}, device);
  check_values(m.sum(0) + m.mean() + m.amax(0), {8.5, 11.5, 14.5});
  check(m.sum({0, 1}, {.keepdim = true}).shape() == Shape{1, 1} && (m >= 0).all().item<bool>());
  check_values(m.var(1) + m.norm({.p = 1, .dim = 1}) + m.argmax(1) + m.min(1).values, {6, 18});
  check_values(m.cumsum(1), {0, 1, 3, 3, 7, 12});
  check_close(m.log_softmax(1), m - m.logsumexp(1, {.keepdim = true}));
  check_values(ag::softmax(m, 0).sum(0), {1, 1, 1});
  const auto [best, places] = m.topk(2);
  check_values(best + 10 * places, {22, 11, 25, 14});
  check_values(ag::matmul(m, m.t()), {5, 14, 14, 50});
}

void views(Device device) {
  const Tensor m = counting({2, 3}, device);
  const Tensor index = ag::tensor({2, 0}, {.device = device});
  check_values(m.t().reshape({-1}), {0, 3, 1, 4, 2, 5});
  check(m.unsqueeze(0).permute({2, 0, 1}).squeeze().flatten().unflatten(0, {2, 3}).shape() == m.shape());
  check_values(m.slice(1, 0, {}, 2) + m.narrow(1, 1, 2) + m.select(1, 0).expand({2, 2}), {1, 7, 7, 13});
  check_values(ag::cat({m.split(2, 1)[1], m.chunk(3, 1)[0]}, 1) + ag::stack(m.unbind(1), 1).slice(1, 1), {3, 2, 9, 8});
  check_values(m.flip(1).roll(1, 0).triu(), {5, 4, 3, 0, 1, 0});
  check_values(ag::pad(m[0], {1, 1}, {.mode = ag::PadMode::reflect}), {1, 0, 1, 2, 1});
  check_values(m.index_select(1, index) + m.gather(1, index.view({2, 1})), {4, 2, 8, 6});
  check_values(m.scatter(1, index.view({2, 1}), 9), {0, 1, 9, 9, 4, 5});
  m[0].copy_(m[1]);
  m.select(1, 0).zero_();
  m += 1;
  check_values(m, {1, 5, 6, 1, 5, 6});
}

struct Cube : ag::Function<Cube> {
  Tensor forward(const Tensor& x) {
    save_for_backward({x});
    return x * x * x;
  }
  [[nodiscard]] Tensor backward(const Tensor& grad) const { return 3 * grad * saved_tensors()[0].square(); }
};

void gradients(Device device) {
  const Tensor x = ag::tensor({1.0, 2.0}, {.dtype = ag::float64, .device = device, .requires_grad = true});
  const Tensor y = Cube::apply(x).sum();
  y.backward({.retain_graph = true});
  check_values(x.grad(), {3, 12});
  const Tensor slope = ag::grad({y}, {x}, {.create_graph = true})[0];
  check_values(ag::grad({slope.sum()}, {x})[0], {6, 12});
  check(ag::gradcheck([](const Tensors& inputs) { return Cube::apply(inputs[0]); }, {x}));
  x.set_grad({});
  ag::checkpoint([](const Tensor& input) { return input.square(); }, x).backward(x.detach());
  check_values(x.grad(), {2, 8});
  {
    const ag::NoGradGuard no_grad;
    check(!ag::is_grad_enabled() && !(x * 2).requires_grad());
    const ag::EnableGradGuard enable_grad;
    check(!(x * 2).is_leaf());
  }
  const ag::DetectAnomalyGuard detect;
  check_throws<ag::Error>([&] { return (-x).log(); });
}

void image_functions(Device device) {
  const Tensor x = counting({1, 1, 2, 4}, device);
  const Tensor w = ag::ones({1, 1, 2, 2}, {.device = device});
  check_values(ag::conv2d(x, w, {.bias = ag::ones({1}, {.device = device}), .stride = {1, 2}}), {11, 19});
  check(ag::conv2d(x, w, {.padding = "same"}).shape() == x.shape());
  check_values(ag::conv1d(x[0][0].unsqueeze(1), w[0].narrow(1, 0, 1), {.dilation = 2}), {2, 4, 10, 12});
  check_close(ag::conv_transpose2d(x, w, {.stride = 2}), ag::interpolate(x, {.scale_factor = 2}));
  check_values(ag::max_pool2d(x, 2) + ag::avg_pool2d(x, 2, {.stride = 2}) + ag::adaptive_avg_pool2d(x, 1), {11, 15});
  check_values(nn::Upsample{{.size = {1, 2}, .mode = ag::InterpolateMode::bilinear}}(x), {2.5, 4.5});

  nn::BatchNorm2d norm{1, {.momentum = 0.5}};
  norm.to(device);
  const Tensor standard = (x - 3.5) / std::sqrt(5.25);
  check_close(norm(x), standard);
  check_values(ag::cat({norm.running_mean, norm.running_var}), {1.75, 3.5});
  check_close(ag::group_norm(x, 1), standard);
  check_close(ag::layer_norm(x, {2, 4}), standard);
  check_close(ag::rms_norm(x, 4), 2 * ag::normalize(x, {.dim = -1}));
  const Tensor kept = ag::dropout(ag::ones({100}, {.device = device}), {.p = 0.75});
  check_values(ag::stack({kept.min(), kept.max()}), {0, 4});
}

void losses(Device device) {
  const Tensor logits = ag::zeros({2, 2}, {.device = device});
  const Tensor labels = ag::tensor({1, -100}, {.device = device});
  const Tensor three = logits + 3;
  check_values(ag::cross_entropy(logits, labels, {.reduction = ag::Reduction::none}), {ln2, 0});
  check_values(nn::CrossEntropyLoss{{.label_smoothing = 0.1}}(logits, labels), {ln2});
  check_values(ag::nll_loss(-three, labels), {3});
  check_values(ag::stack({nn::MSELoss{}(logits, three), ag::l1_loss(logits, three),
                          ag::huber_loss(logits, three, {.delta = 2}), ag::smooth_l1_loss(logits, three)}),
               {9, 3, 4, 2.5});
  check_values(ag::binary_cross_entropy(logits + 0.5, logits) + nn::BCEWithLogitsLoss{}(logits, logits), {2 * ln2});
  check_values(ag::kl_div(logits, logits + 0.5, {.reduction = ag::Reduction::batchmean}), {-ln2});
  // Of the four paths through two steps, three spell the one symbol.
  check_values(ag::ctc_loss(logits.log_softmax(1).unsqueeze(1), ag::tensor({{1}}), ag::tensor({2}), ag::tensor({1})),
               {-std::log(0.75)});
}

void sequences(Device device) {
  const Tensor values = counting({1, 3, 1}, device);
  check_values(ag::scaled_dot_product_attention(values * 0, values, values, {.is_causal = true}), {0, 0.5, 1});

  nn::Embedding embed{10, 8, {.padding_idx = 0}};
  nn::TransformerEncoder encoder{nn::TransformerEncoderLayer{8, 2, {.dim_feedforward = 16, .batch_first = true}}, 2};
  nn::MultiheadAttention attention{8, 2, {.batch_first = true}};
  nn::LSTM lstm{8, 4, {.batch_first = true}};
  nn::GRU gru{8, 4, {.num_layers = 2, .bidirectional = true}};
  for (nn::Module* module : std::array<nn::Module*, 5>{&embed, &encoder, &attention, &lstm, &gru}) {
    module->to(device);
    module->eval();
  }
  const Tensor ids = ag::tensor({{3, 5, 0}}, {.device = device});
  const Tensor x = embed(ids);
  check_close(x[0][1], embed.weight[5]);
  check_close(encoder(x, {.src_key_padding_mask = ids == 0}).narrow(1, 0, 2), encoder(x.narrow(1, 0, 2)));
  check(encoder.state_dict().contains("layers.1.self_attn.in_proj_weight"));
  check_values(attention(x, x, x).second.sum(-1), {1, 1, 1});
  const auto [output, state] = lstm(x);
  check_close(output.select(1, -1), state.h[0]);
  check(gru(x).second.shape() == Shape{4, 3, 4} && gru.state_dict().contains("weight_hh_l1_reverse"));

  ag::models::GPT2 gpt{{.vocab_size = 10, .n_positions = 4, .n_embd = 8, .n_layer = 1, .n_head = 2}};
  gpt.to(device);
  gpt.eval();
  ag::models::KVCache cache;
  const Tensor start = gpt(ids.narrow(1, 0, 2), cache);
  check_close(ag::cat({start, gpt(ids.narrow(1, 2, 1), cache)}, 1), gpt(ids));
}

struct Network : nn::Module {
  nn::Sequential stem{nn::Conv2d{1, 8, 3, {.padding = 1, .bias = false}},
                      nn::BatchNorm2d{8},
                      nn::ReLU{},
                      nn::MaxPool2d{2},
                      nn::AdaptiveAvgPool2d{1},
                      nn::Flatten{}};
  nn::ModuleList<nn::Linear> layers{nn::Linear{8, 8}, nn::Linear{8, 2}};
  std::optional<nn::LayerNorm> absent;
  Tensor gain = ag::ones({}, {.requires_grad = true});
  Tensor offset = ag::zeros({2});

  Tensor operator()(const Tensor& images) const { return gain * layers[1](layers[0](stem(images)).tanh()) + offset; }

  void members(nn::Members& visit) override {
    visit.module("stem", stem);
    visit.module("layers", layers);
    visit.module("absent", absent);
    visit.parameter("gain", gain);
    visit.buffer("offset", offset, {.persistent = false});
  }
};

void modules(Device device) {
  Network model;
  model.to(device);
  check(model.parameters().size() == 8 && model.named_buffers().size() == 4 && model.named_modules().size() == 11);
  check(model.state_dict().size() == 11 && model.state_dict().at("stem.1.running_var").device() == device);
  check(nn::summary(model).find("179 trainable") != std::string::npos);
  model.apply([](nn::Module& module) {
    if (auto* linear = dynamic_cast<nn::Linear*>(&module)) nn::init::constant_(linear->bias, 2);
  });
  check_values(model.layers[1].bias, {2, 2});
  check(nn::init::kaiming_uniform_(model.stem.at<nn::Conv2d>(0).weight).abs().max().item<double>() < 0.82);

  Network other;
  other.layers[1] = nn::Linear{8, 5};
  other.stem[2] = nn::Identity{};
  check_throws<ag::InvalidArgument>([&] { return other.load_state_dict(model.state_dict()); });
  check(other.load_state_dict(model.state_dict(), {.ignore_mismatched_sizes = true}).mismatched_keys.size() == 2);
  check_close(other.layers[0].weight, model.layers[0].weight);
  other.requires_grad_(false);
  other.eval();
  check(!other.gain.requires_grad() && !other.stem.at(1).is_training());

  const ag::models::ResNet resnet{ag::models::ResNet::Block::basic, {1, 1, 1, 1}, {.num_classes = 3}};
  check(resnet.fc.weight.shape() == Shape{3, 512} && resnet.state_dict().contains("layer2.0.downsample.0.weight"));
}

void optimizers(Device device) {
  // One step from 1, with a gradient of 2.
  const auto stepped = [&](const auto& make, optim::StepOptions options = {}) {
    Tensor w = ag::ones({}, {.device = device, .requires_grad = true});
    auto optimizer = make(Tensors{w});
    w.square().backward();
    optimizer.step(options);
    return w;
  };
  const auto sgd = [](const Tensors& w) { return optim::SGD{w, {.lr = 0.1, .momentum = 0.9}}; };
  check_values(ag::stack({stepped(sgd), stepped(sgd, {.max_grad_norm = 1})}), {0.8, 0.9});
  check_values(stepped([](const Tensors& w) { return optim::Adam{w}; }), {0.999});
  check_values(stepped([](const Tensors& w) { return optim::AdamW{{{w, {.lr = 0.1, .weight_decay = 2}}}}; }), {0.7});
  check_values(stepped([](const Tensors& w) { return optim::RMSprop{w}; }), {0.9});
  check_values(stepped([](const Tensors& w) { return optim::Adagrad{w}; }), {0.99});
  check_values(stepped([](const Tensors& w) { return optim::Lion{w, {.lr = 0.5}}; }), {0.5});

  const Tensor w = ag::tensor({3.0, 4.0}, {.device = device, .requires_grad = true});
  w.set_grad(w.detach().clone());
  check_values(optim::clip_grad_norm_({w}, 1), {5});
  optim::clip_grad_value_({w}, 0.7);
  check_values(w.grad(), {0.6, 0.7});

  const auto rates = [&](const std::function<optim::LRScheduler(optim::Optimizer&)>& make) {
    optim::SGD optimizer{{w}, {.lr = 1}};
    optim::LRScheduler schedule = make(optimizer);
    std::vector<double> seen;
    for (; seen.size() < 4; schedule.step()) seen.push_back(schedule.get_last_lr()[0]);
    return ag::tensor(seen);
  };
  check_values(rates([](auto& o) { return optim::MultiStepLR{o, {1, 3}}; }), {1, 0.1, 0.1, 0.01});
  check_values(rates([](auto& o) { return optim::ExponentialLR{o, 0.5}; }), {1, 0.5, 0.25, 0.125});
  check_values(rates([](auto& o) { return optim::LambdaLR{o, [](std::int64_t i) { return i % 2 == 0 ? 1. : 2.; }}; }),
               {1, 2, 1, 2});
  check_values(rates([](auto& o) { return optim::OneCycleLR{o, 1, {.total_steps = 4, .pct_start = 0.5}}; }),
               {0.04, 1, 0.5, 0});
  check_values(rates([](auto& o) {
                 const optim::LinearLR warm_up{o, {.start_factor = 0.5, .total_iters = 2}};
                 return optim::SequentialLR{o, {warm_up, optim::CosineAnnealingLR{o, 2}}, {2}};
               }),
               {0.5, 0.75, 1, 0.5});
}

/// Dark pictures with the label 0, and bright ones with 1.
struct Shades : data::Dataset {
  [[nodiscard]] std::int64_t size() const override { return 16; }
  [[nodiscard]] data::Example get(std::int64_t index, std::uint64_t seed) const override {
    const std::int64_t level = (index % 2 * 150) + static_cast<std::int64_t>(seed % 50);
    return {ag::full({1, 8, 8}, level, {.dtype = ag::uint8}), ag::tensor(index % 2)};
  }
};

void training(Device device) {
  Network model;
  model.to(device);
  optim::AdamW adam{model.parameters(), {.lr = 0.02}};
  optim::EMA ema{model, {.decay = 0.5}};
  const data::ImageTransform transform{.random_flip = true, .mean = {0.4}, .std = {0.3}};
  data::DataLoader loader{Shades{}, {.batch_size = 8, .num_workers = 2, .device = device, .transform = transform}};
  auto step = ag::compile([&](const Tensor& images, const Tensor& labels) {
    const ag::AutocastGuard autocast{device, {.dtype = ag::bfloat16}};
    const Tensor logits = model(images);
    const Tensor loss = ag::cross_entropy(logits, labels);
    adam.zero_grad();
    loss.backward();
    adam.step();
    ema.update();
    return std::pair{loss, logits};
  });
  Tensors history;
  while (loader.epoch() < 15) {
    for (const auto& [images, labels] : loader) history.push_back(step(images, labels).first);
  }
  check(history.size() == 30 && history.back().item<float>() < history.front().item<float>() / 4);
  check(!step.trace().empty());

  model.eval();
  ema.swap();
  const ag::NoGradGuard no_grad;
  const auto [images, labels] = loader.next();
  check(ag::equal(model(images).argmax(1), labels));
}

void one_process(Device device) {
  const ag::distributed::ProcessGroup group{{.device = device}};
  check(group.rank() == 0 && group.size() == 1 && group.device() == device);
  nn::Linear model{1, 1};
  model.to(device);
  const ag::distributed::DataParallel parallel{model, group};
  parallel.mean(model(counting({3, 1}, device)).flatten()).backward();
  group.all_reduce(model.weight.grad(), ag::distributed::ReduceOp::max);
  check_values(group.all_gather(model.weight.grad()), {1});
}

void files(Device device) {
  const fs::path folder = fs::temp_directory_path() / fmt::format("cudnnxx-released-{}", ::getpid());
  fs::create_directories(folder / "grey");
  const Tensor x = counting({1, 2, 2}, device);
  ag::save({{"x", x}}, folder / "x.safetensors", {{"note", "mine"}});
  check_close(ag::load(folder / "x.safetensors").at("x"), x);
  check(ag::load_with_metadata(folder / "x.safetensors").metadata.at("note") == "mine");
  ag::save_npy(x, folder / "x.npy");
  check_close(ag::load_npy(folder / "x.npy"), x);
  check_throws<ag::FileError>([&] { return ag::load(folder / "x.npy"); });
  if (ag::is_supported(ag::ImageFormat::png)) {
    ag::write_png(x.to(ag::uint8), folder / "grey/x.png");
    const data::ImageFolder pictures{folder, {.mode = ag::ImageReadMode::gray, .size = 2, .crop_fraction = 1}};
    check(pictures.size() == 1 && pictures.classes().front() == "grey");
    check_close(ag::read_image(folder / "grey/x.png")[2], x[0]);
    check_close(data::Subset{pictures, {0}}.get(0, 0).input, x);
  }
  fs::remove_all(folder);
  check(data::hold_out({0, 0, 1, 1}, 0.5).held.size() == 2);
}

}  // namespace

int main() {
  ag::backends::cudnn.deterministic = true;
  return run({{"tensors are made", creation},
              {"arithmetic and reductions", arithmetic},
              {"views and indexing", views},
              {"gradients", gradients},
              {"functions of images", image_functions},
              {"losses", losses},
              {"sequence layers", sequences},
              {"modules", modules},
              {"optimizers and schedules", optimizers},
              {"a compiled step learns from a loader", training},
              {"a group of one process", one_process},
              {"files", files}});
}
