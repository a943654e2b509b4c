// The typed loops that a Walk runs.
module;

#include <cstddef>
#include <cstdint>
#include <utility>

export module weft.iterate.rows.map;

export import weft.iterate.rows.plane;
import weft.iterate.isa;

namespace weft::rows {

#ifdef __x86_64__
// Without FMA, so that floats round as they do on the baseline.
template <class Body>
[[gnu::target("avx2,f16c")]] auto WithAvx2(const Body& body) {
  [[clang::always_inline]] return body();
}
#endif

template <class Function, class Out, class... In>
[[gnu::always_inline]] inline void MapRow(int64_t width, const Function& function,
                                          Out* __restrict out, const In*... in) {
  for (int64_t x = 0; x < width; ++x) [[clang::always_inline]]
    out[x] = function(in[x]...);
}

}  // namespace weft::rows

export namespace weft::rows {

// Returns `body()`, compiled for wider vectors if the active instruction set has them.
template <class Body>
inline auto Vectorized(const Body& body) {
#ifdef __x86_64__
  if (ActiveIsa() != Isa::kSse2) return WithAvx2(body);
#endif
  return body();
}

// The Loop that sets each Out in its first plane to `function` of the Ins in the others.
template <class Function, class Out, class... In>
struct Map {
  inline void operator()(const Plane* planes, int64_t width, int64_t height) const {
    Run(planes, width, height, std::index_sequence_for<In...>());
  }

  template <size_t... kInput>
  inline void Run(const Plane* planes, int64_t width, int64_t height,
                  std::index_sequence<kInput...>) const {
    Vectorized([=, this] {
      for (int64_t y = 0; y < height; ++y) {
        MapRow(width, function, planes[0].Row<Out>(y), planes[1 + kInput].Row<const In>(y)...);
      }
    });
  }

  const Function& function;
};

}  // namespace weft::rows
