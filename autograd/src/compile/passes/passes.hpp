// The rewrites of a trace. Each leaves a trace that gives the same results.
#pragma once

#include "compile/rewriter.hpp"

namespace autograd::detail::passes {

// simplify/

/// Parts the buffer before an elementwise step that overwrites all of it from the one after, so that later passes see
/// values. That is for temporaries, and for results that start as elementwise work, such as an input's gradient.
void undo_changes_in_place(Rewriter& trace);
/// Makes a `cat` of the gradients of slices that cover a tensor. The sums that it replaces are left unused.
void join_slice_gradients(Rewriter& trace);
/// Makes a copy of a `cat` whose parts already lie side by side, as attention's three gradients may.
void copy_whole_cats(Rewriter& trace);
/// Lets the readers of a copy, or of fused ones that come to that, read the original, if neither changes.
void remove_copies(Rewriter& trace);
/// Lets the readers of an elementwise step read an earlier one that is just like it.
void remove_repeats(Rewriter& trace);
/// Removes the steps whose results nothing uses.
void remove_dead_steps(Rewriter& trace);
/// Moves to the prologue the elementwise steps and re-layouts whose operands the trace never changes.
void hoist_invariants(Rewriter& trace);
/// Has the optimizer write the half-precision copies of the weights, whose conversions move to the prologue.
void keep_half_weights(Rewriter& trace);

// library/: what cuDNN, cuBLASLt and the precompiled kernels can take in.

/// Makes one step of a convolution, its bias, a batch norm with running statistics, a residual and a ReLU.
void fold_batch_norms(Rewriter& trace);
/// Gives a convolution of fewer than eight input channels, and its filter's gradient, a form that tensor cores take.
void widen_few_channels(Rewriter& trace);
/// Makes matrix products of the passes of a 1x1 convolution.
void multiply_pixels(Rewriter& trace);
/// Has the attention of one query copy the new keys and values into their caches.
void update_caches_in_attention(Rewriter& trace);
/// Has products and sums of a half type give float32 where they are only converted to it, as gradients of weights are.
void widen_results(Rewriter& trace);
/// Adds an embedding's gradient straight to the one that its weight already has.
void accumulate_embedding_gradients(Rewriter& trace);
/// Makes one op of a cross-entropy over many classes and its gradient, so that the logits are read once.
void fuse_cross_entropy(Rewriter& trace);
/// Has the gradient of a cross-entropy overwrite logits that nothing reads afterwards. Patterns take a buffer to have
/// one writer, so it comes after them.
void reuse_logits(Rewriter& trace);

// lower/: layers become elementwise steps and reductions. No later pass knows a layer.

/// Finds the statistics and gradients of a batch norm after a widening 1x1 convolution from that one's input.
void normalise_by_gram(Rewriter& trace);
/// Makes sums of products that have one row, and one sum of those that share it.
void lower_vector_products(Rewriter& trace);
/// Moves a max pooling before the ReLU, and the bias or the batch norm, that it follows.
void pool_early(Rewriter& trace);
void lower_batch_norms(Rewriter& trace);
/// Lowers softmax and the layer, RMS and group norms.
void lower_rows(Rewriter& trace);
/// Lowers average pooling and the nearest pixel, where their windows are small blocks that tile the images.
void lower_resampling(Rewriter& trace);
/// Makes a dropout a mask of bits, and an elementwise step that reads it.
void lower_dropouts(Rewriter& trace);
/// Makes the comparison in the gradient of a ReLU or a leaky one a step of its own.
void lower_kinks(Rewriter& trace);

// fuse/: elementwise steps, reductions, `cat` and padding become generated kernels.

/// Fuses each step with those whose results it alone reads. That comes first, so that work sinks to its reader.
void fuse_chains(Rewriter& trace);
/// Fuses each step with any that it reads from, and with those that read what it reads.
void fuse_neighbours(Rewriter& trace);
/// Has sums share a pass although one waits for the other, or goes over more dimensions.
void share_sums(Rewriter& trace);
/// Has generated kernels work out the depthwise convolutions, and on Hopper the short products, that they read.
void take_contractions(Rewriter& trace);
/// Has a small kernel repeat the work of its operand's maker for each row, which takes less time than a launch.
void repeat_small_kernels(Rewriter& trace);
/// Has the kernel that finds the scale of a cast to FP8 do the cast too, by the last call's scale.
void guess_scales(Rewriter& trace);
/// Makes one kernel of the steps that count.
void fuse_counters(Rewriter& trace);
/// Has the kernels that make the parts of a `cat` write them into it.
void write_cats_in_parts(Rewriter& trace);
/// Writes a large step out for each place of an innermost dimension of 2 or 4, so that its threads can take packs.
void unroll_pairs(Rewriter& trace);
/// Generates the kernels of the large steps that are still alone, and that the precompiled ones would do one element at
/// a time.
void generate_irregular_steps(Rewriter& trace);

// rematerialise/

/// Has kernels work out values again, wherever fewer bytes move that way.
void recompute_values(Rewriter& trace);
/// Frees inputs that only weight gradients keep alive, where a kernel of the backward pass can make them again for the
/// price of writing them.
void repeat_for_weight_gradients(Rewriter& trace);
/// Where a kernel only tests a value that another made, has that one store the answer as a bit.
void pack_masks(Rewriter& trace);

// place/

/// Rounds a product's sizes up to those of the fast kernels. Its temporaries get gaps, and other operands are copied.
void enlarge_odd_products(Rewriter& trace);
/// Moves to the prologue a conversion that is an argument's only reader, which spares the argument's copy.
void convert_arguments_directly(Rewriter& trace);
/// Puts the gradients of filters, small weights and biases, which only the optimizer waits for, on the side lane.
void overlap_filter_gradients(Rewriter& trace);
/// Starts each collective as soon as its operand is ready, on the communication lane.
void overlap_collectives(Rewriter& trace);

}  // namespace autograd::detail::passes
