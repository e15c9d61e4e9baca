#include <string>
#include <utility>
#include <vector>

#include "fit/reader_checks.hpp"

namespace fit_tests::table {

using Names = std::vector<std::string>;

fit::Dataset read_with_selection(const std::string& contents, const fit::Selection& selection) {
  return fit::read_table({"f", contents}, selection);
}
fit::Dataset read_contents(const std::string& contents) { return read_with_selection(contents, {.target = "y"}); }
/// Declares `column` categorical, since the identifier check rejects it in a very short table.
fit::Dataset read_categorical(const std::string& contents, const std::string& column = "g") {
  return read_with_selection(contents, {.target = "y", .categorical = {column}});
}

TEST_CASE("Table: separators, quoting, titles and line endings do not change the matrix") {
  for (const std::string contents : {
           "x,g,y\n1.5,b,2\n-3,a,4.25\n",
           "\xEF\xBB\xBFx,g,y\r\n1.5,b,2\r\n\r\n-3,a,4.25",
           "x,g,y\r1.5,b,2\r-3,a,4.25\r",
           "x\tg\tY\n+1.5\tb\t2\n-3\ta\t425e-2\n",
           "x;g;y\n1,5;b;2\n;;\n-3;a;4,25\n",
           "sep=;\nx;g;y;\n1.5;b;2;\n-3;a;4.25;\n",
           "x,g,y\n\"1,5\",b,2\n-3,a,\"4,25\"\n",
           "\"x\", \"g\", \"y \"\n\"1.5\", \"b\", \" 2\"\n  \n-3 , a , 4.25\n",
           "Sales, by region, \"2026\" draft\n\nx,g,y\n1.5,b,2\n-3,a,4.25\n",
           "Target,y,\nRows,2,\n,,\nx,g,y\n1.5,b,2\n-3,a,4.25\n",
           "y\nx|g|y\n1.5|b|2\n-3|a|4.25\n",
           ",x,g,y\n0,1.5,b,2\n1,-3,a,4.25\n",
           "x g y\n1.5 b 2\n-3 a 4.25\n",
           "Data for y\n   x   g     y \n 1,5   b     2\n  -3   a  4,25\n",
           "x\t\tg\ty\n1.5\tb\t\t2\n-3\t\ta\t4.25\n",
           "x\tg\ty\n1.5\tb\t2\n-3 \t\ta\t4.25\n",
           "# x g y\n1.5 b 2\n-3 a 4.25\n",
           "\"x\",\"g\",\"y\"\n\"7\",1.5,\"b\",2\n\"9\",-3,\"a\",4.25\n",
           "\"x\" \"g\" \"y\"\n\"1\" 1.5 \"b\" 2\n\"2\" -3 \"a\" 4.25\n",
           "x\tg\ty\nFiat 128\t1.5\tb\t2\nValiant\t-3\ta\t4.25\n",
           "x g y\n1 1.5 b 2\n2 -3 a 4.25\n",
           "x,g,y\n1.5,b,2,\n-3,a,4.25,\n",
           "x,g,\uFF39\n1.5,b,2\n-3,a,4.25\n",
       }) {
    CAPTURE(contents);
    const fit::Dataset data = read_categorical(contents);
    CHECK(data.names == Names{"x", "g=b"});
    CHECK(are_equal(to_dense(data.A), MatrixXd{{1.5, 1}, {-3, 0}}));
    CHECK(are_equal(data.b, Eigen::Vector2d(2, 4.25)));
    CHECK(data.excluded_rows.empty());
  }
}

TEST_CASE("Table: quoted cells keep their separators, quotes and line ends") {
  const std::string contents = "\"size,\nm\",y\n\"a \"\"b\"\"\",1\n\"c,\nd\",2\n";
  CHECK(read_categorical("g  y\n\"a  \"\"b\"\"\"\t1\n\"c d\"  2\n\"\" 3\n\" a\" 4\n").names ==
        Names{"g=a  \"b\"", "g=c d"});
  CHECK(read_categorical(contents, "size,\nm").names == Names{"size,\nm=c,\nd"});
  CHECK_THROWS_WITH(read_contents(contents + "e,oops\n"), ContainsSubstring("f:6: \"oops\""));
}

TEST_CASE("Table: rows with a missing cell are excluded, with the levels that occur only in them") {
  const fit::Dataset data =
      read_with_selection("x,g,junk,y\n1,c,,1\nNA,a,,2\n3,,,3\n4,b,,NaN\n5,b,,5\n", {.target = "y", .drop = {"junk"}});
  CHECK(data.excluded_rows == std::vector<std::size_t>{1, 2, 3});
  CHECK(data.names == Names{"x", "g=c"});
  CHECK(are_equal(to_dense(data.A), MatrixXd{{1, 1}, {5, 0}}));
}

TEST_CASE("Table: options choose the role of each column") {
  const std::string contents = "a,b,\"c,d\",k,w,y,Y\n1,2,3,4,0.5,6,7\n1,2,3,8,2,9,10\n";
  const fit::Dataset data =
      read_with_selection(contents, {.target = "Y", .weights = "W", .drop = {"a,b", "c,d"}, .categorical = {"k"}});
  CHECK(data.names == Names{"k=8", "y"});
  CHECK(are_equal(data.b, Eigen::Vector2d(7, 10)));
  CHECK(are_equal(data.weights, Eigen::Vector2d(0.5, 2)));
  CHECK(read_with_selection("x;y\n1,234;2\n", {.target = "y", .decimal_comma = true}).b[0] == 2);
  CHECK(read_with_selection(",0,1,2\n0,2,5,6\n", {.target = "2"}).b[0] == 6);
  CHECK_THROWS_WITH(read_with_selection(contents, {}), ContainsSubstring("--target; the columns are \"a\", \"b\""));
  CHECK_THROWS_WITH(read_with_selection(contents, {.target = "y", .drop = {"y"}}), ContainsSubstring("another role"));
  CHECK_THROWS_WITH(read_with_selection("x,w,y\n1,-1,2\n", {.target = "y", .weights = "w"}),
                    ContainsSubstring("f:2: the weight"));
}

TEST_CASE("Table: a date, or a number in a mostly text column, is a level") {
  CHECK(read_contents("g,y\n500,1\ngolf,2\npolo,3\ngolf,4\n").names == Names{"g=golf", "g=polo"});
  CHECK(read_contents("day,y\n01.02.2024,1\n02.02.2024,2\n01.02.2024,3\n").names == Names{"day=02.02.2024"});
}

TEST_CASE("Table: many levels make the matrix sparse, and an identifier is rejected") {
  std::string contents = "x,id,y\n";
  const int rows = 20000;
  for (int i = 0; i < rows; ++i) contents += "2,user" + std::to_string(i) + ",1\n";
  CHECK_THROWS_WITH(read_contents(contents), ContainsSubstring("like an identifier"));

  const auto A = std::get<fit::Sparse>(read_with_selection(contents, {.target = "y", .categorical = {"id"}}).A);
  CHECK(A.cols() == rows);
  CHECK(A.nonZeros() == 2 * rows - 1);
  CHECK(A.coeff(10, 2) == 1);  // user0, user1, user10, ...
}

TEST_CASE("Table: text that would give a meaningless model is rejected at any row count") {
  check_rejected(
      read_contents,
      {{"name,x,y\na,0,1\nb,1,3\nc,2,2\nd,3,5\n", "\"name\" has 4 distinct values in 4 rows, like an identifier"},
       {"name,y\na,1\nb,3\n", "like an identifier"},
       {"name,y\na,1\nb,3\nc,1\nd,0\ne,7\nf,2\na,4\n", "like an identifier"},
       {"y,x\n1,0 mm\n3,1 mm\n2,2 mm\n5,3 mm\n", "f:2: \"0 mm\" in column \"x\" is not a plain number"},
       {"g,y\ncaf\u00E9,1\ncafe\u0301,2\ncaf\u00E9,3\n", "f:3: \"cafe\u0301\" in column \"g\" differs only"},
       {"g,y\nAB,1\n\uFF21\uFF22,2\nAB,3\n", "or Unicode form from \"AB\" on line 2"},
       {"g,y\n\u00C9t\u00E9,1\n\u00E9t\u00E9,2\n\u00E9t\u00E9,3\n", "differs only"},
       {"g,y\nNew York,1\nNew  York.,2\nNew York,3\n", "differs only"},
       {"g,y\na,1\na\u00A0,2\na,3\n", "differs only"}});
  const auto make_repeated_table = [](const std::string& a, const std::string& b) {
    return "x;y\n" + a + ";1\n" + b + ";2\n" + a + ";4\n" + b + ";3\n";
  };
  using Pairs = std::vector<std::pair<std::string, std::string>>;
  for (const auto& [a, b] : Pairs{{"5kg", "-1.5kg"},
                                  {"500 g", "1,200 kg"},
                                  {"80 m2", "95 m2"},
                                  {"20\u00B0C", "21\u00B0C"},
                                  {"EUR 12", "EUR 9.50"},
                                  {"$5k", "$7k"},
                                  {"\uFF11", "\uFF12"}}) {
    CHECK_THROWS_WITH(read_contents(make_repeated_table(a, b)), ContainsSubstring("is not a plain number"));
    CHECK(read_categorical(make_repeated_table(a, b), "x").cols() == 1);
  }
  for (const auto& [a, b] : Pairs{{"1st", "2nd"},
                                  {"18-25", "26-35"},
                                  {"2024Q1", "2024Q2"},
                                  {"1 Jan 2024", "2 Jan 2024"},
                                  {"01-Jan", "02-Jan"},
                                  {"Group 1", "Group 2"},
                                  {"10:30", "11:30"}}) {
    CHECK(read_contents(make_repeated_table(a, b)).names == Names{"x=" + b});
  }
}

TEST_CASE("Table: the baseline is a level of positive weight, and exists only with an intercept") {
  const std::string groups = "y,g,h\n9,a,u\n11,a,v\n19,b,u\n21,b,v\n";
  const fit::Dataset no_intercept = read_with_selection(groups, {.target = "y", .intercept = false});
  CHECK(no_intercept.names == Names{"g=a", "g=b", "h=v"});
  CHECK(are_equal(to_dense(no_intercept.A), MatrixXd{{1, 0, 0}, {1, 0, 1}, {0, 1, 0}, {0, 1, 1}}));
  const auto sparse =
      read_with_selection("y,g\n1,a\n2,b\n3,c\n4,d\n5,e\n", {.target = "y", .categorical = {"g"}, .intercept = false});
  CHECK(are_equal(MatrixXd(std::get<fit::Sparse>(sparse.A)), MatrixXd::Identity(5, 5)));

  const fit::Selection weighted{.target = "y", .weights = "w"};
  const fit::Dataset data = read_with_selection("y,g,x,w\n9,a,1,0\n1,b,0,1\n3,b,1,1\n6,c,0,1\n8,c,1,1\n", weighted);
  CHECK(data.names == Names{"g=c", "x"});
  CHECK(are_equal(data.b, Eigen::Vector4d(1, 3, 6, 8)));
  CHECK_THROWS_WITH(read_with_selection("y,x,w\n1,2,0\n", weighted), ContainsSubstring("a weight of 0"));
}

TEST_CASE("Table: a data row is not detected as the header") {
  for (const std::string contents : {"0,1\n1,3\n2,2\n3,5\n", "0 1\n1 3\n2 2\n3 5\n", "0,0;1\n1,0;3\n2,0;2\n3,0;5\n"}) {
    CAPTURE(contents);
    for (const std::string target : {"", "1", "2", "3", "y"})
      CHECK_THROWS_WITH(read_with_selection(contents, {.target = target}), ContainsSubstring("--no-header"));
    const fit::Dataset data = read_with_selection(contents, {.target = "2", .header = false});
    CHECK(data.names == Names{"1"});
    CHECK(are_equal(to_dense(data.A), Eigen::Vector4d(0, 1, 2, 3)));
    CHECK(are_equal(data.b, Eigen::Vector4d(1, 3, 2, 5)));
  }
  CHECK_THROWS_WITH(read_with_selection("a,0,1\na,1,3\nb,2,2\nb,3,5\n", {.target = "3"}),
                    ContainsSubstring("--no-header"));
  CHECK(read_with_selection("My data\nsep=;\n0;1\n1;3\n", {.target = "2", .header = false}).b == Eigen::Vector2d(1, 3));
  CHECK(read_with_selection("2025,2026\n1,3\n", {.target = "2026", .header = true}).names == Names{"2025"});
  CHECK(read_with_selection("size,2026\n1,3\n", {.target = "2026"}).names == Names{"size"});
  CHECK(read_with_selection("town,2025,2026\na,1,3\n", {.target = "2026", .drop = {"town"}}).names == Names{"2025"});
}

TEST_CASE("Table: a question mark is missing, and a target needs no predictors") {
  CHECK(read_contents("x,g,y\n?,a,1\n1,?,2\n2,a,?\n3,a,4\n").excluded_rows == std::vector<std::size_t>{0, 1, 2});
  for (const std::string contents :
       {"y\n1.5\n3\n", "y\n1,5\n3,0\n", "\"y\"\n\"1\",1.5\n\"2\",3\n", "Title\ny\n1.5\n3\n"}) {
    CAPTURE(contents);
    CHECK(read_contents(contents).cols() == 0);
    CHECK(are_equal(read_contents(contents).b, Eigen::Vector2d(1.5, 3)));
  }
}

TEST_CASE("Table: the cluster column is a predictor only if --categorical also names it") {
  const std::string contents = "x,firm,y\n0,7,1\n1,k,3\n2,,2\n3,7,5\n";
  const fit::Dataset data = read_with_selection(contents, {.target = "y", .cluster = "Firm"});
  CHECK(data.names == Names{"x"});
  CHECK(data.clusters == Eigen::Vector3i(0, 1, 0));
  CHECK(read_with_selection(contents, {.target = "y", .drop = {"firm"}, .cluster = "firm"}).clusters == data.clusters);
  CHECK(read_with_selection(contents, {.target = "y", .categorical = {"firm"}, .cluster = "firm"}).names ==
        Names{"x", "firm=k"});
  CHECK_THROWS_WITH(read_with_selection(contents, {.target = "y", .cluster = "y"}), ContainsSubstring("another role"));
}

TEST_CASE("Table: a row counter is excluded with a note, and a predictor of the same name is kept") {
  for (const std::string name : {"rownames", "row.names", "Unnamed: 0", "...1", "index", "ID", "Row No.", "#"}) {
    CAPTURE(name);
    const fit::Dataset data = read_contents(name + ",x,y\n1,0,1\n2,2,2\n3,1,3\n4,3,5\n");
    CHECK(data.names == Names{"x"});
    CHECK_THAT(data.notes.at(0), ContainsSubstring("row counter and is left out"));
  }
  CHECK(read_contents("Unnamed: 0.1,rownames,x,y\n7,Fiat,0,1\n3,Valiant,2,2\n").names == Names{"x"});
  CHECK(read_contents("index,x,y\n1,0,1\n2,NA,2\n3,1,3\n").names == Names{"x"});
  CHECK(read_contents("t,x,y\n1,0,1\n2,2,2\n3,1,3\n").names == Names{"t", "x"});
  CHECK(read_contents("index,y\n1,1\n2,2\n3,4\n").names == Names{"index"});
  CHECK(read_categorical("index,x,y\n1,0,1\n2,2,2\n", "index").names == Names{"index=2", "x"});

  const fit::Dataset price_index = read_contents("index,x,y\n100,0,1\n101.5,2,2\n103,1,3\n");
  CHECK(price_index.names == Names{"index", "x"});
  CHECK(price_index.notes.empty());
  CHECK_THAT(read_contents("id,x,y\n17,0,1\n4,2,2\n9,1,3\n").notes.at(0),
             ContainsSubstring("if it only identifies rows"));
}

TEST_CASE("Table: --categorical is suggested only for values that repeat") {
  for (const std::string contents :
       {"x,y\n0,1\n1,3\n--,9\n2,2\n3,5\n", "x,y\n$1,1\n$2,3\n$3,2\n$4,5\n", "x,y\n1 mm,1\n2 mm,3\n3 mm,2\n",
        "x,y\n1,1\n2,3\ninf,2\n", "x,y\n$1,1\n$2,3\n$1,2\n$2,5\n", "x,y\n1,1\n2,3\n0.5-,2\n",
        "name,y\na,1\nb,3\nc,2\nd,5\n", "x,y\n0,1\n1,3\n0,2\n1,5\n0,1\n1,3\n--,2\n1,5\n"}) {
    CAPTURE(contents);
    CHECK_THROWS_WITH(read_contents(contents), !ContainsSubstring("--categorical"));
  }
  const std::string grades = "g,y\n1,1\n2,3\n1,2\n2,5\nK,1\n1,3\nK,2\n2,5\n";
  CHECK_THROWS_WITH(read_contents(grades), ContainsSubstring("--categorical if its values are categories"));
  CHECK(read_categorical(grades).names == Names{"g=2", "g=K"});
  CHECK_THROWS_WITH(read_contents("x,y\n1,yes\n2,no\n"), !ContainsSubstring("--missing"));
  CHECK_THROWS_WITH(read_contents("x,y\n1,1\n2,3\n$3,2\n"), !ContainsSubstring("--missing"));
}

TEST_CASE("Table: a row of totals is rejected even if its label is not a predictor") {
  const std::string rows = "a,0,1\nb,1,3\nc,2,2\nd,3,5\n";
  const fit::Selection selection{.target = "y", .drop = {"name"}};
  CHECK_THROWS_WITH(read_with_selection("name,x,y\n" + rows + "Total,6,11\n", selection),
                    ContainsSubstring("holds the totals"));
  CHECK_THROWS_WITH(read_contents(",x,y\n" + rows + "All,6,11\n"), ContainsSubstring("holds the totals"));
  CHECK_THROWS_WITH(read_contents("id,x,y\n1,0,1\n2,1,3\n3,2,2\n4,3,5\n,6,11\n"),
                    ContainsSubstring("holds the totals"));
  CHECK(read_with_selection("name,x,y\n" + rows + "e,4,11\n", selection).b.size() == 5);
  CHECK(read_with_selection("name,x,y\ne,6,11\n" + rows, selection).b.size() == 5);
}

TEST_CASE("Table: the memory limit is checked before the columns are allocated") {
  std::string contents = "x,y\n";
  for (int i = 0; i < 20000; ++i) contents += "1,2\n";
  CHECK_THROWS_WITH(fit::read_table({"f", contents, 1e6}, {.target = "y"}), ContainsSubstring("memory limit is 1 MB"));
  CHECK(fit::read_table({"f", contents, 1e7}, {.target = "y"}).b.size() == 20000);
}

TEST_CASE("Table: a name that is not UTF-8 gets a note") {
  CHECK_THAT(read_contents("gr\xF6sse,y\n1,2\n").notes.at(0), ContainsSubstring("\"gr\uFFFDsse\" is not UTF-8"));
  CHECK(read_contents("gr\u00F6sse,y\n1,2\n").notes.empty());
  CHECK_THROWS_WITH(read_with_selection("gr\xF6sse,y\n1,2\n", {.target = "gr\u00F6sse"}),
                    ContainsSubstring("not UTF-8"));
}

TEST_CASE("Table: the error for a malformed or ambiguous file has its line number and cause") {
  check_rejected(read_contents,
                 {{"x,y\n1,1\noops,2\n3,3\n", "f:3: \"oops\" in column \"x\" is not a finite number"},
                  {"x,y\noops,1\n2,2\n3,3\n", "f:2: \"oops\""},
                  {"x,y\n-,1\n-,2\n-,3\n4,4\n5,5\n", "f:2: \"-\""},
                  {"x,y\n1,1\ninf,2\n", "f:3: \"inf\""},
                  {"x,y\n1,yes\n", "f:2: \"yes\" in column \"y\""},
                  {"x,y\n$5,1\n$6,2\n", "f:2: \"$5\" in column \"x\" is not a plain number"},
                  {"x;y\n1.23,5;1\n", "f:2: \"1.23,5\" in column \"x\" is not a plain number"},
                  {"x;y\n1,234;1\n", "f:2: the comma in \"1,234\" could mark decimals or thousands"},
                  {"x;y\n1.5;1\n2;2,5\n", "f:3: \"2,5\" implies a decimal comma, but \"1.5\" on line 2"},
                  {"g,y\nMale,1\nmale,2\nmale,3\n", "f:3: \"male\" in column \"g\" differs only in letter case"},
                  {"g,y\na,1\nb,2\na,3\nb,4\nSumme,10\n", "f:6: the row \"Summe\" holds the total"},
                  {"x,y\n1,2\n3\n", "f:3: the row has 1 cell(s)"},
                  {"x,y\n1,2\n1,5,2\n", "f:3: the row has 3 cell(s)"},
                  {"x,y\n1,2\n\"3,4\n5,6\n", "f:3: a quote is not closed"},
                  {"x,x,y\n1,2,3\n", "f:1: two columns are named \"x\""},
                  {"x,z\n1,2\n", "f:1: --target: no column is named \"y\"; the columns are \"x\", \"z\""},
                  {"x,y\n", "f:1: there are no rows below the header"},
                  {"x,z,y\n1,,2\n", "column \"z\" has no values"},
                  {"x,y\n1,\n,2\n", "every row has a missing cell"},
                  {"x,z,y\n1,,1\n,2,2\n3,?,3\n", "most missing cells are \"z\" (2 missing), \"x\" (1 missing)"},
                  {"x,y\n0,5,1\n1,5,3\n", "f:2: the row has 3 cell(s)"},
                  {"x,y\n1,000.5,1\n2,000.5,3\n3,000.5,2\n", "f:2: the row has 3 cell(s)"},
                  {"x y\n0 1\n1 3\n2\n", "f:4: the row has 1 cell(s)"}});
  CHECK_THROWS_WITH(read_with_selection("y\n1\n2\n", {.target = "y", .intercept = false}),
                    ContainsSubstring("no predictor column"));
  check_mutated_inputs([](const std::string& s) { return read_contents(s).A; },
                       "x \"g\"  y\n\"1\" 1.5 \"b c\" 2\n\"2\" -3\ta 4.25\n\"3\" 7 a ?\n");
  check_mutated_inputs([](const std::string& s) { return read_contents(s).A; },
                       "Title\nx,\"g\",y\n1.5,\"b\",2\n-3,a,4.25\n7,a,NA\n");
}

}  // namespace fit_tests::table
