// Arguments are drawn one statement at a time, since compilers differ in the order in which they evaluate them.

#include "random_graph.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/program.hpp"

namespace testing {

namespace {

using cx::Order;

bool is_floating(cudnnDataType_t type) {
  return type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16;
}

Shape channels_of(const Modelled& x) {
  Shape dims(x.dims().size(), 1);
  dims[1] = x.dims()[1];
  return dims;
}

}  // namespace

RandomGraph::RandomGraph(std::uint64_t seed, double oddness)
    : odd_sizes{oddness}, engine_{seed}, oddness_{oddness}, few_bytes_{1U << (seed / 4 % 4)} {
  order = chance(0.75) ? Order::channels_last : Order::channels_first;
  type = one_of({CUDNN_DATA_HALF, CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT});
  has_special_values_ = chance(0.25);
  model.allow_tf32 = chance(0.2);
}

std::int64_t RandomGraph::between(std::int64_t least, std::int64_t most) {
  return least + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(most - least + 1));
}

bool RandomGraph::chance(double probability) { return static_cast<double>(between(0, 999)) < 1000 * probability; }

cudnnDataType_t RandomGraph::some_type(bool only_floating) {
  if (!only_floating && rare(0.15)) return some_float8();
  if (!odd()) return chance(0.75) ? type : CUDNN_DATA_FLOAT;
  if (only_floating || chance(0.5)) return one_of({CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT});
  return one_of({CUDNN_DATA_INT8, CUDNN_DATA_UINT8, CUDNN_DATA_INT32, CUDNN_DATA_INT64});
}

Shape RandomGraph::some_dims(int rank) {
  const int inner = order == Order::channels_last && rank >= 3 ? 1 : rank - 1;
  Shape dims(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const bool is_wide = axis == inner || axis == 1;
    dims[axis] = is_wide && !odd_size() ? 8 * between(1, rank > 3 && inner != 1 ? 2 : 5)
                                        : between(1, axis == 0  ? 3
                                                     : rank > 4 ? 5
                                                                : 11);
  }
  // Past one tile, and long enough for a sum to be shared out.
  if (rank <= 3 && chance(0.4)) dims[between(std::max(rank - 2, 0), rank - 1)] *= between(4, 14);
  return dims;
}

Layout RandomGraph::some_layout(const Shape& dims, cudnnDataType_t element) {
  const cx::Alignment alignment{odd() && chance(0.3) ? std::max(few_bytes_, cx::detail::size_of(element))
                                                     : cx::Alignment::full};
  const Layout packed{element, order, dims, alignment};
  if (!odd()) return dims.size() >= 3 ? packed : Layout{element, dims, packed.strides(), alignment};
  std::vector axes = builder::axes_by_stride(packed);
  if (chance(0.4)) std::swap(axes[between(0, std::ssize(axes) - 1)], axes.back());
  Shape strides(dims.size());
  std::int64_t stride = chance(0.2) ? 2 : 1;
  std::ranges::reverse(axes);
  for (const auto axis : axes) {
    strides[axis] = stride;
    // A dimension of 1 may have any stride.
    if (dims[axis] == 1) strides[axis] = std::array{1, 3, 8, 1000}[(stride / 8 + axis) % 4];
    stride = stride * dims[axis] + (chance(0.3) ? one_of({1, 8, 16}) : 0);
  }
  return {element, dims, strides, alignment};
}

Modelled RandomGraph::values_for(const Layout& layout, double least, double most) {
  HostTensor values{{layout.dims().begin(), layout.dims().end()}};
  const cudnnDataType_t element = layout.type();
  // Coarse values tie, and large integers do not survive float.
  const double steps = chance(0.5) ? 16 : 1 << 20;
  const bool is_large = !is_floating(element) && least < 0 && chance(0.4);
  for (double& value : values.values) {
    value = least + (most - least) * static_cast<double>(between(0, static_cast<std::int64_t>(steps))) / steps;
    if (is_large)
      value =
          static_cast<double>(between(-2'100'000'000, 2'100'000'000) >> (cx::detail::size_of(element) == 1 ? 24 : 0));
    if (is_large && element == CUDNN_DATA_INT64) value = value * 1024 + 1;
    value = model::round_to(element, value);
  }
  if (has_special_values_ && is_floating(element) && least < 0 && values.size() > 8 && chance(0.6)) {
    const double special = one_of<double>({NAN, NAN, INFINITY, -INFINITY});
    values[between(0, std::ssize(values.values) - 1)] = special;
  }
  return earlier_.emplace_back(model.input(layout, values));
}

Modelled RandomGraph::input(const Shape& dims, cudnnDataType_t element, double least, double most) {
  return values_for(some_layout(dims, element), least, most);
}

Modelled RandomGraph::output(const Modelled& x, cudnnDataType_t element) {
  if (!odd()) return model.output(x, element);
  const Layout layout = some_layout(x.dims(), element);
  return model.output(x, element, &layout);
}

Modelled RandomGraph::floating(const Modelled& x) {
  return is_floating(x.type()) ? x : model::cast(some_type(true), x);
}

Modelled RandomGraph::factor(const Modelled& x) {
  if (cx::detail::is_float8(x.type())) return x;
  if (rare(0.4)) return model::cast(some_float8(), x);
  if (x.type() == CUDNN_DATA_INT8 || x.type() == type) return x;
  return model::cast(odd() && chance(0.3) ? CUDNN_DATA_INT8 : type, x);
}

/// What x can meet: a number, a new input that is repeated along some axes, or an earlier value.
Modelled RandomGraph::partner(const Modelled& x) {
  if (rare(0.15)) return noise(x);
  if (chance(0.2)) {
    const double value = one_of({-1.5, 0.0, 0.5, 2.0, 3.0});
    return model.number(value, x.dims().size(), chance(0.6));
  }
  Modelled old = earlier_[between(0, std::ssize(earlier_) - 1)];
  const auto fits = [](std::int64_t dim, std::int64_t whole) { return dim == 1 || dim == whole; };
  if (chance(0.3) && (std::ranges::equal(old.dims(), x.dims(), fits) || std::ranges::equal(x.dims(), old.dims(), fits)))
    return old;

  Shape dims = x.dims();
  const std::int64_t kind = between(0, 2);
  const int inner = builder::axes_by_stride(x.edge.layout()).back();
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (kind == 1 ? axis != inner : kind == 2 && chance(0.5)) dims[axis] = 1;
    if (x.dims()[axis] == 1 && x.value.size() < 2000 && odd()) dims[axis] = between(1, 3);
  }
  // A residual, laid out as x is.
  const cudnnDataType_t element = some_type(false);
  if (dims == x.dims() && !odd()) return values_for(builder::like(x.edge.layout(), element, dims), -2, 2);
  return input(dims, element);
}

Modelled RandomGraph::noise(const Modelled& x) {
  const Modelled seed =
      model.input(some_layout(Shape(x.dims().size(), 1), CUDNN_DATA_INT64),
                  HostTensor{Shape(x.dims().size(), 1), static_cast<double>(between(-(1LL << 50), 1LL << 50))});
  const Modelled offset = input(seed.dims(), CUDNN_DATA_INT64);
  return model::random(static_cast<cg::Distribution>(between(0, 1)), x.edge.layout(), seed, offset);
}

Modelled RandomGraph::moved(const Modelled& x) {
  Shape dims = x.dims();
  const int axis = static_cast<int>(between(0, std::ssize(dims) - 1));
  const std::int64_t kind = between(0, 3);
  if (kind == 0) {
    dims[axis] = between(1, dims[axis]);
    const Modelled other = input(dims, x.type());
    return chance(0.5) ? model::concat(x, other, axis) : model::concat(other, x, axis);
  }
  if (kind == 1) {
    const std::int64_t start = between(0, dims[axis] / 2), stop = between(start + 1, dims[axis]);
    return model::slice(x, {axis, start, stop, between(1, 3)});
  }
  Shape axes(dims.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + between(0, axis), axes.begin() + axis, axes.end());
  if (kind == 2) return model::permute(x, axes);
  std::ranges::transform(axes, dims.begin(), [&](std::int64_t from) { return x.dims()[from]; });
  return model::reshape(model::reshape(x, {std::ssize(x.value.values) / dims[0], dims[0]}), dims);
}

Modelled RandomGraph::condition(const Modelled& x) {
  const auto comparison = static_cast<cg::Comparison>(between(0, 5));
  Modelled result = model::compare(comparison, x, partner(x));
  if (rare(0.4)) {
    HostTensor mask{x.dims()};
    for (double& value : mask.values) value = static_cast<double>(between(0, 1));
    result = model::logical_or(result, model.input(some_layout(x.dims(), CUDNN_DATA_BOOLEAN), mask));
  }
  if (rare(0.4)) output(result, CUDNN_DATA_BOOLEAN);
  if (chance(0.6)) return result;
  if (chance(0.3)) return model::logical_not(result);
  const Modelled position = model::index(result, static_cast<int>(between(0, std::ssize(x.dims()) - 1)));
  const Modelled other = model::compare(cg::Comparison::less, position, model.number(2, x.dims().size(), true));
  return chance(0.5) ? model::logical_and(result, other) : model::logical_or(other, result);
}

Modelled RandomGraph::pointwise(const Modelled& x) {
  using enum cg::Binary;
  if (rare(0.3)) return moved(x);
  const ActivationCase& activation = activations()[chance(0.4) ? 1 : between(0, std::ssize(activations()) - 1)];
  const std::int64_t kind = between(0, 19);
  if (kind < 8) {
    const cg::Binary function = kind < 5 ? one_of({add, add, multiply}) : static_cast<cg::Binary>(between(0, 9));
    const Modelled other = partner(x);
    return chance(0.8) ? model::pointwise(function, x, other) : model::pointwise(function, other, x);
  }
  if (kind < 12) return model::activate(activation, x);
  if (kind < 14) return model::pointwise(static_cast<cg::Unary>(between(0, 12)), x);
  if (kind < 16) return model::cast(some_type(false), x);
  if (kind == 16) {
    const Modelled other = input(x.dims(), some_type(true));
    return chance(0.5) ? model::activate_backward(activation, x, other)
                       : model::activate_backward(activation, other, floating(x));
  }
  const Modelled holds = condition(x);
  if (kind == 17) return model::cast(some_type(false), holds);
  const Modelled other = partner(holds);
  return chance(0.5) ? model::select(holds, x, other) : model::select(holds, other, x);
}

Modelled RandomGraph::reduction(const Modelled& x) {
  std::vector axes = builder::axes_by_stride(x.edge.layout());
  if (odd()) std::swap(axes[between(0, std::ssize(axes) - 1)], axes.back());
  if (chance(0.5)) std::ranges::reverse(axes);
  axes.resize(between(1, std::ssize(axes)));
  return model::reduce(chance(0.5) ? cg::Reduction::sum : static_cast<cg::Reduction>(between(1, 3)), x, axes);
}

Modelled RandomGraph::convolution(const Modelled& given, cx::Direction direction) {
  const Modelled x = factor(given);
  const int rank = static_cast<int>(x.dims().size()) - 2;
  const bool is_int8 = x.type() == CUDNN_DATA_INT8;
  cx::detail::Convolution c{.compute = is_int8 ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT, .rank = rank, .groups = 1};
  c.mode = odd_size() && chance(0.5) ? cx::ConvolutionMode::convolution : cx::ConvolutionMode::cross_correlation;
  const std::int64_t channels = x.dims()[1];
  if (chance(0.2)) c.groups = std::gcd(channels, one_of<std::int64_t>({2, 4, channels}));
  const std::int64_t others = c.groups * (odd_size() || c.groups > 4 ? between(1, 3) : 8 * between(1, 3));

  // For the data gradient, x is dy.
  const bool back = direction == cx::Direction::backward_data;
  Shape input = x.dims(), filter{back ? channels : others, (back ? others : channels) / c.groups};
  if (back) input[1] = others;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t taps = one_of({1, 2, 3, 3});
    c.stride[axis] = chance(0.25) ? 2 : 1;
    c.dilation[axis] = chance(0.15) ? 2 : 1;
    const std::int64_t reach = (taps - 1) * c.dilation[axis];
    c.padding[axis] = c.padding_end[axis] = between(0, (reach + 1) / 2);
    if (odd_size()) c.padding_end[axis] = between(0, reach);
    std::int64_t& size = input[axis + 2];
    if (back) size = (size - 1) * c.stride[axis] + reach + 1 - c.padding[axis] - c.padding_end[axis];
    if (back && size < 1) size += c.padding[axis] + c.padding_end[axis], c.padding[axis] = c.padding_end[axis] = 0;
    if (size + c.padding[axis] + c.padding_end[axis] <= reach) c.padding[axis] = c.padding_end[axis] = reach;
    filter.push_back(taps);
  }
  const Layout images{x.type(), order, input, cx::Alignment{}}, weights{x.type(), order, filter, cx::Alignment{}};
  const double size = is_int8 ? 2 : 0.25;
  if (direction == cx::Direction::backward_filter) {
    const Layout y = c.output(images, weights);
    return model.convolve(direction, c, x, this->input({y.dims().begin(), y.dims().end()}, x.type(), -size, size),
                          weights);
  }
  const Modelled w = values_for(weights, -size, size);
  return back ? model.convolve(direction, c, w, x, images) : model.convolve(direction, c, x, w, images);
}

Modelled RandomGraph::matmul(const Modelled& given) {
  const Modelled x = factor(given);
  const std::size_t rank = x.dims().size();
  const bool is_left = chance(0.8);
  Shape dims = x.dims();
  for (std::size_t axis = 0; axis + 2 < rank; ++axis) {
    if (chance(0.3)) dims[axis] = dims[axis] == 1 && x.value.size() < 2000 ? 2 : 1;
  }
  const std::int64_t free = odd_size() ? between(1, 21) : 8 * between(1, x.value.size() > 4000 ? 1 : 5);
  dims[rank - 2] = is_left ? x.dims()[rank - 1] : free;
  dims[rank - 1] = is_left ? free : x.dims()[rank - 2];
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (chance(0.4)) std::swap(axes[rank - 2], axes[rank - 1]);
  const cudnnDataType_t element = cx::detail::is_float8(x.type()) ? some_float8() : x.type();
  const Layout plain{element, dims, cx::detail::generator::packed_strides(dims, axes), cx::Alignment{}};
  const double size = x.type() == CUDNN_DATA_INT8 ? 2 : 0.5;
  const Modelled other = values_for(odd() ? some_layout(dims, element) : plain, -size, size);
  return is_left ? model.matmul(x, other) : model.matmul(other, x);
}

Modelled RandomGraph::grouped_matmul(const Modelled& given) {
  const cudnnDataType_t element = type == CUDNN_DATA_FLOAT ? CUDNN_DATA_BFLOAT16 : type;
  const Modelled x = model::cast(element, given);
  const std::int64_t groups = between(1, 5), inner = x.dims()[2],
                     columns = odd_size() ? between(1, 21) : 8 * between(1, 5);
  const Layout by_columns{element, Shape{groups, inner, columns}, Shape{inner * columns, 1, inner}, cx::Alignment{}};
  const Modelled weights = values_for(odd() ? some_layout({groups, inner, columns}, element) : by_columns, -0.5, 0.5);
  HostTensor starts{{groups, 1, 1}};
  for (std::size_t i = 1; i < starts.size(); ++i) starts[i] = static_cast<double>(between(0, x.dims()[1]));
  std::ranges::sort(starts.values);
  return model::grouped_matmul(x, weights, model.input(some_layout(starts.dims, CUDNN_DATA_INT32), starts));
}

Modelled RandomGraph::resampling(const Modelled& given, bool only_averages) {
  const Modelled x = floating(given);
  const std::int64_t kind = only_averages ? 2 : between(0, 5);
  if (kind == 5 && x.dims().size() == 4 && x.value.size() < 8000) return model::upsample(x);
  const bool back = kind == 3 || kind == 4;
  Window window{.ceil_mode = rare(0.7)};
  Shape input = x.dims();
  for (std::size_t axis = 2; axis < input.size(); ++axis) {
    const std::int64_t size = back ? between(1, 3) : between(1, std::min<std::int64_t>(3, input[axis]));
    window.size.push_back(size);
    window.stride.push_back(between(1, x.value.size() > 3000 && back ? 1 : 2));
    window.padding.push_back(between(0, (size - 1) / 2));
    window.padding_end.push_back(odd_size() ? between(0, size - 1 - window.padding.back()) : window.padding.back());
    if (back)
      input[axis] = (input[axis] - 1) * window.stride.back() + size - window.padding.back() - window.padding_end.back();
    // The last window then passes the padding.
    const bool can_shrink =
        back && input[axis] > size && window.stride.back() > 1 && window.padding_end.back() + 1 < size;
    if (window.ceil_mode && can_shrink) --input[axis];
  }
  const auto average = static_cast<cg::Average>(between(0, 1));
  const Layout images{x.type(), order, input, cx::Alignment{}};
  if (kind == 2) return model::average_pool(average, window, x);
  if (kind == 3) return model::average_pool_backward(average, window, x, images);
  if (kind == 4) {
    // From a forward pass of this graph, or of an earlier one.
    if (chance(0.3))
      return model::max_pool_backward(window, x, model::max_pool(window, this->input(input, type))[1], images);
    const auto last = static_cast<double>(HostTensor{window.size}.size() - 1);
    return model::max_pool_backward(window, x, this->input(x.dims(), CUDNN_DATA_INT8, 0, last), images);
  }
  const std::vector results = model::max_pool(window, x);
  if (chance(0.4)) output(results[1], CUDNN_DATA_INT8);
  return results[0];
}

Modelled RandomGraph::first_of(const std::vector<Modelled>& results) {
  const bool all = chance(0.5);
  for (std::size_t i = 1; i < results.size(); ++i) {
    if (all || odd()) output(results[i], odd() ? some_type(true) : CUDNN_DATA_FLOAT);
  }
  return results[0];
}

std::optional<Model::Running> RandomGraph::some_running(const Shape& channels) {
  if (chance(0.5)) return std::nullopt;
  HostTensor mean{channels}, variance{channels};
  for (std::size_t i = 0; i < mean.size(); ++i) {
    mean[i] = static_cast<double>(between(-64, 64)) / 32;
    variance[i] = static_cast<double>(between(1, 64)) / 32;
  }
  const Modelled factor = model.number(0.25, channels.size(), chance(0.5));
  return Model::Running{mean, variance, factor, some_layout(channels, CUDNN_DATA_FLOAT)};
}

Modelled RandomGraph::norm(const Modelled& given) {
  using enum builder::Norm;
  const Modelled x = floating(given);
  const std::size_t rank = x.dims().size();
  builder::Norm kind = rank >= 3 ? one_of({batch, batch, instance, layer, rms}) : one_of({layer, rms});
  if (kind == batch && std::cmp_equal(x.value.size(), x.dims()[1])) kind = instance;

  Shape parameters = channels_of(x), statistics = parameters;
  if (kind == instance) statistics[0] = x.dims()[0];
  const bool has_rows = kind == layer || kind == rms;
  if (has_rows) {
    std::vector axes = builder::axes_by_stride(x.edge.layout());
    axes.resize(rank - (chance(0.7) ? 1 : between(1, std::ssize(axes) - 1)));
    parameters = x.dims(), statistics.assign(rank, 1);
    for (const int axis : axes) std::swap(parameters[axis], statistics[axis]);
  }
  const cudnnDataType_t element = has_rows ? some_type(true) : CUDNN_DATA_FLOAT;
  const Modelled scale = input(parameters, element);
  if (chance(0.35)) {
    const Modelled dy = input(x.dims(), odd() ? some_type(true) : x.type());
    const Modelled inv_std = input(statistics, CUDNN_DATA_FLOAT, 0.5, 2);
    const std::optional mean = kind == rms ? std::nullopt : std::optional{input(statistics, CUDNN_DATA_FLOAT)};
    return first_of(model::normalize_backward(kind, {x, dy, scale, mean ? &*mean : nullptr, inv_std}));
  }
  std::optional<Modelled> bias;
  if (kind != rms || chance(0.3)) bias = input(parameters, has_rows && odd() ? some_type(true) : element);
  const std::optional running = kind == batch ? some_running(parameters) : std::nullopt;
  std::vector results = model.normalize(kind, x, scale, bias ? &*bias : nullptr, running ? &*running : nullptr);
  if (kind == rms) results.erase(results.begin() + 1);
  return first_of(results);
}

Modelled RandomGraph::batch_norm_part(const Modelled& given, int which) {
  const Modelled x = floating(given);
  const Shape channels = channels_of(x);
  const auto count = static_cast<std::int64_t>(x.value.size()) / channels[1];
  const auto parameter = [&](double least = -2) { return input(channels, CUDNN_DATA_FLOAT, least); };
  if (which <= 1) {
    const std::vector sums = model::statistics(chance(0.5) ? output(x, type) : x);
    if (which == 0 || count < 2) return output(sums[1], CUDNN_DATA_FLOAT), sums[0];
    const Modelled scale = parameter(), bias = parameter();
    const std::optional running = some_running(channels);
    return first_of(model.finalize(sums[0], sums[1], count, scale, bias, running ? &*running : nullptr));
  }
  const Modelled scale = parameter(), mean = parameter(), inv_std = parameter(0.5);
  if (which == 2) return model::batch_norm_inference(x, scale, parameter(), mean, inv_std);
  return first_of(model::weight_gradients({input(x.dims(), type), x, scale, &mean, inv_std}));
}

}  // namespace testing
