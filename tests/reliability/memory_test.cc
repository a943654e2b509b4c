// Allocations that cannot succeed, and how much memory operators take. Sanitizers replace malloc
// and need terabytes of address space, so this runs without them.

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "tests/status_matchers.h"

import weft.gles;
import weft.iterate;
import weft.ops.conv;
import weft.ops.image;
import weft.tensor;
import weft.tensor.npy;
import weft.tests.gles.support;
import weft.tests.reliability.operators;

namespace weft {
namespace {

constexpr char kExhausted[] = "RESOURCE_EXHAUSTED";

// What `ulimit -v` does, while it lives: the process may map only so many more bytes.
class AddressSpaceLimit {
 public:
  explicit AddressSpaceLimit(int64_t spare_bytes) {
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit limit{static_cast<rlim_t>(pages * getpagesize() + spare_bytes), before_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
  }
  ~AddressSpaceLimit() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_;
};

// One value, seen at every coordinate.
template <class T>
StridedView<const T> Repeated(const T& value, const Shape& shape, Layout layout = kNchw) {
  return {&value, Geometry{shape, {}, layout}};
}

TEST(Impossible, SizesAreErrors) {
  EXPECT_ERROR(Tensor<float>::Create({1 << 30, 1 << 30}), kExhausted);
  EXPECT_ERROR(Tensor<float>::Create({int64_t{1} << 31, 1 << 30}), "overflows 64 bits");
  EXPECT_ERROR(PlanarImage::Create(Format::kNv12, 1 << 30, 1 << 30), kExhausted);
  EXPECT_ERROR(AlignedBytes::Allocate(INT64_MAX), kExhausted);
  EXPECT_ERROR(gles::Tensor<float>::Create(gles::TestContext(), {1 << 20, 1 << 20}), kExhausted);
  EXPECT_ERROR(gles::Buffer::Temporary(gles::TestContext(), INT64_MAX), kExhausted);
}

TEST(UnderALimit, TensorsAndWorkingMemoryAreErrorsThatWriteNothing) {
  ASSERT_OK_AND_ASSIGN(auto image, Tensor<uint8_t>::Create({16384, 16384}));
  ASSERT_OK_AND_ASSIGN(auto small, Tensor<uint8_t>::Create({8, 8}));
  image(0, 0) = small(0, 0) = 5;
  const AddressSpaceLimit limit(32 << 20);
  EXPECT_ERROR(Tensor<uint8_t>::Create(image.shape()), kExhausted);
  EXPECT_ERROR(Scratch::Borrow(1 << 28), kExhausted);
  EXPECT_ERROR(Copy(*Flip(image, 0), image), kExhausted);
  const auto turn_blurred = [](auto in) { return WarpAffine{{0, 1, 0, 1, 0, 0}}(BoxBlur{3}(in)); };
  EXPECT_ERROR(weft::Run(turn_blurred, image, small), kExhausted);
  EXPECT_EQ(image(0, 0), 5);
  EXPECT_EQ(small(0, 0), 5);
  EXPECT_OK(weft::Run(GaussianBlur{3}, *CropRect(image, {0, 0, 8, 8}), small));
}

TEST(UnderALimit, LargeTablesWeightsAndResultsAreErrors) {
  const std::vector<int32_t> table(1 << 26);
  uint8_t pixel = 0;
  int32_t result = 0;
  const AddressSpaceLimit limit(32 << 20);
  EXPECT_ERROR(Pack(Pointwise{.weights = {Repeated(1.0f, {1 << 14, 1 << 14})}}), kExhausted);
  EXPECT_ERROR(Histogram(Repeated(pixel, {kMaxImageExtent, 1, 1}, kNhwc)), kExhausted);
  EXPECT_ERROR(MinMax(Repeated(1.0f, {kMaxImageExtent, 4, 1}, kNhwc)), kExhausted);
  constexpr auto kLookUp = Elementwise([](auto v, auto entries) { return entries[v]; });
  EXPECT_ERROR(
      weft::Run(kLookUp, Inputs(View<uint8_t>(&pixel, {1}), table), View<int32_t>(&result, {1})),
      kExhausted);
}

// Each may work in pieces, or give an error.
TEST(UnderALimit, TheWidestRowsCrashNoOperator) {
  ASSERT_OK_AND_ASSIGN(const auto row, Tensor<uint8_t>::Create({kMaxImageExtent / 2, 1}));
  ASSERT_OK_AND_ASSIGN(auto room, Tensor<uint8_t>::Create({kMaxImageExtent, 2}));
  for (int kind = 0; kind < kOperatorKinds; ++kind) {
    const NamedOperator each = MakeOperator(kind, 3, 1);
    if (each.name.starts_with("warp")) continue;  // Its own limit is lower.
    ASSERT_OK_AND_ASSIGN(const ImageInfo result, ResultOf(each.apply, row));
    const AddressSpaceLimit limit(8 << 20);
    const absl::Status status =
        weft::Run(each.apply, AnyView(row), ImageView(room.data(), result.size));
    if (!status.ok()) EXPECT_ERROR(status, kExhausted) << each.name;
  }
}

TEST(UnderALimit, ALargeFileIsAnError) {
  const std::string path = testing::TempDir() + "large.npy";
  const std::string header = "{'descr': '|u1', 'fortran_order': False, 'shape': (268435456,)}";
  std::ofstream(path) << std::string("\x93NUMPY\1\0", 8) << static_cast<char>(header.size()) << '\0'
                      << header;
  ASSERT_EQ(truncate(path.c_str(), 10 + std::ssize(header) + (1 << 28)), 0);
  const AddressSpaceLimit limit(32 << 20);
  EXPECT_ERROR(ReadNpy(path), kExhausted);
}

TEST(UnderALimit, APoolThatGetsFewThreadsStillWorks) {
  const AddressSpaceLimit limit(32 << 20);
  const ScopedExecutor scope(MakeThreadPool(500));
  std::vector<int> runs(1000);
  ParallelFor(1000, [&](int64_t task) { ++runs[task]; });
  EXPECT_EQ(runs, std::vector<int>(1000, 1));
}

TEST(UnderALimit, GpuMemoryIsAnErrorAndTheContextGoesOn) {
  const gles::Context& context = gles::TestContext();
  {
    const AddressSpaceLimit limit(32 << 20);
    EXPECT_ERROR(gles::Tensor<uint8_t>::Create(context, {1 << 27}), kExhausted);
    if (context.info().software)
      EXPECT_ERROR(gles::Buffer::Temporary(context, 1 << 27), kExhausted);
  }
  ASSERT_OK_AND_ASSIGN(auto tensor, gles::Tensor<uint8_t>::Create(context, {3}));
  ASSERT_OK(gles::Fill(tensor, 4));
  EXPECT_EQ(tensor.MapRead().value()(2), 4);
}

// A thread keeps its working memory for the next run, so a new thread's shows in the heap.
int64_t WorkingBytes(const NamedOperator& each, const FeatureShape& size) {
  const auto heap = [] { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  const auto in = Tensor<uint8_t>::CreateImage(size).value();
  auto out = Tensor<uint8_t>::CreateImage(ResultOf(each.apply, in).value().size).value();
  int64_t bytes = 0;
  std::thread([&] {
    const ScopedExecutor alone(MakeThreadPool(1));
    const int64_t before = heap();
    EXPECT_OK(weft::Run(each.apply, AnyView(in), out));
    bytes = heap() - before;
  }).join();
  return bytes;
}

TEST(Growth, TenTimesThePixelsTakeAtMostFourTimesTheWorkingMemory) {
  for (int kind = 0; kind < kOperatorKinds; ++kind) {
    const NamedOperator each = MakeOperator(kind, 3, 3);
    const int64_t usual = WorkingBytes(each, {1920, 1080});
    EXPECT_GT(usual, 0) << each.name;
    EXPECT_LT(usual, 1 << 20) << each.name;
    EXPECT_LT(WorkingBytes(each, {6072, 3415}), 4 * usual) << each.name;
  }
}

}  // namespace
}  // namespace weft
