// Oracles for operators on each element alone, and for statistics.
module;

#include <cmath>
#include <cstdint>
#include <map>

export module weft.reference.image.elements;

export import weft.reference.image.pixels;

export namespace weft::reference {

// `formula` of the inputs' elements, as doubles: arithmetic, thresholds, tables, lengths,
// conversions.
template <WritableAccessor Out, class Formula, ReadableAccessor... In>
void ByFormula(Out&& out, Formula formula, const In&... in) {
  Generate(out, [&](int64_t x, int64_t y, int64_t channel, int64_t batch) {
    return formula(Plane<In>{in, {}, channel, batch}(x, y)...);
  });
}

// All of one channel's statistics. The deviation is the population's.
struct Summary {
  std::map<double, int64_t> counts;  // Of each value; its ends are the extremes.
  double mean = 0;
  double deviation = 0;
};

// Of one channel, over all batches.
template <ReadableAccessor In>
Summary Summarize(const In& in, int64_t channel) {
  const FeatureShape size = SizeOfImage(in);
  Summary summary;
  for (int64_t batch = 0; batch < size.batches; ++batch) {
    for (int64_t y = 0; y < size.height; ++y) {
      for (int64_t x = 0; x < size.width; ++x)
        ++summary.counts[Plane<In>{in, {}, channel, batch}(x, y)];
    }
  }
  const auto mean_of = [&](auto term) {
    double sum = 0;
    for (const auto& [value, count] : summary.counts)
      sum += term(value) * static_cast<double>(count);
    return sum / static_cast<double>(size.width * size.height * size.batches);
  };
  summary.mean = mean_of([](double value) { return value; });
  summary.deviation =
      std::sqrt(mean_of([&](double value) { return std::pow(value - summary.mean, 2); }));
  return summary;
}

}  // namespace weft::reference
