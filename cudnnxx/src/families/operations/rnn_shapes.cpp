// What an RNN's descriptor says: its sizes, its native form and the layout of its weights.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "families/operations/dropout.hpp"
#include "families/operations/rnn.hpp"

namespace cudnnxx::detail {

using namespace operations;  // NOLINT(google-build-using-namespace): the vocabulary of every family

namespace {

struct Cell {
  std::string_view name;
  cudnnRNNMode_t native;
  int gates;
};

constexpr std::array<Cell, 4> cells{{
    {"ReLU RNN", CUDNN_RNN_RELU, 1},
    {"tanh RNN", CUDNN_RNN_TANH, 1},
    {"LSTM", CUDNN_LSTM, 4},
    {"GRU", CUDNN_GRU, 3},
}};

constexpr std::array<Choice<cudnnRNNBiasMode_t>, 4> biases{{
    {"", CUDNN_RNN_DOUBLE_BIAS},
    {", input bias only", CUDNN_RNN_SINGLE_INP_BIAS},
    {", recurrent bias only", CUDNN_RNN_SINGLE_REC_BIAS},
    {", no bias", CUDNN_RNN_NO_BIAS},
}};

constexpr std::array<Choice<cudnnRNNAlgo_t>, 4> algorithms{{
    {"", CUDNN_RNN_ALGO_STANDARD},
    {", persistent", CUDNN_RNN_ALGO_PERSIST_STATIC},
    {", persistent for small sizes", CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H},
    {", persistent and compiled", CUDNN_RNN_ALGO_PERSIST_DYNAMIC},
}};

constexpr std::array<Choice<cudnnRNNDataLayout_t>, 3> layouts{{
    {"time-major", CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED},
    {"batch-major", CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED},
    {"packed", CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED},
}};

/// Time-major sequences of full length are packed ones, which more of cuDNN's kernels take.
SequenceLayout plainest_layout(const Sequences& sequences) {
  const bool full = std::ranges::all_of(sequences.lengths, [&](int length) { return length == sequences.steps; });
  return full && sequences.layout == SequenceLayout::time_major ? SequenceLayout::packed : sequences.layout;
}

void validate_sequences(const Sequences& sequences) {
  entry(layouts, sequences.layout);
  require_int("the sequences' steps", sequences.steps, 1);
  require_int("the sequences' batch", sequences.batch, 1);
  require_int("the sequences' features", sequences.features, 1);
  const std::vector<std::int32_t>& lengths = sequences.lengths;
  require(lengths.empty() || std::ssize(lengths) == sequences.batch,
          "the batch has {} sequences, but there are {} lengths", sequences.batch, lengths.size());
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    require(lengths[i] >= 1 && lengths[i] <= sequences.steps, "sequence {} has length {}, but it must be from 1 to {}",
            i, lengths[i], sequences.steps);
    require(sequences.layout != SequenceLayout::packed || i == 0 || lengths[i] <= lengths[i - 1],
            "packed sequences go from the longest down, but sequence {} is longer than the one before it", i);
  }
}

/// Adds the matrix and the bias that are made of cuDNN's `count` linear layers from `first` on, where they exist.
void add_parameters(RnnWeightLayout& layout, cudnnHandle_t handle, const NativeRnn& native, std::size_t element_size,
                    int pseudo_layer, int first, int count, const std::string& suffix) {
  const std::array tensors{create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor),
                           create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor)};
  std::array<RnnParameter, 2> found{{{"weight_" + suffix}, {"bias_" + suffix}}};
  // cuDNN only adds offsets to this address, and gives null for what does not exist.
  constexpr std::uintptr_t base = 256;
  for (int linear = first; linear < first + count; ++linear) {
    std::array<void*, 2> addresses{};
    check(
        cudnnGetRNNWeightParams(handle, native, pseudo_layer, layout.size * element_size, reinterpret_cast<void*>(base),
                                linear, tensors[0].get(), &addresses[0], tensors[1].get(), &addresses[1]),
        "locating an RNN's weights");
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (addresses[i] == nullptr) continue;
      cudnnDataType_t type{};
      int rank = 0;
      std::array<int, 3> dims{};
      std::array<int, 3> strides{};
      check(cudnnGetTensorNdDescriptor(tensors[i].get(), 3, &type, &rank, dims.data(), strides.data()),
            "reading the shape of an RNN's weights");
      RnnParameter& parameter = found[i];
      const std::size_t offset = (reinterpret_cast<std::uintptr_t>(addresses[i]) - base) / element_size;
      if (parameter.rows == 0) parameter.offset = offset;
      if (offset != parameter.offset + parameter.rows * parameter.columns) {
        throw NotSupported{fmt::format("this cuDNN does not keep the gates of {} together", parameter.name)};
      }
      parameter.rows += dims[1];
      parameter.columns = dims[2];
    }
  }
  for (RnnParameter& parameter : found) {
    if (parameter.rows > 0) layout.parameters.push_back(std::move(parameter));
  }
}

}  // namespace

NativeRnn::NativeRnn(const Rnn& rnn, cudnnMathType_t math, std::shared_ptr<cudnnDropoutStruct> its_dropout)
    : dropout{std::move(its_dropout)}, layers{create(cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor)} {
  const RnnOptions& o = rnn.options;
  const bool padded = plainest_layout(rnn.sequences) != SequenceLayout::packed;
  check(cudnnSetRNNDescriptor_v8(*this, entry(algorithms, o.algorithm).native, entry(cells, rnn.cell).native,
                                 entry(biases, o.bias).native,
                                 o.bidirectional ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL,
                                 o.skip_input ? CUDNN_SKIP_INPUT : CUDNN_LINEAR_INPUT, rnn.type, compute_type(rnn.type),
                                 math, rnn.sequences.features, o.hidden_size, state_size(o), o.layers, dropout.get(),
                                 padded ? CUDNN_RNN_PADDED_IO_ENABLED : CUDNN_RNN_PADDED_IO_DISABLED),
        "describing an RNN");
  if (o.cell_clip) {
    check(cudnnRNNSetClip_v9(*this, CUDNN_RNN_CLIP_MINMAX, -*o.cell_clip, *o.cell_clip), "describing an LSTM's clip");
  }
}

std::shared_ptr<cudnnRNNDataStruct> operations::native_sequences(const Rnn& rnn, std::int64_t features) {
  const Sequences& sequences = rnn.sequences;
  std::vector lengths = sequences.lengths;
  lengths.resize(sequences.batch, static_cast<std::int32_t>(sequences.steps));
  const SequenceLayout layout = plainest_layout(sequences);
  double zero = 0;  // of any type
  auto native = create(cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor);
  check(cudnnSetRNNDataDescriptor(native.get(), rnn.type, entry(layouts, layout).native,
                                  layout == SequenceLayout::packed ? lengths.front() : sequences.steps, sequences.batch,
                                  features, lengths.data(), &zero),
        "describing an RNN's sequences");
  return native;
}

std::vector<cudnnMathType_t> operations::math_types(cudnnDataType_t type) {
  // For float, cuDNN's default is TF32.
  if (type == CUDNN_DATA_FLOAT) return {CUDNN_DEFAULT_MATH, CUDNN_FMA_MATH};
  return {type == CUDNN_DATA_DOUBLE ? CUDNN_DEFAULT_MATH : CUDNN_TENSOR_OP_MATH};
}

void Rnn::validate() const {
  validate_sequences(sequences);
  entry(biases, options.bias);
  entry(algorithms, options.algorithm);
  require_int("an RNN's hidden_size", options.hidden_size, 1);
  require_int("an RNN's layers", options.layers, 1);
  require_probability(options.dropout);
  require(cell == RnnCell::lstm || (!options.projection_size && !options.cell_clip),
          "only an LSTM has a projection_size or a cell_clip, but this is a {}", entry(cells, cell).name);
  if (const auto size = options.projection_size) {
    require(*size >= 1 && *size < options.hidden_size,
            "an LSTM's projection_size must be at least 1 and below its hidden_size {}, but it is {}",
            options.hidden_size, *size);
  }
  if (const auto clip = options.cell_clip) {
    require(std::isfinite(*clip) && *clip > 0, "an LSTM's cell_clip must be finite and positive, but it is {}", *clip);
  }
  require(!options.skip_input || sequences.features == options.hidden_size,
          "skip_input needs as many features as the hidden_size {}, but there are {}", options.hidden_size,
          sequences.features);
  // A layout refuses a byte count that overflows, and this one is as large as any of the operands.
  static_cast<void>(Layout{type, Order::channels_first,
                           std::array{std::max(sequences.steps, options.layers), sequences.batch, directions(options),
                                      std::max(sequences.features, options.hidden_size)},
                           Alignment{}});
}

RnnSizes Rnn::sizes() const {
  const std::size_t rows = sequences.layout == SequenceLayout::packed && !sequences.lengths.empty()
                               ? std::accumulate(sequences.lengths.begin(), sequences.lengths.end(), std::int64_t{0})
                               : sequences.steps * sequences.batch;
  const std::size_t states = options.layers * directions(options) * sequences.batch;
  return {.x = rows * sequences.features,
          .y = rows * directions(options) * state_size(options),
          .h = states * state_size(options),
          .c = cell == RnnCell::lstm ? states * options.hidden_size : 0};
}

std::string Rnn::to_string() const {
  std::string text = fmt::format("{}{} of {} x {} over {} {} sequences of {} steps, {} features",
                                 options.bidirectional ? "bidirectional " : "", entry(cells, cell).name, options.layers,
                                 options.hidden_size, sequences.batch, entry(layouts, sequences.layout).name,
                                 sequences.steps, sequences.features);
  text += fmt::format(" in {}", name_of(type));
  if (!sequences.lengths.empty()) text += fmt::format(", lengths {}", sequences.lengths);
  if (options.dropout > 0) text += fmt::format(", dropout {}", options.dropout);
  if (options.projection_size) text += fmt::format(", projected to {}", *options.projection_size);
  if (options.cell_clip) text += fmt::format(", clipped at {}", *options.cell_clip);
  if (options.skip_input) text += ", no input matrix";
  return fmt::format("{}{}{}", text, entry(biases, options.bias).name, entry(algorithms, options.algorithm).name);
}

RnnWeightLayout Rnn::weights(HandleView handle) const {
  const Target target = Target::of(handle);
  const DeviceGuard guard{target.device};
  const NativeRnn native{*this, math_types(type).back(), native_dropout(target.handle, 0)};
  std::size_t bytes = 0;
  check(cudnnGetRNNWeightSpaceSize(target.handle, native, &bytes), "sizing an RNN's weights");

  RnnWeightLayout layout{.size = bytes / size_of(type)};
  const int gates = entry(cells, cell).gates;
  for (int pseudo_layer = 0; pseudo_layer < options.layers * directions(options); ++pseudo_layer) {
    const auto add = [&](std::string_view role, int first, int count) {
      add_parameters(layout, target.handle, native, size_of(type), pseudo_layer, first, count,
                     fmt::format("{}_l{}{}", role, pseudo_layer / directions(options),
                                 pseudo_layer % directions(options) == 1 ? "_reverse" : ""));
    };
    add("ih", 0, gates);
    add("hh", gates, gates);
    if (options.projection_size) add("hr", 2 * gates, 1);
  }
  return layout;
}

std::size_t Rnn::reserve_size(HandleView handle) const {
  const Target target = Target::of(handle);
  const DeviceGuard guard{target.device};
  std::size_t most = 1;
  for (const cudnnMathType_t math : math_types(type)) {
    std::size_t workspace = 0;
    std::size_t reserve = 0;
    check(cudnnGetRNNTempSpaceSizes(
              target.handle, NativeRnn{*this, math, native_dropout(target.handle, options.dropout)},
              CUDNN_FWD_MODE_TRAINING, native_sequences(*this, sequences.features).get(), &workspace, &reserve),
          "sizing an RNN's reserve");
    most = std::max(most, reserve);
  }
  return most;
}

}  // namespace cudnnxx::detail
