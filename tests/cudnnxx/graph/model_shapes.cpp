// The model's operations that move elements, and its random numbers.

#include <bit>
#include <cmath>
#include <numbers>

#include "model.hpp"

namespace testing::model {

namespace {

/// Each element from the source, and the place in it, that `find` makes of its own place.
Modelled moved(const builder::Edge& edge, const Shape& dims, const std::function<const Modelled&(Shape&)>& find) {
  Bounded result = Bounded::exactly(HostTensor{dims});
  for (std::size_t i = 0; i < result.value.size(); ++i) {
    Shape place(dims.size());
    for (std::size_t axis = dims.size(), rest = i; axis-- > 0; rest /= dims[axis]) {
      place[axis] = static_cast<std::int64_t>(rest) % dims[axis];
    }
    const Modelled& source = find(place);
    std::size_t at = 0;
    for (std::size_t axis = 0; axis < place.size(); ++axis) at = at * source.dims()[axis] + place[axis];
    result.value[i] = source.value[at], result.radius[i] = source.radius[at];
  }
  return {result, edge};
}

}  // namespace

Modelled concat(const Modelled& a, const Modelled& b, int axis) {
  Shape dims = a.dims();
  dims[axis] += b.dims()[axis];
  return moved(builder::concat(a.edge, b.edge, axis), dims, [&](Shape& place) -> const Modelled& {
    if (place[axis] < a.dims()[axis]) return a;
    place[axis] -= a.dims()[axis];
    return b;
  });
}

Modelled slice(const Modelled& x, const cg::Range& range) {
  Shape dims = x.dims();
  dims[range.axis] = 0;
  for (std::int64_t at = range.start; at < range.stop; at += range.step) ++dims[range.axis];
  return moved(builder::slice(x.edge, range), dims, [&](Shape& place) -> const Modelled& {
    place[range.axis] = range.start + place[range.axis] * range.step;
    return x;
  });
}

Modelled reshape(const Modelled& x, const Shape& dims) {
  Modelled result{{x.value, x.radius}, builder::reshape(x.edge, dims)};
  result.value.dims = result.radius.dims = dims;
  return result;
}

Modelled permute(const Modelled& x, const Shape& axes) {
  Shape dims;
  for (const std::int64_t axis : axes) dims.push_back(x.dims()[axis]);
  return moved(builder::permute(x.edge, axes), dims, [&](Shape& place) -> const Modelled& {
    const Shape own = place;
    for (std::size_t i = 0; i < axes.size(); ++i) place[axes[i]] = own[i];
    return x;
  });
}

Modelled random(cg::Distribution distribution, const Layout& shape, const Modelled& seed, const Modelled& offset) {
  const auto halves = [](double value) {
    return std::bit_cast<std::array<std::uint32_t, 2>>(static_cast<std::int64_t>(value));
  };
  Bounded result = Bounded::exactly(HostTensor{{shape.dims().begin(), shape.dims().end()}});
  for (std::uint32_t i = 0; i < result.value.size(); ++i) {
    std::array key = halves(seed.value[0]);
    std::array words{i, 0U, halves(offset.value[0])[0], halves(offset.value[0])[1]};
    for (int round = 0; round < 10; ++round, key[0] += 0x9E3779B9, key[1] += 0xBB67AE85) {
      const auto high = [](std::uint64_t a, std::uint64_t b) { return static_cast<std::uint32_t>(a * b >> 32); };
      words = {high(0xCD9E8D57, words[2]) ^ words[1] ^ key[0], 0xCD9E8D57 * words[2],
               high(0xD2511F53, words[0]) ^ words[3] ^ key[1], 0xD2511F53 * words[0]};
    }
    const double u = std::ldexp(words[0] >> 8, -24), v = std::ldexp(words[1] >> 8, -24);
    const bool is_normal = distribution == cg::Distribution::normal;
    result.value[i] = is_normal ? std::sqrt(-2 * std::log(1 - u)) * std::cos(2 * std::numbers::pi * v) : u;
    result.radius[i] = is_normal ? 1e-5 : 0;
  }
  return {result, builder::random(distribution, shape, seed.edge, offset.edge)};
}

}  // namespace testing::model
