// Seeded cases from the whole parameter space of the network operators, with the oracle's answers,
// for the tests of any back end.
module;

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

export module weft.tests.ops.conv.cases;

export import weft.reference.spec;

export namespace weft::cases {

// A view and the block of memory that it lies in. The view's elements start and end the block,
// unless it is a crop; what lies between them is random.
struct Argument {
  AnyView view() { return {bytes.data() + offset, type, geometry}; }

  std::vector<std::byte> bytes;
  int64_t offset = 0;  // Of element (0, 0, ...).
  DataType type = DataType::kUnknown;
  Geometry geometry;
};

// A back end runs an operator on `input` and leaves what it makes in `output.bytes`.
struct Case {
  // Whether `result`, the output's block after a run, agrees with the oracle in the view and is
  // unchanged outside it.
  absl::Status Check(const std::vector<std::byte>& result) const;

  std::string description;
  Argument input;
  Argument output;
  std::vector<std::byte> expected;  // The output's block after the oracle's run.
  double tolerance = 0;             // For floats, both absolute and relative.
};

struct ConvolutionCase : Case {
  ConvolutionSpec spec;
  Argument residual;  // For Residual::kArgument.
  // Whether the output's own elements are the residual, and `residual` is not used.
  bool adds_in_place = false;
};

struct PoolingCase : Case {
  Pooling pooling;
};

struct SoftmaxCase : Case {
  float scale = 1;
};

// Whether some float inputs hold NaN, of which a GPU need make nothing in particular.
enum class Values : uint8_t { kFinite, kSomeNan };

// One seed always gives the same case. Most take the oracle about a millisecond; `large` ones have
// enough pixels or channels to be cut into bands and shared among threads, and take 50 times that.
absl::StatusOr<ConvolutionCase> RandomConvolution(uint32_t seed, bool large = false,
                                                  Values values = Values::kFinite);
absl::StatusOr<PoolingCase> RandomPooling(uint32_t seed, bool large = false,
                                          Values values = Values::kFinite);
absl::StatusOr<SoftmaxCase> RandomSoftmax(uint32_t seed, bool large = false,
                                          Values values = Values::kFinite);

}  // namespace weft::cases
