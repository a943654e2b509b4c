#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "tests/status_matchers.h"

import weft.reference.compare;
import weft.tensor;
import weft.tensor.npy;

namespace weft {
namespace {

using ::testing::ElementsAre;
using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

std::string File(const std::string& header, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

std::string Header(const std::string& type, const std::string& shape, bool fortran = false) {
  return "{'descr': '" + type + "', 'fortran_order': " + (fortran ? "True" : "False") +
         ", 'shape': " + shape + ", }\n";
}

absl::StatusOr<AnyTensor> Parse(const std::string& file) {
  return ParseNpy(std::as_bytes(std::span(file)));
}

template <class T>
std::vector<T> Values(const AnyTensor& tensor) {
  const View<const T> view = tensor.As<T>().value();
  return {view.data(), view.data() + view.shape().element_count()};
}

std::string Contents(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string NewFolder() {
  const std::string folder =
      ::testing::TempDir() + ::testing::UnitTest::GetInstance()->current_test_info()->name();
  std::filesystem::create_directory(folder);
  return folder + "/";
}

TEST(Npy, ReadsEachVersionAndReversesTheAxes) {
  for (const char version : {'\1', '\2', '\3'}) {
    ASSERT_OK_AND_ASSIGN(const auto tensor,
                         Parse(File(Header("|u1", "(2, 3)"), "abcdef", version)));
    EXPECT_EQ(tensor.info().shape(), Shape(3, 2));
    EXPECT_EQ((*tensor.As<uint8_t>())(0, 1), 'd');
  }
}

TEST(Npy, ReadsFortranOrderAndBigEndian) {
  ASSERT_OK_AND_ASSIGN(const auto tensor, Parse(File(Header(">i2", "(2, 1, 3)", true),
                                                     "\0\1\0\4\0\2\0\5\0\3\xff\xfa"s)));
  EXPECT_EQ(tensor.info().shape(), Shape(3, 1, 2));
  EXPECT_THAT(Values<int16_t>(tensor), ElementsAre(1, 2, 3, 4, 5, -6));
  EXPECT_THAT(Values<float>(Parse(File(Header(">f4", "()"), "\x3f\xc0\0\0"s)).value()),
              ElementsAre(1.5f));
  EXPECT_THAT(Values<uint64_t>(Parse(File(Header(">u8", "()"), "\1\2\3\4\5\6\7\x08"s)).value()),
              ElementsAre(0x0102030405060708));
}

TEST(Npy, ReadsScalarsBoolsEmptyArraysAndOtherSpellings) {
  EXPECT_THAT(Values<float>(Parse(File(Header("<f4", "()"), "\0\0\xc0\x3f"s)).value()),
              ElementsAre(1.5f));
  EXPECT_THAT(Values<uint8_t>(Parse(File(Header("|b1", "(2,)"), "\1\0"s)).value()),
              ElementsAre(1, 0));
  EXPECT_EQ(Parse(File(Header("<f8", "(0, 15)", true), ""))->info().shape(), Shape(15, 0));
  EXPECT_OK(Parse(File(R"({"shape":(1L,2L),"fortran_order":False,"descr":"i1"})", "ab")));
}

TEST(Npy, RefusesAHeaderThatDisagreesWithTheLength) {
  EXPECT_ERROR(Parse(File(Header("<u2", "(3,)"), "abcde")), "has 5 bytes of data; expected 6");
  EXPECT_ERROR(Parse(File(Header("<u2", "(2,)"), "abcde")), "has 5 bytes of data; expected 4");
  EXPECT_ERROR(Parse(File(Header("<f8", "(1000000000, 1000000000)"), "")), "has 0 bytes of data");
  EXPECT_ERROR(Parse(File(Header("<f8", "(4294967296, 4294967296)"), "")), "overflows");
  EXPECT_ERROR(Parse(File(Header("<f8", "(2305843009213693952,)"), "")), "overflows");
  EXPECT_ERROR(Parse("\x93NUMPY\2\0\xff\xff\xff\xff"s), "expected at most 65535");
}

TEST(Npy, NamesWhatItCannotRead) {
  EXPECT_ERROR(Parse(""), "not a .npy file");
  EXPECT_ERROR(Parse("PK\3\4 an archive"), "not a .npy file");
  EXPECT_ERROR(Parse(File(Header("|u1", "()"), "a", 4)), "version is 4.0");
  for (const char* type : {"|O", "<c8", "<U3", "<f16", ""}) {
    EXPECT_ERROR(Parse(File(Header(type, "()"), "")), "the type is \""s + type);
  }
  EXPECT_ERROR(Parse(File("{'descr': [('a', '<i4')]}", "")), "a type without fields");
  EXPECT_ERROR(Parse(File(Header("|u1", "(1,1,1,1,1,1,1)"), "a")), "7 axes; expected at most 6");
  EXPECT_ERROR(Parse(File(Header("|u1", "(-1,)"), "")), "expected an extent");
  EXPECT_ERROR(Parse(File(Header("|u1", "(99999999999999999999,)"), "")), "expected an extent");
  EXPECT_ERROR(Parse(File("{'shape': ()}", "")), "expected the keys");
  EXPECT_ERROR(Parse(File("{'shape': (), 'shape': (), 'descr': 'u1'}", "a")), "each key once");
  EXPECT_ERROR(ReadNpy(NewFolder() + "missing.npy"), "missing.npy: No such file");
  EXPECT_ERROR(ReadNpy(NewFolder()), "not a regular file");
}

TEST(Npy, SurvivesTruncationAndDamage) {
  const std::string good = File(Header("<i2", "(2, 3)", true), std::string(12, 'x'));
  for (size_t size = 0; size < good.size(); ++size) EXPECT_FALSE(Parse(good.substr(0, size)).ok());
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    std::string bad = good;
    for (int edit = 0; edit < 2; ++edit) bad[random() % bad.size()] = good[random() % good.size()];
    if (const auto tensor = Parse(bad); tensor.ok()) ASSERT_LT(tensor->bytes().size(), bad.size());
  }
}

TEST(Npy, WritesWhatNumPyDoes) {
  const std::string path = NewFolder() + "a.npy";
  const uint8_t padded[] = {'a', 'b', 'c', 99, 99, 'd', 'e', 'f'};
  ASSERT_OK(WriteNpy(path, ImageView(padded, {.width = 3, .height = 2}, 5)));
  EXPECT_EQ(Contents(path), File("{'descr': '|u1', 'fortran_order': False, 'shape': (2, 3), }" +
                                     std::string(58, ' ') + "\n",
                                 "abcdef"));
  const BFloat16 brain(1.0f);
  EXPECT_ERROR(WriteNpy(path, View<const BFloat16>(&brain, {1})), "type bf16");
}

TEST(Npy, ReadsBackAnyViewThatItWrote) {
  const std::string path = NewFolder() + "a.npy";
  std::vector<double> values(100'000);
  std::iota(values.begin(), values.end(), 0.5);
  const View<double> image(values.data(), {4, 250, 100}, kNhwc);
  for (const StridedView<double>& view :
       {StridedView<double>(image), *Permute(image, {2, 0, 1}),
        *Flip(View<double>(values.data(), {50'000, 2}), 0), *Slice(*Slice(image, 0, 1), 0, 1),
        StridedView<double>(values.data(), Shape{0, 3})}) {
    ASSERT_OK(WriteNpy(path, view));
    ASSERT_OK_AND_ASSIGN(const AnyTensor read, ReadNpy(path, view.layout()));
    EXPECT_EQ(read.info().shape(), view.shape());
    EXPECT_OK(Compare(*read.As<double>(), view));
  }
}

TEST(Npy, AFailedWriteLeavesTheOldFileAndNoOther) {
  const std::string folder = NewFolder();
  std::ofstream(folder + "a.npy") << "old";
  const std::vector<float> values(100'000);
  const View<const float> view(values.data(), {values.size()});
  EXPECT_ERROR(WriteNpy(folder + "missing/a.npy", view), "cannot write");

  rlimit before;
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{.rlim_cur = 1000, .rlim_max = before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const absl::Status status = WriteNpy(folder + "a.npy", view);
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_ERROR(status, "too large");
  EXPECT_EQ(Contents(folder + "a.npy"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST(Npy, WritesThroughALinkAndKeepsPermissions) {
  const std::string folder = NewFolder();
  std::ofstream(folder + "target") << "old";
  chmod((folder + "target").c_str(), 0600);
  std::filesystem::create_symlink("target", folder + "link");
  const int value = 7;
  ASSERT_OK(WriteNpy(folder + "link", View<const int>(&value, {1})));
  EXPECT_TRUE(std::filesystem::is_symlink(folder + "link"));
  EXPECT_EQ(std::filesystem::status(folder + "target").permissions(), std::filesystem::perms{0600});
  EXPECT_THAT(Values<int>(ReadNpy(folder + "target").value()), ElementsAre(7));

  std::filesystem::remove(folder + "target");
  ASSERT_OK(WriteNpy(folder + "link", View<const int>(&value, {1})));
  EXPECT_THAT(Values<int>(ReadNpy(folder + "target").value()), ElementsAre(7));
  std::filesystem::create_symlink("loop", folder + "loop");
  EXPECT_ERROR(WriteNpy(folder + "loop", View<const int>(&value, {1})), "symbolic links");
}

}  // namespace
}  // namespace weft
