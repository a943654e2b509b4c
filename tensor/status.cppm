// Abseil's Status, and the calls with which messages are put together, as a module. The headers
// take seconds to parse, so weft parses them once, here. Including them as well does no harm.
module;

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

export module weft.tensor.status;

export import weft.tensor.text;

// NOLINTBEGIN(misc-unused-using-decls)
export namespace absl {

using absl::OkStatus;
using absl::Status;
using absl::StatusCode;
using absl::StatusOr;
using absl::operator==;
using absl::operator!=;
using absl::operator<<;

using absl::DataLossError;
using absl::DeadlineExceededError;
using absl::ErrnoToStatus;
using absl::FailedPreconditionError;
using absl::InternalError;
using absl::InvalidArgumentError;
using absl::NotFoundError;
using absl::OutOfRangeError;
using absl::ResourceExhaustedError;
using absl::UnavailableError;
using absl::UnimplementedError;

using absl::FunctionRef;
using absl::Hex;
using absl::StrAppend;
using absl::StrCat;
using absl::StrJoin;

}  // namespace absl
// NOLINTEND(misc-unused-using-decls)
