#pragma once

#include <optional>
#include <string>
#include <vector>

#include <cudnnxx/policy.hpp>

#include "gpu.hpp"
#include "layers.hpp"
#include "peer.hpp"
#include "report.hpp"

namespace bench {

/// An attention for inference. With a `page` size, the keys and values lie in pages.
struct AttentionShape {
  std::int64_t batch, heads, kv_heads, queries, keys, head_size;
  std::int64_t page = 0;

  /// From the numbers in their order, between commas. Throws `std::invalid_argument`.
  [[nodiscard]] static AttentionShape parse(const std::string& text);
};

/// What the command line chose. A layer's own type and format come before it, and a suite's defaults after.
struct Context {
  Report& report;
  /// Null if there is none; only the suites that need none are called then.
  const Gpu* gpu;
  cx::PlanCache* cache;
  std::vector<Layer> layers;
  std::optional<Precision> precision;
  std::optional<bool> channels_last;
  std::optional<std::size_t> workspace_limit;
  cx::MicroBatch slices;
  std::string pictures;
  std::optional<int> workers;
  std::vector<AttentionShape> attentions;
};

void conv(const Context& context);
void microbatch(const Context& context);
void tradeoff(const Context& context);
void numerics(const Context& context);
void batchnorm(const Context& context);
void attention(const Context& context);
/// The part of `attention` for the context's shapes. The peer is null if Python lacks cudnn-frontend.
void attention_inference(const Context& context, const Peer* frontend);
void overhead(const Context& context);

// These are built only with autograd.
void engine_kernels(const Context& context);
void fusion(const Context& context);
void loader(const Context& context);

}  // namespace bench
