module;

#include <cstdint>

#include "rapidcheck.h"

module weft.tests.reliability.property;

namespace weft {

bool ForAll(absl::FunctionRef<absl::Status()> property) {
  return rc::check([&] {
    if (const absl::Status status = property(); !status.ok()) RC_FAIL(status.ToString());
  });
}

int64_t Draw(int64_t least, int64_t most) {
  // At the nominal size, even the first trials draw from the whole range.
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

}  // namespace weft
