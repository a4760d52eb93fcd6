#pragma once

// How named operands become a plan's slots, and the rules that the typed API has as concepts.

#include <cudnnxx/untyped/families.hpp>

#include "planner/problem.hpp"

namespace cudnnxx::detail {

struct Signature {
  /// A parameter for each of the slots, all required.
  explicit Signature(const std::vector<Slot>& described);

  void remove(std::string_view name);

  std::vector<untyped::Parameter> parameters;
  /// The slot of each parameter.
  std::vector<std::size_t> slots;
  std::size_t slot_count;
  /// The slots whose numbers must be from 0 to 1.
  std::vector<std::size_t> averaging_factors;
};

[[nodiscard]] inline bool is_floating(cudnnDataType_t type) {
  return type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16 || type == CUDNN_DATA_FLOAT ||
         type == CUDNN_DATA_DOUBLE;
}

// Each of these throws `InvalidArgument` unless its rule holds.
void require_element(cudnnDataType_t type);
void require_images(std::string_view operation, const Layout& x);
void require_same_format(std::string_view operation, const Layout& a, const Layout& b);

/// One value for each spatial dimension of `images`: those given, or else the default's.
[[nodiscard]] untyped::Extents spatial(std::string_view name, const untyped::Extents& given, const Layout& images,
                                       const untyped::Extents& otherwise);

/// For a filter and the data that it goes with, whose ranks and formats it checks.
[[nodiscard]] Convolution convolution_of(const untyped::ConvolutionOptions& options, const Layout& data,
                                         const Layout& filter);

}  // namespace cudnnxx::detail
