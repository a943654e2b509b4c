module;

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

export module weft.bench.timing;

export namespace weft::bench {

// Makes a call the given number of times.
using Repeated = std::function<void(int64_t)>;

template <class Call>
Repeated Repeat(Call call) {
  return [call](int64_t times) {
    for (; times > 0; --times) call();
  };
}

// The median seconds for one call of each side, from about `seconds` of taking turns.
//
// A thread pool spins for a while after its work, on the cores that the next side needs. So a turn
// starts only when every other thread sleeps, and with untimed calls that wake the side's own pool
// and fill its caches: each is timed as it would run in a loop of its own.
std::vector<double> InterleavedMedians(std::span<const Repeated> sides, double seconds);

// The least seconds for one call, from about `seconds` of calls.
double Fastest(const Repeated& side, double seconds);

}  // namespace weft::bench
