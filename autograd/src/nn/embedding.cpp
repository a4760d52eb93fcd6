#include "autograd/nn/embedding.hpp"

#include "autograd/creation.hpp"
#include "ops/sequence/embedding.hpp"

namespace autograd::nn {

Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, EmbeddingOptions options)
    : options_(options) {
  detail::require(num_embeddings > 0 && embedding_dim > 0, "Embedding", "expected positive sizes, got {} and {}",
                  num_embeddings, embedding_dim);
  const std::int64_t padding = detail::wrap_padding_index("Embedding", options.padding_idx, num_embeddings);
  weight = randn({num_embeddings, embedding_dim});
  if (padding >= 0) weight.select(0, padding).zero_();
  weight.requires_grad_();
}

Tensor Embedding::operator()(const Tensor& input) const try {
  return embedding(input, weight, options_);
} catch (const InvalidArgument& error) {
  rethrow_named(error);
}

void Embedding::members(Members& visit) { visit.parameter("weight", weight); }

}  // namespace autograd::nn
