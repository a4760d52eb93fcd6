#pragma once

#include <cudnnxx/operations/plan.hpp>

namespace cudnnxx {

/// The cells, with PyTorch's equations and order of gates.
enum class RnnCell { relu, tanh, lstm, gru };

/// Which of a gate's two matrix products have a bias.
enum class RnnBias { both, input, recurrent, none };

/// The persistent kernels keep the weights on the chip, which can be faster for small batches. Each takes only some
/// sizes, types and options, and planning throws `NotSupported` for the rest.
enum class RnnAlgorithm { standard, persistent, persistent_small, persistent_compiled };

/// How x, y and their gradients lie in memory. In the padded layouts, y and dx are 0 past a sequence's end.
enum class SequenceLayout {
  time_major,   ///< [steps, batch, features]
  batch_major,  ///< [batch, steps, features]
  packed,       ///< time-major without the padding; the longest sequence comes first, and so on down
};

/// A batch of sequences. The first three have no default: 0 is refused.
struct Sequences {
  std::int64_t steps = 0;
  std::int64_t batch = 0;
  std::int64_t features = 0;
  SequenceLayout layout = SequenceLayout::time_major;
  /// From 1 to `steps` for each sequence. None means that all have `steps`.
  std::vector<std::int32_t> lengths;
};

/// The layers of an RNN, mostly as PyTorch names them.
struct RnnOptions {
  /// Has no default: 0 is refused.
  std::int64_t hidden_size = 0;
  std::int64_t layers = 1;
  RnnBias bias = RnnBias::both;
  /// Each layer also runs from the sequence's end, and its output is the two directions' side by side.
  bool bidirectional = false;
  /// The probability of dropout on the output of each layer but the last, in training.
  double dropout = 0;
  /// LSTM only: the smaller size that h is projected to.
  std::optional<std::int64_t> projection_size;
  /// LSTM only: c is clamped to this magnitude, as a float, wherever it is used; cx too. cy is not clamped.
  std::optional<double> cell_clip;
  /// The first layer adds x to each gate without a matrix, so x must have `hidden_size` features.
  bool skip_input = false;
  RnnAlgorithm algorithm = RnnAlgorithm::standard;
};

/// How many elements the operands of an RNN have, and their gradients.
struct RnnSizes {
  std::size_t x;
  std::size_t y;
  /// hx and hy: [layers * directions, batch, the projection's size or else the hidden size].
  std::size_t h;
  /// An LSTM's cx and cy: [layers * directions, batch, hidden size].
  std::size_t c;
};

/// One row-major matrix, or with one column a bias, among an RNN's weights. The gates are stacked along its rows.
struct RnnParameter {
  /// As in PyTorch, such as "weight_ih_l0" or "bias_hh_l1_reverse".
  std::string name;
  /// In elements.
  std::size_t offset;
  std::size_t rows;
  std::size_t columns;
};

/// An RNN keeps all its weights in one buffer of `size` elements. The layout does not depend on the sequences' steps,
/// batch, lengths or layout.
struct RnnWeightLayout {
  std::size_t size;
  std::vector<RnnParameter> parameters;
};

namespace detail {

enum class RnnPass { inference, training, backward, accumulating_backward };

struct Rnn {
  cudnnDataType_t type;
  RnnCell cell;
  Sequences sequences;
  RnnOptions options;

  [[nodiscard]] RnnSizes sizes() const;
  [[nodiscard]] RnnWeightLayout weights(HandleView handle) const;
  [[nodiscard]] std::size_t reserve_size(HandleView handle) const;
  void validate() const;
  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] SharedPlan plan(HandleView handle, RnnPass pass, const Policy& policy) const;
};

}  // namespace detail

/// A stack of recurrent layers over one batch of sequences. Every pass is planned from it, so they cannot disagree.
/// Making one needs no GPU.
template <class T, RnnCell Cell>
class RnnDescriptor : public detail::Described<detail::Rnn> {
  static_assert(rules::Rnn<T>, "cudnnxx: an RNN takes half, bfloat16, float or double data");

 public:
  /// Throws `InvalidArgument` for a size or a length out of range, and for an option that the cell does not have.
  RnnDescriptor(const Sequences& input, const RnnOptions& options, Location where = Location::current())
      : Described{{detail::DataTypeOf<T>::value, Cell, input, options}, where} {}

  [[nodiscard]] const RnnOptions& options() const noexcept { return erased().options; }

  /// How many elements each operand has.
  [[nodiscard]] RnnSizes sizes() const { return erased().sizes(); }

  /// The size of the weights' one buffer, and where each matrix and bias is in it.
  [[nodiscard]] RnnWeightLayout weights(HandleView handle, Location where = Location::current()) const {
    return detail::at(where, [&] { return erased().weights(handle); });
  }

  /// How many bytes training keeps for the backward pass.
  [[nodiscard]] std::size_t reserve_size(HandleView handle, Location where = Location::current()) const {
    return detail::at(where, [&] { return erased().reserve_size(handle); });
  }
};

}  // namespace cudnnxx
