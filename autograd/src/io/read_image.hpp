#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "autograd/io/image.hpp"
#include "io/picture.hpp"

namespace autograd::detail {

/// Throws InvalidArgument unless pictures can be read with these options.
void check_options(std::string_view op, const ReadImageOptions& options);

/// Whether a file begins as a JPEG or a PNG does.
bool is_picture_file(const std::filesystem::path& path);

/// `read_image` of the box that `choose` picks, given the upright picture's size. The options have been checked.
Tensor read_image_part(const std::filesystem::path& path, const ReadImageOptions& options,
                       const std::function<Box(ImageSize)>& choose);

}  // namespace autograd::detail
