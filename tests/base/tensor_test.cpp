#include "rondel/tensor.h"

#include "base/fail.h"
#include "base/integers.h"
#include "expect_error.h"

namespace rondel {
namespace {

TEST(Tensor, AViewSharesItsElementsAndKeepsThemAlive) {
  Tensor view;
  {
    Tensor whole = Tensor::copy_of<std::int32_t>({2, 3}, {1, 2, 3, 4, 5, 6});
    view = whole.view({3}, 3);
    whole.mutable_values<std::int32_t>()[4] = 50;
  }
  EXPECT_THAT(view.values<std::int32_t>(), testing::ElementsAre(4, 50, 6));
}

TEST(Tensor, NamesWhatIsWrong) {
  const Tensor floats = Tensor::zeros(DType::kFloat32, {4});
  EXPECT_THAT([&] { (void)floats.values<double>(); }, refuses_with("expected float64", "float32"));
  EXPECT_THAT([&] { (void)floats.view({2}, 3); }, refuses_with("does not fit"));
  EXPECT_THAT([] { (void)Tensor::copy_of<float>({3}, {1}); }, refuses_with("12 bytes", "got 4"));
  EXPECT_THAT([] { Tensor(DType::kInt8, {2, -1}); }, refuses_with("negative"));
  EXPECT_THAT([] { Tensor(DType::kInt8, Shape(33, 1)); }, refuses_with("limit is 32"));
  EXPECT_THAT([] { Tensor(DType::kInt8, {1LL << 40, 1LL << 40, 0}); }, refuses_with("1024 GiB"));
  EXPECT_THAT([&] { (void)Tensor::borrow(DType::kFloat32, {1}, &floats.bytes()[1]); },
              refuses_with("aligned"));
}

TEST(DType, KindAndSizeIdentifyIt) {
  for (int i = 0; i <= static_cast<int>(DType::kBool); ++i) {
    const auto dtype = static_cast<DType>(i);
    EXPECT_EQ(dtype_from_kind(kind_of(dtype), size_of(dtype)), dtype);
  }
  EXPECT_EQ(name_of(dtype_of<std::uint16_t>()), "uint16");
  EXPECT_EQ(name_of(dtype_of<std::int64_t>()), "int64");
}

TEST(Quote, KeepsANameOnOneLineAndOutOfTheTerminalsControl) {
  EXPECT_EQ(quote("a\nb\x1b[2J"), "'a\\nb\\x1b[2J'");
}

TEST(ShareOf, CoversEverythingOnce) {
  for (Index count = 0; count < 40; ++count) {
    for (Index parts = 1; parts < 6; ++parts) {
      Index next = 0;
      for (Index part = 0; part < parts; ++part) {
        const Range share = share_of(count, part, parts, 4);
        ASSERT_EQ(share.begin, next);
        ASSERT_TRUE(share.begin % 4 == 0 || share.size() == 0);
        next = share.end;
      }
      ASSERT_EQ(next, count);
    }
  }
}

}  // namespace
}  // namespace rondel
