#include "graph/text/header_text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "graph/text/buffered_text.h"
#include "graph/text/shape_reader.h"

namespace hloom {
namespace {

using Location = StackFrameIndex::Location;
using Frame = StackFrameIndex::Frame;

template <typename Row>
struct Column {
  std::string_view name;
  int64_t Row::*member;
  int64_t printed_excess = 0;
};

constexpr std::array<Column<Location>, 6> kLocationColumns = {{
    {"file_name_id", &Location::file_name_id},
    {"function_name_id", &Location::function_name_id},
    {"line", &Location::line},
    {"end_line", &Location::end_line},
    {"column", &Location::column},
    {"end_column", &Location::end_column},
}};
constexpr std::array<Column<Frame>, 2> kFrameColumns = {{
    {"file_location_id", &Frame::file_location_id},
    {"parent_frame_id", &Frame::parent_frame_id, 1},
}};

template <typename Row, size_t kCount>
Row ReadRow(Scanner& scanner, const std::array<Column<Row>, kCount>& columns) {
  Row row;
  scanner.Expect('{');
  while (!scanner.Take('}')) {
    const size_t offset = scanner.Offset();
    const std::string_view name = scanner.Name("a field");
    const auto* column = std::ranges::find(columns, name, &Column<Row>::name);
    if (column == columns.end()) Scanner::FailAt(offset, "this table has no field '", name, "'");
    scanner.Expect('=');
    const int64_t printed = scanner.Integer();
    if (printed < INT32_MIN + column->printed_excess ||
        printed > INT32_MAX + column->printed_excess) {
      Scanner::FailAt(offset, name, " is out of range");
    }
    row.*column->member = printed - column->printed_excess;
  }
  return row;
}

template <typename Row, size_t kCount>
void AppendRow(BufferedText& out, const Row& row, const std::array<Column<Row>, kCount>& columns) {
  for (const Column<Row>& column : columns) {
    out.Append(&column == columns.data() ? "{" : " ", column.name, "=",
               row.*column.member + column.printed_excess);
  }
  out.Append("}");
}

template <typename Row, typename Read>
void ReadTable(Scanner& scanner, std::string_view title, std::vector<Row>& rows, Read read) {
  if (!scanner.TakeKeyword(title)) return;
  while (absl::ascii_isdigit(scanner.Peek())) {
    const size_t offset = scanner.Offset();
    if (scanner.Integer() != rows.size() + 1) {
      Scanner::FailAt(offset, "expected entry ", rows.size() + 1, " of ", title);
    }
    rows.push_back(read());
  }
}

template <typename Row, typename Append>
void AppendTable(BufferedText& out, std::string_view title, const std::vector<Row>& rows,
                 Append append) {
  out.Append("\n", title, "\n");
  for (size_t i = 0; i < rows.size(); ++i) {
    out.Append(i + 1, " ");
    append(rows[i]);
    out.Append("\n");
  }
}

// Leaves the closing parenthesis.
ParameterLeaf ReadParameterLeaf(Scanner& scanner) {
  scanner.Expect('(');
  const int64_t number = scanner.Integer();
  scanner.Expect(',');
  return {number, scanner.Integers()};
}

InputOutputAlias ReadAlias(Scanner& scanner) {
  InputOutputAlias alias{scanner.Integers()};
  scanner.Expect(':');
  alias.parameter = ReadParameterLeaf(scanner);
  if (scanner.Take(',')) {
    alias.must_alias = scanner.TakeKeyword("must-alias");
    if (!alias.must_alias && !scanner.TakeKeyword("may-alias")) {
      scanner.FailExpected("may-alias or must-alias");
    }
  }
  scanner.Expect(')');
  return alias;
}

int64_t ReadDeviceCount(Scanner& scanner) {
  const size_t offset = scanner.Offset();
  const int64_t count = scanner.Integer();
  if (count < 1 || count > INT32_MAX) Scanner::FailAt(offset, "this is no number of devices");
  return count;
}

void ReadModuleAttribute(Scanner& scanner, ModuleHeader& header) {
  const std::string_view name = scanner.Name("a module attribute");
  scanner.Expect('=');
  if (name == "is_scheduled") {
    header.is_scheduled = scanner.Boolean();
  } else if (name == "input_output_alias") {
    scanner.List('{', '}', [&] { header.aliases.push_back(ReadAlias(scanner)); });
  } else if (name == "buffer_donor") {
    scanner.List('{', '}', [&] {
      header.donors.push_back(ReadParameterLeaf(scanner));
      scanner.Expect(')');
    });
    // A set, as in XLA.
    std::ranges::sort(header.donors);
    header.donors.erase(std::ranges::unique(header.donors).begin(), header.donors.end());
  } else if (name == "entry_computation_layout") {
    ShapeReader shapes;
    scanner.Expect('{');
    header.parameter_shapes.clear();
    scanner.List('(', ')', [&] { header.parameter_shapes.push_back(shapes.Read(scanner)); });
    scanner.Expect("->");
    header.result_shape = shapes.Read(scanner);
    scanner.Expect('}');
  } else if (name == "replica_count") {
    header.replica_count = ReadDeviceCount(scanner);
  } else if (name == "num_partitions") {
    header.num_partitions = ReadDeviceCount(scanner);
  } else {
    header.other.emplace_back(name, scanner.AnyValue());
  }
}

// XLA takes a bare s2 for a type, and a bare nan or manual for a keyword.
bool ReadsAsName(std::string_view name) {
  constexpr std::string_view kKeywords =
      " true false inf nan HloModule ENTRY ROOT maximal replicated manual unknown unreduced "
      "last_tile_dim_replicate shard_as shard_like FileNames FunctionNames FileLocations "
      "StackFrames ";
  return !ElementTypeNamed(name) &&
         kKeywords.find(StrCat(" ", name, " ")) == std::string_view::npos;
}

void AppendDonation(std::string& out, const ModuleHeader& header) {
  for (const InputOutputAlias& alias : header.aliases) {
    StrAppend(out, &alias == header.aliases.data() ? ", input_output_alias={ " : ", ",
              ShapeIndexText(alias.output), ": (", alias.parameter.number, ", ",
              ShapeIndexText(alias.parameter.index),
              alias.must_alias ? ", must-alias)" : ", may-alias)");
  }
  if (!header.aliases.empty()) out += " }";
  for (const ParameterLeaf& donor : header.donors) {
    StrAppend(out, &donor == header.donors.data() ? ", buffer_donor={ (" : ", (", donor.number,
              ", ", ShapeIndexText(donor.index), ")");
  }
  if (!header.donors.empty()) out += " }";
}

}  // namespace

ModuleHeader ReadHeader(Scanner& scanner) {
  ModuleHeader header;
  if (scanner.TakeKeyword("HloModule")) {
    header.name = scanner.Name("the module's name");
    scanner.Take(':');  // In old dumps.
    while (scanner.Take(',')) ReadModuleAttribute(scanner, header);
  }
  StackFrameIndex& tables = header.stack_frames;
  ReadTable(scanner, "FileNames", tables.file_names, [&] { return scanner.String(); });
  ReadTable(scanner, "FunctionNames", tables.function_names, [&] { return scanner.String(); });
  ReadTable(scanner, "FileLocations", tables.locations,
            [&] { return ReadRow(scanner, kLocationColumns); });
  ReadTable(scanner, "StackFrames", tables.frames, [&] { return ReadRow(scanner, kFrameColumns); });
  return header;
}

void AppendHeader(std::string& out, const ModuleHeader& header) {
  StrAppend(out, "HloModule ", ReadsAsName(header.name) ? "" : "%", header.name,
            header.is_scheduled ? ", is_scheduled=true" : "");
  AppendDonation(out, header);
  StrAppend(out, ", entry_computation_layout={", Shape::Tuple(header.parameter_shapes).text(), "->",
            header.result_shape.text(), "}");
  if (header.replica_count != 1) StrAppend(out, ", replica_count=", header.replica_count);
  if (header.num_partitions != 1) StrAppend(out, ", num_partitions=", header.num_partitions);
  for (const auto& [name, value] : header.other) StrAppend(out, ", ", name, "=", value);
  out += '\n';

  const StackFrameIndex& tables = header.stack_frames;
  if (tables.file_names.empty() && tables.function_names.empty() && tables.locations.empty() &&
      tables.frames.empty()) {
    return;
  }
  BufferedText text(out);
  const auto append_name = [&](const std::string& name) { text.Append(Quoted(name)); };
  AppendTable(text, "FileNames", tables.file_names, append_name);
  AppendTable(text, "FunctionNames", tables.function_names, append_name);
  AppendTable(text, "FileLocations", tables.locations,
              [&](const Location& row) { AppendRow(text, row, kLocationColumns); });
  AppendTable(text, "StackFrames", tables.frames,
              [&](const Frame& row) { AppendRow(text, row, kFrameColumns); });
  text.Flushed();
}

}  // namespace hloom
