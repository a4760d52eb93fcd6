#include <algorithm>

#include "autograd/math.hpp"
#include "ops/shape/rearrange.hpp"

namespace autograd {
namespace {

using detail::require;

/// What is added at the two ends of a dimension.
struct Margins {
  std::int64_t dim;
  std::int64_t before;
  std::int64_t after;
};

Tensor pad_constant(const Tensor& input, const std::vector<Margins>& all, Scalar value) {
  detail::Region kept{input.shape()};
  detail::Region placed = kept;
  Shape shape = input.shape();
  for (const auto& [d, before, after] : all) {
    kept.starts[d] = std::max<std::int64_t>(-before, 0);
    placed.starts[d] = std::max<std::int64_t>(before, 0);
    kept.shape[d] += std::min<std::int64_t>(before, 0) + std::min<std::int64_t>(after, 0);
    require(kept.shape[d] >= 0, "pad", "padding {} and {} removes more than dimension {} of shape {} holds", before,
            after, d, input.shape());
    shape[d] += before + after;
  }
  placed.shape = kept.shape;
  const Shape order = detail::dense_like(detail::layout_of(input)).order();
  const detail::Surround surround{detail::dense(shape, order, input.dtype(), input.device()), placed, value};
  return detail::apply_one(surround, {detail::view_region(input, kept)});
}

Tensor pad_from_inside(const Tensor& input, Margins margins, PadMode mode) {
  const auto [d, before, after] = margins;
  const std::int64_t size = input.size(d);
  const std::int64_t most = mode == PadMode::reflect ? size - 1 : size;
  require(size > 0 && size + before + after > 0, "pad", "padding {} and {} leaves nothing in dimension {} of shape {}",
          before, after, d, input.shape());
  require(mode == PadMode::replicate || std::max(before, after) <= most, "pad",
          "expected padding of at most {} for dimension {} of shape {}, got {} and {}", most, d, input.shape(), before,
          after);
  const auto margin = [&](std::int64_t count, bool is_before) {
    if (mode == PadMode::circular) return input.narrow(d, is_before ? size - count : 0, count);
    if (mode == PadMode::reflect) {
      const Tensor inner = input.narrow(d, is_before ? 1 : most - count, count);
      return count > 1 ? inner.flip(d) : inner;
    }
    Shape shape = input.shape();
    shape[d] = count;
    return input.narrow(d, is_before ? 0 : size - 1, 1).expand(shape);
  };
  std::vector parts{input};
  if (before > 0) parts.insert(parts.begin(), margin(before, true));
  if (after > 0) parts.push_back(margin(after, false));
  const Tensor whole = detail::apply_one(detail::Cat{d, detail::dense_like(detail::layout_of(input)).order()}, parts);
  return std::min(before, after) < 0
             ? whole.narrow(d, std::max<std::int64_t>(-before, 0), size + before + after).clone()
             : whole;
}

}  // namespace

Tensor pad(const Tensor& input, const Shape& padding, const PadOptions& options) {
  require(padding.size() % 2 == 0 && std::ssize(padding) <= 2 * input.dim(), "pad",
          "expected a pair of numbers for each of at most {} dimensions, got {}", input.dim(), padding);
  std::vector<Margins> all;
  for (std::int64_t i = 0; i < std::ssize(padding); i += 2) {
    all.push_back({input.dim() - 1 - (i / 2), padding[i], padding[i + 1]});
  }
  if (options.mode == PadMode::constant || all.empty()) return pad_constant(input, all, options.value);
  Tensor result = input;
  for (const Margins& margins : all) result = pad_from_inside(result, margins, options.mode);
  return result;
}

}  // namespace autograd
