#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <cudnnxx/error.hpp>

namespace cudnnxx::detail::backend {

using Attribute = cudnnBackendAttributeName_t;

/// cuDNN's tag for the C++ type of an attribute's value.
template <class T>
inline constexpr auto attribute_type = nullptr;

// clang-format off
template <> inline constexpr auto attribute_type<bool>                        = CUDNN_TYPE_BOOLEAN;
template <> inline constexpr auto attribute_type<char>                        = CUDNN_TYPE_CHAR;
template <> inline constexpr auto attribute_type<std::int32_t>                = CUDNN_TYPE_INT32;
template <> inline constexpr auto attribute_type<std::int64_t>                = CUDNN_TYPE_INT64;
template <> inline constexpr auto attribute_type<float>                       = CUDNN_TYPE_FLOAT;
template <> inline constexpr auto attribute_type<double>                      = CUDNN_TYPE_DOUBLE;
template <> inline constexpr auto attribute_type<void*>                       = CUDNN_TYPE_VOID_PTR;
template <> inline constexpr auto attribute_type<cudnnHandle_t>               = CUDNN_TYPE_HANDLE;
template <> inline constexpr auto attribute_type<cudnnDataType_t>             = CUDNN_TYPE_DATA_TYPE;
template <> inline constexpr auto attribute_type<cudnnConvolutionMode_t>      = CUDNN_TYPE_CONVOLUTION_MODE;
template <> inline constexpr auto attribute_type<cudnnPointwiseMode_t>        = CUDNN_TYPE_POINTWISE_MODE;
template <> inline constexpr auto attribute_type<cudnnBackendNormMode_t>      = CUDNN_TYPE_NORM_MODE;
template <> inline constexpr auto attribute_type<cudnnBackendNormFwdPhase_t>  = CUDNN_TYPE_NORM_FWD_PHASE;
template <> inline constexpr auto attribute_type<cudnnBackendHeurMode_t>      = CUDNN_TYPE_HEUR_MODE;
template <> inline constexpr auto attribute_type<cudnnBackendKnobType_t>      = CUDNN_TYPE_KNOB_TYPE;
template <> inline constexpr auto attribute_type<cudnnBackendNumericalNote_t> = CUDNN_TYPE_NUMERICAL_NOTE;
template <> inline constexpr auto attribute_type<cudnnBackendBehaviorNote_t>  = CUDNN_TYPE_BEHAVIOR_NOTE;
template <> inline constexpr auto attribute_type<cudnnFraction_t>             = CUDNN_TYPE_FRACTION;
template <> inline constexpr auto attribute_type<cudnnResampleMode_t>         = CUDNN_TYPE_RESAMPLE_MODE;
template <> inline constexpr auto attribute_type<cudnnPaddingMode_t>          = CUDNN_TYPE_PADDING_MODE;
template <> inline constexpr auto attribute_type<cudnnGenStatsMode_t>         = CUDNN_TYPE_GENSTATS_MODE;
template <> inline constexpr auto attribute_type<cudnnBnFinalizeStatsMode_t>  = CUDNN_TYPE_BN_FINALIZE_STATS_MODE;
// clang-format on

/// One object of cuDNN's backend API. Copies share it, and it keeps alive the descriptors that it refers to, since
/// cuDNN copies some of those and only points at others.
class Descriptor {
 public:
  /// `what` names it in errors, and must outlive it.
  Descriptor(cudnnBackendDescriptorType_t type, std::string_view what);

  template <class T>
  Descriptor& set(Attribute name, const T& value) {
    return set_raw(name, attribute_type<T>, 1, &value);
  }
  template <class T>
  Descriptor& set(Attribute name, std::span<const T> values) {
    return set_raw(name, attribute_type<T>, values.size(), values.data());
  }
  Descriptor& set(Attribute name, const Descriptor& value) { return set(name, std::span{&value, 1}); }
  Descriptor& set(Attribute name, std::span<const Descriptor> values);
  Descriptor& set_raw(Attribute name, cudnnBackendAttributeType_t type, std::size_t count, const void* values);

  Descriptor& finalize();

  template <class T>
  [[nodiscard]] T get(Attribute name) const {
    T value{};
    get_raw(name, attribute_type<T>, 1, &value);
    return value;
  }
  template <class T>
  [[nodiscard]] std::vector<T> get_all(Attribute name) const {
    std::vector<T> values(get_raw(name, attribute_type<T>, 0, nullptr));
    if (!values.empty()) values.resize(get_raw(name, attribute_type<T>, values.size(), values.data()));
    return values;
  }
  /// At most `most` descriptors of `type`.
  [[nodiscard]] std::vector<Descriptor> get_descriptors(Attribute name, cudnnBackendDescriptorType_t type,
                                                        std::size_t most) const;

  /// A hash of all that has been set, other than handles, which is the same in every process.
  [[nodiscard]] std::uint64_t fingerprint() const noexcept;
  [[nodiscard]] cudnnBackendDescriptor_t native() const noexcept;

 private:
  struct State;

  std::size_t get_raw(Attribute name, cudnnBackendAttributeType_t type, std::size_t capacity, void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace cudnnxx::detail::backend
