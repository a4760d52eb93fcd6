#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include <cudnnxx/graph/pointwise.hpp>

#include "backend/operations.hpp"
#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

namespace {

using generator::approximate;
using generator::exact;
using generator::literal;
using generator::rounded;

struct Function {
  std::string_view name;
  cudnnPointwiseMode_t mode;
  /// In C++, of a, b and c.
  std::string_view formula;
  generator::Tolerance tolerance;
  /// The mode that gives the same result with the operands exchanged, if there is one.
  std::optional<cudnnPointwiseMode_t> exchanged;
};

/// By `Unary`.
constexpr std::array<Function, 13> unary_functions{{
    {"abs", CUDNN_POINTWISE_ABS, "fabsf(a)", exact},
    {"ceil", CUDNN_POINTWISE_CEIL, "ceilf(a)", exact},
    {"cos", CUDNN_POINTWISE_COS, "cosf(a)", approximate},
    {"erf", CUDNN_POINTWISE_ERF, "erff(a)", approximate},
    {"exp", CUDNN_POINTWISE_EXP, "expf(a)", rounded},
    {"floor", CUDNN_POINTWISE_FLOOR, "floorf(a)", exact},
    {"log", CUDNN_POINTWISE_LOG, "logf(a)", approximate},
    {"negate", CUDNN_POINTWISE_NEG, "-a", exact},
    {"reciprocal", CUDNN_POINTWISE_RECIPROCAL, "1 / a", rounded},
    {"rsqrt", CUDNN_POINTWISE_RSQRT, "rsqrtf(a)", rounded},
    {"sin", CUDNN_POINTWISE_SIN, "sinf(a)", approximate},
    {"sqrt", CUDNN_POINTWISE_SQRT, "sqrtf(a)", rounded},
    {"tan", CUDNN_POINTWISE_TAN, "tanf(a)", approximate},
}};

/// By `Binary`. `binary` composes max and min.
constexpr std::array<Function, 10> binary_functions{{
    {"add", CUDNN_POINTWISE_ADD, "a + b", rounded, CUDNN_POINTWISE_ADD},
    {"add_square", CUDNN_POINTWISE_ADD_SQUARE, "a + b * b", {0x1p-16, 0x1p-16}},
    {"atan2", CUDNN_POINTWISE_ATAN2, "atan2f(a, b)", approximate},
    {"divide", CUDNN_POINTWISE_DIV, "a / b", rounded},
    {"max"},
    {"min"},
    {"mod", CUDNN_POINTWISE_MOD, "fmodf(a, b)", rounded},
    {"multiply", CUDNN_POINTWISE_MUL, "a * b", rounded, CUDNN_POINTWISE_MUL},
    {"pow", CUDNN_POINTWISE_POW, "powf(a, b)", {0x1p-14, 0x1p-125}},
    {"subtract", CUDNN_POINTWISE_SUB, "a - b", rounded},
}};

/// By `Comparison`.
constexpr std::array<Function, 6> comparisons{{
    {"equal", CUDNN_POINTWISE_CMP_EQ, "a == b", exact, CUDNN_POINTWISE_CMP_EQ},
    {"not_equal", CUDNN_POINTWISE_CMP_NEQ, "a != b", exact, CUDNN_POINTWISE_CMP_NEQ},
    {"less", CUDNN_POINTWISE_CMP_LT, "a < b", exact, CUDNN_POINTWISE_CMP_GT},
    {"less_equal", CUDNN_POINTWISE_CMP_LE, "a <= b", exact, CUDNN_POINTWISE_CMP_GE},
    {"greater", CUDNN_POINTWISE_CMP_GT, "a > b", exact, CUDNN_POINTWISE_CMP_LT},
    {"greater_equal", CUDNN_POINTWISE_CMP_GE, "a >= b", exact, CUDNN_POINTWISE_CMP_LE},
}};

struct ActivationModes {
  std::string_view name;
  /// In C++, of a, with {0} for the parameter and {1} and {2} for the bounds.
  std::string_view formula;
  /// The derivative, in the same way.
  std::string_view slope;
  /// None where `activate_backward` composes the gradient.
  std::optional<cudnnPointwiseMode_t> backward;
  std::optional<backend::Attribute> parameter;
};

ActivationModes modes_of(const Activation& activation) {
  switch (activation.mode) {
    case CUDNN_POINTWISE_ELU_FWD:
      return {"elu", "a > 0 ? a : {0} * expm1f(a)", "a > 0 ? 1 : {0} * expf(a)", CUDNN_POINTWISE_ELU_BWD,
              CUDNN_ATTR_POINTWISE_ELU_ALPHA};
    case CUDNN_POINTWISE_GELU_FWD:
      return {"gelu", "a * normal(a)", "normal(a) + a * 0.39894228F * expf(-a * a / 2)", CUDNN_POINTWISE_GELU_BWD};
    case CUDNN_POINTWISE_GELU_APPROX_TANH_FWD:
      return {"gelu_tanh", "a * sigmoid(cubic(a))",
              "sigmoid(cubic(a)) * (1 + sigmoid(-cubic(a)) * a * 1.5957691F * (1 + 0.134145F * a * a))",
              CUDNN_POINTWISE_GELU_APPROX_TANH_BWD};
    case CUDNN_POINTWISE_SIGMOID_FWD:
      return {"sigmoid", "sigmoid(a)", "sigmoid(a) * sigmoid(-a)", CUDNN_POINTWISE_SIGMOID_BWD};
    case CUDNN_POINTWISE_SOFTPLUS_FWD:
      return {"softplus", "{0} * a > 20 ? a : log1pf(expf({0} * a)) / {0}", "sigmoid({0} * a)",
              CUDNN_POINTWISE_SOFTPLUS_BWD, CUDNN_ATTR_POINTWISE_SOFTPLUS_BETA};
    case CUDNN_POINTWISE_SWISH_FWD:
      return {"swish", "a * sigmoid({0} * a)", "sigmoid({0} * a) * (1 + {0} * a * sigmoid(-{0} * a))",
              CUDNN_POINTWISE_SWISH_BWD, CUDNN_ATTR_POINTWISE_SWISH_BETA};
    case CUDNN_POINTWISE_TANH_FWD: return {"tanh", "tanhf(a)"};
    default: break;
  }
  if (activation.clamps)
    return {"clamp", "a < {1} ? {1} : a > {2} ? {2} : a", "!(a <= {1} || a >= {2})", CUDNN_POINTWISE_RELU_BWD};
  if (activation.parameter == 0) return {"relu", "a < 0 ? 0 : a", "!(a <= 0)", CUDNN_POINTWISE_RELU_BWD};
  return {"leaky_relu", "a < 0 ? {0} * a : a", "a > 0 ? 1 : {0}", CUDNN_POINTWISE_RELU_BWD,
          CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE};
}

Term activation_term(const Activation& activation, const Term& x, bool is_slope) {
  const bool is_linear = activation.mode == CUDNN_POINTWISE_RELU_FWD;
  generator::Tolerance tolerance = !is_linear ? approximate : activation.parameter == 0 ? exact : rounded;
  tolerance.needs_finite = is_slope;
  const std::string_view formula = is_slope ? modes_of(activation).slope : modes_of(activation).formula;
  return arithmetic(fmt::format(fmt::runtime(formula), literal(activation.parameter), literal(activation.lower),
                                literal(activation.upper)),
                    Terms{x}, tolerance);
}

/// Integers and conditions meet as they are, and all else in float.
Term function_term(const Function& function, cudnnDataType_t type, Terms inputs) {
  const auto is_integer = [](const Term& x) { return generator::is_integer(x->type); };
  if (type == CUDNN_DATA_FLOAT) return arithmetic(std::string{function.formula}, inputs, function.tolerance);
  if (!std::ranges::all_of(inputs, is_integer)) {
    const cudnnDataType_t common = std::ranges::any_of(inputs, is_integer) ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
    for (Term& input : inputs) input = convert(common, input);
  }
  return map(type, std::string{function.formula}, inputs, exact);
}

/// Its name with its parameters. Throws `InvalidArgument` if they are out of range.
std::string checked_name(const Activation& activation) {
  const ActivationModes modes = modes_of(activation);
  std::string name{modes.name};
  if (modes.parameter) name += fmt::format("<{}>", activation.parameter);
  if (activation.clamps) name += fmt::format("<{}, {}>", activation.lower, activation.upper);
  require(std::isfinite(activation.parameter) && std::isfinite(activation.lower) && std::isfinite(activation.upper),
          "{}: an activation's parameters must be finite", name);
  require(activation.lower <= activation.upper, "{}: the lower bound is above the upper", name);
  require(activation.mode != CUDNN_POINTWISE_SOFTPLUS_FWD || activation.parameter != 0, "{}: beta cannot be 0", name);
  return name;
}

Descriptor activation_function(cudnnPointwiseMode_t mode, const Activation& activation) {
  Descriptor function = backend::function(mode);
  if (const auto parameter = modes_of(activation).parameter) function.set(*parameter, activation.parameter);
  if (activation.clamps) {
    function.set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, activation.lower)
        .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, activation.upper);
  }
  if (activation.mode == CUDNN_POINTWISE_RELU_FWD) {
    // The attribute is deprecated, but without it the older engines turn NaN into a number.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    constexpr auto propagate = CUDNN_PROPAGATE_NAN;
    function.set_raw(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, 1, &propagate);
#pragma GCC diagnostic pop
  }
  return function;
}

bool is_number(const Edge& edge) { return !edge.program || edge.program->tensors[edge.id].is_number(); }

/// The layout that the inputs broadcast to: in the first packed format among them, else in the largest one's order.
Layout broadcast(std::string_view name, const std::vector<Edge>& inputs, cudnnDataType_t type) {
  std::optional<Layout> model;
  std::vector<std::int64_t> dims;
  for (const Edge& input : inputs) {
    if (is_number(input)) continue;
    const Layout layout = input.layout();
    if (!model) dims = dims_of(layout);
    std::vector merged = dims;
    for (int axis = 0; axis < layout.rank(); ++axis) {
      require(dims[axis] == layout.dim(axis) || dims[axis] == 1 || layout.dim(axis) == 1,
              "{}: {} and {} differ in dimension {}, and neither is 1 there", name, dims, layout.dims(), axis);
      merged[axis] = std::max(dims[axis], layout.dim(axis));
    }
    dims = merged;
    if (!model ||
        (model->order() == Order::strided && (layout.order() != Order::strided || layout.count() > model->count()))) {
      model = layout;
    }
  }
  return like(*model, type, dims);
}

using Describe = std::function<Descriptor(const Site&)>;

/// The inputs are cuDNN's x, b and t, as far as there are any.
Node forward_node(std::string name, std::size_t arity, Describe function, std::function<Term(const Terms&)> term) {
  return {.name = std::move(name),
          .lower =
              [arity, function = std::move(function)](Site& site) {
                std::vector<Descriptor> inputs;
                inputs.reserve(arity);
                for (std::size_t i = 0; i < arity; ++i) inputs.push_back(site.input(i));
                return backend::pointwise(function(site), inputs, site.result(0));
              },
          .define = [term = std::move(term)](const Terms& inputs) { return Terms{term(inputs)}; }};
}

Edge apply(Function function, std::vector<Edge> inputs, cudnnDataType_t type,
           cudnnDataType_t compute = CUDNN_DATA_FLOAT) {
  const Layout result = broadcast(function.name, inputs, type);
  std::string name{function.name};
  // Most engines repeat only the second operand.
  const bool exchanges =
      function.exchanged && (is_number(inputs[0]) || inputs[0].layout().count() < inputs[1].layout().count());
  if (exchanges) {
    std::swap(inputs[0], inputs[1]);
    if (std::exchange(function.mode, *function.exchanged) != *function.exchanged) name += "<exchanged>";
  }
  const auto describe = [mode = function.mode, compute](const Site&) { return backend::function(mode, compute); };
  const auto term = [function, type, exchanges](const Terms& x) {
    return function_term(function, type, exchanges ? Terms{x[1], x[0]} : x);
  };
  return add_node(forward_node(name, inputs.size(), describe, term), inputs, {result})[0];
}

}  // namespace

Edge unary(graph::Unary function, const Edge& x) {
  return apply(entry(unary_functions, function), {x}, CUDNN_DATA_FLOAT);
}

Edge binary(graph::Binary function, const Edge& a, const Edge& b) {
  const Function& chosen = entry(binary_functions, function);
  if (!chosen.formula.empty()) return apply(chosen, {a, b}, CUDNN_DATA_FLOAT);

  // cuDNN's own max and min drop NaN.
  using enum graph::Comparison;
  static_cast<void>(broadcast(chosen.name, {a, b}, CUDNN_DATA_FLOAT));
  const auto& [x, bound] = is_number(a) ? std::tie(b, a) : std::tie(a, b);
  const bool is_max = function == graph::Binary::max;
  if (!bound.program && !std::isnan(bound.constant))
    return select(compare(is_max ? less : greater, x, bound), bound, x);
  const Edge is_nan = compare(not_equal, x, x);
  return select(logical_or(compare(is_max ? greater : less, x, bound), is_nan), x, bound);
}

Edge compare(graph::Comparison comparison, const Edge& a, const Edge& b) {
  return apply(entry(comparisons, comparison), {a, b}, CUDNN_DATA_BOOLEAN);
}

Edge logical_and(const Edge& a, const Edge& b) {
  return apply({"logical_and", CUDNN_POINTWISE_LOGICAL_AND, "a && b", exact, CUDNN_POINTWISE_LOGICAL_AND}, {a, b},
               CUDNN_DATA_BOOLEAN, CUDNN_DATA_BOOLEAN);
}

Edge logical_or(const Edge& a, const Edge& b) {
  return apply({"logical_or", CUDNN_POINTWISE_LOGICAL_OR, "a || b", exact, CUDNN_POINTWISE_LOGICAL_OR}, {a, b},
               CUDNN_DATA_BOOLEAN, CUDNN_DATA_BOOLEAN);
}

Edge logical_not(const Edge& x) {
  return apply({"logical_not", CUDNN_POINTWISE_LOGICAL_NOT, "!a", exact}, {x}, CUDNN_DATA_BOOLEAN, CUDNN_DATA_BOOLEAN);
}

Edge select(const Edge& condition, const Edge& a, const Edge& b) {
  return apply({"select", CUDNN_POINTWISE_BINARY_SELECT, "c ? a : b", exact}, {a, b, condition}, CUDNN_DATA_FLOAT);
}

Edge index(const Edge& x, int axis) {
  const Layout layout = x.layout();
  require(axis >= 0 && axis < layout.rank(), "index: {} has no axis {}", layout.dims(), axis);
  const auto describe = [axis](const Site& site) {
    return backend::function(CUDNN_POINTWISE_GEN_INDEX).set(CUDNN_ATTR_POINTWISE_AXIS, std::int64_t{site.axis(axis)});
  };
  const Layout result = like(layout, CUDNN_DATA_INT32, layout.dims());
  Node node = forward_node(fmt::format("index<{}>", axis), 1, describe,
                           [=](const Terms&) { return generator::tabulate(result, fmt::format("i{}", axis)); });
  node.counted_axis = axis;
  return add_node(node, {x}, {result})[0];
}

Edge copy(cudnnDataType_t type, const Edge& x) {
  if (type == CUDNN_DATA_BOOLEAN && x.layout().type() != type) return compare(graph::Comparison::not_equal, x, Edge{0});
  Node node = forward_node(
      "cast", 1, [](const Site&) { return backend::function(CUDNN_POINTWISE_IDENTITY); },
      [type](const Terms& inputs) { return convert(type, inputs[0]); });
  node.is_cast = true;
  return add_node(node, {x}, {broadcast(node.name, {x}, type)})[0];
}

Edge cast(cudnnDataType_t type, const Edge& x) { return x.layout().type() == type ? x : copy(type, x); }

Edge activate(const Activation& activation, const Edge& x) {
  if (activation.mode == CUDNN_POINTWISE_IDENTITY) return cast(CUDNN_DATA_FLOAT, x);
  const std::string name = checked_name(activation);
  const auto describe = [activation](const Site&) { return activation_function(activation.mode, activation); };
  const auto term = [activation](const Terms& inputs) { return activation_term(activation, inputs[0], false); };
  return add_node(forward_node(name, 1, describe, term), {x}, {broadcast(name, {x}, CUDNN_DATA_FLOAT)})[0];
}

Edge activate_backward(const Activation& activation, const Edge& x, const Edge& dy) {
  const Layout input = x.layout();
  require_dims("activate_backward", "dy", dy, input.dims());
  if (activation.mode == CUDNN_POINTWISE_IDENTITY) {
    x.program->tensors[x.id].is_needless = true;
    return cast(CUDNN_DATA_FLOAT, dy);
  }
  const std::optional backward = modes_of(activation).backward;
  if (!backward) {
    // Only tanh, whose gradient cuDNN takes from an approximation with 11 bits. tanh'(x) is 4 * sigmoid'(2 * x).
    const auto times = [&](const Edge& value, double factor) {
      return binary(graph::Binary::multiply, value, Edge{factor});
    };
    return times(activate_backward({CUDNN_POINTWISE_SIGMOID_FWD}, times(x, 2), dy), 4);
  }
  const auto lower = [activation, mode = *backward](Site& site) {
    const Descriptor at = site.input(0);
    const Descriptor incoming = site.input(1);
    return backend::pointwise_backward(activation_function(mode, activation), incoming, at, site.result(0));
  };
  const auto define = [activation](const Terms& inputs) {
    const Term slope = activation_term(activation, inputs[0], true);
    // Where ReLU is flat, not even NaN flows back.
    const bool has_flats = activation.mode == CUDNN_POINTWISE_RELU_FWD;
    return Terms{arithmetic(has_flats ? "a == 0 ? 0 : a * b" : "a * b", Terms{slope, inputs[1]},
                            {rounded.relative, rounded.absolute, has_flats})};
  };
  return add_node({.name = checked_name(activation) + " backward", .lower = lower, .define = define}, {x, dy},
                  {like(input, CUDNN_DATA_FLOAT, input.dims())})[0];
}

}  // namespace cudnnxx::detail::builder
