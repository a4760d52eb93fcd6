// Several elementwise functions as one.
#pragma once

#include <variant>
#include <vector>

#include "autograd/tensor.hpp"
#include "kernels/functions.hpp"

namespace autograd::detail {

struct Formula {
  struct Input {
    std::size_t index = 0;
  };
  struct Earlier {
    std::size_t node = 0;
  };
  using Operand = std::variant<Input, Earlier, Scalar>;

  /// Its operands are converted to `compute`, and its value is rounded to `result`, as a step of its own would do.
  struct Node {
    kernels::Function function{};
    DType compute{};
    DType result{};
    std::vector<Operand> operands{};
  };

  std::vector<Node> nodes;
  std::vector<std::size_t> outputs;  ///< The node that each output gets.
};

/// A formula at each point of a nonempty strided grid. An output may be one of the inputs.
struct FormulaCall {
  struct Array {
    void* data = nullptr;
    DType dtype{};
    Shape strides{};
  };

  const Formula& formula;
  Shape sizes{};  ///< The innermost first; at least one.
  std::vector<Array> inputs{};
  std::vector<Array> outputs{};
};

}  // namespace autograd::detail
