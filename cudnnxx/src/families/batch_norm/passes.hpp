#pragma once

// What the kernels of batch norm have in common: the slots of each pass, and the form in which they see the data.

#include <vector>

#include <cudnnxx/batch_norm/descriptor.hpp>

#include "planner/problem.hpp"

namespace cudnnxx::detail::batch_norm {

enum class Pass { training, inference, backward };

/// In the order in which the typed plans pass their operands. Inference ends at the running variance.
namespace forward {
enum : std::size_t { x, z, y, scale, bias, running_mean, running_variance, saved_mean, saved_inv_std, factor, slots };
}
namespace backward {
enum : std::size_t { x, y, dy, dx, dz, scale, bias, dscale, dbias, saved_mean, saved_inv_std, slots };
}

[[nodiscard]] constexpr std::size_t slot_count(Pass pass) noexcept {
  if (pass == Pass::backward) return backward::slots;
  return pass == Pass::training ? forward::slots : forward::saved_mean;
}

/// A pass over packed, aligned 4-D data with one statistic for each channel, and no blending. Every batch norm reduces
/// to it: in per-activation mode, each element of a sample is a channel.
struct Kernel {
  Pass pass;
  Layout data;
  Layout parameters;
  BatchNormOptions options;
  BatchNormFusion fusion;
};

/// cuDNN's graph engines for the kernel with its fusion. They need every statistic's operand.
[[nodiscard]] std::vector<Candidate> graph_engines(const Kernel& kernel, const Target& target, Search search);

/// The problem for one pass. `data` blends y, dx and dz; `parameters` blends dscale and dbias.
[[nodiscard]] Problem problem_for(Pass pass, const BatchNorm& norm, Blending data = {}, Blending parameters = {});

/// Checks an engine on the problem's slots. It does not serve the backward pass with `BatchNormFusion::relu`, whose
/// engines read x or y as they like, since in a check those do not belong together.
[[nodiscard]] Check check_of(const Kernel& kernel, std::vector<Slot> slots, Blending data, Blending parameters,
                             const Target& target);

/// Every way to run the kernel, best first.
[[nodiscard]] std::vector<Candidate> routes(const Kernel& kernel, const Target& target, Search search);

/// The slots of a pass that hold data rather than parameters, with how each is used.
[[nodiscard]] std::vector<std::pair<std::size_t, Use>> data_slots(Pass pass, BatchNormFusion fusion);

}  // namespace cudnnxx::detail::batch_norm
