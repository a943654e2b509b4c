module;

#include "iterate/hwy_targets.h"

#include <sys/auxv.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

#include "hwy/targets.h"

module weft.iterate.isa;

namespace weft {
namespace {

struct IsaTraits {
  const char* name;
  int64_t highway_target;
};

constexpr IsaTraits kTraits[] = {{"SSE2", HWY_SSE2},
                                 {"AVX2", HWY_AVX2},
                                 {"AVX-512", HWY_AVX3},
                                 {"AVX-512 VNNI", HWY_AVX3_DL},
                                 {"NEON", HWY_NEON_WITHOUT_AES},
                                 {"NEON dot", HWY_NEON_WITHOUT_AES}};

std::vector<Isa> Detect() {
  std::vector<Isa> isas;
  for (int index = 0; index < std::ssize(kTraits); ++index) {
    if ((hwy::SupportedTargets() & kTraits[index].highway_target) != 0) {
      isas.push_back(static_cast<Isa>(index));
    }
  }
#ifdef __aarch64__
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) std::erase(isas, Isa::kNeonDot);
#endif
  return isas;
}

std::atomic<Isa>& Active() {
  static std::atomic<Isa> active = SupportedIsas().back();
  return active;
}

void ForceOrAbort(Isa isa) {
  if (const absl::Status status = ForceIsa(isa); !status.ok()) {
    std::fprintf(stderr, "weft::ScopedIsa: %s\n", status.ToString().c_str());
    std::abort();
  }
}

}  // namespace

std::span<const Isa> SupportedIsas() {
  static const auto* const isas = new std::vector<Isa>(Detect());
  return *isas;
}

Isa ActiveIsa() { return Active().load(std::memory_order_relaxed); }

absl::Status ForceIsa(Isa isa) {
  const std::span<const Isa> supported = SupportedIsas();
  if (std::ranges::find(supported, isa) == supported.end()) {
    return absl::FailedPreconditionError(
        absl::StrCat("isa is ", isa, "; this machine has ", absl::StrJoin(supported, ", ")));
  }
  Active() = isa;
  // Highway gives better targets lower bits, so this hides all that are better than `isa`.
  const int64_t better = kTraits[static_cast<int>(isa)].highway_target - 1;
  hwy::DisableTargets(isa == supported.back() ? 0 : better);
  return absl::OkStatus();
}

ScopedIsa::ScopedIsa(Isa isa) : outer_(ActiveIsa()) { ForceOrAbort(isa); }

ScopedIsa::~ScopedIsa() { ForceOrAbort(outer_); }

std::string ToString(Isa isa) { return kTraits[static_cast<int>(isa)].name; }

}  // namespace weft
