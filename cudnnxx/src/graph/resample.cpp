#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include <cudnnxx/graph/resample.hpp>

#include "base/errors.hpp"
#include "base/layouts.hpp"
#include "generator/windows.hpp"
#include "graph/program.hpp"

namespace cudnnxx::detail::builder {

namespace {

using Fractions = std::vector<cudnnFraction_t>;

struct Mode {
  std::string_view name;
  cudnnResampleMode_t resample;
  cudnnPaddingMode_t padding;
};

constexpr Mode maximum{"max_pool", CUDNN_RESAMPLE_MAXPOOL, CUDNN_NEG_INF_PAD};
constexpr Mode bilinear{"upsample_bilinear", CUDNN_RESAMPLE_BILINEAR, CUDNN_EDGE_VAL_PAD};

/// By `Average`.
constexpr std::array<Mode, 2> averages{{
    {"average_pool with padding", CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING, CUDNN_ZERO_PAD},
    {"average_pool without padding", CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING, CUDNN_ZERO_PAD},
}};

struct Resampling {
  std::string name;
  Mode mode;
  Fractions size, stride, padding, padding_end;
  std::vector<std::int64_t> output;
  /// The part of `padding_end` that ceil mode added.
  generator::Extents overhang;

  [[nodiscard]] Descriptor describe() const {
    return Descriptor{CUDNN_BACKEND_RESAMPLE_DESCRIPTOR, "a resampling window"}
        .set(CUDNN_ATTR_RESAMPLE_MODE, mode.resample)
        .set(CUDNN_ATTR_RESAMPLE_PADDING_MODE, mode.padding)
        .set(CUDNN_ATTR_RESAMPLE_COMP_TYPE, CUDNN_DATA_FLOAT)
        .set_raw(CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, 1, &propagate)
        .set(CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, static_cast<std::int64_t>(size.size()))
        .set(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, std::span{size})
        .set(CUDNN_ATTR_RESAMPLE_STRIDES, std::span{stride})
        .set(CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, std::span{padding})
        .set(CUDNN_ATTR_RESAMPLE_POST_PADDINGS, std::span{padding_end})
        .finalize();
  }

  [[nodiscard]] generator::Pooling over(const Layout& model, Ints input) const {
    const auto own_axes = [&](const Fractions& fractions) {
      generator::Extents values;
      for (const cudnnFraction_t& value : std::span{fractions}.last(input.size() - 2))
        values.push_back(value.numerator);
      return values;
    };
    return {own_axes(size),
            own_axes(stride),
            own_axes(padding),
            like(model, CUDNN_DATA_FLOAT, input),
            like(model, CUDNN_DATA_FLOAT, output),
            overhang};
  }
  [[nodiscard]] bool counts_padding() const { return mode.resample == CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING; }
  [[nodiscard]] std::string backward_name() const { return name + " backward"; }

  /// cuDNN would count the overhang as padding.
  [[nodiscard]] Node node(bool is_backward, decltype(Node::lower) lower, decltype(Node::define) define) const {
    if (counts_padding() && std::ranges::max(overhang) > 0) lower = nullptr;
    Node made{.name = is_backward ? backward_name() : name,
              .lower = std::move(lower),
              .axes = Axes::images,
              .resamples = true,
              .define = std::move(define)};
    constexpr auto count = &cudnnFraction_t::numerator;
    const bool is_uneven = !std::ranges::equal(padding, padding_end, {}, count, count);
    if (mode.padding == CUDNN_ZERO_PAD) made.subject = AveragePooling{is_backward, counts_padding() && is_uneven};
    return made;
  }

  static constexpr auto propagate = CUDNN_PROPAGATE_NAN;
};

/// A 1-D list gains a height of `neutral`, as its images do.
Fractions whole(Ints values, std::int64_t neutral) {
  Fractions fractions(values.size() == 1 ? 1 : 0, {neutral, 1});
  for (const std::int64_t value : values) fractions.push_back({value, 1});
  return fractions;
}

Resampling pooling(const Mode& mode, const Window& window, const Layout& input) {
  const std::string name =
      fmt::format("{}<size {}, stride {}, padding {} and {}{}>", mode.name, window.size, window.stride, window.padding,
                  window.padding_end, window.ceil_mode ? ", ceil mode" : "");
  constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
  std::vector output = dims_of(input);
  generator::Extents overhang(window.size.size());
  generator::Extents after(window.padding_end.begin(), window.padding_end.end());
  for (std::size_t axis = 0; axis < window.size.size(); ++axis) {
    const auto [least_step, most_step] = std::minmax(window.size[axis], window.stride[axis]);
    const auto [least_padding, most_padding] = std::minmax(window.padding[axis], window.padding_end[axis]);
    require(least_step >= 1 && most_step <= most, "{}: sizes and strides must be from 1 to {}", name, most);
    require(least_padding >= 0 && most_padding < window.size[axis],
            "{}: the padding must be at least 0 and less than the size", name);
    const std::int64_t padded = output[axis + 2] + window.padding[axis] + window.padding_end[axis];
    require(padded >= window.size[axis], "{}: the window is larger than the padded input {}", name, input.dims());
    if (window.ceil_mode) {
      after[axis] += overhang[axis] = generator::overhang_of(output[axis + 2], window.size[axis], window.stride[axis],
                                                             window.padding[axis], window.padding_end[axis]);
    }
    output[axis + 2] = (padded + overhang[axis] - window.size[axis]) / window.stride[axis] + 1;
  }
  return {name,   mode,    whole(window.size, 1), whole(window.stride, 1), whole(window.padding, 0), whole(after, 0),
          output, overhang};
}

bool has_room_for_indices(const generator::Pooling& window) { return generator::volume(window.size) <= 256; }

/// y, and for a maximum its indices.
std::vector<Edge> forward(const Resampling& resampling, const Edge& x) {
  const bool has_indices = resampling.mode.resample == CUDNN_RESAMPLE_MAXPOOL;
  const auto lower = [resampling, has_indices](Site& site) {
    Descriptor operation{CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR, "a resampling"};
    operation.set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC, resampling.describe())
        .set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC, site.input(0))
        .set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC, site.result(0));
    if (has_indices && site.is_used(1)) operation.set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_IDXDESC, site.result(1));
    return operation.finalize();
  };
  const generator::Pooling window = resampling.over(x.layout(), x.layout().dims());
  const auto define = [resampling, has_indices, window](const Terms& inputs) -> Terms {
    if (resampling.mode.resample == CUDNN_RESAMPLE_BILINEAR) return {doubled(inputs[0], window.output)};
    if (!has_indices) return {window.average(inputs[0], resampling.counts_padding())};
    const Term y = window.maximum(inputs[0]);
    return {y, window.place_of(y, inputs[0])};
  };
  std::vector results{window.output};
  if (has_indices) results.push_back(like(x.layout(), CUDNN_DATA_INT8, resampling.output));
  Node node = resampling.node(/*is_backward=*/false, lower, define);
  if (has_indices && !has_room_for_indices(window))
    node.unusable = {1, "indices cannot tell more than 256 places apart"};
  return add_node(node, {x}, results);
}

/// The inputs are dy, and for a maximum its indices.
Edge backward(const Resampling& resampling, const std::vector<Edge>& inputs, const Layout& input) {
  const std::string name = resampling.backward_name();
  const bool has_indices = inputs.size() > 1;
  require_dims(name, "dy", inputs[0], resampling.output);
  if (has_indices) require_dims(name, "the indices", inputs[1], resampling.output);
  const auto lower = [resampling, has_indices](Site& site) {
    Descriptor operation{CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR, "a resampling's gradient"};
    operation.set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DESC, resampling.describe())
        .set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DYDESC, site.input(0))
        .set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC, site.result(0));
    if (has_indices) operation.set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_IDXDESC, site.input(1));
    return operation.finalize();
  };
  const generator::Pooling window = resampling.over(inputs[0].layout(), input.dims());
  require(!has_indices || has_room_for_indices(window), "{}: indices cannot tell more than 256 places apart", name);
  const auto define = [window, counts_padding = resampling.counts_padding()](const Terms& given) {
    return Terms{given.size() > 1 ? window.maximum_backward(given[0], given[1])
                                  : window.average_backward(given[0], counts_padding)};
  };
  return add_node(resampling.node(/*is_backward=*/true, lower, define), inputs, {window.input})[0];
}

}  // namespace

std::array<Edge, 2> max_pool(const Window& window, const Edge& x) {
  const std::vector results = forward(pooling(maximum, window, x.layout()), x);
  return {results[0], results[1]};
}

Edge max_pool_backward(const Window& window, const Edge& dy, const Edge& indices, const Layout& input) {
  return backward(pooling(maximum, window, input), {dy, indices}, input);
}

Edge average_pool(graph::Average average, const Window& window, const Edge& x) {
  return forward(pooling(entry(averages, average), window, x.layout()), x)[0];
}

Edge average_pool_backward(graph::Average average, const Window& window, const Edge& dy, const Layout& input) {
  return backward(pooling(entry(averages, average), window, input), {dy}, input);
}

Edge upsample_bilinear(const Edge& x) {
  const Layout input = x.layout();
  const auto both = [](std::int64_t numerator, std::int64_t denominator) {
    return Fractions(2, {numerator, denominator});
  };
  const std::vector output{input.dim(0), input.dim(1), 2 * input.dim(2), 2 * input.dim(3)};
  return forward({std::string{bilinear.name}, bilinear, both(2, 1), both(1, 2), both(1, 2), both(1, 1), output}, x)[0];
}

}  // namespace cudnnxx::detail::builder
