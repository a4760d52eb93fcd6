#include <fmt/ranges.h>

#include <cmath>

#include <cudnnxx/graph/pointwise.hpp>

#include "backend/operations.hpp"
#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

namespace {

struct Function {
  std::string_view name;
  cudnnPointwiseMode_t mode;
  /// The mode that gives the same result with the operands exchanged, if there is one.
  std::optional<cudnnPointwiseMode_t> exchanged;
};

/// By `Unary`.
constexpr std::array<Function, 13> unary_functions{{
    {"abs", CUDNN_POINTWISE_ABS},
    {"ceil", CUDNN_POINTWISE_CEIL},
    {"cos", CUDNN_POINTWISE_COS},
    {"erf", CUDNN_POINTWISE_ERF},
    {"exp", CUDNN_POINTWISE_EXP},
    {"floor", CUDNN_POINTWISE_FLOOR},
    {"log", CUDNN_POINTWISE_LOG},
    {"negate", CUDNN_POINTWISE_NEG},
    {"reciprocal", CUDNN_POINTWISE_RECIPROCAL},
    {"rsqrt", CUDNN_POINTWISE_RSQRT},
    {"sin", CUDNN_POINTWISE_SIN},
    {"sqrt", CUDNN_POINTWISE_SQRT},
    {"tan", CUDNN_POINTWISE_TAN},
}};

/// By `Binary`.
constexpr std::array<Function, 10> binary_functions{{
    {"add", CUDNN_POINTWISE_ADD, CUDNN_POINTWISE_ADD},
    {"add_square", CUDNN_POINTWISE_ADD_SQUARE},
    {"atan2", CUDNN_POINTWISE_ATAN2},
    {"divide", CUDNN_POINTWISE_DIV},
    {"max", CUDNN_POINTWISE_MAX, CUDNN_POINTWISE_MAX},
    {"min", CUDNN_POINTWISE_MIN, CUDNN_POINTWISE_MIN},
    {"mod", CUDNN_POINTWISE_MOD},
    {"multiply", CUDNN_POINTWISE_MUL, CUDNN_POINTWISE_MUL},
    {"pow", CUDNN_POINTWISE_POW},
    {"subtract", CUDNN_POINTWISE_SUB},
}};

/// By `Comparison`.
constexpr std::array<Function, 6> comparisons{{
    {"equal", CUDNN_POINTWISE_CMP_EQ, CUDNN_POINTWISE_CMP_EQ},
    {"not_equal", CUDNN_POINTWISE_CMP_NEQ, CUDNN_POINTWISE_CMP_NEQ},
    {"less", CUDNN_POINTWISE_CMP_LT, CUDNN_POINTWISE_CMP_GT},
    {"less_equal", CUDNN_POINTWISE_CMP_LE, CUDNN_POINTWISE_CMP_GE},
    {"greater", CUDNN_POINTWISE_CMP_GT, CUDNN_POINTWISE_CMP_LT},
    {"greater_equal", CUDNN_POINTWISE_CMP_GE, CUDNN_POINTWISE_CMP_LE},
}};

struct ActivationModes {
  std::string_view name;
  /// None where `activate_backward` composes the gradient.
  std::optional<cudnnPointwiseMode_t> backward;
  std::optional<backend::Attribute> parameter;
};

ActivationModes modes_of(const Activation& activation) {
  switch (activation.mode) {
    case CUDNN_POINTWISE_ELU_FWD: return {"elu", CUDNN_POINTWISE_ELU_BWD, CUDNN_ATTR_POINTWISE_ELU_ALPHA};
    case CUDNN_POINTWISE_GELU_FWD: return {"gelu", CUDNN_POINTWISE_GELU_BWD};
    case CUDNN_POINTWISE_GELU_APPROX_TANH_FWD: return {"gelu_tanh", CUDNN_POINTWISE_GELU_APPROX_TANH_BWD};
    case CUDNN_POINTWISE_SIGMOID_FWD: return {"sigmoid", CUDNN_POINTWISE_SIGMOID_BWD};
    case CUDNN_POINTWISE_SOFTPLUS_FWD:
      return {"softplus", CUDNN_POINTWISE_SOFTPLUS_BWD, CUDNN_ATTR_POINTWISE_SOFTPLUS_BETA};
    case CUDNN_POINTWISE_SWISH_FWD: return {"swish", CUDNN_POINTWISE_SWISH_BWD, CUDNN_ATTR_POINTWISE_SWISH_BETA};
    case CUDNN_POINTWISE_TANH_FWD: return {"tanh"};
    default: break;
  }
  if (activation.parameter == 0) return {activation.clamps ? "clamp" : "relu", CUDNN_POINTWISE_RELU_BWD};
  return {"leaky_relu", CUDNN_POINTWISE_RELU_BWD, CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE};
}

/// Its name with its parameters. Throws `InvalidArgument` if they are out of range.
std::string checked_name(const Activation& activation, Location where) {
  const ActivationModes modes = modes_of(activation);
  std::string name{modes.name};
  if (modes.parameter) name += fmt::format("<{}>", activation.parameter);
  if (activation.clamps) name += fmt::format("<{}, {}>", activation.lower, activation.upper);
  require(std::isfinite(activation.parameter) && std::isfinite(activation.lower) && std::isfinite(activation.upper),
          where, "{}: an activation's parameters must be finite", name);
  require(activation.lower <= activation.upper, where, "{}: the lower bound is above the upper", name);
  require(activation.mode != CUDNN_POINTWISE_SOFTPLUS_FWD || activation.parameter != 0, where, "{}: beta cannot be 0",
          name);
  return name;
}

Descriptor activation_function(cudnnPointwiseMode_t mode, const Activation& activation) {
  Descriptor function = backend::function(mode);
  if (const auto parameter = modes_of(activation).parameter) function.set(*parameter, activation.parameter);
  if (activation.clamps) {
    function.set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, activation.lower)
        .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, activation.upper);
  }
  return function;
}

bool is_number(const Edge& edge) { return !edge.program || edge.program->tensors[edge.id].is_number(); }

/// The layout that the inputs broadcast to: in the first packed format among them, else in the largest one's order.
Layout broadcast(std::string_view name, const std::vector<Edge>& inputs, cudnnDataType_t type, Location where) {
  std::optional<Layout> model;
  std::vector<std::int64_t> dims;
  for (const Edge& input : inputs) {
    if (is_number(input)) continue;
    const Layout layout = input.layout();
    if (!model) dims = dims_of(layout);
    std::vector merged = dims;
    for (int axis = 0; axis < layout.rank(); ++axis) {
      require(dims[axis] == layout.dim(axis) || dims[axis] == 1 || layout.dim(axis) == 1, where,
              "{}: {} and {} differ in dimension {}, and neither is 1 there", name, dims, layout.dims(), axis);
      merged[axis] = std::max(dims[axis], layout.dim(axis));
    }
    dims = merged;
    if (!model ||
        (model->order() == Order::strided && (layout.order() != Order::strided || layout.count() > model->count()))) {
      model = layout;
    }
  }
  return like(*model, type, dims, where);
}

using Describe = std::function<Descriptor(const Site&)>;

/// The inputs are cuDNN's x, b and t, as far as there are any.
Node forward_node(std::string name, std::size_t arity, Describe function) {
  return {std::move(name), [arity, function = std::move(function)](Site& site) {
            std::vector<Descriptor> inputs;
            inputs.reserve(arity);
            for (std::size_t i = 0; i < arity; ++i) inputs.push_back(site.input(i));
            return backend::pointwise(function(site), inputs, site.result(0));
          }};
}

Edge apply(Function function, std::vector<Edge> inputs, cudnnDataType_t type, Location where,
           cudnnDataType_t compute = CUDNN_DATA_FLOAT) {
  const Layout result = broadcast(function.name, inputs, type, where);
  std::string name{function.name};
  // Most engines repeat only the second operand.
  if (function.exchanged && (is_number(inputs[0]) || inputs[0].layout().count() < inputs[1].layout().count())) {
    std::swap(inputs[0], inputs[1]);
    if (std::exchange(function.mode, *function.exchanged) != *function.exchanged) name += "<exchanged>";
  }
  const auto describe = [mode = function.mode, compute](const Site&) { return backend::function(mode, compute); };
  return add_node(forward_node(name, inputs.size(), describe), inputs, {result}, where)[0];
}

}  // namespace

Edge unary(graph::Unary function, const Edge& x, Location where) {
  return apply(entry(unary_functions, function, where), {x}, CUDNN_DATA_FLOAT, where);
}

Edge binary(graph::Binary function, const Edge& a, const Edge& b, Location where) {
  return apply(entry(binary_functions, function, where), {a, b}, CUDNN_DATA_FLOAT, where);
}

Edge compare(graph::Comparison comparison, const Edge& a, const Edge& b, Location where) {
  return apply(entry(comparisons, comparison, where), {a, b}, CUDNN_DATA_BOOLEAN, where);
}

Edge logical_and(const Edge& a, const Edge& b, Location where) {
  return apply({"logical_and", CUDNN_POINTWISE_LOGICAL_AND, CUDNN_POINTWISE_LOGICAL_AND}, {a, b}, CUDNN_DATA_BOOLEAN,
               where, CUDNN_DATA_BOOLEAN);
}

Edge logical_or(const Edge& a, const Edge& b, Location where) {
  return apply({"logical_or", CUDNN_POINTWISE_LOGICAL_OR, CUDNN_POINTWISE_LOGICAL_OR}, {a, b}, CUDNN_DATA_BOOLEAN,
               where, CUDNN_DATA_BOOLEAN);
}

Edge logical_not(const Edge& x, Location where) {
  return apply({"logical_not", CUDNN_POINTWISE_LOGICAL_NOT}, {x}, CUDNN_DATA_BOOLEAN, where, CUDNN_DATA_BOOLEAN);
}

Edge select(const Edge& condition, const Edge& a, const Edge& b, Location where) {
  return apply({"select", CUDNN_POINTWISE_BINARY_SELECT}, {a, b, condition}, CUDNN_DATA_FLOAT, where);
}

Edge index(const Edge& x, int axis, Location where) {
  const Layout layout = x.layout();
  require(axis >= 0 && axis < layout.rank(), where, "index: {} has no axis {}", layout.dims(), axis);
  const auto describe = [axis](const Site& site) {
    return backend::function(CUDNN_POINTWISE_GEN_INDEX).set(CUDNN_ATTR_POINTWISE_AXIS, std::int64_t{site.axis(axis)});
  };
  Node node = forward_node(fmt::format("index<{}>", axis), 1, describe);
  node.counted_axis = axis;
  return add_node(node, {x}, {like(layout, CUDNN_DATA_INT32, layout.dims(), where)}, where)[0];
}

Edge copy(cudnnDataType_t type, const Edge& x, Location where) {
  Node node = forward_node("cast", 1, [](const Site&) { return backend::function(CUDNN_POINTWISE_IDENTITY); });
  node.is_cast = true;
  return add_node(node, {x}, {broadcast(node.name, {x}, type, where)}, where)[0];
}

Edge cast(cudnnDataType_t type, const Edge& x, Location where) {
  return x.layout().type() == type ? x : copy(type, x, where);
}

Edge activate(const Activation& activation, const Edge& x, Location where) {
  if (activation.mode == CUDNN_POINTWISE_IDENTITY) return cast(CUDNN_DATA_FLOAT, x, where);
  const std::string name = checked_name(activation, where);
  const auto describe = [activation](const Site&) { return activation_function(activation.mode, activation); };
  return add_node(forward_node(name, 1, describe), {x}, {broadcast(name, {x}, CUDNN_DATA_FLOAT, where)}, where)[0];
}

Edge activate_backward(const Activation& activation, const Edge& x, const Edge& dy, Location where) {
  const Layout input = x.layout();
  require_dims("activate_backward", "dy", dy, input.dims(), where);
  if (activation.mode == CUDNN_POINTWISE_IDENTITY) return cast(CUDNN_DATA_FLOAT, dy, where);
  const std::optional backward = modes_of(activation).backward;
  if (!backward) {
    // Only tanh, whose gradient cuDNN takes from an approximation with 11 bits. tanh'(x) is 4 * sigmoid'(2 * x).
    const auto times = [&](const Edge& value, double factor) {
      return binary(graph::Binary::multiply, value, Edge{factor}, where);
    };
    return times(activate_backward({CUDNN_POINTWISE_SIGMOID_FWD}, times(x, 2), dy, where), 4);
  }
  const auto lower = [activation, mode = *backward](Site& site) {
    const Descriptor at = site.input(0);
    const Descriptor incoming = site.input(1);
    return backend::pointwise_backward(activation_function(mode, activation), incoming, at, site.result(0));
  };
  return add_node({checked_name(activation, where) + " backward", lower}, {x, dy},
                  {like(input, CUDNN_DATA_FLOAT, input.dims(), where)}, where)[0];
}

}  // namespace cudnnxx::detail::builder
