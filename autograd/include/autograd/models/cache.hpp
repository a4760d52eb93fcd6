/// @file
/// The keys and values of the tokens that a language model has seen, so that it need not read them again.
#pragma once

#include <cstdint>
#include <vector>

#include "autograd/tensor.hpp"

namespace autograd::models {

/// A cache that starts empty, and grows with each call.
struct KVCache {
  /// Both are (batch, heads, length, head size).
  struct Layer {
    Tensor keys{};
    Tensor values{};
  };

  std::vector<Layer> layers;

  /// The tokens of each sequence so far.
  [[nodiscard]] std::int64_t length() const { return layers.empty() ? 0 : layers.front().keys.size(2); }
};

/// A cache with room for a fixed number of positions, which a model's `make_cache` gives. No shape depends on how full
/// it is, so a step of decoding compiles once.
struct StaticCache {
  std::vector<KVCache::Layer> layers;
};

}  // namespace autograd::models
