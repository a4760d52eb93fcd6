#include "autograd/nn/summary.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "nn/registry.hpp"

namespace autograd::nn {
namespace {

std::string with_commas(std::int64_t number) {
  return number < 1000 ? std::to_string(number) : fmt::format("{},{:03}", with_commas(number / 1000), number % 1000);
}

using Row = std::array<std::string, 4>;

Row describe(const std::string& path, const Module& module) {
  std::vector<std::string> own;
  std::int64_t count = 0;
  for (const auto& [name, parameter] : module.named_parameters()) {
    count += parameter.numel();
    if (name.find('.') == std::string::npos) own.push_back(fmt::format("{} {}", name, parameter.shape()));
  }
  return {path.empty() ? "(model)" : path, detail::type_name(module), fmt::to_string(fmt::join(own, ", ")),
          with_commas(count)};
}

std::string tabulate(const std::vector<Row>& rows) {
  std::array<std::size_t, 4> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const Row& row : rows) {
    table += fmt::format("{:{}}  {:{}}  {:{}}  {:>{}}\n", row[0], widths[0], row[1], widths[1], row[2], widths[2],
                         row[3], widths[3]);
  }
  return table;
}

}  // namespace

std::string summary(const Module& model, SummaryOptions options) {
  std::vector<Row> rows{{"Name", "Type", "Shapes", "Parameters"}};
  for (const auto& [path, module] : model.named_modules()) {
    if (path.empty() || std::ranges::count(path, '.') < options.depth) rows.push_back(describe(path, *module));
  }

  std::int64_t trainable = 0;
  std::int64_t frozen = 0;
  std::int64_t bytes = 0;
  for (const Tensor& parameter : model.parameters()) {
    (parameter.requires_grad() ? trainable : frozen) += parameter.numel();
    bytes += parameter.numel() * element_size(parameter.dtype());
  }
  for (const auto& [name, buffer] : model.named_buffers()) bytes += buffer.numel() * element_size(buffer.dtype());
  return fmt::format("{}{} trainable and {} frozen parameters; {:.2f} MiB with the buffers\n", tabulate(rows),
                     with_commas(trainable), with_commas(frozen), static_cast<double>(bytes) / (1 << 20));
}

}  // namespace autograd::nn
