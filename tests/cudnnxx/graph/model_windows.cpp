// The model's pooling and upsampling.

#include <algorithm>
#include <cmath>

#include "model.hpp"

namespace testing::model {

namespace {

struct Tap {
  std::size_t input;
  /// In the window, counted by rows.
  double place;
};

/// For each element of the output, those of the input that are under its window.
std::vector<std::vector<Tap>> windows(const Window& window, const Shape& input, const Shape& output) {
  std::vector<std::vector<Tap>> all(HostTensor{output}.size());
  const std::size_t places = HostTensor{window.size}.size();
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (std::size_t place = 0; place < places; ++place) {
      auto rest = static_cast<std::int64_t>(i), tap = static_cast<std::int64_t>(place);
      std::int64_t offset = 0, stride = 1;
      bool is_inside = true;
      for (std::size_t axis = window.size.size(); axis-- > 0; stride *= input[axis + 2]) {
        const std::int64_t at =
            rest % output[axis + 2] * window.stride[axis] - window.padding[axis] + tap % window.size[axis];
        is_inside &= at >= 0 && at < input[axis + 2];
        offset += at * stride;
        rest /= output[axis + 2], tap /= window.size[axis];
      }
      if (is_inside) all[i].push_back({static_cast<std::size_t>(rest * stride + offset), static_cast<double>(place)});
    }
  }
  return all;
}

builder::Window erased(const Window& window) {
  return {window.size, window.stride, window.padding, window.padding_end, window.ceil_mode};
}

Shape shape(const builder::Edge& edge) {
  const Layout layout = edge.layout();
  return {layout.dims().begin(), layout.dims().end()};
}

/// Each window's average or, going `back`, its gradient.
Modelled averaged(cg::Average average, const Window& window, const Modelled& x, const builder::Edge& edge, bool back) {
  const Shape dims = shape(edge);
  const auto all = back ? windows(window, dims, x.dims()) : windows(window, x.dims(), dims);
  Shape padded = back ? dims : x.dims();
  for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
    padded[axis + 2] += window.padding[axis] + window.padding_end[axis];
  }
  const auto with_padding =
      windows({window.size, window.stride, Shape(window.size.size())}, padded, back ? x.dims() : dims);
  const auto function = [&](const HostTensor& from) {
    HostTensor to{dims};
    for (std::size_t i = 0; i < all.size(); ++i) {
      const std::size_t count = average == cg::Average::include_padding ? with_padding[i].size() : all[i].size();
      for (const Tap& tap : all[i]) to[back ? tap.input : i] += from[back ? i : tap.input] / static_cast<double>(count);
    }
    return to;
  };
  return {linear(function, x), edge};
}

}  // namespace

std::vector<Modelled> max_pool(const Window& window, const Modelled& x) {
  const std::array edges = builder::max_pool(erased(window), x.edge);
  Bounded y = Bounded::exactly(HostTensor{shape(edges[0])}), places = y;
  for (std::size_t i = 0; const std::vector<Tap>& taps : windows(window, x.dims(), y.value.dims)) {
    Tap best = taps[0];
    for (const Tap& tap : taps) {
      if (!std::isnan(x.value[best.input]) && !(x.value[tap.input] <= x.value[best.input])) best = tap;
      y.radius[i] = std::max(y.radius[i], x.radius[tap.input]);
    }
    y.value[i] = x.value[best.input];
    places.value[i] = best.place;
    const auto is_rival = [&](const Tap& tap) { return distance(x.value[tap.input], y.value[i]) <= 2 * y.radius[i]; };
    const auto is_special = [&](const Tap& tap) { return !std::isfinite(x.value[tap.input] + x.radius[tap.input]); };
    if (std::ranges::any_of(taps, is_special) || (y.radius[i] > 0 && std::ranges::count_if(taps, is_rival) > 1))
      places.radius[i] = INFINITY;
    ++i;
  }
  return {{y, edges[0]}, {places, edges[1]}};
}

Modelled max_pool_backward(const Window& window, const Modelled& dy, const Modelled& indices, const Layout& input) {
  const builder::Edge edge = builder::max_pool_backward(erased(window), dy.edge, indices.edge, input);
  const auto all = windows(window, shape(edge), dy.dims());
  const auto function = [&](const HostTensor& from) {
    HostTensor to{shape(edge)};
    for (std::size_t i = 0; i < all.size(); ++i) {
      for (const Tap& tap : all[i]) {
        if (indices.radius[i] > 0) to[tap.input] = NAN;
        if (tap.place == indices.value[i]) to[tap.input] += from[i];
      }
    }
    return to;
  };
  return {linear(function, dy), edge};
}

Modelled average_pool(cg::Average average, const Window& window, const Modelled& x) {
  return averaged(average, window, x, builder::average_pool(average, erased(window), x.edge), false);
}

Modelled average_pool_backward(cg::Average average, const Window& window, const Modelled& dy, const Layout& input) {
  return averaged(average, window, dy, builder::average_pool_backward(average, erased(window), dy.edge, input), true);
}

Modelled upsample(const Modelled& x) {
  const builder::Edge edge = builder::upsample_bilinear(x.edge);
  const std::int64_t height = x.dims()[2], width = x.dims()[3];
  const auto function = [&](const HostTensor& from) {
    HostTensor to{shape(edge)};
    for (std::int64_t i = 0; double& value : to.values) {
      const std::int64_t plane = i / (4 * height * width), row = i / (2 * width) % (2 * height),
                         column = i % (2 * width);
      for (const std::int64_t h : {row / 2, std::min((row + 1) / 2, height - 1)}) {
        for (const std::int64_t w : {column / 2, std::min((column + 1) / 2, width - 1)}) {
          value += from[(plane * height + h) * width + w] / 4;
        }
      }
      ++i;
    }
    return to;
  };
  Bounded result = linear(function, x);
  // An engine may multiply a neighbour by 0.
  if (!std::ranges::all_of((x.value + x.radius).values, [](double value) { return std::isfinite(value); })) {
    result.radius =
        each(result.value, result.radius, [](double value, double r) { return std::isnan(value) ? r : INFINITY; });
  }
  return {result, edge};
}

}  // namespace testing::model
