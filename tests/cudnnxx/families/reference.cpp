#include "reference.hpp"

#include <algorithm>
#include <numeric>

namespace testing::reference {

namespace {

using Inputs = std::vector<Values>;

Inputs lifted(const Tensors& tensors) {
  Inputs inputs;
  for (const HostTensor& tensor : tensors) inputs.emplace_back(tensor.values.begin(), tensor.values.end());
  return inputs;
}

/// The function whose one output has `size` elements, each `element(inputs, index)`.
Function by_element(std::size_t size, const std::function<Number(const Inputs&, std::size_t)>& element) {
  return [=](const Inputs& inputs) {
    Inputs outputs{Values(size > 0 ? size : inputs[0].size())};
    for (std::size_t i = 0; i < outputs[0].size(); ++i) outputs[0][i] = element(inputs, i);
    return outputs;
  };
}

constexpr std::size_t same_size = 0;

std::size_t count_of(const Shape& dims) { return HostTensor{dims}.size(); }

double reduce_group(const std::vector<double>& group, cx::ReductionOp op, double& index) {
  const auto fold = [&](double start, auto step) { return std::accumulate(group.begin(), group.end(), start, step); };
  const auto best = [&](auto key) {
    const auto found = std::ranges::max_element(group, {}, key);
    index = static_cast<double>(found - group.begin());
    return *found;
  };
  using enum cx::ReductionOp;
  switch (op) {
    case sum: return fold(0, std::plus{});
    case mean: return fold(0, std::plus{}) / static_cast<double>(group.size());
    case product: return fold(1, std::multiplies{});
    case product_of_nonzeros: return fold(1, [](double a, double v) { return v == 0 ? a : a * v; });
    case min: return best(std::negate{});
    case max: return best(std::identity{});
    case abs_max: return std::abs(best([](double v) { return std::abs(v); }));
    case norm1: return fold(0, [](double a, double v) { return a + std::abs(v); });
    default: return std::sqrt(fold(0, [](double a, double v) { return a + v * v; }));
  }
}

}  // namespace

Tensors evaluate(const Function& function, const Tensors& inputs) {
  Tensors outputs;
  for (const Values& values : function(lifted(inputs))) {
    HostTensor& output = outputs.emplace_back(Shape{std::ssize(values)});
    for (std::size_t i = 0; i < values.size(); ++i) output[i] = values[i].real();
  }
  return outputs;
}

Tensors gradients(const Function& function, const Tensors& inputs, const Tensors& output_gradients) {
  constexpr double step = 1e-30;
  Inputs point = lifted(inputs);
  Tensors result;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    HostTensor& gradient = result.emplace_back(inputs[input].dims);
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      point[input][i].imag(step);
      const Inputs outputs = function(point);
      point[input][i].imag(0);
      for (std::size_t output = 0; output < outputs.size(); ++output) {
        for (std::size_t j = 0; j < outputs[output].size(); ++j) {
          gradient[i] += output_gradients[output][j] * outputs[output][j].imag() / step;
        }
      }
    }
  }
  return result;
}

Shape unravel(std::size_t index, const Shape& dims) {
  Shape at(dims.size());
  for (std::size_t axis = dims.size(); axis-- > 0; index /= dims[axis]) at[axis] = index % dims[axis];
  return at;
}

std::size_t ravel(const Shape& at, const Shape& dims) {
  std::size_t index = 0;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) index = index * dims[axis] + (dims[axis] > 1 ? at[axis] : 0);
  return index;
}

Function activation(const cx::ActivationOptions& options) {
  return by_element(same_size, [options](const Inputs& inputs, std::size_t i) -> Number {
    const Number x = inputs[0][i];
    const double c = options.coefficient;
    using enum cx::ActivationMode;
    switch (options.mode) {
      case relu: return x.real() > 0 ? x : 0;
      case clipped_relu: return x.real() >= c ? c : x.real() > 0 ? x : 0;
      case elu: return x.real() > 0 ? x : c * (std::exp(x) - 1.0);
      case sigmoid: return 1.0 / (1.0 + std::exp(-x));
      case swish: return x / (1.0 + std::exp(-c * x));
      default: return std::tanh(x);
    }
  });
}

Function softmax(const Shape& dims, const cx::SoftmaxOptions& options) {
  Shape groups = dims;
  std::fill_n(groups.begin() + options.axis, options.axis_count, 1);
  std::vector<std::size_t> group_of(count_of(dims));
  for (std::size_t i = 0; i < group_of.size(); ++i) group_of[i] = ravel(unravel(i, dims), groups);
  return [=](const Inputs& inputs) {
    Values y = inputs[0];
    // Shifted by one member of each group, so that a group of one has a gradient of exactly 0.
    Values shifts(y.size());
    for (std::size_t i = 0; i < y.size(); ++i) shifts[group_of[i]] = y[i];
    for (std::size_t i = 0; i < y.size(); ++i) y[i] -= shifts[group_of[i]];
    Values sums(y.size());
    for (std::size_t i = 0; i < y.size(); ++i) sums[group_of[i]] += std::exp(y[i]);
    for (std::size_t i = 0; i < y.size(); ++i) {
      y[i] -= std::log(sums[group_of[i]]);
      if (options.mode != cx::SoftmaxMode::log) y[i] = std::exp(y[i]);
    }
    return Inputs{y};
  };
}

Function lrn(const Shape& dims, const cx::LrnOptions& options) {
  const std::int64_t channels = dims[1];
  const std::int64_t pixels = count_of(dims) / dims[0] / channels;
  return by_element(same_size, [=](const Inputs& inputs, std::size_t i) {
    const std::int64_t own = i / pixels % channels;
    Number squares = 0;
    for (std::int64_t c = own - (options.size - 1) / 2; c <= own + options.size / 2; ++c) {
      if (c < 0 || c >= channels) continue;
      const Number neighbour = inputs[0][i + (c - own) * pixels];
      squares += neighbour * neighbour;
    }
    return inputs[0][i] / std::pow(options.k + options.alpha / options.size * squares, options.beta);
  });
}

Function pooling(const Shape& input, const Shape& output, const cx::detail::Pooling& options) {
  const std::size_t taps = count_of(options.window);
  std::vector<std::vector<std::size_t>> windows(count_of(output));
  std::vector<std::size_t> with_padding(windows.size());
  for (std::size_t i = 0; i < windows.size(); ++i) {
    for (std::size_t tap = 0; tap < taps; ++tap) {
      Shape at = unravel(i, output);
      bool inside = true, is_padded = true;
      for (std::size_t axis = 0; axis < options.window.size(); ++axis) {
        std::int64_t& position = at[axis + 2];
        position = position * options.stride[axis] - options.padding[axis] + unravel(tap, options.window)[axis];
        inside &= position >= 0 && position < input[axis + 2];
        is_padded &= position < input[axis + 2] + options.padding[axis];
      }
      with_padding[i] += is_padded ? 1 : 0;
      if (inside) windows[i].push_back(ravel(at, input));
    }
  }
  return by_element(windows.size(), [=, mode = options.mode](const Inputs& inputs, std::size_t i) {
    const Values& x = inputs[0];
    if (mode == cx::PoolingMode::max) return x[std::ranges::max(windows[i], {}, [&](auto j) { return x[j].real(); })];
    Number sum = 0;
    for (const std::size_t j : windows[i]) sum += x[j];
    return sum / static_cast<double>(mode == cx::PoolingMode::average ? with_padding[i] : windows[i].size());
  });
}

Function affine_grid(const cx::GridShape& shape) {
  const Shape dims{shape.n, shape.h, shape.w, 2};
  return by_element(count_of(dims), [=](const Inputs& inputs, std::size_t i) {
    const Shape at = unravel(i, dims);
    const Number* const row = &inputs[0][at[0] * 6 + at[3] * 3];
    return row[0] * (2.0 * at[2] / (shape.w - 1) - 1) + row[1] * (2.0 * at[1] / (shape.h - 1) - 1) + row[2];
  });
}

Function grid_sampler(const Shape& input, const cx::GridShape& shape) {
  const Shape dims{shape.n, input[1], shape.h, shape.w};
  return by_element(count_of(dims), [=](const Inputs& inputs, std::size_t i) {
    const Shape at = unravel(i, dims);
    const Number* const point = &inputs[1][((at[0] * shape.h + at[2]) * shape.w + at[3]) * 2];
    const Number x = (point[0] + 1.0) * ((input[3] - 1) / 2.0);
    const Number y = (point[1] + 1.0) * ((input[2] - 1) / 2.0);
    const auto weight = [](Number distance) {
      return std::abs(distance.real()) >= 1 ? 0 : distance.real() < 0 ? 1.0 + distance : 1.0 - distance;
    };
    const Number* pixel = &inputs[0][ravel({at[0], at[1], 0, 0}, input)];
    Number sum = 0;
    for (int row = 0; row < input[2]; ++row) {
      for (int column = 0; column < input[3]; ++column)
        sum += *pixel++ * weight(y - 1.0 * row) * weight(x - 1.0 * column);
    }
    return sum;
  });
}

std::pair<HostTensor, HostTensor> reduce(const HostTensor& x, const Shape& output, cx::ReductionOp op) {
  HostTensor y{output};
  HostTensor indices{output};
  std::vector<std::vector<double>> groups(y.size());
  for (std::size_t i = 0; i < x.size(); ++i) groups[ravel(unravel(i, x.dims), output)].push_back(x[i]);
  for (std::size_t i = 0; i < y.size(); ++i) y[i] = reduce_group(groups[i], op, indices[i]);
  return {y, indices};
}

}  // namespace testing::reference
