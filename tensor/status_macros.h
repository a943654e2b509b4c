#ifndef WEFT_TENSOR_STATUS_MACROS_H_
#define WEFT_TENSOR_STATUS_MACROS_H_

// For files that import weft.tensor.status, or any module that returns a Status.

#include <utility>

// Returns the absl::Status that the expression gives, unless it is OK.
#define WEFT_RETURN_IF_ERROR(...)                                                 \
  do {                                                                            \
    if (absl::Status weft_status = (__VA_ARGS__); !weft_status.ok()) [[unlikely]] \
      return weft_status;                                                         \
  } while (false)

// Declares or assigns `target` from an absl::StatusOr, or returns its error.
#define WEFT_ASSIGN_OR_RETURN(target, ...) \
  WEFT_ASSIGN_OR_RETURN_VIA(WEFT_PASTE(weft_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define WEFT_ASSIGN_OR_RETURN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) [[unlikely]]                       \
    return std::move(result).status();                 \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define WEFT_PASTE(a, b) WEFT_PASTE_EXPANDED(a, b)
#define WEFT_PASTE_EXPANDED(a, b) a##b

#endif  // WEFT_TENSOR_STATUS_MACROS_H_
