#include <cudnnxx/graph/norm.hpp>
#include <cudnnxx/graph/pointwise.hpp>

#include "families/batch_norm/passes.hpp"
#include "graph/fixed_graph.hpp"

namespace cudnnxx::detail::batch_norm {

namespace {

using builder::Edge;
using builder::Storage;

constexpr builder::Activation rectifier{CUDNN_POINTWISE_RELU_FWD};

/// cuDNN's own operation for given statistics, which has engines only inside a backward pass.
Edge normalised_again(const Edge& x, const Edge& scale, const Edge& bias, const Edge& mean, const Edge& inv_std) {
  const auto lower = [](builder::Site& site) {
    return backend::Descriptor{CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR, "batch norm's forward operation"}
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, CUDNN_BATCH_NORM)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, CUDNN_NORM_FWD_INFERENCE)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, site.input(0))
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, site.input(1))
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, site.input(2))
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, site.input(3))
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, site.input(4))
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, site.result(0))
        .finalize();
  };
  const Layout data = x.layout();
  return builder::add_node({.name = "normalised_again", .lower = lower}, {x, scale, bias, mean, inv_std},
                           {builder::like(data, CUDNN_DATA_FLOAT, data.dims())})[0];
}

class Lowering {
 public:
  explicit Lowering(const Kernel& kernel) : kernel_{kernel}, graph_{slot_count(kernel.pass)} {
    switch (kernel.pass) {
      case Pass::training: training(); break;
      case Pass::inference: inference(); break;
      case Pass::backward: gradient(); break;
    }
  }

  [[nodiscard]] const builder::FixedGraph& graph() const noexcept { return graph_; }

 private:
  void training() {
    using namespace forward;  // NOLINT(google-build-using-namespace): the slot names
    const Edge shift = parameter(bias);
    const builder::Running running{parameter(running_mean, Storage::updated),
                                   parameter(running_variance, Storage::updated),
                                   graph_.input(factor, Edge{0}.layout(), Storage::number)};
    const auto [normalised, mean, inv_std] =
        builder::normalize(builder::Norm::batch, {.x = data(x),
                                                  .scale = parameter(scale),
                                                  .bias = &shift,
                                                  .running = &running,
                                                  .epsilon = kernel_.options.epsilon});
    graph_.widen_numbers();
    graph_.output(saved_mean, kernel_.parameters, mean);
    graph_.output(saved_inv_std, kernel_.parameters, inv_std);
    fuse(normalised);
  }

  /// cuDNN's own inference operation takes 1 / sqrt(variance + epsilon), which the running statistics do not hold.
  void inference() {
    using namespace forward;  // NOLINT(google-build-using-namespace): the slot names
    using enum graph::Binary;
    const Edge centred = binary(subtract, data(x), parameter(running_mean));
    const Edge inv_std =
        unary(graph::Unary::rsqrt, binary(add, parameter(running_variance), Edge{kernel_.options.epsilon}));
    fuse(binary(add, binary(multiply, binary(multiply, centred, inv_std), parameter(scale)), parameter(bias)));
  }

  void gradient() {
    using namespace backward;  // NOLINT(google-build-using-namespace): the slot names
    const Edge input = data(x);
    const Edge gamma = parameter(scale);
    const Edge mean = parameter(saved_mean);
    const Edge inv_std = parameter(saved_inv_std);
    Edge incoming = data(dy);
    if (kernel_.fusion == BatchNormFusion::relu) {
      // Without the addition, ReLU's input can be computed again from x, which saves reading y.
      const Edge activation = normalised_again(input, gamma, parameter(bias), mean, inv_std);
      incoming = graph_.as(kernel_.data, activate_backward(rectifier, activation, incoming));
    } else if (kernel_.fusion == BatchNormFusion::add_relu) {
      incoming = graph_.output(dz, kernel_.data, activate_backward(rectifier, data(y), incoming));
    }
    const auto gradients = builder::normalize_backward(
        builder::Norm::batch, {.x = input, .scale = gamma, .dy = &incoming, .mean = &mean, .inv_std = &inv_std});
    graph_.output(dx, kernel_.data, gradients[0]);
    graph_.output(dscale, kernel_.parameters, gradients[1]);
    graph_.output(dbias, kernel_.parameters, gradients[2]);
  }

  void fuse(Edge value) {
    if (kernel_.fusion == BatchNormFusion::add_relu) value = binary(graph::Binary::add, value, data(forward::z));
    if (kernel_.fusion != BatchNormFusion::none) value = activate(rectifier, value);
    graph_.output(forward::y, kernel_.data, value);
  }

  Edge data(std::size_t slot) { return graph_.input(slot, kernel_.data); }
  Edge parameter(std::size_t slot, Storage storage = Storage::operand) {
    return graph_.input(slot, kernel_.parameters, storage);
  }

  const Kernel& kernel_;
  builder::FixedGraph graph_;
};

}  // namespace

std::vector<Candidate> graph_engines(const Kernel& kernel, const Target& target, Search search) {
  // The graph engines compute in float, and their loads are vectorised.
  if (kernel.data.type() == CUDNN_DATA_DOUBLE || kernel.parameters.alignment() != Alignment{}) return {};
  return Lowering{kernel}.graph().candidates(target, search);
}

}  // namespace cudnnxx::detail::batch_norm
