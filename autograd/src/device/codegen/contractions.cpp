#include "device/codegen/contractions.hpp"

#include <algorithm>

#include "device/codegen/statements.hpp"

namespace autograd::detail::gpu {
namespace {

using kernels::ceil_div;

/// The size of equal parts of `count`, each at most `most`.
std::int64_t even_part(std::int64_t count, std::int64_t most) { return ceil_div(count, ceil_div(count, most)); }

void share_product(Tiling& tiling, std::int64_t terms, bool is_wide) {
  tiling.multipliers = is_wide ? 256 : 128;
  // Two blocks that wrote to one sector would each have it read from memory.
  const std::int64_t whole_sectors = even_part(ceil_div(tiling.columns, 16), 8) * 16;
  tiling.across = (is_wide ? 256 : std::min(tiling.columns, whole_sectors)) / tiling.width;
  tiling.down = (384 - tiling.multipliers) / tiling.across;
  const std::int64_t rows_each = 128 / tiling.down;
  tiling.turns = ceil_div(rows_each, 4);
  tiling.depth = rows_each / tiling.turns;
  tiling.stretches = ceil_div(tiling.rows, tiling.down * tiling.depth * tiling.turns);
  tiling.least_blocks = 1;
  tiling.shared_bytes = (is_wide ? 213 : 164) << 10;
  if (is_wide) tiling.spare_bytes = 13 << 10;
  // Each block reads its part of the right operand again for each tile, and so needs it in the L2 cache.
  tiling.least_waves = ceil_div(tiling.columns * terms * 2, 16 << 20);
}

const Images& images_of_strips(const ConvolutionCall::Problem& p) {
  return p.pass == ConvolutionCall::Pass::backward_data ? p.x : p.y;
}

/// The length, a multiple of `unit`, at which a line's strips load least.
std::int64_t strip_for(std::int64_t pixels, std::int64_t unit, std::int64_t longest) {
  return even_part(ceil_div(pixels, unit), std::max<std::int64_t>(longest / unit, 1)) * unit;
}

void share_depthwise(Tiling& tiling, const ConvolutionCall::Problem& p, bool writes_bits) {
  using enum ConvolutionCall::Pass;
  const std::int64_t taps = p.w.h * p.w.w;
  const std::int64_t stride = p.sliding.stride[2];
  const std::int64_t bytes = element_size(p.dtype);
  const std::int64_t pixels = images_of_strips(p).w;
  const std::int64_t most_channels = p.pass == backward_filter ? std::max<std::int64_t>(4 / bytes, 1) : 4;
  const std::int64_t channels = p.pass == backward_filter ? most_channels
                                : writes_bits             ? 8
                                                          : std::min(tiling.width, most_channels);
  const std::int64_t longest = std::min<std::int64_t>(8, 32 / channels);
  tiling.strip = p.pass == backward_data ? strip_for(pixels, stride, longest) : strip_for(pixels, 1, longest / stride);
  tiling.width = p.pass == backward_filter ? channels * taps : channels;
  tiling.depth = p.pass == backward_filter ? 1 : tiling.strip;
  // A team takes up to one line of the cache from each pixel.
  tiling.across = even_part(p.x.c / channels, 128 / (channels * bytes));
  tiling.down = 256 / tiling.across;
  tiling.stretches = ceil_div(tiling.rows / pixels * ceil_div(pixels, tiling.strip), tiling.down);
  tiling.least_blocks = tiling.width > 32 ? 1 : 2;
  if (p.pass != backward_filter)
    tiling.shared_bytes = taps * tiling.across * channels * element_size(compute_type(p.dtype));
}

}  // namespace

void share_contraction(Tiling& tiling, const Formula::Contraction& contraction, bool writes_bits) {
  const auto* const convolution = std::get_if<ConvolutionCall::Problem>(&contraction.problem);
  if (convolution != nullptr) return share_depthwise(tiling, *convolution, writes_bits);
  share_product(tiling, std::get<MatmulCall::Problem>(contraction.problem).k, contraction.is_wide);
}

std::string declare_supplier(const Tiling& tiling, const Formula::Contraction& contraction) {
  const auto declared = [&](std::string_view name, const std::string& sizes) {
    return fmt::format(
        "struct Sizes {{\nusing Element = {};\n"
        "static constexpr int width = {}, depth = {}, across = {}, down = {}, {};\n}};\n"
        "using Supplier = {}<Sizes, Index>;\n",
        code_name(contraction.operands[0].layout.dtype), tiling.width, tiling.depth, tiling.across, tiling.down, sizes,
        name);
  };
  if (const auto* const product = std::get_if<MatmulCall::Problem>(&contraction.problem)) {
    return declared("Product",
                    fmt::format("turns = {}, shared_bytes = {}, has_bias = {}, is_b_row_major = {}", tiling.turns,
                                tiling.shared_bytes, product->has_bias, !product->b.column_major));
  }
  const auto& p = std::get<ConvolutionCall::Problem>(contraction.problem);
  const bool is_transposed = p.pass == ConvolutionCall::Pass::backward_data;
  const Images& source = is_transposed ? p.y : p.x;
  return declared(
      p.pass == ConvolutionCall::Pass::backward_filter ? "DepthwiseFilterGradient" : "Depthwise",
      fmt::format("strip = {}, channels = {}, lines = {}, pixels = {}, source_lines = {}, source_pixels = {}, "
                  "filter_lines = {}, filter_pixels = {}, line_stride = {}, pixel_stride = {}, line_padding = {}, "
                  "pixel_padding = {}, is_transposed = {}",
                  tiling.strip, p.x.c, images_of_strips(p).h, images_of_strips(p).w, source.h, source.w, p.w.h, p.w.w,
                  p.sliding.stride[1], p.sliding.stride[2], p.sliding.padding[1], p.sliding.padding[2], is_transposed));
}

}  // namespace autograd::detail::gpu
