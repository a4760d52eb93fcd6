#include "classic/batch_norm.hpp"

#include "classic/arguments.hpp"

namespace cudnnxx::detail::batch_norm {

namespace {

constexpr auto no_fusion = CUDNN_BATCHNORM_OPS_BN;

class ClassicPass final : public Executable {
 public:
  ClassicPass(const Kernel& kernel, cudnnBatchNormMode_t mode, cudnnHandle_t handle)
      : pass_{kernel.pass},
        mode_{mode},
        epsilon_{kernel.options.epsilon},
        data_{kernel.data},
        parameters_{kernel.parameters},
        factors_{kernel.data.type()} {
    if (handle == nullptr || pass_ == Pass::inference) return;
    check(
        pass_ == Pass::training
            ? cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(handle, mode, no_fusion, data_, nullptr, data_,
                                                                       parameters_, nullptr, &workspace_size_)
            : cudnnGetBatchNormalizationBackwardExWorkspaceSize(handle, mode, no_fusion, data_, nullptr, data_, nullptr,
                                                                data_, parameters_, nullptr, &workspace_size_),
        "sizing batch norm's workspace");
  }

  void run(cudnnHandle_t handle, Pointers p, void* workspace) const override {
    check(pass_ == Pass::backward ? gradient(handle, p, workspace) : normalise(handle, p, workspace),
          "running batch norm");
  }

  [[nodiscard]] std::size_t workspace_size() const override { return workspace_size_; }

 private:
  cudnnStatus_t normalise(cudnnHandle_t handle, Pointers p, void* workspace) const {
    using namespace forward;  // NOLINT(google-build-using-namespace): the slot names
    if (pass_ == Pass::inference) {
      return cudnnBatchNormalizationForwardInference(handle, mode_, factors_.alpha(), factors_.beta(), data_, p[x],
                                                     data_, p[y], parameters_, p[scale], p[bias], p[running_mean],
                                                     p[running_variance], epsilon_);
    }
    return cudnnBatchNormalizationForwardTrainingEx(
        handle, mode_, no_fusion, factors_.alpha(), factors_.beta(), data_, p[x], nullptr, nullptr, data_, p[y],
        parameters_, p[scale], p[bias], *static_cast<const double*>(p[factor]), p[running_mean], p[running_variance],
        epsilon_, p[saved_mean], p[saved_inv_std], nullptr, workspace, workspace_size_, nullptr, 0);
  }

  cudnnStatus_t gradient(cudnnHandle_t handle, Pointers p, void* workspace) const {
    using namespace backward;  // NOLINT(google-build-using-namespace): the slot names
    return cudnnBatchNormalizationBackwardEx(
        handle, mode_, no_fusion, factors_.alpha(), factors_.beta(), factors_.alpha(), factors_.beta(), data_, p[x],
        nullptr, nullptr, data_, p[dy], nullptr, nullptr, data_, p[dx], parameters_, p[scale], nullptr, p[dscale],
        p[dbias], epsilon_, p[saved_mean], p[saved_inv_std], nullptr, workspace, workspace_size_, nullptr, 0);
  }

  Pass pass_;
  cudnnBatchNormMode_t mode_;
  double epsilon_;
  ClassicTensor data_;
  ClassicTensor parameters_;
  Factors factors_;
  std::size_t workspace_size_ = 0;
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
