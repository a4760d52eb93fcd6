#pragma once

#include <cudnnxx/operations/rnn_descriptor.hpp>

#include "classic/operation.hpp"

namespace cudnnxx::detail::operations {

/// cuDNN's descriptor of the layers, with the dropout descriptor that it points to.
struct NativeRnn {
  NativeRnn(const Rnn& rnn, cudnnMathType_t math, std::shared_ptr<cudnnDropoutStruct> its_dropout);

  operator cudnnRNNDescriptor_t() const noexcept { return layers.get(); }

  std::shared_ptr<cudnnDropoutStruct> dropout;
  std::shared_ptr<cudnnRNNStruct> layers;
};

/// cuDNN's descriptor of the RNN's sequences, with this many features at each step.
[[nodiscard]] std::shared_ptr<cudnnRNNDataStruct> native_sequences(const Rnn& rnn, std::int64_t features);

/// The kinds of arithmetic that cuDNN has for this data, fastest first.
[[nodiscard]] std::vector<cudnnMathType_t> math_types(cudnnDataType_t type);

[[nodiscard]] inline std::int64_t directions(const RnnOptions& options) { return options.bidirectional ? 2 : 1; }

/// The size of h.
[[nodiscard]] inline std::int64_t state_size(const RnnOptions& options) {
  return options.projection_size.value_or(options.hidden_size);
}

}  // namespace cudnnxx::detail::operations
