// The engine's own kernels, through its public functions, against a copy of as many bytes.

#include <algorithm>
#include <chrono>

#include <autograd/creation.hpp>
#include <autograd/functional/activations.hpp>
#include <autograd/functional/normalization.hpp>
#include <autograd/gradients.hpp>
#include <autograd/math.hpp>
#include <autograd/optim/adam.hpp>
#include <autograd/optim/sgd.hpp>

#include "op_torch.hpp"
#include "peer.hpp"
#include "suites.hpp"

namespace bench {

namespace {

namespace ag = autograd;
using ag::Tensor;

constexpr std::int64_t rows = 1 << 16;
constexpr std::int64_t columns = 1 << 10;
constexpr int samples = 7;

/// The engine has a stream of its own, so a batch of calls is timed on the host, from an idle GPU to an idle GPU.
double ms_per_call(const Work& work, int calls) {
  ag::cuda::synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) work();
  ag::cuda::synchronize();
  return std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}.count() / calls;
}

double bytes_of(const Tensor& tensor) { return static_cast<double>(tensor.numel() * element_size(tensor.dtype())); }

/// Two matrices, and two vectors as long as their rows.
struct Operands {
  Tensor x, y, weight, bias;

  [[nodiscard]] Operands to(ag::DType dtype) const {
    return {x.to(dtype), y.to(dtype), weight.to(dtype), bias.to(dtype)};
  }
};

using Function = Tensor (*)(const Operands&);

class Bandwidth {
 public:
  Bandwidth(Report& report, double copy_rate, ag::DType dtype)
      : report_{report},
        copy_rate_{copy_rate},
        dtype_{dtype},
        in_{random({rows, columns}), random({rows, columns}), random({columns}), random({columns})} {}

  /// `function` must read or write a matrix `passes` times.
  void forward(const std::string& name, int passes, Function function) {
    const double error = check(name, function(in_), function(in_.to(ag::float64)));
    add(name, passes * bytes_of(in_.x), error, [&] { function(in_); });
  }

  /// The gradients of all that `function` reads but `y`, which is the incoming gradient. They take three passes.
  void backward(const std::string& name, Function function) {
    const auto prepare = [&](const Operands& in) {
      const auto leaf = [](const Tensor& tensor) { return tensor.detach().requires_grad_(); };
      const Operands leaves{leaf(in.x), in.y, leaf(in.weight), leaf(in.bias)};
      return [leaves, output = function(leaves)] {
        return ag::grad({output}, {leaves.x, leaves.weight, leaves.bias},
                        {.grad_outputs = {leaves.y}, .retain_graph = true, .allow_unused = true})[0];
      };
    };
    const auto gradient = prepare(in_);
    const double error = check(name, gradient(), prepare(in_.to(ag::float64))());
    add(name + " backward", 3 * bytes_of(in_.x), error, gradient);
  }

  /// A step reads the gradients, and reads and writes the weights and the state.
  void optimizer(const std::string& name, const auto& make) {
    constexpr std::int64_t tensors = 64;
    std::vector<Tensor> parameters;
    for (const Tensor& part : in_.x.chunk(tensors)) {
      parameters.push_back(part.clone().requires_grad_());
      parameters.back().set_grad(randn_like(part));
    }
    auto optimizer = make(parameters);
    optimizer.step();
    double bytes = 3 * bytes_of(in_.x);
    for (const auto& [key, state] : optimizer.state_dict()) bytes += 2 * bytes_of(state);
    add(name, bytes, std::nullopt, [&] { optimizer.step(); });
  }

 private:
  [[nodiscard]] Tensor random(const ag::Shape& shape) const { return ag::randn(shape, {dtype_, ag::Device::cuda()}); }

  /// The relative difference from float64. A wrong result is not worth timing.
  [[nodiscard]] double check(const std::string& name, const Tensor& actual, const Tensor& exact) const {
    const Tensor expected = exact.to(ag::float64);
    const auto error = ((actual.to(ag::float64) - expected).norm() / expected.norm()).item<double>();
    if (error <= (dtype_ == ag::float32 ? 1e-4 : 1e-2)) return error;
    throw std::runtime_error{fmt::format("{} in {}: the result is {:.2g} away from float64's", name, dtype_, error)};
  }

  void add(const std::string& name, double bytes, std::optional<double> error, const Work& work) {
    constexpr int calls = 40;
    std::vector<double> times(samples);
    std::ranges::generate(times, [&] { return ms_per_call(work, calls); });
    const Timing ours = Timing::of(times);
    const Timing copy{bytes / copy_rate_};
    report_.add({.name = fmt::format("{} {}", dtype_, name),
                 .ours = ours,
                 .baseline = copy,
                 .copy_share = copy.ms / ours.ms,
                 .error = error});
  }

  Report& report_;
  double copy_rate_;
  ag::DType dtype_;
  Operands in_;
};

void measure(Bandwidth bench) {
  using In = const Operands&;
  bench.forward("scale", 2, [](In in) { return in.x * 3; });
  bench.forward("add", 3, [](In in) { return in.x + in.y; });
  bench.forward("add a row", 2, [](In in) { return in.x + in.bias; });
  bench.forward("lerp", 3, [](In in) { return lerp(in.x, in.y, 0.25); });
  bench.forward("exp", 2, [](In in) { return in.x.exp(); });
  bench.forward("sum", 1, [](In in) { return in.x.sum(); });
  bench.forward("sum of rows", 1, [](In in) { return in.x.sum(1); });
  bench.forward("sum of columns", 1, [](In in) { return in.x.sum(0); });
  bench.forward("amax", 1, [](In in) { return in.x.amax(); });
  bench.forward("amax of rows", 1, [](In in) { return in.x.amax(1); });
  bench.forward("amax of columns", 1, [](In in) { return in.x.amax(0); });
  bench.forward("argmax of rows", 1, [](In in) { return in.x.argmax(1); });

  const std::vector<std::pair<std::string, Function>> layers{
      {"relu", [](In in) { return in.x.relu(); }},
      {"silu", [](In in) { return silu(in.x); }},
      {"gelu", [](In in) { return gelu(in.x); }},
      {"gelu by tanh", [](In in) { return gelu(in.x, {ag::Approximate::tanh}); }},
      {"softmax", [](In in) { return in.x.softmax(-1); }},
      {"log_softmax", [](In in) { return in.x.log_softmax(-1); }},
      {"layer_norm", [](In in) { return layer_norm(in.x, columns, {in.weight, in.bias}); }},
      {"rms_norm", [](In in) { return rms_norm(in.x, columns, {in.weight, 1e-6}); }},
  };
  for (const auto& [name, function] : layers) {
    bench.forward(name, 2, function);
    bench.backward(name, function);
  }

  using Parameters = const std::vector<Tensor>&;
  bench.optimizer("SGD with momentum", [](Parameters p) { return ag::optim::SGD{p, {.lr = 1e-3, .momentum = 0.9}}; });
  bench.optimizer("AdamW", [](Parameters p) { return ag::optim::AdamW{p}; });
}

/// What one op costs when the GPU has next to nothing to do.
void small_op(const Context& context) {
  constexpr int calls = 20000;
  const Peer torch{{"python3", "-c", op_torch}};
  const std::optional<std::string> version = torch.read();
  context.report.begin("kernels",
                       "one recorded eager op, against " +
                           version.value_or("a bare cudaMemsetAsync, as python3 has no PyTorch for this GPU"));

  Array small = context.gpu->poisoned(CUDNN_DATA_FLOAT, 16);
  const auto time_baseline = [&] {
    if (version) return std::stod(torch.ask(std::to_string(calls)));
    const double ms = ms_per_call(
        [&] { cx::check(cudaMemsetAsync(small.data(), 0, 64, context.gpu->stream.native()), "clearing"); }, calls);
    context.gpu->stream.synchronize();
    return ms;
  };
  const Tensor a = ag::randn({16}, {.device = ag::Device::cuda(), .requires_grad = true});
  const Tensor b = randn_like(a);
  std::vector<double> ours, baseline;
  for (int sample = 0; sample < samples; ++sample) {
    ours.push_back(ms_per_call([&] { static_cast<void>(a * b); }, calls));
    baseline.push_back(time_baseline());
  }
  context.report.add({.name = "a * b of 16 elements", .ours = Timing::of(ours), .baseline = Timing::of(baseline)});
}

}  // namespace

void engine_kernels(const Context& context) {
  const double copy_rate = context.gpu->copy_rate();
  context.report.begin("kernels",
                       fmt::format("{} x {} elements, against the time that a copy of the same traffic takes "
                                   "at {:.0f} GB/s",
                                   rows, columns, copy_rate / 1e6));
  for (const ag::DType dtype : {ag::float32, ag::bfloat16}) measure({context.report, copy_rate, dtype});
  context.report.summarise();
  ag::cuda::empty_cache();
  small_op(context);
}

}  // namespace bench
