#include "problems.hpp"

#include "support/test.hpp"

using bench::Layer, bench::parse_problems;

namespace {

const std::string header = "n,c,h,w,k,r,s,pad_h,pad_w,stride_h,stride_w";
const std::vector<Layer> expected{{"", 8, 1024, 14, 12, 256, 3, 1, 1, 0, 2, 1}};

std::vector<Layer> parse_layers(const std::string& bytes) { return parse_problems(bytes).layers; }

std::string utf16(std::string_view text) {
  std::string bytes = "\xff\xfe";
  for (const char c : text) bytes += {c, '\0'};
  return bytes;
}

}  // namespace

TEST_CASE("a CSV file reads the same however a spreadsheet saved it") {
  const std::string row = "8,1024,14,12,256,3,1,1,0,2,1";
  const std::string text = GENERATE_COPY(
      header + "\n" + row, "\xef\xbb\xbf" + header + "\r\n" + row + "\r\n", header + "\r" + row + "\r",
      utf16("n\tc\th\tw\tk\tr\ts\tpad_h\tpad_w\tstride_h\tstride_w\r\n8\t1024\t14\t12\t256\t3\t1\t1\t0\t2\t1\r\n"),
      std::string{"sep=;\nN;C;H;W;K;R;S;Pad H;Pad W;Stride H;Stride W\n8,0;1.024;14;12;256;3;1;1;0;2;1\n"},
      "My layers,,\n,,,\n" + header + ",,\n\n# a comment\n" + row + ",,\n,,,,\n",
      header + "\n\"8\", \"1,024\" ,14.0,1.2E+01, 256 ,3,1,1,0,2,1",
      std::string{"stride_w,note,n,c,h,w,k,r,s,pad_h,pad_w,stride_h\n1,\"two\nlines, "
                  "\"\"quoted\"\"\",8,1024,14,12,256,3,1,1,0,2"});
  INFO(text);
  CHECK(parse_layers(text) == expected);
}

TEST_CASE("a name column names the layers, and a row of totals is not one") {
  const Layer layer = parse_layers("Name," + header + "\n\"stem, first\",1,3,8,8,4,3,3,1,1,1,1").at(0);
  CHECK(layer.label() == "stem, first");
  CHECK(parse_layers("name," + header + "\na,1,3,8,8,4,3,3,1,1,1,1\nTotal,1,3,8,8,4,3,3,1,1,1,1").size() == 1);
  CHECK(expected[0].label() == "8x1024x14x12>256 3x1/2x1");
}

TEST_CASE("groups, dilation, depth, type and format are read, and listed again") {
  const std::vector<Layer> layers = parse_layers(header +
                                                 ",Groups,dilation,dilation_w,depth,t,pad_d,stride_d,dtype,Layout\n"
                                                 "2,32,14,12,64,3,3,1,1,1,1,32,,,,,,,Float16,NHWC\n"
                                                 "2,8,14,12,4,3,3,2,0,1,1,,2,3,,,,,,\n"
                                                 "2,8,14,12,4,3,1,1,0,1,1,2,1,,9,5,1,2,tf32,ncdhw\n");
  REQUIRE(layers.size() == 3);
  CHECK(layers[0].filter() == std::vector{64, 1, 3, 3});
  CHECK(layers[0].flops() == 2.0 * 2 * 64 * 14 * 12 * 9);
  CHECK((layers[0].precision == bench::Precision::fp16 && layers[0].channels_last == true));
  CHECK(layers[0].label() == "2x32x14x12>64 3x3/1 groups 32");
  CHECK(layers[1].output() == std::vector{2, 4, 14, 6});
  CHECK((!layers[1].precision && !layers[1].channels_last));
  CHECK(layers[1].label() == "2x8x14x12>4 3x3/1 pad 2x0 dilation 2x3");
  CHECK(layers[2].input() == std::vector{2, 8, 9, 14, 12});
  CHECK(layers[2].filter() == std::vector{4, 4, 5, 3, 1});
  CHECK(layers[2].output() == std::vector{2, 4, 4, 14, 12});
  CHECK(parse_layers(bench::to_csv(layers)) == layers);
  CHECK(bench::to_csv(expected) == header + "\n8,1024,14,12,256,3,1,1,0,2,1\n");
}

TEST_CASE("the columns and rows that are not used are named") {
  const auto problems = parse_problems("Bias," + header + ",,\nyes,1,3,8,8,4,3,3,1,1,1,1,,7\nTotal,1");
  CHECK(problems.unused == std::vector<std::string>{"the column \"Bias\"", "column 14", "the totals in line 3"});
}

TEST_CASE("a CSV file that cannot be read for certain is refused, with the line") {
  const auto with_row = [](const std::string& row) { return parse_layers(header + "\n\n" + row); };
  CHECK_THROWS_WITH(with_row("8,3,14.5,12,256,3,1,1,0,2,1"), ContainsSubstring("line 3: h is \"14.5\""));
  CHECK_THROWS_WITH(with_row("0,3,14,12,256,3,1,1,0,2,1"),
                    ContainsSubstring("n is \"0\", but must be a whole number from 1"));
  CHECK_THROWS_WITH(with_row("8,3,14,12,256,3,1,-1,0,2,1"), ContainsSubstring("pad_h is \"-1\""));
  CHECK_THROWS_WITH(with_row("8,3,14,12,99999999999,3,1,1,0,2,1"), ContainsSubstring("k is \"99999999999\""));
  CHECK_THROWS_WITH(with_row("8,3,14,12,1.000,3,1,1,0,2,1"), ContainsSubstring("two ways"));
  CHECK_THROWS_WITH(with_row("8,3,14,12,256,3,1,1,0,2"), ContainsSubstring("stride_w is \"\""));
  CHECK_THROWS_WITH(with_row("8,1,024,14,12,256,3,1,1,0,2,1"), ContainsSubstring("12 values, but the header has 11"));
  CHECK_THROWS_WITH(with_row("8,3,2,12,256,5,1,1,0,2,1"), ContainsSubstring("filter is larger"));
  CHECK_THROWS_WITH(with_row("\"8,3"), ContainsSubstring("line 3: a quotation mark"));
  CHECK_THROWS_WITH(with_row(""), ContainsSubstring("no row follows"));
  CHECK_THROWS_WITH(parse_layers("n,c,h,w,k,r,s,pad_h,pad_w\n"), ContainsSubstring("lacks stride_h, stride_w"));
  CHECK_THROWS_WITH(parse_layers(header + ",n\n"), ContainsSubstring("has n twice"));
  const auto with_cell = [](const std::string& column, const std::string& cell) {
    return parse_layers(header + "," + column + "\n1,6,8,8,4,3,3,1,1,1,1," + cell);
  };
  CHECK_THROWS_WITH(with_cell("groups", "3"), ContainsSubstring("3 groups do not divide c = 6 and k = 4"));
  CHECK_THROWS_WITH(with_cell("dilation", "5"), ContainsSubstring("it spans 11 of 10"));
  CHECK_THROWS_WITH(with_cell("d", "5"), ContainsSubstring("a column t must give"));
  CHECK_THROWS_WITH(with_cell("t", "3"), ContainsSubstring("it spans 3 of 1"));
  CHECK_THROWS_WITH(with_cell("dtype", "int8"), ContainsSubstring("dtype is \"int8\", but must be one of bf16"));
  CHECK_THROWS_WITH(with_cell("g,groups", "1,1"), ContainsSubstring("has groups twice"));
  CHECK_THROWS_WITH(with_cell("name", "caf\xe9"), ContainsSubstring("line 2 is not UTF-8"));
  CHECK_THROWS_WITH(parse_layers(utf16(header).substr(2)), ContainsSubstring("line 1 is not UTF-8"));
  CHECK_THROWS_WITH(parse_layers(""), ContainsSubstring("the header lacks n, c"));
  CHECK_THROWS_WITH(parse_layers("PK\x03\x04"), ContainsSubstring("workbook"));
}
