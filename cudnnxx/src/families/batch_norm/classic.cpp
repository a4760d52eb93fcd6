#include "families/batch_norm/classic.hpp"

#include "classic/arguments.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail::batch_norm {

namespace {

class ClassicPass final : public Executable {
 public:
  ClassicPass(const Kernel& kernel, cudnnBatchNormMode_t mode, cudnnHandle_t handle)
      : pass_{kernel.pass},
        mode_{mode},
        epsilon_{kernel.options.epsilon},
        data_{kernel.data},
        parameters_{kernel.parameters},
        factors_{kernel.data.type()} {
    if (kernel.fusion != BatchNormFusion::none) {
      const bool adds = kernel.fusion == BatchNormFusion::add_relu;
      fusion_ = adds ? CUDNN_BATCHNORM_OPS_BN_ADD_ACTIVATION : CUDNN_BATCHNORM_OPS_BN_ACTIVATION;
      relu_ = make_classic_relu();
      output_ = data_;
      addend_ = adds ? output_ : nullptr;
    }
    if (handle != nullptr && pass_ != Pass::inference) measure(handle);
  }

  void run(cudnnHandle_t handle, Pointers p, void* workspace) const override {
    check(pass_ == Pass::backward ? gradient(handle, p, workspace) : normalise(handle, p, workspace),
          "running batch norm");
  }

  [[nodiscard]] std::size_t workspace_size() const override { return Sequence::footprint(scratch_) + reserve_; }

 private:
  /// The reserve space is where cuDNN leaves ReLU's mask for the backward pass. Our passes share only their operands,
  /// so training writes the mask to the workspace, and a backward kernel that would read it is refused.
  void measure(cudnnHandle_t handle) {
    constexpr std::string_view action = "sizing batch norm's workspace";
    check(cudnnGetBatchNormalizationTrainingExReserveSpaceSize(handle, mode_, fusion_, relu_.get(), data_, &reserve_),
          action);
    if (pass_ == Pass::training) {
      check(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(handle, mode_, fusion_, data_, addend_, data_,
                                                                     parameters_, relu_.get(), &scratch_),
            action);
    } else if (reserve_ == 0) {
      check(cudnnGetBatchNormalizationBackwardExWorkspaceSize(handle, mode_, fusion_, data_, output_, data_, addend_,
                                                              data_, parameters_, relu_.get(), &scratch_),
            action);
    } else {
      throw NotSupported{"needs the training pass's reserve space"};
    }
  }

  cudnnStatus_t normalise(cudnnHandle_t handle, Pointers p, void* workspace) const {
    using namespace forward;  // NOLINT(google-build-using-namespace): the slot names
    if (pass_ == Pass::inference) {
      return cudnnBatchNormalizationForwardInference(handle, mode_, factors_.alpha(), factors_.beta(), data_, p[x],
                                                     data_, p[y], parameters_, p[scale], p[bias], p[running_mean],
                                                     p[running_variance], epsilon_);
    }
    void* const reserve = reserve_ > 0 ? static_cast<std::byte*>(workspace) + Sequence::footprint(scratch_) : nullptr;
    return cudnnBatchNormalizationForwardTrainingEx(
        handle, mode_, fusion_, factors_.alpha(), factors_.beta(), data_, p[x], addend_, addend_ ? p[z] : nullptr,
        data_, p[y], parameters_, p[scale], p[bias], *static_cast<const double*>(p[factor]), p[running_mean],
        p[running_variance], epsilon_, p[saved_mean], p[saved_inv_std], relu_.get(), workspace, scratch_, reserve,
        reserve_);
  }

  cudnnStatus_t gradient(cudnnHandle_t handle, Pointers p, void* workspace) const {
    using namespace backward;  // NOLINT(google-build-using-namespace): the slot names
    return cudnnBatchNormalizationBackwardEx(
        handle, mode_, fusion_, factors_.alpha(), factors_.beta(), factors_.alpha(), factors_.beta(), data_, p[x],
        output_, output_ ? p[y] : nullptr, data_, p[dy], addend_, addend_ ? p[dz] : nullptr, data_, p[dx], parameters_,
        p[scale], output_ ? p[bias] : nullptr, p[dscale], p[dbias], epsilon_, p[saved_mean], p[saved_inv_std],
        relu_.get(), workspace, scratch_, nullptr, 0);
  }

  Pass pass_;
  cudnnBatchNormMode_t mode_;
  double epsilon_;
  ClassicTensor data_;
  ClassicTensor parameters_;
  Factors factors_;
  cudnnBatchNormOps_t fusion_ = CUDNN_BATCHNORM_OPS_BN;
  ClassicActivation relu_;
  /// `data_` where the fusion has such a tensor, else null.
  cudnnTensorDescriptor_t output_ = nullptr;
  cudnnTensorDescriptor_t addend_ = nullptr;
  std::size_t scratch_ = 0;
  std::size_t reserve_ = 0;
};

}  // namespace

Candidate classic_engine(const Kernel& kernel, ClassicMode mode, const Target& target) {
  constexpr std::array names{"classic:spatial", "classic:persistent", "classic:per_activation"};
  constexpr std::array modes{CUDNN_BATCHNORM_SPATIAL, CUDNN_BATCHNORM_SPATIAL_PERSISTENT,
                             CUDNN_BATCHNORM_PER_ACTIVATION};
  const auto index = static_cast<std::size_t>(mode);
  return {.name = names.at(index), .build = [kernel, native = modes.at(index), handle = target.handle] {
            return std::make_shared<ClassicPass>(kernel, native, handle);
          }};
}

}  // namespace cudnnxx::detail::batch_norm
