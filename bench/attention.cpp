// GPT-2's attention against PyTorch's cuDNN attention, or where there is no PyTorch, against cuDNN's next engine.

#include <algorithm>

#include <cudnnxx/attention/plan.hpp>
#include <cudnnxx/version.hpp>

#include "attention_torch.hpp"
#include "peer.hpp"
#include "suites.hpp"

namespace bench {

namespace {

using T = cx::bfloat16;
constexpr cudnnDataType_t type = CUDNN_DATA_BFLOAT16;
constexpr cx::HeadsShape<> shape{.batch = 16, .heads = 12, .length = 1024, .head_size = 64};
constexpr int rounds = 11;

/// Leaves out the plan's engine, with any knobs.
cx::Policy without(const cx::Plan& plan) { return {.exclude = {plan.engine().substr(0, plan.engine().find(':'))}}; }

/// One layout of q, k and v, with what both passes need.
class Passes {
 public:
  Passes(const Context& context, const Peer* torch, std::string layout, cx::PackedQkv<T> qkv)
      : report_{context.report}, gpu_{*context.gpu}, torch_{torch}, layout_{std::move(layout)}, qkv_{std::move(qkv)} {}

  void forward() {
    const auto plan = cx::plan_training(gpu_.handle, attention_);
    const auto other = cx::plan_training(gpu_.handle, attention_, without(plan));
    compare("forward", 2, plan, other, y_, [&](const auto& chosen, Array& y, cx::Workspace& workspace) {
      chosen(gpu_.handle, {.q = q(x_), .k = k(x_), .v = v(x_), .y = y.as<T>(), .log_sum_exp = saved_.as<float>()},
             workspace);
    });
  }

  /// After `forward`, whose results it reads.
  void backward() {
    const auto plan = cx::plan_backward(gpu_.handle, attention_);
    const auto other = cx::plan_backward(gpu_.handle, attention_, without(plan));
    Array dy = gpu_.random(type, y_.count, {.seed = 1}), gradients = gpu_.poisoned(type, x_.count);
    compare("backward", 5, plan, other, gradients, [&](const auto& chosen, Array& dx, cx::Workspace& workspace) {
      chosen(gpu_.handle,
             {.q = q(x_),
              .k = k(x_),
              .v = v(x_),
              .y = y_.as<T>(),
              .log_sum_exp = saved_.as<float>(),
              .dy = dy.as<T>(),
              .dq = q(dx),
              .dk = k(dx),
              .dv = v(dx)},
             workspace);
    });
  }

 private:
  static cx::DeviceSpan<T> q(Array& array) { return array.as<T>(); }
  cx::DeviceSpan<T> k(Array& array) const { return array.as<T>().subspan(qkv_.k_offset); }
  cx::DeviceSpan<T> v(Array& array) const { return array.as<T>().subspan(qkv_.v_offset); }

  /// `products` is how many matrix products the pass has. The causal mask saves half of each.
  template <class Plan, class Run>
  void compare(std::string_view pass, int products, const Plan& plan, const Plan& other, Array& result, Run run) {
    const std::string request = fmt::format("{} {}", layout_, pass);
    Row row{.name = fmt::format("{}x{}x{}x{} {}", shape.batch, shape.heads, shape.length, shape.head_size, request),
            .workspace = plan.workspace_size(),
            .engine = plan.engine(),
            .baseline_engine = torch_ != nullptr ? "PyTorch" : other.engine()};
    cx::Workspace workspace{std::max(plan.workspace_size(), other.workspace_size()), gpu_.stream};
    Array other_result = gpu_.poisoned(type, result.count);
    run(other, other_result, workspace);
    run(plan, result, workspace);
    row.error = gpu_.require_close(row.name, result, other_result, 0x1p-7);

    const Work ours = [&] { run(plan, result, workspace); };
    const Work next = [&] { run(other, other_result, workspace); };
    std::vector<double> a, b;
    for (int round = 0; round < rounds; ++round) {
      a.push_back(gpu_.time(ours).ms);
      b.push_back(torch_ != nullptr ? std::stod(torch_->ask(request)) : gpu_.time(next).ms);
    }
    row.ours = Timing::of(a);
    row.baseline = Timing::of(b);
    row.tflops = products * static_cast<double>(y_.count) * shape.length / row.ours.ms / 1e9;
    report_.add(row);
  }

  Report& report_;
  const Gpu& gpu_;
  const Peer* torch_;
  std::string layout_;
  cx::PackedQkv<T> qkv_;
  cx::AttentionDescriptor<T> attention_{qkv_.q, qkv_.k, qkv_.v, {.causal = cx::Causal::top_left}};
  Array x_ = gpu_.random(type, qkv_.size);
  Array y_ = gpu_.poisoned(type, attention_.output().size());
  Array saved_ = gpu_.poisoned(CUDNN_DATA_FLOAT, attention_.log_sum_exp().size());
};

cx::PackedQkv<T> one_after_another() {
  const auto tensor = [] { return cx::heads_first<T>(shape); };
  const std::size_t size = tensor().size();
  return {tensor(), tensor(), tensor(), size, 2 * size, 3 * size};
}

}  // namespace

void attention(const Context& context) {
  std::vector<std::string> command{"python3", "-c", attention_torch};
  for (const std::int64_t size : shape.dims()) command.push_back(std::to_string(size));
  const Peer peer{command};
  const std::optional<std::string> versions = peer.read();
  if (versions && !versions->ends_with(cx::loaded_cudnn_version().to_string())) {
    context.report.note("PyTorch has loaded another cuDNN; put that one first in LD_LIBRARY_PATH to compare alike.");
  }

  const bool has_frontend = versions && peer.ask("has-frontend") == "1";
  attention_inference(context, has_frontend ? &peer : nullptr);
  if (!context.attentions.empty()) return;

  context.report.begin(
      "attention",
      "causal bf16, against " + versions.value_or("cuDNN's next engine, as python3 has no PyTorch for this GPU"));
  const auto measure = [&](std::string layout, cx::PackedQkv<T> qkv) {
    Passes passes{context, versions ? &peer : nullptr, std::move(layout), std::move(qkv)};
    passes.forward();
    passes.backward();
  };
  measure("heads-first", one_after_another());
  measure("packed", cx::packed_qkv<T>(shape));
}

}  // namespace bench
