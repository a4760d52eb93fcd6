// The classic convolution API under a Policy.

#include <algorithm>

#include "backend/convolution.hpp"
#include "base/errors.hpp"
#include "families/classic/algorithms.hpp"
#include "planner/checks.hpp"
#include "planner/filter.hpp"
#include "planner/scratch.hpp"

namespace cudnnxx::detail {

namespace {

cudnnMathType_t math_for(const ClassicConvolution& convolution, const Policy& policy) {
  const cudnnDataType_t type = convolution.problem().input.type();
  if (size_of(type) == 2) return CUDNN_TENSOR_OP_MATH;
  return type == CUDNN_DATA_FLOAT && policy.allow_tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
}

bool runs(const ClassicResults::value_type& result) { return result.second.status == CUDNN_STATUS_SUCCESS; }

bool same(ClassicAlgorithm a, ClassicAlgorithm b) { return a.id == b.id && a.math == b.math; }

/// For half types, the forward algorithm on tensor cores runs the engine that the graph API's heuristics put first.
std::optional<std::string> fault_of(const ConvolutionProblem& problem, ClassicAlgorithm algorithm, HandleView handle) {
  if (problem.direction != Direction::forward || size_of(problem.input.type()) != 2 ||
      algorithm.id != CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) {
    return std::nullopt;
  }
  const auto engines =
      unless_unsupported([&] { return undivided(problem).candidates(Target::of(handle), Search::heuristics); });
  if (!engines) return std::nullopt;
  const auto first = std::ranges::find(*engines, false, &Candidate::compiles);
  return first != engines->end() ? first->fault : std::nullopt;
}

/// Completes cuDNN's list, drops what the policy forbids or is known to be wrong, and moves what cannot run to the end.
ClassicResults filtered(const ClassicConvolution& convolution, cudnnHandle_t handle, const Policy& policy,
                        ClassicResults listed) {
  check_policy(policy);
  const bool fma_only = math_for(convolution, policy) == CUDNN_FMA_MATH;
  ClassicResults kept;
  Rejections rejections;
  for (auto& result : listed) {
    auto& [algorithm, outcome] = result;
    // cuDNN may report default math for a kernel without tensor cores, but running under it would permit TF32.
    if (fma_only) algorithm.math = CUDNN_FMA_MATH;
    if (std::ranges::any_of(kept, [&](const auto& other) { return same(other.first, result.first); })) continue;

    // The listed workspace size is not always the one that a run needs.
    const cudnnStatus_t sized = convolution.workspace_size(handle, algorithm, outcome.workspace_size);
    if (runs(result)) outcome.status = sized;
    outcome.numerics = classic_numerics(convolution.problem(), algorithm);
    outcome.numerics.nondeterministic |= runs(result) && !outcome.deterministic;
    outcome.deterministic = !outcome.numerics.nondeterministic;

    const std::string name = classic_name(convolution.problem().direction, algorithm);
    auto reason = objection(policy, {name, outcome.numerics});
    if (!reason && runs(result)) reason = fault_of(convolution.problem(), algorithm, HandleView{handle});
    if (!reason && sized == CUDNN_STATUS_SUCCESS) reason = workspace_objection(policy, outcome.workspace_size);
    if (!reason) kept.push_back(result);
    rejections.add(name, reason.value_or(to_string(outcome.status)));
  }
  std::ranges::stable_partition(kept, runs);
  if (kept.empty() || !runs(kept.front())) rejections.raise(convolution.description());
  return kept;
}

/// The largest workspace that one of the results needs and the GPU can give.
Scratch largest_workspace(const ClassicResults& results, StreamView stream, Allocator* allocator) {
  std::vector<std::size_t> sizes;
  for (const auto& result : results) {
    if (runs(result) && result.second.workspace_size <= free_memory(allocator))
      sizes.push_back(result.second.workspace_size);
  }
  std::ranges::sort(sizes, std::greater{});
  for (const std::size_t size : sizes) {
    try {
      return Scratch{size, stream, allocator};
    } catch (const OutOfMemory&) {
      continue;
    }
  }
  return Scratch{0, stream, allocator};
}

class Run final : public Executable {
 public:
  Run(const ClassicConvolution& convolution, ClassicAlgorithm algorithm, DeviceSpan<std::byte> workspace,
      Blending blend)
      : convolution_{convolution}, algorithm_{algorithm}, workspace_{workspace}, blend_{blend} {}

  void run(cudnnHandle_t handle, Pointers operands, void* /*workspace*/) const override {
    const auto action = [&] {
      return convolution_.description() + " by " + classic_name(convolution_.problem().direction, algorithm_);
    };
    std::size_t needed = 0;
    cudnnStatus_t status = convolution_.workspace_size(handle, algorithm_, needed);
    if (status == CUDNN_STATUS_SUCCESS && needed > workspace_.size()) {
      throw InvalidArgument{
          fmt::format("{}: the workspace has {} bytes, but {} are needed", action(), workspace_.size(), needed)};
    }
    if (status == CUDNN_STATUS_SUCCESS) status = convolution_.run(handle, algorithm_, operands, workspace_, blend_);
    if (status != CUDNN_STATUS_SUCCESS) raise(status, action());
  }

  [[nodiscard]] std::size_t workspace_size() const override { return workspace_.size(); }

 private:
  const ClassicConvolution& convolution_;
  ClassicAlgorithm algorithm_;
  DeviceSpan<std::byte> workspace_;
  Blending blend_;
};

}  // namespace

std::shared_ptr<const ClassicConvolution> make_classic(const ConvolutionProblem& problem) {
  auto convolution = std::make_shared<const ClassicConvolution>(problem);
  check_slots(convolution->description(), convolution->slots());
  return convolution;
}

ClassicResults classic_heuristics(const ClassicConvolution& convolution, HandleView handle, const Policy& policy) {
  const DeviceGuard guard{Target::of(handle).device};
  return filtered(convolution, handle.native(), policy,
                  convolution.heuristics(handle.native(), math_for(convolution, policy)));
}

ClassicResults classic_find(const ClassicConvolution& convolution, HandleView handle, const Policy& policy) {
  const ClassicResults ranked = classic_heuristics(convolution, handle, policy);
  const DeviceGuard guard{handle.device()};
  const StreamView stream = handle.stream();
  require_not_capturing(stream);
  const ScratchOperands operands{convolution.slots(), stream, policy.allocator};
  const Scratch workspace = largest_workspace(ranked, stream, policy.allocator);
  stream.synchronize();  // cuDNN's find may time on a stream of its own
  ClassicResults timed =
      filtered(convolution, handle.native(), policy,
               convolution.find(handle.native(), math_for(convolution, policy), operands.pointers(), workspace.span()));
  if (policy.deterministic) {
    // Timings vary, so the order that decides the bits is the heuristics'.
    std::ranges::stable_sort(timed, {}, [&](const auto& result) {
      const auto rank = std::ranges::find_if(ranked, [&](const auto& r) { return same(r.first, result.first); });
      return std::tuple{!runs(result), rank - ranked.begin(), result.first.id, result.first.math};
    });
  }
  return timed;
}

std::size_t classic_workspace_size(const ClassicConvolution& convolution, HandleView handle,
                                   ClassicAlgorithm algorithm) {
  const DeviceGuard guard{Target::of(handle).device};
  std::size_t bytes = 0;
  if (const cudnnStatus_t status = convolution.workspace_size(handle.native(), algorithm, bytes)) {
    raise(status, convolution.description() + " by " + classic_name(convolution.problem().direction, algorithm));
  }
  return bytes;
}

void classic_run(const ClassicConvolution& convolution, HandleView handle, ClassicAlgorithm algorithm,
                 std::span<const Memory> operands, DeviceSpan<std::byte> workspace, Blending blend) {
  check_and_run(convolution.description(), convolution.slots(), Run{convolution, algorithm, workspace, blend},
                handle.device(), handle, operands, workspace);
}

}  // namespace cudnnxx::detail
