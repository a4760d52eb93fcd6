#include "compile/passes/passes.hpp"

namespace autograd::detail {

Trace rewrite(Trace trace, Rewrites which) {
  using namespace passes;  // NOLINT(google-build-using-namespace): the list names them all
  Rewriter rewriter{std::move(trace), which};
  for (const auto pass : {
           undo_changes_in_place,
           join_slice_gradients,
           copy_whole_cats,
           remove_copies,
           remove_repeats,
           remove_dead_steps,
           // Libraries come first, while the elementwise steps in their patterns are still apart.
           fold_batch_norms,
           widen_few_channels,
           normalise_by_gram,
           remove_dead_steps,
           multiply_pixels,
           update_caches_in_attention,
           lower_vector_products,
           lower_rows,
           widen_results,
           accumulate_embedding_gradients,
           fuse_cross_entropy,
           remove_dead_steps,
           hoist_invariants,
           keep_half_weights,

           pool_early,
           lower_batch_norms,
           lower_resampling,
           lower_dropouts,
           lower_kinks,
           remove_dead_steps,

           fuse_chains,
           remove_copies,
           remove_dead_steps,
           fuse_neighbours,
           write_cats_in_parts,
           take_contractions,
           recompute_values,
           fuse_neighbours,
           share_sums,
           repeat_small_kernels,
           fuse_counters,
           repeat_for_weight_gradients,
           pack_masks,
           guess_scales,

           reuse_logits,
           enlarge_odd_products,
           convert_arguments_directly,
           unroll_pairs,
           generate_irregular_steps,
           overlap_filter_gradients,
           overlap_collectives,
       }) {
    pass(rewriter);
  }
  return std::move(rewriter).finish();
}

}  // namespace autograd::detail
