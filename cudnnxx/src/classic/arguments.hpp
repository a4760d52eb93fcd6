#pragma once

// What every classic call needs.

#include <cudnnxx/detail/native.hpp>
#include <cudnnxx/element.hpp>

namespace cudnnxx::detail {

/// A raw tensor descriptor that is sure to exist: the constructor throws `NotSupported` otherwise.
class ClassicTensor {
 public:
  explicit ClassicTensor(const Layout& layout) : native_{make_native_tensor(layout)} {
    static_cast<void>(native_of(native_, layout));
  }

  operator cudnnTensorDescriptor_t() const noexcept { return native_.get(); }

 private:
  NativeTensor native_;
};

using ClassicActivation = Owner<cudnnActivationDescriptor_t, cudnnDestroyActivationDescriptor>;

/// ReLU that lets NaN through.
[[nodiscard]] inline ClassicActivation make_classic_relu() {
  cudnnActivationDescriptor_t raw = nullptr;
  check(cudnnCreateActivationDescriptor(&raw), "creating an activation descriptor");
  ClassicActivation relu{raw};
  check(cudnnSetActivationDescriptor(raw, CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0), "describing ReLU");
  return relu;
}

/// Alpha and beta as cuDNN reads them: as doubles for double data, else as floats.
class Factors {
 public:
  explicit Factors(cudnnDataType_t data, Blending blend = {})
      : is_double_{data == CUDNN_DATA_DOUBLE},
        wide_{blend},
        alpha_{static_cast<float>(blend.alpha)},
        beta_{static_cast<float>(blend.beta)} {}

  [[nodiscard]] const void* alpha() const noexcept {
    return is_double_ ? static_cast<const void*>(&wide_.alpha) : &alpha_;
  }
  [[nodiscard]] const void* beta() const noexcept {
    return is_double_ ? static_cast<const void*>(&wide_.beta) : &beta_;
  }

 private:
  bool is_double_;
  Blending wide_;
  float alpha_;
  float beta_;
};

}  // namespace cudnnxx::detail
