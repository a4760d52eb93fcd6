#include "layers.hpp"

#include <fmt/format.h>

namespace bench {

namespace {

Layer square(int c, int size, int k, int filter, int stride = 1) {
  return {"", 256, c, size, size, k, filter, filter, filter / 2, filter / 2, stride, stride};
}

}  // namespace

std::string Layer::label() const {
  if (!name.empty()) return name;
  const std::string stride = stride_h == stride_w ? fmt::to_string(stride_h) : fmt::format("{}x{}", stride_h, stride_w);
  const bool same = pad_h == r / 2 && pad_w == s / 2;
  return fmt::format("{}x{}x{}x{}>{} {}x{}/{}{}", n, c, h, w, k, r, s, stride,
                     same ? "" : fmt::format(" pad {}x{}", pad_h, pad_w));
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
