#pragma once

#include "kernels/cross_entropy.hpp"

namespace kernels {

/// Both passes of one cross-entropy, over logits of a half type that are not `normalized`. A row that fits in shared
/// memory is read once for the two. The row weights of `backward` are set beforehand, and its normalizers are those
/// that `forward` writes.
struct CrossEntropyStep {
  CrossEntropy forward{};
  CrossEntropyBackward backward{};
};

void launch(const CrossEntropyStep& args, const Queue& queue);

}  // namespace kernels
