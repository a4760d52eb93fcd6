#include "backend/graph.hpp"
#include "backend/operations.hpp"
#include "base/layouts.hpp"
#include "families/batch_norm/passes.hpp"

namespace cudnnxx::detail::batch_norm {

namespace {

using backend::Descriptor;

class Lowering {
 public:
  explicit Lowering(const Kernel& kernel) : kernel_{kernel} {}

  [[nodiscard]] const backend::Graph& graph() const noexcept { return graph_; }

  void training() {
    using namespace forward;  // NOLINT(google-build-using-namespace): the slot names
    const Descriptor normalised = kernel_.fusion == BatchNormFusion::none ? data(y) : intermediate();
    graph_.add(start_forward(CUDNN_NORM_FWD_TRAINING, data(x), parameter(scale), parameter(bias), parameter(saved_mean),
                             parameter(saved_inv_std), normalised)
                   .set(CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC,
                        graph_.constant(kernel_.options.epsilon, CUDNN_DATA_DOUBLE, 4))
                   .set(CUDNN_ATTR_OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC,
                        graph_.host_operand(factor, packed(CUDNN_DATA_DOUBLE, Order::channels_first, {1, 1, 1, 1},
                                                           Alignment{sizeof(double)})))
                   .set(CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC, parameter(running_mean))
                   .set(CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC, parameter(running_variance))
                   .set(CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC, parameter(running_mean))
                   .set(CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC, parameter(running_variance))
                   .finalize());
    fuse(normalised);
  }

  /// cuDNN's own inference operation takes 1 / sqrt(variance + epsilon), which the running statistics do not hold.
  void inference() {
    using namespace forward;  // NOLINT(google-build-using-namespace): the slot names
    const auto apply = [&](cudnnPointwiseMode_t mode, const std::vector<Descriptor>& inputs, const Descriptor& result) {
      graph_.add(backend::pointwise(backend::function(mode), inputs, result));
      return result;
    };
    const Descriptor centred = apply(CUDNN_POINTWISE_SUB, {data(x), parameter(running_mean)}, intermediate());
    const Descriptor variance =
        apply(CUDNN_POINTWISE_ADD,
              {parameter(running_variance), graph_.constant(kernel_.options.epsilon, CUDNN_DATA_FLOAT, 4)},
              graph_.intermediate(kernel_.parameters));
    const Descriptor inv_std = apply(CUDNN_POINTWISE_RSQRT, {variance}, graph_.intermediate(kernel_.parameters));
    const Descriptor standard = apply(CUDNN_POINTWISE_MUL, {centred, inv_std}, intermediate());
    const Descriptor scaled = apply(CUDNN_POINTWISE_MUL, {standard, parameter(scale)}, intermediate());
    fuse(apply(CUDNN_POINTWISE_ADD, {scaled, parameter(bias)},
               kernel_.fusion == BatchNormFusion::none ? data(y) : intermediate()));
  }

  void gradient() {
    using namespace backward;  // NOLINT(google-build-using-namespace): the slot names
    const Descriptor input = data(x);
    const Descriptor gamma = parameter(scale);
    const Descriptor mean = parameter(saved_mean);
    const Descriptor inv_std = parameter(saved_inv_std);
    Descriptor incoming = data(dy);
    if (kernel_.fusion != BatchNormFusion::none) {
      // Without the addition, ReLU's input can be computed again from x, which saves reading y.
      const bool recompute = kernel_.fusion == BatchNormFusion::relu;
      const Descriptor activation = recompute ? intermediate() : data(y);
      if (recompute) {
        graph_.add(start_forward(CUDNN_NORM_FWD_INFERENCE, input, gamma, parameter(bias), mean, inv_std, activation)
                       .finalize());
      }
      const Descriptor masked = recompute ? graph_.intermediate(kernel_.data) : data(dz);
      graph_.add(
          backend::pointwise_backward(backend::function(CUDNN_POINTWISE_RELU_BWD), incoming, activation, masked));
      incoming = masked;
    }
    graph_.add(Descriptor{CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR, "batch norm's backward operation"}
                   .set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, CUDNN_BATCH_NORM)
                   .set(CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, input)
                   .set(CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, incoming)
                   .set(CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, gamma)
                   .set(CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, mean)
                   .set(CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, inv_std)
                   .set(CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, data(dx))
                   .set(CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, parameter(dscale))
                   .set(CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, parameter(dbias))
                   .finalize());
  }

 private:
  Descriptor data(std::size_t slot) { return graph_.operand(slot, kernel_.data); }
  Descriptor parameter(std::size_t slot) { return graph_.operand(slot, kernel_.parameters); }
  Descriptor intermediate() {
    return graph_.intermediate(packed(CUDNN_DATA_FLOAT, kernel_.data.order(), dims_of(kernel_.data)));
  }

  static Descriptor start_forward(cudnnBackendNormFwdPhase_t phase, const Descriptor& x, const Descriptor& scale,
                                  const Descriptor& bias, const Descriptor& mean, const Descriptor& inv_std,
                                  const Descriptor& y) {
    return Descriptor{CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR, "batch norm's forward operation"}
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, CUDNN_BATCH_NORM)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, phase)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, x)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, scale)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, bias)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, mean)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, inv_std)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, y);
  }

  void fuse(Descriptor value) {
    if (kernel_.fusion == BatchNormFusion::add_relu) {
      const Descriptor sum = intermediate();
      graph_.add(backend::pointwise(backend::function(CUDNN_POINTWISE_ADD), {value, data(forward::z)}, sum));
      value = sum;
    }
    if (kernel_.fusion != BatchNormFusion::none) {
      graph_.add(backend::pointwise(backend::function(CUDNN_POINTWISE_RELU_FWD), {value}, data(forward::y)));
    }
  }

  Kernel kernel_;
  backend::Graph graph_;
};

}  // namespace

std::vector<Candidate> graph_engines(const Kernel& kernel, const Target& target, Search search) {
  // The graph engines compute in float, and their loads are vectorised.
  if (kernel.data.type() == CUDNN_DATA_DOUBLE || kernel.parameters.alignment() != Alignment{}) return {};
  Lowering lowering{kernel};
  switch (kernel.pass) {
    case Pass::training: lowering.training(); break;
    case Pass::inference: lowering.inference(); break;
    case Pass::backward: lowering.gradient(); break;
  }
  return lowering.graph().candidates(target, search, false);
}

}  // namespace cudnnxx::detail::batch_norm
