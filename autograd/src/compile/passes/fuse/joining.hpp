// Two formulas on one grid.
#pragma once

#include "compile/passes/fuse/formulas.hpp"

namespace autograd::detail::passes {

/// `guest` on the grid of `host`, such that its element at `from` is the host's in `to` at every point of that array's
/// windows. The host's dimensions are split as need be. Nothing if the guest's coordinates are not linear in the
/// host's.
std::optional<Formula> aligned(Formula guest, const Formula::Affine& from, Formula& host, Formula::Array to);

/// `first` and then `second` with all their outputs, yet to be settled. Nothing if they share no array by which to
/// align them, or if the work at one point would then depend on that at another. With `repeats_folds`, a first that
/// is one row may have folds although the second repeats it.
std::optional<Formula> joined(const Formula& first, const Formula& second, bool repeats_folds = false);

/// Makes one step of two, the first being the earlier, and returns it. `later` is the formula of the second.
std::optional<StepId> fuse_steps(Rewriter& trace, StepId first, StepId second, const std::optional<Formula>& later);

}  // namespace autograd::detail::passes
