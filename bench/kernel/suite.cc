// Write-once kernels against the same ones written by hand with Highway, on one thread. The `call`
// rows have a single vector of work, so their time is the fixed cost of a call.

#include <cstdint>
#include <string>
#include <vector>

#include "bench/kernel/by_hand.h"
#include "tensor/status_macros.h"

import weft.bench.harness;
import weft.iterate.executor;
import weft.kernel;
import weft.ops.image.gaussian;
import weft.ops.image.median;
import weft.reference.compare;
import weft.tensor.host_tensor;

namespace weft::bench {
namespace {

constexpr auto kBlend =
    Elementwise([](auto a, auto b, auto gain) { return Max(MulAdd(a, gain, b), 0); });

template <class T>
absl::StatusOr<Tensor<T>> Noise(Size size, uint32_t state) {
  WEFT_ASSIGN_OR_RETURN(Tensor<T> image, Tensor<T>::Create({size.width, size.height}));
  for (int64_t i = 0; i < size.width * size.height; ++i)
    image.data()[i] = static_cast<T>((state = state * 1664525 + 1013904223) >> 24);
  return image;
}

template <class T, class Ours, class Theirs>
absl::Status Row(Session& session, const std::string& name, Size size, int images, Ours ours,
                 Theirs theirs) {
  if (!session.Wants(absl::StrCat(name, size))) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(const Tensor<T> a, Noise<T>(size, 1));
  WEFT_ASSIGN_OR_RETURN(const Tensor<T> b, Noise<T>(size, 2));
  WEFT_ASSIGN_OR_RETURN(Tensor<T> our_result, Noise<T>(size, 3));
  WEFT_ASSIGN_OR_RETURN(Tensor<T> their_result, Noise<T>(size, 4));
  session.Measure(
      {.name = absl::StrCat(name, size),
       .work = {.bytes = images * size.width * size.height * int64_t{sizeof(T)}},
       .weft = [&] { return ours(a, b, our_result); },
       .peers = {{.name = "highway",
                  .run = [&] { theirs(a.data(), b.data(), their_result.data()); },
                  .check = [&] { return Compare(our_result, their_result).status(); }}}});
  return absl::OkStatus();
}

absl::Status Rows(Session& session, const std::string& prefix, Size size) {
  const auto [width, height] = size;
  std::vector<uint16_t> sums(width + 4);
  WEFT_RETURN_IF_ERROR(Row<uint8_t>(
      session, prefix + "gaussian5/u8c1/", size, 2,
      [](auto& in, auto&, auto& out) { return Run(GaussianBlur{5}, in, out); },
      [&](auto* in, auto*, auto* out) { Gaussian5ByHand(in, out, width, height, sums.data()); }));
  WEFT_RETURN_IF_ERROR(Row<uint8_t>(
      session, prefix + "median3/u8c1/", size, 2,
      [](auto& in, auto&, auto& out) { return Run(Median{3}, in, out); },
      [&](auto* in, auto*, auto* out) { Median3ByHand(in, out, width, height); }));
  return Row<float>(
      session, prefix + "blend/f32c1/", size, 3,
      [](auto& a, auto& b, auto& out) { return Run(kBlend, Inputs(a, b, -0.5f), out); },
      [&](auto* a, auto* b, auto* out) { BlendByHand(a, b, -0.5f, out, width * height); });
}

absl::Status Kernels(Session& session) {
  const ScopedExecutor one_thread(MakeThreadPool(1));
  WEFT_RETURN_IF_ERROR(Rows(session, "call/", {66, 1}));
  for (const Size size : session.Sizes({{640, 480}, {1001, 757}, {1920, 1080}, {3840, 2160}})) {
    if (size.width < 66 || size.height < 1)
      return absl::InvalidArgumentError(
          absl::StrCat("a size is ", size, "; expected at least 66x1"));
    WEFT_RETURN_IF_ERROR(Rows(session, "", size));
  }
  return absl::OkStatus();
}

const Suite kSuite("kernel", Kernels);

}  // namespace
}  // namespace weft::bench
