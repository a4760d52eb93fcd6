// Batch norm's default plans against cuDNN's classic calls in their fastest mode.

#include <cudnnxx/batch_norm/plan.hpp>

#include "raw_convolution.hpp"

namespace bench {

namespace {

using T = cx::bfloat16;
constexpr cudnnDataType_t type = CUDNN_DATA_BFLOAT16;
constexpr double epsilon = 1e-5;
constexpr float one = 1, zero = 0;

/// One shape of data, with what both sides need to run every pass on it.
class Passes {
 public:
  Passes(const Context& context, double copy_rate, int channels, int size)
      : report_{context.report},
        gpu_{*context.gpu},
        copy_rate_{copy_rate},
        data_{{.n = 256, .c = channels, .h = size, .w = size}},
        raw_data_{raw_tensor(type, true, std::array{256, channels, size, size})},
        raw_parameters_{raw_tensor(CUDNN_DATA_FLOAT, true, std::array{1, channels, 1, 1})} {}

  void training(cudnnBatchNormMode_t mode) {
    std::size_t bytes = 0;
    cx::check(
        cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(handle(), mode, CUDNN_BATCHNORM_OPS_BN, raw(), nullptr,
                                                                 raw(), raw_parameters_.get(), nullptr, &bytes),
        "sizing a workspace");
    const auto plan = cx::plan_training(gpu_.handle, norm_);
    cx::Workspace workspace{std::max(bytes, plan.workspace_size()), gpu_.stream};
    compare(
        mode == CUDNN_BATCHNORM_SPATIAL ? "training, against SPATIAL" : "training", plan, 3,
        [&] {
          plan(gpu_.handle,
               {.x = x_.as<T>(),
                .y = ours_.as<T>(),
                .scale = scale_.as<float>(),
                .bias = bias_.as<float>(),
                .running = {{.mean = mean_.as<float>(), .variance = variance_.as<float>()}},
                .saved = {{.mean = saved_mean_.as<float>(), .inv_std = inv_std_.as<float>()}}},
               workspace);
        },
        [&] {
          cx::check(cudnnBatchNormalizationForwardTrainingEx(
                        handle(), mode, CUDNN_BATCHNORM_OPS_BN, &one, &zero, raw(), x_.data(), nullptr, nullptr, raw(),
                        theirs_.data(), raw_parameters_.get(), scale_.data(), bias_.data(), 0.1, mean_.data(),
                        variance_.data(), epsilon, saved_mean_.data(), inv_std_.data(), nullptr, workspace.data(),
                        bytes, nullptr, 0),
                    "running batch norm");
        });
  }

  /// After `training`, whose statistics it reads.
  void backward() {
    constexpr auto mode = CUDNN_BATCHNORM_SPATIAL_PERSISTENT;
    std::size_t bytes = 0;
    cx::check(
        cudnnGetBatchNormalizationBackwardExWorkspaceSize(handle(), mode, CUDNN_BATCHNORM_OPS_BN, raw(), nullptr, raw(),
                                                          nullptr, raw(), raw_parameters_.get(), nullptr, &bytes),
        "sizing a workspace");
    const auto plan = cx::plan_backward(gpu_.handle, norm_);
    cx::Workspace workspace{std::max(bytes, plan.workspace_size()), gpu_.stream};
    Array dy = gpu_.random(type, data_.size(), {.seed = 1}), dscale = parameter(0), dbias = parameter(0);
    compare(
        "backward", plan, 5,
        [&] {
          plan(gpu_.handle,
               {.x = x_.as<T>(),
                .dy = dy.as<T>(),
                .dx = ours_.as<T>(),
                .scale = scale_.as<float>(),
                .dscale = dscale.as<float>(),
                .dbias = dbias.as<float>(),
                .saved = {{.mean = saved_mean_.as<float>(), .inv_std = inv_std_.as<float>()}}},
               workspace);
        },
        [&] {
          cx::check(cudnnBatchNormalizationBackwardEx(
                        handle(), mode, CUDNN_BATCHNORM_OPS_BN, &one, &zero, &one, &zero, raw(), x_.data(), nullptr,
                        nullptr, raw(), dy.data(), nullptr, nullptr, raw(), theirs_.data(), raw_parameters_.get(),
                        scale_.data(), nullptr, dscale.data(), dbias.data(), epsilon, saved_mean_.data(),
                        inv_std_.data(), nullptr, workspace.data(), bytes, nullptr, 0),
                    "running batch norm");
        });
  }

  void inference(cx::Search search) {
    const auto plan = cx::plan_inference(gpu_.handle, norm_, {.search = search});
    cx::Workspace workspace{plan.workspace_size(), gpu_.stream};
    compare(
        search == cx::Search::timed ? "inference, timed" : "inference", plan, 2,
        [&] {
          plan(gpu_.handle,
               {.x = x_.as<T>(),
                .y = ours_.as<T>(),
                .scale = scale_.as<float>(),
                .bias = bias_.as<float>(),
                .running = {.mean = mean_.as<float>(), .variance = variance_.as<float>()}},
               workspace);
        },
        [&] {
          cx::check(cudnnBatchNormalizationForwardInference(
                        handle(), CUDNN_BATCHNORM_SPATIAL, &one, &zero, raw(), x_.data(), raw(), theirs_.data(),
                        raw_parameters_.get(), scale_.data(), bias_.data(), mean_.data(), variance_.data(), epsilon),
                    "running batch norm");
        });
  }

 private:
  [[nodiscard]] cudnnHandle_t handle() const { return gpu_.handle.native(); }
  [[nodiscard]] cudnnTensorDescriptor_t raw() const { return raw_data_.get(); }
  [[nodiscard]] Array parameter(unsigned seed) const {
    return gpu_.random(CUDNN_DATA_FLOAT, data_.shape().c, {.seed = seed, .low = 0.5});
  }

  /// `passes` is how often the operation reads or writes the whole tensor when it does not fit the cache.
  void compare(std::string_view pass, const cx::Plan& plan, int passes, const Work& ours, const Work& baseline) {
    const auto [n, c, h, w] = data_.shape();
    Row row{.name = fmt::format("{}x{}x{}x{} {}", n, c, h, w, pass),
            .workspace = plan.workspace_size(),
            .engine = plan.engine()};
    ours_ = gpu_.poisoned(type, data_.size());
    ours();
    baseline();
    row.error = gpu_.require_close(row.name, ours_, theirs_, 0x1p-7);
    std::tie(row.ours, row.baseline) = gpu_.time(ours, baseline);
    row.copy_share = passes * static_cast<double>(data_.size_bytes()) / row.ours.ms / copy_rate_;
    report_.add(row);
  }

  Report& report_;
  const Gpu& gpu_;
  double copy_rate_;
  cx::TensorDescriptor<T, cx::NHWC> data_;
  cx::BatchNormDescriptor<T, cx::NHWC> norm_{data_, {.epsilon = epsilon}};
  RawTensor raw_data_;
  RawTensor raw_parameters_;
  Array x_ = gpu_.random(type, data_.size());
  Array ours_ = gpu_.poisoned(type, data_.size());
  Array theirs_ = gpu_.poisoned(type, data_.size());
  Array scale_ = parameter(2), bias_ = parameter(3), mean_ = parameter(4), variance_ = parameter(5);
  Array saved_mean_ = parameter(6), inv_std_ = parameter(7);
};

}  // namespace

void batchnorm(const Context& context) {
  const double copy_rate = context.gpu->copy_rate();
  context.report.begin("batchnorm",
                       fmt::format("bf16 NHWC, against the classic calls in persistent mode; a copy moves {:.2f} TB/s",
                                   copy_rate / 1e9));
  for (int channels = 256, size = 56; size >= 7; channels *= 2, size /= 2) {
    Passes passes{context, copy_rate, channels, size};
    passes.training(CUDNN_BATCHNORM_SPATIAL_PERSISTENT);
    passes.backward();
    passes.inference(cx::Search::heuristics);
    if (size < 56) continue;
    passes.inference(cx::Search::timed);
    passes.training(CUDNN_BATCHNORM_SPATIAL);
  }
}

}  // namespace bench
