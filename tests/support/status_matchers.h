#pragma once

#include <string>

#include <absl/status/statusor.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <class T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Whether there is an error with this code, and with `text` in its message.
template <class Result>
testing::AssertionResult Fails(const Result& result, absl::StatusCode code,
                               const std::string& text = "") {
  const absl::Status& status = StatusOf(result);
  if (status.code() == code && std::string(status.message()).find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the status is " << status.ToString();
}

#define EXPECT_OK(result) EXPECT_TRUE(Fails(result, absl::StatusCode::kOk))
#define ASSERT_OK(result) ASSERT_TRUE(Fails(result, absl::StatusCode::kOk))
