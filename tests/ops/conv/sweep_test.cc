// The CPU operators against the oracles, on every instruction set.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/status_matchers.h"

import weft.iterate.executor;
import weft.iterate.isa;
import weft.ops.conv;
import weft.tests.ops.conv.cases;

namespace weft {
namespace {

// A copy of an argument that starts or ends at a page which cannot be touched.
class Fenced {
 public:
  Fenced(const cases::Argument& argument, bool at_end) : argument_(argument) {
    const size_t page = getpagesize();
    const size_t size = argument.bytes.size();
    const size_t usable = (size + page - 1) / page * page;
    mapped_ = usable + 2 * page;
    pages_ = static_cast<std::byte*>(
        mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    // qemu refuses a length of 0.
    if (usable > 0) EXPECT_EQ(mprotect(pages_ + page, usable, PROT_READ | PROT_WRITE), 0);
    block_ = pages_ + page + (at_end ? usable - size : 0);
    std::ranges::copy(argument.bytes, block_);
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { munmap(pages_, mapped_); }

  AnyView view() const { return {block_ + argument_.offset, argument_.type, argument_.geometry}; }
  std::vector<std::byte> bytes() const { return {block_, block_ + argument_.bytes.size()}; }

 private:
  const cases::Argument& argument_;
  std::byte* pages_;
  std::byte* block_;
  size_t mapped_;
};

// Claims more threads than there are, and runs their tasks backwards on the caller's.
class Backwards : public Executor {
 public:
  explicit Backwards(int threads) : threads_(threads) {}
  int concurrency() const override { return threads_; }
  void Run(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    while (count > 0) task(--count);
  }

 private:
  int threads_;
};

// `run(case, input, output)` is the operator under test.
void Sweep(uint32_t seeds, bool large, auto make, auto run) {
  const std::shared_ptr<Executor> executors[] = {MakeThreadPool(1), MakeThreadPool(3),
                                                 std::make_shared<Backwards>(8)};
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    ASSERT_OK_AND_ASSIGN(const auto made, make(seed, large, cases::Values::kSomeNan));
    const ScopedExecutor executor(executors[seed % 3]);
    for (const Isa isa : SupportedIsas()) {
      const ScopedIsa forced(isa);
      const bool at_end = seed % 4 != 0;
      const Fenced input(made.input, at_end);
      const Fenced output(made.output, at_end);
      ASSERT_OK(run(made, input.view(), output.view())) << made.description;
      ASSERT_OK(made.Check(output.bytes())) << isa << ": " << made.description;
      ASSERT_TRUE(input.bytes() == made.input.bytes) << isa << ": " << made.description;
    }
  }
}

absl::Status RunConvolution(const cases::ConvolutionCase& made, const AnyView& input,
                            const AnyView& output) {
  WEFT_ASSIGN_OR_RETURN(const PackedConvolution packed, PackedConvolution::Create(made.spec));
  if (made.spec.signature.residual != Residual::kArgument) return packed.Run(input, output);
  const Fenced residual(made.residual, /*at_end=*/true);
  return packed.Run(input, made.adds_in_place ? output : residual.view(), output);
}

absl::Status RunPooling(const cases::PoolingCase& made, AnyView input, AnyView output) {
  return Pool(made.pooling, input, output);
}

absl::Status RunSoftmax(const cases::SoftmaxCase& made, AnyView input, AnyView output) {
  return Softmax(input, output, made.scale);
}

TEST(Sweep, SmallConvolutions) {
  Sweep(3000, /*large=*/false, cases::RandomConvolution, RunConvolution);
}
TEST(Sweep, LargeConvolutions) {
  Sweep(150, /*large=*/true, cases::RandomConvolution, RunConvolution);
}
TEST(Sweep, SmallPoolings) { Sweep(600, /*large=*/false, cases::RandomPooling, RunPooling); }
TEST(Sweep, LargePoolings) { Sweep(150, /*large=*/true, cases::RandomPooling, RunPooling); }
TEST(Sweep, SmallSoftmaxes) { Sweep(200, /*large=*/false, cases::RandomSoftmax, RunSoftmax); }
TEST(Sweep, LargeSoftmaxes) { Sweep(30, /*large=*/true, cases::RandomSoftmax, RunSoftmax); }

}  // namespace
}  // namespace weft
