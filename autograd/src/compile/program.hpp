#pragma once

#include <memory>
#include <vector>

#include "compile/trace.hpp"
#include "gpu/gpu.hpp"

namespace autograd::detail {

/// A trace with memory for all of its buffers.
class Program {
 public:
  explicit Program(Trace trace);

  /// Runs the steps. On a GPU the first call launches them one by one, which plans them, and then captures the CUDA
  /// graph that later calls launch.
  void run();

 private:
  struct Launch {
    std::shared_ptr<const Op> op;
    Tensors inputs;
    Tensors outputs;
  };

  void launch_each() const;

  Device device_;
  std::vector<Launch> launches_;
  std::vector<std::shared_ptr<Storage>> written_;
  std::unique_ptr<gpu::Graph> graph_;
};

}  // namespace autograd::detail
