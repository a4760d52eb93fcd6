#pragma once

#include <cstdint>

#include "autograd/functional/embedding.hpp"
#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// `embedding` with its own weight (num_embeddings, embedding_dim): standard normal, but zero in the padding row.
class Embedding : public Module {
 public:
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, EmbeddingOptions options = {});
  Tensor operator()(const Tensor& input) const;

  Tensor weight;

 protected:
  void members(Members& visit) override;

 private:
  EmbeddingOptions options_;
};

}  // namespace autograd::nn
