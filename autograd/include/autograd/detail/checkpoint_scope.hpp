#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "autograd/tensor.hpp"

namespace autograd::detail {

class CheckpointFrame;

/// While it lasts, recorded operations save nothing, and rely on `body` to repeat them.
class [[nodiscard]] CheckpointScope {
 public:
  using Body = std::function<void(const std::vector<Tensor>&)>;

  CheckpointScope(Body body, const std::vector<Tensor>& arguments);
  ~CheckpointScope();
  CheckpointScope(const CheckpointScope&) = delete;
  CheckpointScope& operator=(const CheckpointScope&) = delete;

 private:
  std::shared_ptr<CheckpointFrame> checkpoint_;
};

}  // namespace autograd::detail
