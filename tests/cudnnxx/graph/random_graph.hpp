#pragma once

#include <random>

#include "model.hpp"

namespace testing {

/// Makes graphs that the public builder would take, with data for them. The same seed gives the same graph everywhere.
class RandomGraph {
 public:
  /// With an `oddness` of 0, tensors are packed, aligned and of one floating type, as cuDNN's engines like them. The
  /// higher it is, the more are strided, misaligned, oddly sized or of another type.
  RandomGraph(std::uint64_t seed, double oddness);

  /// A few operations of any kind, and outputs.
  void grow();
  /// One operation with axes of its own, often a rare one, among pointwise ones. cuDNN offers engines for many of
  /// these.
  void grow_around_one();

  Model model;
  cx::Order order;
  cudnnDataType_t type;
  /// The oddness of sizes and of an operation's parameters.
  double odd_sizes;
  /// Whether it may have FP8, bool operands, ceil mode, grouped products, random numbers and operations that move
  /// elements.
  bool has_rarities = false;

  std::int64_t between(std::int64_t least, std::int64_t most);
  bool chance(double probability);
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  Shape some_dims(int rank);
  Layout some_layout(const Shape& dims, cudnnDataType_t element);
  Modelled input(const Shape& dims, cudnnDataType_t element, double least = -2, double most = 2);
  Modelled output(const Modelled& x, cudnnDataType_t element);

  // Each makes the other inputs that it needs, and may write some of its other results.
  Modelled convolution(const Modelled& given, cx::Direction direction);
  Modelled matmul(const Modelled& given);
  Modelled grouped_matmul(const Modelled& given);
  Modelled pointwise(const Modelled& x);
  Modelled reduction(const Modelled& x);
  Modelled resampling(const Modelled& given, bool only_averages = false);
  Modelled norm(const Modelled& given);
  Modelled batch_norm_part(const Modelled& given, int which);

 private:
  bool odd() { return chance(oddness_); }
  bool rare(double probability) { return has_rarities && chance(probability); }
  bool odd_size() { return chance(odd_sizes); }
  cudnnDataType_t some_type(bool only_floating);
  Modelled values_for(const Layout& layout, double least, double most);
  Modelled partner(const Modelled& x);
  Modelled condition(const Modelled& x);
  Modelled moved(const Modelled& x);
  Modelled noise(const Modelled& x);
  cudnnDataType_t some_float8() { return one_of({CUDNN_DATA_FP8_E4M3, CUDNN_DATA_FP8_E4M3, CUDNN_DATA_FP8_E5M2}); }
  Modelled floating(const Modelled& x);
  Modelled factor(const Modelled& x);
  Modelled first_of(const std::vector<Modelled>& results);
  std::optional<Model::Running> some_running(const Shape& channels);

  std::mt19937_64 engine_;
  double oddness_;
  /// What a misaligned tensor is aligned to, if its elements are no larger.
  std::size_t few_bytes_;
  bool has_special_values_;
  std::vector<Modelled> earlier_;
};

/// These seeds, unless CUDNNXX_TEST_GRAPHS=FIRST:COUNT chooses others.
std::vector<unsigned> seeds(unsigned first, unsigned count);

/// From this seed on, graphs are nearly regular, and grown around one operation.
constexpr unsigned first_focused_seed = 1'000'000'000;

/// One of three kinds of oddness, grown.
RandomGraph random_graph(std::uint64_t seed);

}  // namespace testing
