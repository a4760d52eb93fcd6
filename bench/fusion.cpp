// Blocks that compile knows nothing of by name, forward and backward, against a copy.

#include <algorithm>
#include <chrono>

#include <autograd/autograd.hpp>

#include "suites.hpp"

namespace bench {

namespace {

namespace ag = autograd;
using ag::Tensor;

struct Block {
  std::string name;
  std::int64_t columns;  ///< Of rows, or the channels of images.
  bool takes_images;
  Tensor (*function)(const Tensor& x, const Tensor& weight, const Tensor& bias);
};

Tensor row_mean(const Tensor& x) { return x.mean(-1, {.keepdim = true}); }

Tensor norm_of_batch(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return batch_norm(x, {}, {}, {.weight = weight, .bias = bias, .training = true});
}

std::vector<Block> blocks() {
  using In = const Tensor&;
  const auto rms_by_hand = [](In x, In w, In) {
    const Tensor wide = x.to(ag::float32);
    return w * (wide * (row_mean(wide.pow(2)) + 1e-6).rsqrt());
  };
  const auto layer_norm_by_hand = [](In x, In w, In b) {
    const Tensor wide = x.to(ag::float32);
    const Tensor centred = wide - row_mean(wide);
    return (centred * (row_mean(centred.square()) + 1e-6).rsqrt() * w) + b;
  };
  const auto softmax = [](In x, In, In b) { return ((x * 0.125) + b.detach()).softmax(-1); };
  return {
      {"rms_norm of 2048", 2048, false, [](In x, In w, In) { return rms_norm(x, x.size(1), {w}); }},
      {"rms norm by hand of 64", 64, false, rms_by_hand},
      {"rms norm by hand of 4096", 4096, false, rms_by_hand},
      {"layer norm by hand of 64", 64, false, layer_norm_by_hand},
      {"layer norm by hand of 768", 768, false, layer_norm_by_hand},
      {"softmax(x * s + mask) of 64", 64, false, softmax},
      {"softmax(x * s + mask) of 1024", 1024, false, softmax},
      {"rotary of 128", 128, false,
       [](In x, In w, In b) {
         const std::vector<Tensor> halves = x.chunk(2, -1);
         return (x * w.detach()) + (ag::cat({-halves[1], halves[0]}, -1) * b.detach());
       }},
      {"batch norm, relu of 256", 256, true, [](In x, In w, In b) { return norm_of_batch(x, w, b).relu(); }},
      {"batch norm, silu of 32", 32, true, [](In x, In w, In b) { return silu(norm_of_batch(x, w, b)); }},
      {"batch norm, relu6 of 96", 96, true, [](In x, In w, In b) { return relu6(norm_of_batch(x, w, b)); }},
      {"group norm, silu of 32", 32, true, [](In x, In w, In b) { return silu(group_norm(x, 8, {w, b})); }},
      {"group norm, silu of 320", 320, true, [](In x, In w, In b) { return silu(group_norm(x, 32, {w, b})); }},
  };
}

/// The result and the input's gradient. Flips stand for the network around the block, since nothing fuses with them.
std::vector<Tensor> both_passes(const Block& block, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor leaf = x.flip(0).requires_grad_();
  weight.set_grad({});
  bias.set_grad({});
  const auto format = block.takes_images ? ag::MemoryFormat::channels_last : ag::MemoryFormat::contiguous;
  const Tensor y = block.function(leaf, weight, bias).to(x.dtype()).contiguous(format);
  y.backward(y.detach().flip(0));
  return {y.detach().flip(0), leaf.grad().flip(0)};
}

double time_of(auto& step) {
  constexpr int calls = 20;
  step();
  ag::cuda::synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) step();
  ag::cuda::synchronize();
  return std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}.count() / calls;
}

Row measure(const Block& block, ag::DType dtype, double copy_rate) {
  const ag::Device gpu = ag::Device::cuda();
  const std::int64_t rows = 100'000'000 / element_size(dtype) / block.columns;
  const Tensor x = block.takes_images
                       ? ag::randn({rows / 4096, 64, 64, block.columns}, {dtype, gpu}).permute({0, 3, 1, 2})
                       : ag::randn({rows, block.columns}, {dtype, gpu});
  const Tensor weight = (ag::rand({block.columns}, {.device = gpu}) + 0.5).requires_grad_();
  const Tensor bias = ag::randn({block.columns}, {.device = gpu, .requires_grad = true});
  const std::vector<Tensor> eager = both_passes(block, x, weight, bias);
  const Block nothing{.takes_images = block.takes_images,
                      .function = [](const Tensor& same, auto&, auto&) { return same; }};
  auto step = ag::compile([&] { return both_passes(block, x, weight, bias); }, {.assume_static = true});
  auto flips = ag::compile([&] { return both_passes(nothing, x, weight, bias); }, {.assume_static = true});
  // No result is kept, or later ones would be copied out.
  const auto error = ((step()[1] - eager[1]).to(ag::float32).norm() / eager[1].to(ag::float32).norm()).item<double>();
  if (!(error <= (dtype == ag::float32 ? 1e-3 : 2e-2))) {
    throw std::runtime_error{
        fmt::format("{} in {}: the gradient is {:.2g} away from the eager one", block.name, dtype, error)};
  }

  double bytes = 0;
  for (const ag::Profile::Step& done : step.profile().steps) bytes += static_cast<double>(done.bytes);
  flips();
  for (const ag::Profile::Step& done : flips.profile().steps) {
    if (done.op != "flip") throw std::runtime_error{"the baseline does more than flip: " + done.op};
    bytes -= static_cast<double>(done.bytes);
  }
  std::vector<double> times(5);
  std::ranges::generate(times, [&] { return time_of(step) - time_of(flips); });
  const Timing ours = Timing::of(times);
  const Timing copy{bytes / copy_rate};
  return {.name = fmt::format("{} {}", dtype, block.name),
          .ours = ours,
          .baseline = copy,
          .copy_share = copy.ms / ours.ms,
          .error = error};
}

}  // namespace

void fusion(const Context& context) {
  const double copy_rate = context.gpu->copy_rate();
  context.report.begin(
      "fusion",
      fmt::format("both passes over 100 MB, against the time that a copy of the same traffic takes at {:.0f} GB/s",
                  copy_rate / 1e6));
  for (const ag::DType dtype : {ag::float32, ag::bfloat16}) {
    for (const Block& block : blocks()) context.report.add(measure(block, dtype, copy_rate));
  }
  context.report.summarise();
  ag::cuda::empty_cache();
}

}  // namespace bench
