#pragma once

// Builds a graph whose types are chosen at run time, together with what it must compute: each value in float64, with a
// bound on the error of a right implementation. It shares no arithmetic with the library.

#include <map>
#include <string>

#include <cudnnxx/graph.hpp>

#include "bounded.hpp"

namespace cg = cudnnxx::graph;

namespace testing {

namespace builder = cx::detail::builder;
using cx::detail::Layout;

struct Modelled : Bounded {
  builder::Edge edge;

  [[nodiscard]] cudnnDataType_t type() const { return edge.layout().type(); }
  [[nodiscard]] const Shape& dims() const { return value.dims; }
};

struct Window {
  Shape size, stride, padding, padding_end;
  bool ceil_mode = false;
};

class Model {
 public:
  builder::Builder graph;
  /// By the names of their fields.
  std::map<std::string, HostTensor> given;
  std::map<std::string, Bounded> expected;
  /// Whether float factors may be rounded to TF32.
  bool allow_tf32 = false;

  Modelled input(const Layout& layout, const HostTensor& values);
  /// Of this rank, on the host's side.
  Modelled number(double value, std::size_t rank, bool is_constant);
  Modelled output(const Modelled& x, cudnnDataType_t type, const Layout* layout = nullptr);

  [[nodiscard]] Modelled convolve(cx::Direction direction, const cx::detail::Convolution& convolution,
                                  const Modelled& a, const Modelled& b, const Layout& result) const;
  [[nodiscard]] Modelled matmul(const Modelled& a, const Modelled& b) const;

  /// Running statistics with these values now, which one of the next two updates.
  struct Running {
    HostTensor mean, variance;
    Modelled factor;
    Layout layout;
  };
  std::vector<Modelled> normalize(builder::Norm norm, const Modelled& x, const Modelled& scale, const Modelled* bias,
                                  const Running* running);
  std::vector<Modelled> finalize(const Modelled& sum, const Modelled& square_sum, std::int64_t count,
                                 const Modelled& scale, const Modelled& bias, const Running* running);

 private:
  [[nodiscard]] double product_error(cudnnDataType_t type) const;
  std::string next_name(std::string_view prefix);
  builder::Running update(const Running& running, const Bounded& mean, const Bounded& variance, double count);

  int fields_ = 0;
};

/// An activation with its definition.
struct ActivationCase {
  const char* name;
  cg::Activation activation;
  double (*function)(double);
};
const std::vector<ActivationCase>& activations();

namespace model {

[[nodiscard]] double round_to(cudnnDataType_t type, double x);
[[nodiscard]] Bounded converted(cudnnDataType_t type, const Modelled& x);

Modelled pointwise(cg::Unary function, const Modelled& x);
Modelled pointwise(cg::Binary function, const Modelled& a, const Modelled& b);
Modelled compare(cg::Comparison comparison, const Modelled& a, const Modelled& b);
Modelled logical_and(const Modelled& a, const Modelled& b);
Modelled logical_or(const Modelled& a, const Modelled& b);
Modelled logical_not(const Modelled& x);
Modelled select(const Modelled& condition, const Modelled& a, const Modelled& b);
Modelled index(const Modelled& x, int axis);
Modelled cast(cudnnDataType_t type, const Modelled& x);
Modelled activate(const ActivationCase& c, const Modelled& x);
Modelled activate_backward(const ActivationCase& c, const Modelled& x, const Modelled& dy);
Modelled reduce(cg::Reduction reduction, const Modelled& x, const std::vector<int>& axes);
std::vector<Modelled> statistics(const Modelled& x);

std::vector<Modelled> max_pool(const Window& window, const Modelled& x);
Modelled max_pool_backward(const Window& window, const Modelled& dy, const Modelled& indices, const Layout& input);
Modelled average_pool(cg::Average average, const Window& window, const Modelled& x);
Modelled average_pool_backward(cg::Average average, const Window& window, const Modelled& dy, const Layout& input);
Modelled upsample(const Modelled& x);

Modelled grouped_matmul(const Modelled& x, const Modelled& weights, const Modelled& starts);
Modelled concat(const Modelled& a, const Modelled& b, int axis);
Modelled slice(const Modelled& x, const cg::Range& range);
Modelled reshape(const Modelled& x, const Shape& dims);
Modelled permute(const Modelled& x, const Shape& axes);
Modelled random(cg::Distribution distribution, const Layout& shape, const Modelled& seed, const Modelled& offset);

/// x, dy, scale, mean, inv_std. RMS norm has no mean.
struct NormBackward {
  const Modelled &x, &dy, &scale;
  const Modelled* mean;
  const Modelled& inv_std;
};
std::vector<Modelled> normalize_backward(builder::Norm norm, const NormBackward& given);
std::vector<Modelled> weight_gradients(const NormBackward& given);
Modelled batch_norm_inference(const Modelled& x, const Modelled& scale, const Modelled& bias, const Modelled& mean,
                              const Modelled& inv_std);

}  // namespace model

}  // namespace testing
