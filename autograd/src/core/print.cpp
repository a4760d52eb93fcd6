#include <algorithm>
#include <cmath>
#include <ostream>

#include "autograd/math.hpp"
#include "autograd/modes.hpp"
#include "core/tensor_impl.hpp"
#include "core/tracing.hpp"

namespace autograd {
namespace {

constexpr std::int64_t most_shown_whole = 1000;
constexpr std::int64_t edge = 3;
constexpr std::size_t line_width = 80;
constexpr std::string_view opening = "tensor(";

std::vector<std::string> format_reals(const std::vector<double>& values) {
  double smallest = INFINITY;
  double largest = 0;
  bool whole = true;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    smallest = std::min(smallest, std::abs(value));
    largest = std::max(largest, std::abs(value));
    whole = whole && value == std::round(value);
  }
  const bool scientific = largest > 1e8 || largest / smallest > 1000 || smallest < 1e-4;
  std::vector<std::string> cells;
  for (const double value : values) {
    if (!std::isfinite(value)) {
      cells.push_back(std::isnan(value) ? "nan" : fmt::format("{}", value));
    } else if (scientific) {
      cells.push_back(fmt::format("{:.4e}", value));
    } else {
      cells.push_back(whole ? fmt::format("{:.0f}.", value) : fmt::format("{:.4f}", value));
    }
  }
  return cells;
}

std::vector<std::string> format_cells(const Tensor& tensor) {
  if (is_floating_point(tensor.dtype())) return format_reals(tensor.tolist<double>());
  std::vector<std::string> cells;
  for (const std::int64_t value : tensor.tolist<std::int64_t>()) {
    cells.push_back(tensor.dtype() != boolean ? fmt::to_string(value) : value != 0 ? "True" : "False");
  }
  return cells;
}

/// Writes the nested brackets of a tensor whose long dimensions may have been cut to their edges.
class Printer {
 public:
  explicit Printer(const Tensor& tensor) : shape_(tensor.shape()) {
    Tensor shown = tensor.detach();
    for (std::int64_t d = 0; d < tensor.dim() && tensor.numel() > most_shown_whole; ++d) {
      if (shape_[d] > 2 * edge) shown = cat({shown.narrow(d, 0, edge), shown.narrow(d, -edge, edge)}, d);
    }
    shown_ = shown.shape();
    cells_ = format_cells(shown);
    for (const std::string& cell : cells_) width_ = std::max(width_, cell.size());
  }

  void write(std::string& text, std::size_t dim) {
    if (dim == shape_.size()) {
      text += fmt::format("{:>{}}", cells_[next_++], width_);
      return;
    }
    const std::size_t indent = opening.size() + dim + 1;
    const std::size_t below = shape_.size() - dim - 1;
    const auto per_line =
        static_cast<std::int64_t>(std::max<std::size_t>(1, (line_width - std::min(indent, line_width)) / (width_ + 2)));
    std::int64_t written = 0;
    const auto separate = [&] {
      const std::size_t breaks = below > 0 ? below : written % per_line == 0 ? 1 : 0;
      if (written++ > 0) text += breaks > 0 ? "," + std::string(breaks, '\n') + std::string(indent, ' ') : ", ";
    };
    text += '[';
    for (std::int64_t i = 0; i < shown_[dim]; ++i) {
      if (i == edge && shown_[dim] != shape_[dim]) {
        separate();
        text += below > 0 ? "..." : " ...";
      }
      separate();
      write(text, dim + 1);
    }
    text += ']';
  }

 private:
  Shape shape_;
  Shape shown_;
  std::vector<std::string> cells_;
  std::size_t width_ = 0;
  std::size_t next_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "None";
  const detail::Eagerly eagerly;
  std::string text{opening};
  if (tensor.numel() == 0) {
    text += fmt::format("[], size=({})", fmt::join(tensor.shape(), ", "));
  } else {
    Printer{tensor}.write(text, 0);
  }
  if (tensor.device().is_cuda()) text += fmt::format(", device='{}'", tensor.device());
  if (const DType dtype = tensor.dtype(); dtype != float32 && dtype != int64 && dtype != boolean) {
    text += fmt::format(", dtype={}", dtype);
  }
  return text + (tensor.requires_grad() ? ", requires_grad=True)" : ")");
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }
std::ostream& operator<<(std::ostream& stream, Device device) { return stream << to_string(device); }
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

}  // namespace autograd
