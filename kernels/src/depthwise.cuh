// The three passes of a depthwise convolution inside a generated kernel. NVRTC alone reads it.
//
// A thread keeps a few channels, and takes a strip of neighbouring pixels at a time, so that each value that it loads
// serves a whole row of taps. A block's strips follow one another, so the lines that they share stay in its L1 cache.
#pragma once

#include "generated.cuh"

namespace kernels {

/// What the suppliers below share, as codegen/contractions.hpp describes them. The strips lie in images of `S::lines`
/// by `S::pixels`, and the filter slides over those of `S::source_lines` by `S::source_pixels`.
template <class S, class Index, int Channels>
class Strips {
 public:
  __forceinline__ Strips(Index tile, Index part, Index parts, Index rows) : tile_(tile), rows_(rows) {
    const Index strips = rows / S::pixels * in_line;
    const Index share = (((strips + S::down - 1) / S::down) + parts - 1) / parts * S::down;
    begin_ = part * share;
    end_ = begin_ + share < strips ? begin_ + share : strips;
  }

  __forceinline__ Index begin() const { return begin_; }
  __forceinline__ bool has(Index first) const { return first < end_; }
  __forceinline__ Index next(Index first) const { return first + S::down; }
  __forceinline__ bool is_live(Index first, Index team, int d) const {
    return first + team < end_ && is_in_line(place_of(first + team), d);
  }
  __forceinline__ Index row(Index first, Index team, int d) const {
    const Place at = place_of(first + team);
    return at.pixel + (is_in_line(at, d) ? d : 0);
  }

 protected:
  using T = typename S::Element;
  using Piece = Loaded<T, Channels>;
  static constexpr int in_line = ceil_div(S::pixels, S::strip);
  static constexpr int taps = S::filter_lines * S::filter_pixels;

  struct Place {
    Index image, pixel;
    int y, x;
  };

  static __forceinline__ bool is_in_line(const Place& at, int d) {
    return S::pixels % S::strip == 0 || at.x + d < S::pixels;
  }

  __forceinline__ Place place_of(Index strip) const {
    // Without a sign, the compiler knows which neighbours can be outside the image.
    const std::conditional_t<sizeof(Index) == 4, unsigned, std::uint64_t> own = strip < end_ ? strip : end_ - 1;
    const auto line = own / in_line;
    const int x = own % in_line * S::strip;
    return {Index(line / S::lines), (Index(line) * S::pixels) + x, int(line % S::lines), x};
  }

  /// Neighbours from (y, x) on, with zeros for those outside the image.
  template <int Lines, int Pixels, int Count>
  static __forceinline__ void load_line(Piece (&pieces)[Count], const T* images, Index image, int y, int x) {
    const T* const first = images + (((((image * Lines) + y) * Pixels) + x) * S::channels);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const bool is_inside = y >= 0 && y < Lines && x + i >= 0 && x + i < Pixels;
      pieces[i] = is_inside ? load_whole<Channels>(first + (i * S::channels)) : Piece{};
    }
  }

  /// Has a team ask for about the `Count` pixels that it will want in its next turn, where it now takes those from
  /// `pixel` on. Its own loads are too few to keep the memory busy.
  template <int Lines, int Pixels, int Count>
  __forceinline__ void ask_ahead(const T* images, Index pixel) const {
    constexpr int ahead = S::down * S::strip * Lines / S::lines * Pixels / S::pixels;
#pragma unroll
    for (int i = 0; i < Count; i += S::across) {
      const Index wanted = pixel + ahead + i + static_cast<int>(threadIdx.x % S::across);
      if (wanted >= 0 && wanted < rows_ / (S::lines * S::pixels) * (Lines * Pixels)) {
        prefetch(images + (wanted * S::channels));
      }
    }
  }

  /// The same for the lines under a strip's last taps.
  __forceinline__ void ask_for_source(const T* source, const Place& at) const {
#pragma unroll
    for (int back = 1; back <= S::line_stride; ++back) {
      const int y = (at.y * S::line_stride) - S::line_padding + S::filter_lines - back;
      ask_ahead<S::source_lines, S::source_pixels, S::strip * S::pixel_stride>(
          source, (((at.image * S::source_lines) + y) * S::source_pixels) + (at.x * S::pixel_stride));
    }
  }

  Index tile_, rows_, begin_, end_;
};

/// The forward pass, or if `S::is_transposed` the gradient of its input. A strip of that starts at a multiple of the
/// stride.
template <class S, class Index>
class Depthwise : public Strips<S, Index, S::width> {
  using Base = Strips<S, Index, S::width>;
  using Base::taps;
  using typename Base::T;
  static constexpr int stride = S::pixel_stride;
  static constexpr int tile_channels = S::across * S::width;

  /// Where tap `k` of the strip's pixel `d` falls, from the strip's start; if transposed, times the stride.
  static constexpr int reach(int d, int k) {
    return S::is_transposed ? d + S::pixel_padding - k : (d * stride) + k - S::pixel_padding;
  }
  static constexpr int lowest = S::is_transposed ? reach(0, S::filter_pixels - 1) / stride : reach(0, 0);
  static constexpr int highest =
      S::is_transposed ? reach(S::strip - 1, 0) / stride : reach(S::strip - 1, S::filter_pixels - 1);

 public:
  using Values = Loaded<T, S::width>;
  using Base::Base;

  __forceinline__ bool start(void* const* operands) {
    source_ = static_cast<const T*>(operands[0]);
    const Index first = this->tile_ * tile_channels * taps;
    for (int i = threadIdx.x; i < tile_channels * taps; i += blockDim.x) {
      const T weight = first + i < S::channels * taps ? static_cast<const T*>(operands[1])[first + i] : T{};
      weights()[(i % taps * tile_channels) + (i / taps)] = convert<Wide<T>>(weight);
    }
    __syncthreads();
    return true;
  }

  __forceinline__ void fill(Values (&values)[S::strip][1], Index first, Index team, Index channel) const {
    const auto at = this->place_of(first + team);
    Pack<Wide<T>, S::width> sums[S::strip] = {};
    constexpr int step = S::is_transposed ? S::line_stride : 1;
    constexpr int count = ceil_div(S::filter_lines, step);
    const int above = at.y + S::line_padding;
#pragma unroll(count <= 3 ? count : 1)
    for (int i = 0; i < count; ++i) {
      const int tap = (above % step) + (i * step);
      const bool exists = S::filter_lines % step == 0 || tap < S::filter_lines;
      const int y = S::is_transposed ? (above / step) - i : (at.y * S::line_stride) + tap - S::line_padding;
      typename Base::Piece line[highest - lowest + 1];
      this->template load_line<S::source_lines, S::source_pixels>(
          line, source_ + channel, at.image, exists ? y : -1,
          (S::is_transposed ? at.x / stride : at.x * stride) + lowest);
      add_line(sums, line, exists ? tap : 0);
    }
    if constexpr (S::is_transposed) {
      const Index line = (at.image * S::source_lines) + (above / step);
      this->template ask_ahead<S::source_lines, S::source_pixels, S::strip / stride>(
          source_ + channel, (line * S::source_pixels) + (at.x / stride));
    } else {
      this->ask_for_source(source_ + channel, at);
    }
#pragma unroll
    for (int d = 0; d < S::strip; ++d) {
      auto& words = values[d][0].words;
#pragma unroll
      for (int i = 0; i < S::width / Values::in_word; ++i) {
        if constexpr (Values::in_word == 2) {
          words[i] = rounded_pair<T>(sums[d][2 * i], sums[d][(2 * i) + 1]);
        } else {
          words[i] = convert<T>(sums[d][i]);
        }
      }
    }
  }

 private:
  /// By tap, and then by channel.
  static __forceinline__ Wide<T>* weights() {
    extern __shared__ __align__(16) char dynamic_memory[];
    return reinterpret_cast<Wide<T>*>(dynamic_memory);
  }

  template <class Sums, class Line>
  static __forceinline__ void add_line(Sums& sums, const Line& line, int tap) {
    const Wide<T>* const own =
        weights() + (tap * S::filter_pixels * tile_channels) + (threadIdx.x % S::across * S::width);
#pragma unroll
    for (int k = 0; k < S::filter_pixels; ++k) {
      const auto weight = load<Wide<T>, S::width>(own + (k * tile_channels));
#pragma unroll
      for (int d = 0; d < S::strip; ++d) {
        if (S::is_transposed && reach(d, k) % stride != 0) continue;
        const auto& piece = line[(reach(d, k) / (S::is_transposed ? stride : 1)) - lowest];
#pragma unroll
        for (int c = 0; c < S::width; ++c) sums[d][c] += convert<Wide<T>>(piece[c]) * weight[c];
      }
    }
  }

  const T* source_;
};

/// Each strip's part of the filter's gradient. A thread's lanes are all the taps of its channels.
template <class S, class Index, int Channels = S::width / (S::filter_lines * S::filter_pixels)>
class DepthwiseFilterGradient : public Strips<S, Index, Channels> {
  using Base = Strips<S, Index, Channels>;
  using Base::taps;
  using typename Base::T;

 public:
  /// A lane is worked out where it is used, so that it needs no register of its own.
  struct Values {
    typename Base::Piece dy[S::strip], x[S::filter_lines][((S::strip - 1) * S::pixel_stride) + S::filter_pixels];

    __forceinline__ Wide<T> operator[](int lane) const {
      const auto* const line = x[lane % taps / S::filter_pixels] + (lane % S::filter_pixels);
      Wide<T> sum = -0.0F;
#pragma unroll
      for (int d = 0; d < S::strip; ++d) {
        sum += convert<Wide<T>>(dy[d][lane / taps]) * convert<Wide<T>>(line[d * S::pixel_stride][lane / taps]);
      }
      return sum;
    }
  };
  using Base::Base;

  __forceinline__ bool start(void* const* operands) {
    dy_ = static_cast<const T*>(operands[0]);
    x_ = static_cast<const T*>(operands[1]);
    return true;
  }

  __forceinline__ void fill(Values (&values)[1][1], Index first, Index team, Index column) const {
    const auto at = this->place_of(first + team);
    const Index channel = column / taps;
    this->template load_line<S::lines, S::pixels>(values[0][0].dy, dy_ + channel, at.image, at.y, at.x);
#pragma unroll
    for (int tap = 0; tap < S::filter_lines; ++tap) {
      this->template load_line<S::source_lines, S::source_pixels>(values[0][0].x[tap], x_ + channel, at.image,
                                                                  (at.y * S::line_stride) + tap - S::line_padding,
                                                                  (at.x * S::pixel_stride) - S::pixel_padding);
    }
    this->template ask_ahead<S::lines, S::pixels, S::strip>(dy_ + channel, at.pixel);
    this->ask_for_source(x_ + channel, at);
  }

 private:
  const T* dy_;
  const T* x_;
};

}  // namespace kernels
