/// @file
/// An input is (L, N, input_size), (N, L, input_size) if `batch_first`, or (L, input_size). The output is alike, with
/// `hidden_size` features for each direction. A state is (num_layers * directions, N, hidden_size), without N if the
/// input has none; one that is left out starts at zero.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "autograd/nn/module.hpp"

namespace autograd::nn {

/// The options of LSTM and GRU.
struct RNNOptions {
  std::int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;  ///< On the output of each layer but the last, in training mode.
  bool bidirectional = false;
};

/// What LSTM and GRU share.
class RNNBase : public Module {
 public:
  /// One direction of one layer, saved as "weight_ih_l0", "bias_hh_l1_reverse" and so on. The gates are stacked along
  /// dimension 0 in PyTorch's order.
  struct Weights {
    Tensor weight_ih{};
    Tensor weight_hh{};
    Tensor bias_ih{};
    Tensor bias_hh{};
  };

  /// Layer by layer, the forward direction first.
  std::vector<Weights> all_weights;

 protected:
  enum class Cell : std::uint8_t { lstm, gru };

  RNNBase(Cell cell, std::int64_t input_size, std::int64_t hidden_size, const RNNOptions& options);
  void members(Members& visit) override;

  /// The output and then each last state, from each first state.
  [[nodiscard]] std::vector<Tensor> run(const Tensor& input, std::vector<Tensor> states) const;

 private:
  Cell cell_;
  RNNOptions options_;
};

/// An LSTM's hidden and cell states.
struct LSTMState {
  Tensor h{};
  Tensor c{};
};

/// Layers of long short-term memory.
class LSTM : public RNNBase {
 public:
  LSTM(std::int64_t input_size, std::int64_t hidden_size, const RNNOptions& options = {})
      : RNNBase(Cell::lstm, input_size, hidden_size, options) {}

  /// The output at each step, and the last state.
  std::pair<Tensor, LSTMState> operator()(const Tensor& input, const LSTMState& hx = {}) const;
};

/// Layers of gated recurrent units.
class GRU : public RNNBase {
 public:
  GRU(std::int64_t input_size, std::int64_t hidden_size, const RNNOptions& options = {})
      : RNNBase(Cell::gru, input_size, hidden_size, options) {}

  /// The output at each step, and the last state.
  std::pair<Tensor, Tensor> operator()(const Tensor& input, const Tensor& hx = {}) const;
};

}  // namespace autograd::nn
