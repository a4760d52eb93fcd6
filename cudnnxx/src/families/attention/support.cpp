// The form in which cuDNN's attention engines are given a pass, and the layouts that they take.

#include "families/attention/passes.hpp"

namespace cudnnxx::detail::attention {

namespace {

/// The engines move 16 bytes at a time.
constexpr std::int64_t vector = 8;

std::optional<std::string> layout_objection(std::string_view name, const Layout& layout) {
  if (layout.dim(axis::head_size) % vector != 0) {
    return fmt::format("the head size of {} must be a multiple of {}", name, vector);
  }
  if (layout.strides()[axis::head_size] != 1) return fmt::format("the last stride of {} must be 1", name);
  for (const int i : {axis::batch, axis::heads, axis::length}) {
    if (layout.dim(i) > 1 && layout.strides()[i] % vector != 0) {
      return fmt::format("the first three strides of {} must be multiples of {}", name, vector);
    }
  }
  if (layout.alignment() != Alignment{}) return fmt::format("{} must be aligned to {} bytes", name, Alignment::full);
  return std::nullopt;
}

std::optional<std::string> bias_objection(const Kernel& kernel) {
  const Layout& bias = *kernel.attention.bias;
  if (bias.dim(3) > 1 && bias.strides()[3] != 1) return "the last stride of the bias must be 1";
  if (bias.alignment() != Alignment{}) return fmt::format("the bias must be aligned to {} bytes", Alignment::full);
  if (kernel.pass != Pass::backward || !kernel.attention.features.bias_gradient) return std::nullopt;
  if (!bias.is_packed_as(Order::channels_first)) return "only a packed bias can have a gradient";
  return std::nullopt;
}

}  // namespace

Kernel kernel_for(Pass pass, const Attention& attention) {
  Kernel kernel{{pass, attention}};
  AttentionFeatures& features = kernel.attention.features;
  AttentionOptions& options = kernel.attention.options;
  const std::int64_t queries = attention.q.dim(axis::length);
  const std::int64_t keys = attention.k.dim(axis::length);

  features.dropout = pass != Pass::inference && options.dropout > 0;
  if (options.causal == Causal::bottom_right && queries == 1) options.causal = Causal::none;
  if (options.causal == Causal::bottom_right && queries == keys && !features.padding) options.causal = Causal::top_left;

  // The backward kernels score the positions that fill up their last tile as 0, unless a padding mask hides them.
  // If a row's true scores are all below -89, exp(0 - log_sum_exp) then overflows and the gradients become NaN.
  constexpr std::int64_t tile = 128;
  const bool ragged_tile = pass == Pass::backward && (queries % tile != 0 || keys % tile != 0);
  kernel.full_lengths = !features.padding && (ragged_tile || options.causal == Causal::bottom_right);
  features.padding = features.padding || kernel.full_lengths;
  return kernel;
}

std::optional<std::string> objection(const Kernel& kernel) {
  const Attention& a = kernel.attention;
  for (const auto& [name, layout] : {std::pair{"q", a.q}, {"k", a.k}, {"v", a.v}, {"y", a.output()}}) {
    if (auto reason = layout_objection(name, layout)) return reason;
  }
  return a.bias ? bias_objection(kernel) : std::nullopt;
}

}  // namespace cudnnxx::detail::attention
