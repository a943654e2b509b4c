// Calls a kernel in the traced form.
module;

#include <array>
#include <cstddef>
#include <cstdint>

export module weft.kernel.trace_site;

export import weft.kernel.signature;

export namespace weft::kernel {

// Where the lambda gets its arguments while it is traced: each is a node.
struct TraceSite {
  using Form = Traced;
  using Uniform = Traced;
  using Index = Value<int32_t, Traced>;

  template <class T>
  static Value<T, Traced> Leaf(Op op, int slot, uint32_t detail = 0, NodeId a = kNoNode,
                               NodeId b = kNoNode) {
    return {Traced{}, AddNode({op, kTypeOf<T>, {a, b, kNoNode}, slot, detail})};
  }

  template <class T, int kChannels>
  static auto Read(Op op, int slot, const Index& x, const Index& y) {
    std::array<Value<T, Traced>, kChannels> pixel;
    for (int channel = 0; channel < kChannels; ++channel) {
      pixel[channel] = Leaf<T>(op, slot, channel, x.rep(), y.rep());
    }
    return pixel;
  }

  template <class T, int kChannels>
  static auto Tap(int slot, const Index& dx, const Index& dy) {
    return Read<T, kChannels>(Op::kTap, slot, dx, dy);
  }

  template <class T, int kChannels>
  static auto Sample(int slot, const Index& x, const Index& y) {
    return Read<T, kChannels == 0 ? 1 : kChannels>(Op::kSample, slot, x, y);
  }

  template <class T>
  static Value<T, Traced> Parameter(int slot) {
    return Leaf<T>(Op::kParameter, slot);
  }

  static Index TableSize(int slot) { return Leaf<int32_t>(Op::kTableSize, slot); }

  template <class T, size_t, class I, class F>
  static Value<T, Traced> Lookup(int slot, const Value<I, F>& index) {
    return Leaf<T>(Op::kLookup, slot, 0, Value<I, Traced>(index).rep());
  }

  static PositionOf<Traced, Traced> Position() {
    const auto at = [](Coordinate which) {
      return Leaf<int32_t>(Op::kCoordinate, 0, static_cast<uint32_t>(which));
    };
    using enum Coordinate;
    return {at(kX), at(kY), at(kChannel), at(kBatch), at(kWidth), at(kHeight)};
  }
};

// Adds the kernel's nodes and results to the trace being recorded.
template <class Signature>
void RunTraced() {
  ForEachResult(Signature::Call(TraceSite{}), []<class T, class F>(const Value<T, F>& value) {
    AddResult(Value<T, Traced>(value).rep());
  });
}

// Never freed, so that back ends can key their caches on its address.
const Analysis* NewAnalysis(void (*run)()) { return new Analysis(Record(run)); }

// Code::analysis for this signature.
template <class Signature>
const Analysis& AnalysisOf() {
  static const Analysis* const analysis = NewAnalysis(RunTraced<Signature>);
  return *analysis;
}

}  // namespace weft::kernel
