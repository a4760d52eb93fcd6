#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include <cudnnxx/graph/norm.hpp>
#include <cudnnxx/graph/pointwise.hpp>

#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "graph/norm_terms.hpp"
#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

namespace {

struct Kind {
  std::string_view name;
  cudnnBackendNormMode_t mode;
  Axes axes;
};

/// By `Norm`.
constexpr std::array<Kind, 4> kinds{{
    {"batch_norm", CUDNN_BATCH_NORM, Axes::images},
    {"instance_norm", CUDNN_INSTANCE_NORM, Axes::images},
    {"layer_norm", CUDNN_LAYER_NORM, Axes::fixed},
    {"rms_norm", CUDNN_RMS_NORM, Axes::fixed},
}};

struct Shapes {
  Layout data;
  Layout parameters;
  Layout statistics;
};

/// The statistics of layer norm and RMS norm have the dimensions of x in which the scale has 1.
Layout row_statistics(std::string_view name, const Layout& x, const Layout& scale) {
  std::vector dims = dims_of(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(scale.dim(axis) == 1 || scale.dim(axis) == x.dim(axis),
            "{}: each dimension of the scale {} must be 1 or that of x, which is {}", name, scale.dims(), x.dims());
    dims[axis] /= scale.dim(axis);
  }
  for (int inner = 0; inner < x.rank(); ++inner) {
    for (int outer = 0; outer < x.rank(); ++outer) {
      require(scale.dim(inner) == 1 || dims[outer] == 1 || x.strides()[inner] < x.strides()[outer],
              "{}: the dimensions of the scale {} must be the innermost of {}", name, scale.dims(), x.to_string());
    }
  }
  return like(x, CUDNN_DATA_FLOAT, dims);
}

/// Checks every input that is present against the shapes that x and the scale imply.
Shapes checked_shapes(std::string_view name, Norm norm, const NormInputs& inputs) {
  const Layout x = inputs.x.layout();
  const Layout scale = inputs.scale.layout();
  Shapes shapes{like(x, CUDNN_DATA_FLOAT, x.dims()), per_channel(x), per_channel(x)};
  if (norm == Norm::instance) {
    std::vector dims = dims_of(shapes.parameters);
    dims[0] = x.dim(0);
    shapes.statistics = like(x, CUDNN_DATA_FLOAT, dims);
  } else if (norm != Norm::batch) {
    shapes.statistics = row_statistics(name, x, scale);
    shapes.parameters = like(scale, CUDNN_DATA_FLOAT, scale.dims());
  }

  const auto check = [&](std::string_view argument, const Edge* value, const Layout& expected) {
    if (value != nullptr) require_dims(name, argument, *value, expected.dims());
  };
  check("scale", &inputs.scale, shapes.parameters);
  check("bias", inputs.bias, shapes.parameters);
  check("dy", inputs.dy, shapes.data);
  check("mean", inputs.mean, shapes.statistics);
  check("inv_std", inputs.inv_std, shapes.statistics);
  require(std::isfinite(inputs.epsilon) && inputs.epsilon >= 0,
          "{}: epsilon must be finite and not negative, but it is {}", name, inputs.epsilon);
  if (inputs.running != nullptr) check("the running statistics", &inputs.running->mean, shapes.statistics);
  return shapes;
}

/// A node's inputs, each with the attribute that cuDNN takes it as.
class Wiring {
 public:
  /// Does nothing for an input that is absent. One that is updated is also written, as `written`.
  Wiring& read(backend::Attribute attribute, const Edge* value, std::optional<backend::Attribute> written = {}) {
    if (value == nullptr) return *this;
    edges_.push_back(*value);
    attributes_.emplace_back(attribute, written);
    return *this;
  }

  /// Adds the node, whose `lower` leaves the inputs to be set.
  std::vector<Edge> add(Node node, const std::vector<Layout>& results) const {
    node.normalizes = true;
    node.lower = [attributes = attributes_, start = node.lower](Site& site) {
      Descriptor operation = start(site);
      for (std::size_t i = 0; i < attributes.size(); ++i) {
        operation.set(attributes[i].first, site.input(i));
        if (attributes[i].second) operation.set(*attributes[i].second, site.update(i));
      }
      return operation.finalize();
    };
    return add_node(std::move(node), edges_, results);
  }

 private:
  std::vector<Edge> edges_;
  std::vector<std::pair<backend::Attribute, std::optional<backend::Attribute>>> attributes_;
};

}  // namespace

std::array<Edge, 3> normalize(Norm norm, const NormInputs& inputs) {
  const Kind& kind = entry(kinds, norm);
  const auto [data, parameters, statistics] = checked_shapes(kind.name, norm, inputs);
  require(norm != Norm::batch || data.count() > statistics.count(),
          "batch_norm: a channel needs more than one value, but x is {}", data.dims());
  const Edge epsilon{inputs.epsilon};
  Wiring wiring = Wiring{}
                      .read(CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, &inputs.x)
                      .read(CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, &inputs.scale)
                      .read(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, inputs.bias)
                      .read(CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, &epsilon);
  if (const Running* running = inputs.running) {
    wiring.read(CUDNN_ATTR_OPERATION_NORM_FWD_EXP_AVG_FACTOR_DESC, &running->averaging_factor)
        .read(CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_MEAN_DESC, &running->mean,
              CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_MEAN_DESC)
        .read(CUDNN_ATTR_OPERATION_NORM_FWD_INPUT_RUNNING_VAR_DESC, &running->variance,
              CUDNN_ATTR_OPERATION_NORM_FWD_OUTPUT_RUNNING_VAR_DESC);
  }
  const auto start = [norm, mode = kind.mode](Site& site) {
    // In batch norm, inference means that the statistics are given. In the others, that they are not written.
    const bool training = norm == Norm::batch || site.is_used(1) || site.is_used(2);
    Descriptor operation{CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR, "a normalisation"};
    operation.set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, mode)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, training ? CUDNN_NORM_FWD_TRAINING : CUDNN_NORM_FWD_INFERENCE)
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, site.result(0));
    if (training && norm != Norm::rms) operation.set(CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, site.result(1));
    if (training) operation.set(CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, site.result(2));
    return operation;
  };
  const std::vector results = wiring.add({.name = std::string{kind.name},
                                          .lower = start,
                                          .axes = kind.axes,
                                          .define = std::bind_front(norm_terms, norm, dims_of(statistics))},
                                         {data, statistics, statistics});
  return {results[0], results[1], results[2]};
}

Edge batch_norm_inference(const NormInputs& inputs) {
  checked_shapes("batch_norm_inference", Norm::batch, inputs);
  // cuDNN's own operation for this has engines only inside a backward pass. These four fuse with anything.
  using enum graph::Binary;
  const Edge standard = binary(multiply, binary(subtract, inputs.x, *inputs.mean), *inputs.inv_std);
  return binary(add, binary(multiply, standard, inputs.scale), *inputs.bias);
}

std::array<Edge, 3> normalize_backward(Norm norm, const NormInputs& inputs) {
  const Kind& kind = entry(kinds, norm);
  const std::string name = fmt::format("{}_backward", kind.name);
  const auto [data, parameters, statistics] = checked_shapes(name, norm, inputs);
  const auto start = [norm, mode = kind.mode](Site& site) {
    Descriptor operation{CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR, "a normalisation's gradient"};
    operation.set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, mode)
        .set(CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, site.result(0))
        .set(CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, site.result(1));
    if (norm != Norm::rms || site.is_used(2)) operation.set(CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, site.result(2));
    return operation;
  };
  Node node{.name = name, .lower = start, .axes = kind.axes, .define = std::bind_front(norm_gradient_terms, norm)};
  if (norm == Norm::instance) node.subject = InstanceNormBackward{};
  const std::vector results = Wiring{}
                                  .read(CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, &inputs.x)
                                  .read(CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, inputs.dy)
                                  .read(CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, &inputs.scale)
                                  .read(CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, inputs.mean)
                                  .read(CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, inputs.inv_std)
                                  .add(node, {data, parameters, parameters});
  return {results[0], results[1], results[2]};
}

std::array<Edge, 4> batch_norm_finalize(const NormInputs& inputs, const Edge& square_sum, std::int64_t count) {
  const std::string name = "batch_norm_finalize";
  const Layout channels = checked_shapes(name, Norm::batch, inputs).parameters;
  require_dims(name, "sum", inputs.x, channels.dims());
  require_dims(name, "square_sum", square_sum, channels.dims());
  require(count >= 2, "{}: a channel needs more than one value, but the count is {}", name, count);

  const Edge epsilon{inputs.epsilon};
  Wiring wiring = Wiring{}
                      .read(CUDNN_ATTR_OPERATION_BN_FINALIZE_Y_SUM_DESC, &inputs.x)
                      .read(CUDNN_ATTR_OPERATION_BN_FINALIZE_Y_SQ_SUM_DESC, &square_sum)
                      .read(CUDNN_ATTR_OPERATION_BN_FINALIZE_SCALE_DESC, &inputs.scale)
                      .read(CUDNN_ATTR_OPERATION_BN_FINALIZE_BIAS_DESC, inputs.bias)
                      .read(CUDNN_ATTR_OPERATION_BN_FINALIZE_EPSILON_DESC, &epsilon);
  if (const Running* running = inputs.running) {
    wiring.read(CUDNN_ATTR_OPERATION_BN_FINALIZE_EXP_AVERATE_FACTOR_DESC, &running->averaging_factor)
        .read(CUDNN_ATTR_OPERATION_BN_FINALIZE_PREV_RUNNING_MEAN_DESC, &running->mean,
              CUDNN_ATTR_OPERATION_BN_FINALIZE_UPDATED_RUNNING_MEAN_DESC)
        .read(CUDNN_ATTR_OPERATION_BN_FINALIZE_PREV_RUNNING_VAR_DESC, &running->variance,
              CUDNN_ATTR_OPERATION_BN_FINALIZE_UPDATED_RUNNING_VAR_DESC);
  }
  const auto start = [count](Site& site) {
    return Descriptor{CUDNN_BACKEND_OPERATION_BN_FINALIZE_STATISTICS_DESCRIPTOR, "batch norm's finalisation"}
        .set(CUDNN_ATTR_OPERATION_BN_FINALIZE_STATS_MODE, CUDNN_BN_FINALIZE_STATISTICS_TRAINING)
        .set(CUDNN_ATTR_OPERATION_BN_FINALIZE_MATH_PREC, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_OPERATION_BN_FINALIZE_ACCUM_COUNT_DESC, site.integer(count))
        .set(CUDNN_ATTR_OPERATION_BN_FINALIZE_EQ_SCALE_DESC, site.result(0))
        .set(CUDNN_ATTR_OPERATION_BN_FINALIZE_EQ_BIAS_DESC, site.result(1))
        .set(CUDNN_ATTR_OPERATION_BN_FINALIZE_SAVED_MEAN_DESC, site.result(2))
        .set(CUDNN_ATTR_OPERATION_BN_FINALIZE_SAVED_INV_STD_DESC, site.result(3));
  };
  const std::vector results = wiring.add({.name = fmt::format("{}<{}>", name, count),
                                          .lower = start,
                                          .axes = Axes::images,
                                          .define = std::bind_front(finalize_terms, count)},
                                         std::vector(4, channels));
  return {results[0], results[1], results[2], results[3]};
}

std::array<Edge, 5> batch_norm_weight_gradients(const NormInputs& inputs) {
  const std::string name = "batch_norm_weight_gradients";
  const Layout channels = checked_shapes(name, Norm::batch, inputs).parameters;
  const auto start = [](Site& site) {
    return Descriptor{CUDNN_BACKEND_OPERATION_BN_BWD_WEIGHTS_DESCRIPTOR, "batch norm's weight gradients"}
        .set(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_MATH_PREC, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_SCALE_DESC, site.result(0))
        .set(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DBN_BIAS_DESC, site.result(1))
        .set(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_DY_SCALE_DESC, site.result(2))
        .set(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_X_SCALE_DESC, site.result(3))
        .set(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_EQ_BIAS, site.result(4));
  };
  const std::vector results =
      Wiring{}
          .read(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_X_DESC, &inputs.x)
          .read(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_DY_DESC, inputs.dy)
          .read(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_BN_SCALE_DESC, &inputs.scale)
          .read(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_MEAN_DESC, inputs.mean)
          .read(CUDNN_ATTR_OPERATION_BN_BWD_WEIGHTS_INVSTD_DESC, inputs.inv_std)
          .add({.name = name, .lower = start, .axes = Axes::images, .define = weight_gradient_terms},
               std::vector(5, channels));
  return {results[0], results[1], results[2], results[3], results[4]};
}

}  // namespace cudnnxx::detail::builder
