// The ways in which a kernel can read its images. See Kernel.
export module weft.kernel.access;

export namespace weft {

// In each of these, `channels` is 0 to read every channel alone, as if it were its own image. With
// 1 to kMaxPixelChannels, the image must have that many, and a read gives a std::array of them all.
inline constexpr int kMaxPixelChannels = 4;

// The furthest that a tap can lie from its centre.
inline constexpr int kMaxRadius = 4096;

// The lambda gets the element at the position being computed.
struct Point {
  int channels = 0;
};

// The lambda gets `in`, and `in(dx, dy)` is the element that far from the position being computed.
// The offsets are constants, parameters or Fold's counters, or sums and products of those. A kernel
// that could read beyond the radius is refused before it runs.
struct Taps {
  int radius_x = kMaxRadius;
  int radius_y = kMaxRadius;
  int channels = 0;
};

// The lambda gets `in`, and `in(x, y)` is the element at any s32 coordinates, which may differ from
// pixel to pixel. The image can have any size. An undefined border reads as 0.
struct Samples {
  int channels = 0;
};

// Not an image: the lambda's first argument has the s32 members x, y, channel and batch of the
// element being computed, and the output's width and height.
struct Position {};

}  // namespace weft
