#pragma once

#include <cudnnxx/plan.hpp>

#include "raw_convolution.hpp"

namespace bench {

/// A typed plan behind a run-time type, format and direction.
struct PlannedConvolution {
  cx::Plan plan;
  std::function<void(ConvolutionPointers, cx::DeviceSpan<std::byte> workspace)> run;
};

/// `type` is the spec's, or double for a reference.
[[nodiscard]] PlannedConvolution plan(const Gpu& gpu, const ConvolutionSpec& spec, cudnnDataType_t type,
                                      const cx::Policy& policy);

/// Random operands for a convolution. In double they hold exactly the values that they hold in the spec's type.
class ConvolutionData {
 public:
  ConvolutionData(const Gpu& gpu, const ConvolutionSpec& spec, cudnnDataType_t type);

  /// The operands, with `result` as the one that is written.
  [[nodiscard]] ConvolutionPointers writing(Array& result);
  /// New memory for the operand that is written.
  [[nodiscard]] Array result() const;

 private:
  const Gpu& gpu_;
  cx::Direction direction_;
  /// In the order of the directions that write them: y, x, w.
  std::vector<Array> arrays_;
};

/// The policy under which cudnnxx may do what the classic API may: its algorithms have no finer switches.
[[nodiscard]] cx::Policy classic_numerics(Precision precision);

}  // namespace bench
