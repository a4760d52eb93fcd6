#include "base/convolution.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "base/errors.hpp"
#include "base/layouts.hpp"

namespace cudnnxx::detail {

namespace {

using Spatial = std::array<std::int64_t, 3>;

/// Small enough that the arithmetic on a dimension cannot overflow.
constexpr std::int64_t max_parameter = std::numeric_limits<std::int32_t>::max();

}  // namespace

void Convolution::validate() const {
  const auto within = [&](std::string_view name, const Spatial& values, std::int64_t least) {
    const Ints used = Ints{values}.first(rank);
    require(std::ranges::min(used) >= least && std::ranges::max(used) <= max_parameter,
            "a convolution's {} must be from {} to {}, but it is {}", name, least, max_parameter, used);
  };
  within("padding", padding, 0);
  within("padding_end", padding_end, 0);
  within("stride", stride, 1);
  within("dilation", dilation, 1);
  require(groups >= 1 && groups <= max_parameter, "a convolution's groups must be from 1 to {}, but it is {}",
          max_parameter, groups);
}

Layout Convolution::output(const Layout& input, const Layout& filter) const {
  require(input.dim(1) % groups == 0 && input.dim(1) / groups == filter.dim(1),
          "the input {} has {} channels, but the filter {} takes {} in each of {} groups", input.dims(), input.dim(1),
          filter.dims(), filter.dim(1), groups);
  require(filter.dim(0) % groups == 0, "the filter's {} output channels do not divide into {} groups", filter.dim(0),
          groups);

  std::vector dims{input.dim(0), filter.dim(0)};
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t padded = input.dim(axis + 2) + padding[axis] + padding_end[axis];
    const std::int64_t taps = filter.dim(axis + 2);
    require(taps - 1 <= (padded - 1) / dilation[axis],
            "in spatial dimension {} the filter has {} taps, {} apart, but the padded input has only {} elements", axis,
            taps, dilation[axis], padded);
    dims.push_back((padded - 1 - (taps - 1) * dilation[axis]) / stride[axis] + 1);
  }
  return {input.type(), filter.order(), dims, Alignment{}};
}

std::string Convolution::to_string() const {
  const auto used = [&](const Spatial& values) { return Ints{values}.first(rank); };
  std::string text = fmt::format("{}-D convolution in {}, padding {}", rank, name_of(compute), used(padding));
  if (padding_end != padding) text += fmt::format(" and {}", used(padding_end));
  text += fmt::format(", stride {}", used(stride));
  if (std::ranges::max(used(dilation)) > 1) text += fmt::format(", dilation {}", used(dilation));
  if (groups > 1) text += fmt::format(", {} groups", groups);
  if (mode == ConvolutionMode::convolution) text += ", flipped";
  return text;
}

void ConvolutionProblem::validate() const {
  const Layout expected = convolution.output(input, filter);
  require(std::ranges::equal(expected.dims(), output.dims()),
          "the output is {}, but the input {} and the filter {} give {}", output.dims(), input.dims(), filter.dims(),
          expected.dims());
}

std::string ConvolutionProblem::to_string() const {
  constexpr std::array names{"forward", "backward-data", "backward-filter"};
  return fmt::format("{} {}: {} * {} -> {}{}", names.at(static_cast<std::size_t>(direction)), convolution.to_string(),
                     input.to_string(), filter.to_string(), output.to_string(), blend_suffix(blend));
}

Convolution at_least_2d(const Convolution& convolution) {
  if (convolution.rank > 1) return convolution;
  Convolution lifted = convolution;
  lifted.rank = 2;
  lifted.padding = {0, convolution.padding[0]};
  lifted.padding_end = {0, convolution.padding_end[0]};
  lifted.stride = {1, convolution.stride[0]};
  lifted.dilation = {1, convolution.dilation[0]};
  return lifted;
}

ConvolutionProblem normalised(const ConvolutionProblem& problem) {
  const auto normal = [&](const Layout& layout) { return settled(at_least_4d(layout), problem.filter.order()); };
  return {problem.direction,      at_least_2d(problem.convolution), normal(problem.input),
          normal(problem.filter), normal(problem.output),           problem.blend};
}

}  // namespace cudnnxx::detail
