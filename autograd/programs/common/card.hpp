#pragma once

#include <autograd/data/image_transform.hpp>
#include <autograd/io/image.hpp>
#include <autograd/io/safetensors.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace programs {

/// How a picture becomes a network's input. The defaults are those of torchvision's ImageNet weights.
struct Preprocessing {
  std::int64_t channels = 3;
  autograd::ImageSize size = 224;
  double crop_fraction = 0.875;
  std::vector<double> mean{0.485, 0.456, 0.406};
  std::vector<double> std{0.229, 0.224, 0.225};
  std::optional<std::uint8_t> background = autograd::ReadImageOptions{}.background;

  [[nodiscard]] autograd::ReadImageOptions reading() const {
    return {channels == 1 ? autograd::ImageReadMode::gray : autograd::ImageReadMode::rgb, size, crop_fraction,
            background};
  }
  [[nodiscard]] autograd::data::ImageTransform normalisation() const { return {.mean = mean, .std = std}; }
};

/// What a file of weights says about itself, so that they can be used with no flags.
struct Card {
  std::string model;
  Preprocessing input{};
  std::vector<std::string> classes{};

  [[nodiscard]] autograd::Metadata to_metadata() const;
};

/// The card in the metadata of `file`, if there is one. Throws autograd::FileError if it cannot be understood.
[[nodiscard]] std::optional<Card> read_card(const autograd::Metadata& metadata, const std::string& file);

/// `text` as a JSON string. Bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] std::string json_string(const std::string& text);

}  // namespace programs
