// Checks what the typed builder has the compiler check, and forwards to the same core.

#include <algorithm>
#include <cctype>

#include <cudnnxx/untyped/graph.hpp>

#include "graph/program.hpp"
#include "untyped/signature.hpp"

namespace cudnnxx::untyped {

namespace {

namespace core = detail::builder;
using core::Edge;
using detail::require;

/// The element types that an argument may have.
struct Types {
  std::string_view name;
  bool (*holds)(cudnnDataType_t);
};

template <cudnnDataType_t Type>
constexpr auto is = [](cudnnDataType_t type) { return type == Type; };

constexpr Types any{"anything", [](cudnnDataType_t) { return true; }};
constexpr Types numbers{"numbers", [](cudnnDataType_t type) { return type != CUDNN_DATA_BOOLEAN; }};
constexpr Types floating{"half, bfloat16 or float", detail::is_floating};
constexpr Types floats{"float", is<CUDNN_DATA_FLOAT>};
constexpr Types bools{"bool", is<CUDNN_DATA_BOOLEAN>};
constexpr Types factors{"FP8, half, bfloat16, float or int8", [](cudnnDataType_t type) {
                          return detail::is_floating(type) || detail::is_float8(type) || type == CUDNN_DATA_INT8;
                        }};

cudnnDataType_t storable(cudnnDataType_t type) {
  detail::require_element(type);
  require(type != CUDNN_DATA_DOUBLE, "a graph computes in float, so it takes no double data");
  return type;
}

core::Field field_named(const std::string& name) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  // Those two would read as constants in the graph's description.
  require(!name.empty() && std::ranges::all_of(name, is_letter) && std::isdigit(name[0]) == 0 && name != "inf" &&
              name != "nan",
          "an operand's name must be an identifier other than inf and nan, but it is \"{}\"", name);
  return {name.c_str()};
}

bool is_number(const Value& value) {
  const Edge& edge = detail::Access::erased(value);
  return !edge.program || edge.program->tensors[edge.id].is_number();
}

/// The arguments of one operation, which must have one rank and one format.
class Call {
 public:
  explicit Call(std::string_view operation) : operation_{operation} {}

  const detail::Layout& operator()(const Layout& layout) {
    require(layout.size() > 0, "{}: a graph takes no empty batch", operation_);
    meet(detail::layout_of(layout));
    return detail::layout_of(layout);
  }

  const Edge& operator()(const Value& value, const Types& types) {
    require(!is_number(value), "{} takes a graph's tensor where it was given a number", operation_);
    const Edge& edge = detail::Access::erased(value);
    require(types.holds(edge.layout().type()), "{}: an argument must hold {}, but it is {}", operation_, types.name,
            value.layout());
    meet(edge.layout());
    return edge;
  }

  const Edge* optional(const std::optional<Value>& value, const Types& types) {
    return value ? &(*this)(*value, types) : nullptr;
  }

  /// One of two operands of arithmetic, of which one may be a number.
  const Edge& beside(const Value& value, const Value& other) {
    return is_number(value) && !is_number(other) ? detail::Access::erased(value) : (*this)(value, numbers);
  }

  const Edge& images(const Value& value) {
    require_images(operation_, detail::layout_of(value.layout()));
    return (*this)(value, floating);
  }

  /// The type of the sums of their products.
  cudnnDataType_t sums(const Value& x, const Value& y) {
    const cudnnDataType_t a = Call{operation_}(x, factors).layout().type(),
                          b = Call{operation_}(y, factors).layout().type();
    require(a == b || (detail::is_float8(a) && detail::is_float8(b)),
            "{}: both factors must have the same element type, but they are {} and {}", operation_, x.layout(),
            y.layout());
    return a == CUDNN_DATA_INT8 ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT;
  }

  detail::Convolution convolution(const ConvolutionOptions& options, const Value& x, const Value& y,
                                  const Layout& filter) {
    const cudnnDataType_t compute = sums(x, y);
    require(options.compute.value_or(compute) == compute,
            "in a graph, int8 data computes in int32 and the rest in float");
    return convolution_of(options, detail::layout_of(x.layout()), (*this)(filter));
  }

  /// It lasts as long as the call.
  core::Window window(const Window& given, const Value& x) {
    const detail::Layout layout = images(x).layout();
    window_.size = spatial("the window's size", given.size, layout, {});
    window_.stride = spatial("the stride", given.stride, layout, window_.size);
    window_.padding = spatial("the padding", given.padding, layout, Extents(window_.size.size()));
    window_.padding_end = spatial("padding_end", given.padding_end, layout, window_.padding);
    return {window_.size, window_.stride, window_.padding, window_.padding_end, given.ceil_mode};
  }

  /// x and the scale of a norm.
  core::NormInputs normalized(Norm norm, const Value& x, const Value& scale) {
    require(x.layout().rank() >= 2, "{} takes a value of rank 2 or more", operation_);
    return {has_rows(norm) ? (*this)(x, floating) : images(x), (*this)(scale, has_rows(norm) ? floating : floats)};
  }

  static bool has_rows(Norm norm) { return norm == Norm::layer || norm == Norm::rms; }

 private:
  void meet(const detail::Layout& layout) {
    if (model_) require_same_format(operation_, *model_, layout);
    if (!model_ || layout.order() != Order::strided) model_ = layout;
  }

  std::string_view operation_;
  std::optional<detail::Layout> model_;
  Window window_;
};

Value values_of(const Edge& edge) { return Value{edge}; }

template <std::size_t N>
std::array<Value, N> values_of(const std::array<Edge, N>& edges) {
  return std::apply([](const auto&... edge) { return std::array{Value{edge}...}; }, edges);
}

/// What `add` gives, with its errors pointing at the user's call.
template <class Add>
auto added(std::string_view operation, Location where, const Add& add) {
  Call call{operation};
  return values_of(detail::at(where, [&] { return add(call); }));
}

}  // namespace

Value Value::after(const Left& left, graph::Binary function) const {
  return pointwise(function, left.value, *this, left.where);
}

Value Graph::input(const std::string& name, const Layout& layout, Location where) {
  return added("input", where, [&](Call& c) {
    storable(layout.type());
    return erased_.input(field_named(name), c(layout));
  });
}

Value Graph::number(const std::string& name, Location where) {
  return added("number", where, [&](Call&) { return erased_.number(field_named(name)); });
}

graph::Running Graph::running(const std::string& mean, const std::string& variance, const Layout& channels,
                              const Value& averaging_factor, Location where) {
  return graph::Running{detail::at(where, [&] {
    require(channels.type() == CUDNN_DATA_FLOAT, "running statistics must hold float, but they are {}", channels);
    require(is_number(averaging_factor), "the averaging factor must be a number");
    return erased_.running(field_named(mean), field_named(variance), Call{"running"}(channels),
                           detail::Access::erased(averaging_factor));
  })};
}

Value Graph::output(const std::string& name, const Value& value, cudnnDataType_t type, Location where) {
  return added("output", where,
               [&](Call& c) { return erased_.output(field_named(name), c(value, any), storable(type), nullptr); });
}

Value Graph::output(const std::string& name, const Value& value, const Layout& layout, Location where) {
  return added("output", where, [&](Call& c) {
    return erased_.output(field_named(name), c(value, any), storable(layout.type()), &c(layout));
  });
}

Plan plan_graph(HandleView handle, const Graph& graph, const Policy& policy, Location where) {
  return detail::at(where, [&] {
    const core::Builder& builder = detail::Access::erased(graph);
    detail::Signature signature{builder.program().slots};
    signature.averaging_factors = builder.program().averaging_factors;
    return Plan{core::plan_graph(handle, builder, policy), std::move(signature)};
  });
}

Value pointwise(graph::Unary function, const Value& x, Location where) {
  return added("pointwise", where, [&](Call& c) { return core::unary(function, c(x, numbers)); });
}

Value pointwise(graph::Binary function, const Value& x, const Value& y, Location where) {
  return added("pointwise", where, [&](Call& c) { return core::binary(function, c.beside(x, y), c.beside(y, x)); });
}

Value compare(graph::Comparison comparison, const Value& x, const Value& y, Location where) {
  return added("compare", where, [&](Call& c) { return core::compare(comparison, c.beside(x, y), c.beside(y, x)); });
}

Value logical_and(const Value& x, const Value& y, Location where) {
  return added("logical_and", where, [&](Call& c) { return core::logical_and(c(x, bools), c(y, bools)); });
}

Value logical_or(const Value& x, const Value& y, Location where) {
  return added("logical_or", where, [&](Call& c) { return core::logical_or(c(x, bools), c(y, bools)); });
}

Value logical_not(const Value& x, Location where) {
  return added("logical_not", where, [&](Call& c) { return core::logical_not(c(x, bools)); });
}

Value select(const Value& condition, const Value& x, const Value& y, Location where) {
  return added("select", where,
               [&](Call& c) { return core::select(c(condition, bools), c.beside(x, y), c.beside(y, x)); });
}

Value index(const Value& x, int axis, Location where) {
  return added("index", where, [&](Call& c) { return core::index(c(x, any), axis); });
}

Value cast(cudnnDataType_t type, const Value& x, Location where) {
  return added("cast", where, [&](Call& c) { return core::cast(storable(type), c(x, any)); });
}

Value activate(const graph::Activation& activation, const Value& x, Location where) {
  return added("activate", where,
               [&](Call& c) { return core::activate(detail::Access::erased(activation), c(x, numbers)); });
}

Value activate_backward(const graph::Activation& activation, const Value& x, const Value& dy, Location where) {
  return added("activate_backward", where, [&](Call& c) {
    return core::activate_backward(detail::Access::erased(activation), c(x, numbers), c(dy, floating));
  });
}

Value convolve(const ConvolutionOptions& options, const Value& x, const Value& w, Location where) {
  return added("convolve", where,
               [&](Call& c) { return core::convolve(c.convolution(options, x, w, w.layout()), c(x, any), c(w, any)); });
}

Value convolve_backward_data(const ConvolutionOptions& options, const Value& dy, const Value& w, const Layout& input,
                             Location where) {
  return added("convolve_backward_data", where, [&](Call& c) {
    return core::convolve_backward_data(c.convolution(options, dy, w, w.layout()), c(dy, any), c(w, any), c(input));
  });
}

Value convolve_backward_filter(const ConvolutionOptions& options, const Value& x, const Value& dy, const Layout& filter,
                               Location where) {
  return added("convolve_backward_filter", where, [&](Call& c) {
    return core::convolve_backward_filter(c.convolution(options, x, dy, filter), c(x, any), c(dy, any), c(filter));
  });
}

Value matmul(const Value& x, const Value& y, Location where) {
  return added("matmul", where, [&](Call& c) {
    const cudnnDataType_t sums = c.sums(x, y);
    require(x.layout().rank() == y.layout().rank() && x.layout().rank() >= 2,
            "matmul takes two values of one rank, 2 or more, but they are {} and {}", x.layout(), y.layout());
    return core::matmul(sums, detail::Access::erased(x), detail::Access::erased(y));
  });
}

Value grouped_matmul(const Value& x, const Value& weights, const Value& starts, Location where) {
  constexpr Types halves{"half or bfloat16",
                         [](cudnnDataType_t type) { return type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16; }};
  return added("grouped_matmul", where, [&](Call& c) {
    c.sums(x, weights);
    require(x.layout().rank() == 3, "grouped_matmul takes values of rank 3, but x is {}", x.layout());
    return core::grouped_matmul(c(x, halves), c(weights, halves), c(starts, {"int32", is<CUDNN_DATA_INT32>}));
  });
}

Value reduce(graph::Reduction reduction, const Value& x, const std::vector<int>& axes, Location where) {
  return added("reduce", where, [&](Call& c) { return core::reduce(reduction, c(x, numbers), axes); });
}

std::array<Value, 2> statistics(const Value& x, Location where) {
  return added("statistics", where, [&](Call& c) { return core::statistics(c.images(x)); });
}

std::array<Value, 3> normalize(Norm norm, const Value& x, const NormArguments& given, Location where) {
  return added("normalize", where, [&](Call& c) {
    require(given.bias || norm == Norm::rms, "normalize: only RMS norm can do without a bias");
    require(!given.running || norm == Norm::batch, "normalize: only batch norm has running statistics");
    core::NormInputs inputs = c.normalized(norm, x, given.scale);
    inputs.bias = c.optional(given.bias, Call::has_rows(norm) ? floating : floats);
    inputs.running = core::running_of(given.running);
    inputs.epsilon = given.epsilon;
    std::array results = core::normalize(norm, inputs);
    if (norm == Norm::rms) results[1] = Edge{0};
    return results;
  });
}

std::array<Value, 3> normalize_backward(Norm norm, const Value& x, const NormBackwardArguments& given, Location where) {
  return added("normalize_backward", where, [&](Call& c) {
    require(given.mean.has_value() != (norm == Norm::rms),
            "normalize_backward: RMS norm has no mean, and the others need one");
    core::NormInputs inputs = c.normalized(norm, x, given.scale);
    inputs.dy = &c(given.dy, floating);
    inputs.mean = c.optional(given.mean, floats);
    inputs.inv_std = &c(given.inv_std, floats);
    return core::normalize_backward(norm, inputs);
  });
}

std::array<Value, 2> max_pool(const Window& window, const Value& x, Location where) {
  return added("max_pool", where, [&](Call& c) { return core::max_pool(c.window(window, x), c.images(x)); });
}

Value max_pool_backward(const Window& window, const Value& dy, const Value& indices, const Layout& input,
                        Location where) {
  return added("max_pool_backward", where, [&](Call& c) {
    return core::max_pool_backward(c.window(window, dy), c.images(dy), c(indices, {"int8", is<CUDNN_DATA_INT8>}),
                                   c(input));
  });
}

Value average_pool(graph::Average average, const Window& window, const Value& x, Location where) {
  return added("average_pool", where,
               [&](Call& c) { return core::average_pool(average, c.window(window, x), c.images(x)); });
}

Value average_pool_backward(graph::Average average, const Window& window, const Value& dy, const Layout& input,
                            Location where) {
  return added("average_pool_backward", where, [&](Call& c) {
    return core::average_pool_backward(average, c.window(window, dy), c.images(dy), c(input));
  });
}

Value upsample_bilinear(const Value& x, Location where) {
  return added("upsample_bilinear", where, [&](Call& c) {
    require(x.layout().rank() == 4, "upsampling takes 2-D images, but got {}", x.layout());
    return core::upsample_bilinear(c.images(x));
  });
}

Value concat(const Value& x, const Value& y, int axis, Location where) {
  return added("concat", where, [&](Call& c) {
    require(x.layout().type() == y.layout().type(),
            "concat takes two values of one element type, but they are {} and {}", x.layout(), y.layout());
    return core::concat(c(x, any), c(y, any), axis);
  });
}

Value slice(const Value& x, const graph::Range& range, Location where) {
  return added("slice", where, [&](Call& c) { return core::slice(c(x, any), range); });
}

Value reshape(const Value& x, const Extents& dims, Location where) {
  return added("reshape", where, [&](Call& c) {
    return core::reshape(c(x, any), Layout{x.layout().type(), Order::channels_first, dims}.dims());
  });
}

Value permute(const Value& x, const Extents& axes, Location where) {
  return added("permute", where, [&](Call& c) { return core::permute(c(x, any), axes); });
}

Value random(graph::Distribution distribution, const Layout& shape, const Value& seed, const Value& offset,
             Location where) {
  constexpr Types wide{"int64", is<CUDNN_DATA_INT64>};
  return added("random", where,
               [&](Call& c) { return core::random(distribution, c(shape), c(seed, wide), c(offset, wide)); });
}

}  // namespace cudnnxx::untyped
