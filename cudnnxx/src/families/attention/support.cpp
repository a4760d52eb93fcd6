// The form in which cuDNN's attention engines are given a pass, and the layouts that they take.

#include <bit>

#include "families/attention/passes.hpp"

namespace cudnnxx::detail::attention {

namespace {

std::optional<std::string> layout_objection(std::string_view name, const Layout& layout) {
  // The engines move 16 bytes at a time.
  const auto vector = static_cast<std::int64_t>(16 / size_of(layout.type()));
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

/// A ragged or paged tensor as the graph has it, with room for the longest sequence in each place of the batch.
Layout by_sequence(const Layout& stored, std::int64_t count, std::int64_t length) {
  const Dims<4> dims{count, stored.dim(axis::heads), length, stored.dim(axis::head_size)};
  Dims<4> strides = to_dims<4>(stored.strides());
  if (stored.dim(axis::length) == 1) {
    strides[axis::length] =
        stored.dim(axis::batch) > 1 ? strides[axis::batch] : dims[axis::heads] * strides[axis::heads];
  }
  strides[axis::batch] = length * strides[axis::length];
  return {stored.type(), dims, strides, stored.alignment()};
}

Attention by_sequence(Pass pass, const Attention& given) {
  Attention a = given;
  // A ragged graph is the same for any number of tokens.
  if (pass == Pass::inference && a.options.limits) a.features.ragged = true, a.sequences = a.options.limits;
  if (!a.sequences) return a;
  const auto [count, queries, keys] = *a.sequences;
  if (a.features.ragged) {
    a.q = by_sequence(given.q, count, queries);
    a.strided_output = by_sequence(given.output(), count, queries);
  }
  for (Layout* x : {&a.k, &a.v}) {
    *x = a.features.paged ? heads_first(x->type(), Dims<4>{count, x->dim(axis::heads), keys, x->dim(axis::head_size)})
                          : by_sequence(*x, count, keys);
  }
  a.features.padding = true;
  return a;
}

}  // namespace

bool is_tokens_first(const Layout& x) {
  return x.dim(axis::heads) == 1 || x.dim(axis::length) == 1 || x.strides()[axis::length] > x.strides()[axis::heads];
}

Kernel kernel_for(Pass pass, const Attention& attention) {
  Kernel kernel{{pass, by_sequence(pass, attention)}, attention};
  AttentionFeatures& features = kernel.attention.features;
  AttentionOptions& options = kernel.attention.options;
  const std::int64_t queries = kernel.attention.q.dim(axis::length);
  const std::int64_t keys = kernel.attention.k.dim(axis::length);

  features.dropout = pass != Pass::inference && options.dropout > 0;
  if (options.window >= (options.causal == Causal::top_left ? queries : keys)) options.window.reset();
  if (options.causal == Causal::bottom_right && queries == 1 && !options.window) options.causal = Causal::none;
  if (options.causal == Causal::bottom_right && queries == keys && !features.padding) options.causal = Causal::top_left;

  // The backward kernels score the positions that fill up their last tile as 0, unless a padding mask hides them.
  // If a row's true scores are all below -89, exp(0 - log_sum_exp) then overflows and the gradients become NaN.
  constexpr std::int64_t tile = 128;
  const bool ragged_tile = pass == Pass::backward && (queries % tile != 0 || keys % tile != 0);
  const bool slides_off = options.window && queries > keys;
  kernel.full_lengths = !features.padding && (ragged_tile || slides_off || options.causal == Causal::bottom_right);
  features.padding = features.padding || kernel.full_lengths;

  // The kernels for one query have no sinks.
  kernel.defers_sinks = features.sinks && queries == 1 && pass != Pass::backward && !features.ragged;
  features.sinks = features.sinks && !kernel.defers_sinks;
  return kernel;
}

std::optional<std::string> objection(const Kernel& kernel) {
  const Attention& a = kernel.given;
  for (const auto& [name, layout] : {std::pair{"q", a.q}, {"k", a.k}, {"v", a.v}, {"y", a.output()}}) {
    if (auto reason = layout_objection(name, layout)) return reason;
    const bool is_pool = a.features.paged && (name[0] == 'k' || name[0] == 'v');
    if (a.features.ragged && !is_pool && !is_tokens_first(layout)) {
      return fmt::format("a ragged {} must be tokens first", name);
    }
  }
  if (a.features.paged && !std::has_single_bit(static_cast<std::uint64_t>(a.k.dim(axis::length)))) {
    return "the tokens of a page must be a power of two";
  }
  return a.bias ? bias_objection(kernel) : std::nullopt;
}

}  // namespace cudnnxx::detail::attention
