#ifndef WEFT_TESTS_STATUS_MATCHERS_H_
#define WEFT_TESTS_STATUS_MATCHERS_H_

// GoogleTest support for Status and StatusOr. Unlike Abseil's own, it includes no Abseil header,
// which would double the time that a test takes to compile.

#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tensor/status_macros.h"

namespace weft {

template <class Result>
std::string StatusText(const Result& result) {
  if constexpr (requires { result.status(); }) {
    return result.status().ToString();
  } else {
    return result.ToString();
  }
}

template <class Result>
::testing::AssertionResult Succeeded(const Result& result) {
  if (result.ok()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << StatusText(result);
}

template <class Result>
::testing::AssertionResult FailedWith(const Result& result, const std::string& part) {
  const std::string text = StatusText(result);
  if (!result.ok() && text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "got " << text << "; expected an error with: " << part;
}

}  // namespace weft

#define EXPECT_OK(...) EXPECT_TRUE(::weft::Succeeded(__VA_ARGS__))
#define ASSERT_OK(...) ASSERT_TRUE(::weft::Succeeded(__VA_ARGS__))

// EXPECT_ERROR(call, "text"): the call fails, and its code or message contains the text.
#define EXPECT_ERROR(...) EXPECT_TRUE(::weft::FailedWith(__VA_ARGS__))

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSERT_OK_AND_ASSIGN(target, ...)                  \
  auto WEFT_PASTE(weft_result_, __LINE__) = (__VA_ARGS__); \
  ASSERT_OK(WEFT_PASTE(weft_result_, __LINE__));           \
  target = *std::move(WEFT_PASTE(weft_result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

#endif  // WEFT_TESTS_STATUS_MATCHERS_H_
