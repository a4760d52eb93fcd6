#include "compile/passes/passes.hpp"

namespace autograd::detail {

Trace rewrite(Trace trace) {
  Rewriter rewriter{std::move(trace)};
  for (const auto pass : {
           passes::undo_changes_in_place,
           passes::remove_copies,
           passes::remove_dead_steps,
           // Patterns that have kernels of their own come first, while the elementwise steps in them are still apart.
           passes::fold_batch_norms,
           passes::widen_few_channels,
           passes::fuse_row_norms,
           passes::fuse_row_norm_gradients,
           passes::fuse_gelus,
           passes::widen_results,
           passes::join_attention_gradients,
           passes::accumulate_embedding_gradients,
           passes::fuse_cross_entropy,
           passes::fuse_batch_norm_forward,
           passes::split_batch_norm_backward,
           passes::pool_before_batch_norms,
           passes::fuse_batch_norm_backward,
           passes::pair_batch_norm_gradients,
           passes::recompute_batch_norm_outputs,
           passes::fuse_convolution_statistics,
           passes::remove_dead_steps,
           passes::hoist_invariants,
           passes::keep_half_weights,
           passes::fuse_elementwise,
           passes::reuse_logits,
           passes::convert_arguments_directly,
           passes::overlap_filter_gradients,
           passes::overlap_collectives,
       }) {
    pass(rewriter);
  }
  return std::move(rewriter).finish();
}

}  // namespace autograd::detail
