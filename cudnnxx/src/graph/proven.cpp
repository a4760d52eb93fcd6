#include "graph/proven.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace cudnnxx::detail::builder {

namespace {

/// T is half, bfloat16 or float throughout, % is an earlier result and # a number. [c] has a value for each channel,
/// and [n] one for each column. Every tensor is aligned, and all are packed in one order, but a convolution alone needs
/// only a packed filter.
constexpr std::string_view patterns[]{
    "T = convolve(T, T)",
    "T = convolve_backward_data(T, T)",
    "T = convolve_backward_filter(T, T)",
    "T = matmul(T, T)",
    "float = matmul(T, T)",
    "int32 = matmul(int8, int8)",
    "T = average_pool with padding(T)",
    "T = average_pool without padding(T)",
    "% = matmul(T, T); T = gelu(%)",

    "% = convolve(T, T); T = add(%, T[c])",
    "% = convolve(T, T); % = add(%, T[c]); T = relu(%)",
    "% = convolve(T, T); % = add(%, T[c]); T = clamp(%)",
    "% = convolve(T, T); % = add(%, T[c]); T = elu(%)",
    "% = convolve(T, T); % = add(%, T[c]); T = sigmoid(%)",
    "% = convolve(T, T); % = add(%, T); T = add(%, T[c])",
    "% = convolve(T, T); % = add(%, T); % = add(%, T[c]); T = relu(%)",
    "% = convolve(T, T); % = add(%, T); % = add(%, T[c]); T = clamp(%)",
    "% = convolve(T, T); % = add(%, T); % = add(%, T[c]); T = elu(%)",
    "% = convolve(T, T); % = add(%, T); % = add(%, T[c]); T = sigmoid(%)",
    "%int32 = convolve(int8, int8); int8 = add(%, float[c])",
    "%int32 = convolve(int8, int8); % = add(%, float[c]); int8 = relu(%)",
    "%int32 = convolve(int8, int8); % = add(%, int8); int8 = add(%, float[c])",
    "%int32 = convolve(int8, int8); % = add(%, int8); % = add(%, float[c]); int8 = relu(%)",

    "T = convolve(T, T); float, float = statistics(T)",
    "% = multiply(T, T[c]); % = add(%, T[c]); %T = relu(%); T = convolve(%, T); float, float = statistics(T)",
    "% = multiply(T, T[c]); % = add(%, T[c]); %T = relu(%); T = convolve_backward_filter(%, T)",
    ("% = convolve_backward_data(T, T); % = subtract(T, float[c]); % = multiply(%, float[c]); "
     "% = multiply(%, float[c]); % = add(%, float[c]); T = relu backward(%, %); "
     "float, float, float, float, float = batch_norm_weight_gradients(T, T, float, float, float)"),
    "half, half, T, T = batch_norm_finalize(T, T, T, T, #, #, T, T)",
    "bfloat16, bfloat16, T, T = batch_norm_finalize(T, T, T, T, #, #, T, T)",
};

std::string_view shape_code(const Layout& layout, const Layout& whole, bool has_images) {
  if (std::ranges::equal(layout.dims(), whole.dims())) return "";
  const int axis = has_images ? 1 : whole.rank() - 1;
  if (layout.dim(axis) != whole.dim(axis) || std::cmp_not_equal(layout.count(), whole.dim(axis))) return "[?]";
  return has_images ? "[c]" : "[n]";
}

/// Each matrix by rows or by columns, and the matrices one after the other.
bool is_packed_matrices(const Layout& layout) {
  std::vector<int> order(layout.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.end()[-2], order.end()[-1]);
  const generator::Extents by_columns = generator::packed_strides({layout.dims().begin(), layout.dims().end()}, order);
  return generator::same_memory(layout, {layout.type(), layout.dims(), by_columns, Alignment{}});
}

bool is_lone_convolution_of_packed_filter(const Program& program) {
  const Node& convolution = program.nodes[0];
  if (program.nodes.size() > 1 || !convolution.kind().starts_with("convolve")) return false;
  const Direction direction = std::get<ConvolutionProblem>(*convolution.subject).direction;
  const std::size_t id = direction == Direction::backward_filter
                             ? convolution.results[0]
                             : convolution.inputs[direction == Direction::forward ? 1 : 0];
  const Layout& filter = program.tensors[id].layout;
  return filter.is_packed_as(Order::channels_first) || filter.is_packed_as(Order::channels_last);
}

}  // namespace

std::string pattern_of(const Program& program) {
  const cudnnDataType_t type = program.tensors[program.nodes[0].inputs[0]].layout.type();
  const bool has_images = program.has_images();
  bool is_first = true, is_last = has_images;
  std::vector<std::string> nodes;
  for (const Node& node : program.nodes) {
    const auto codes = [&](const std::vector<std::size_t>& ids, bool are_inputs) {
      std::vector<std::string> texts;
      for (const std::size_t id : ids) {
        const Tensor& tensor = program.tensors[id];
        const Layout& layout = tensor.layout;
        const bool is_inner = tensor.storage == Storage::none;
        std::string& text = texts.emplace_back(tensor.is_number() ? "#" : is_inner ? "%" : "");
        if (tensor.is_number() || (is_inner && are_inputs)) continue;
        const bool is_usual = is_inner && layout.type() == CUDNN_DATA_FLOAT;
        const bool is_t = layout.type() == type && !generator::is_integer(type) && !is_float8(type);
        if (!is_usual) text += is_t ? "T" : detail::name_of(layout.type());
        if (node.axes == Axes::any) text += shape_code(layout, program.tensors[node.results[0]].layout, has_images);
        const bool is_turned = are_inputs && node.multiplies && !has_images && is_packed_matrices(layout);
        is_first &= layout.alignment() == Alignment{} && (is_turned || layout.is_packed_as(Order::channels_first));
        is_last &= layout.alignment() == Alignment{} && layout.is_packed_as(Order::channels_last);
      }
      return fmt::to_string(fmt::join(texts, ", "));
    };
    nodes.push_back(fmt::format("{} = {}({})", codes(node.results, false), node.kind(), codes(node.inputs, true)));
  }
  const bool is_regular = is_first || is_last || is_lone_convolution_of_packed_filter(program);
  return fmt::format("{}{}", fmt::join(nodes, "; "), is_regular ? "" : ", not packed alike");
}

std::span<const std::string_view> proven_patterns() { return patterns; }

bool is_proven(const Program& program) { return std::ranges::count(patterns, pattern_of(program)) > 0; }

}  // namespace cudnnxx::detail::builder
