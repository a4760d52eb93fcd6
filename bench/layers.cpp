#include "layers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace bench {

namespace {

Layer square(int c, int size, int k, int filter, int stride = 1) {
  return {"", 256, c, size, size, k, filter, filter, filter / 2, filter / 2, stride, stride};
}

std::vector<int> after(int first, int second, std::vector<int> rest) {
  rest.insert(rest.begin(), {first, second});
  return rest;
}

/// One number if they are all the same.
std::string briefly(const std::vector<int>& values) {
  const bool is_even = std::ranges::count(values, values[0]) == std::ssize(values);
  return is_even ? fmt::to_string(values[0]) : fmt::format("{}", fmt::join(values, "x"));
}

}  // namespace

std::string_view name_of(Precision precision) {
  return std::array{"fp32", "tf32", "fp16", "bf16"}.at(static_cast<std::size_t>(precision));
}

std::vector<Axis> Layer::axes() const {
  std::vector<Axis> all{{h, r, pad_h, stride_h, dilation_h}, {w, s, pad_w, stride_w, dilation_w}};
  if (is_3d()) all.insert(all.begin(), {d, t, pad_d, stride_d, dilation_d});
  return all;
}

std::vector<int> Layer::each(int Axis::* field) const {
  std::vector<int> values;
  std::ranges::transform(axes(), std::back_inserter(values), field);
  return values;
}

std::vector<int> Layer::input() const { return after(n, c, each(&Axis::size)); }
std::vector<int> Layer::filter() const { return after(k, c / groups, each(&Axis::filter)); }

std::vector<int> Layer::output() const {
  std::vector<int> dims{n, k};
  std::ranges::transform(axes(), std::back_inserter(dims), &Axis::out);
  return dims;
}

double Layer::flops() const {
  double total = 2.0 * n * k * c / groups;
  for (const Axis& axis : axes()) total *= static_cast<double>(axis.out()) * axis.filter;
  return total;
}

std::string_view Layer::format_name(bool is_channels_last) const {
  if (is_3d()) return is_channels_last ? "ndhwc" : "ncdhw";
  return is_channels_last ? "nhwc" : "nchw";
}

std::string Layer::label() const {
  if (!name.empty()) return name;
  std::string text = fmt::format("{}>{} {}/{}", fmt::join(input(), "x"), k, fmt::join(each(&Axis::filter), "x"),
                                 briefly(each(&Axis::stride)));
  if (std::ranges::any_of(axes(), [](const Axis& axis) { return axis.pad != axis.reach() / 2; })) {
    text += fmt::format(" pad {}", fmt::join(each(&Axis::pad), "x"));
  }
  if (const std::string dilation = briefly(each(&Axis::dilation)); dilation != "1") text += " dilation " + dilation;
  return groups == 1 ? text : fmt::format("{} groups {}", text, groups);
}

std::vector<Layer> resnet50() {
  std::vector layers{square(3, 224, 64, 7, 2), square(64, 56, 64, 1), square(64, 56, 64, 3), square(64, 56, 256, 1),
                     square(256, 56, 64, 1)};
  for (int width = 128, size = 28; width <= 512; width *= 2, size /= 2) {
    // A stage's first block halves the size, in its 3x3 convolution and in its shortcut.
    layers.insert(layers.end(), {square(2 * width, 2 * size, width, 1), square(width, 2 * size, width, 3, 2),
                                 square(2 * width, 2 * size, 4 * width, 1, 2), square(width, size, 4 * width, 1),
                                 square(4 * width, size, width, 1), square(width, size, width, 3)});
  }
  return layers;
}

std::vector<Layer> alexnet() {
  return {{"", 256, 3, 224, 224, 64, 11, 11, 2, 2, 4, 4},
          square(64, 27, 192, 5),
          square(192, 13, 384, 3),
          square(384, 13, 256, 3),
          square(256, 13, 256, 3)};
}

std::vector<Layer> workspace_bound() {
  return {square(64, 27, 192, 5), square(192, 13, 384, 3), square(64, 56, 64, 3), square(256, 14, 256, 3)};
}

}  // namespace bench
