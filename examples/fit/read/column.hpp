#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "fit/read/missing_markers.hpp"
#include "fit/read/number_format.hpp"
#include "fit/read/text.hpp"

namespace fit {

/// One column of a table. Its type, numeric or text, is inferred from its cells.
class Column {
 public:
  enum class Kind {
    Detect,
    Classes,  ///< A target of either type. It is not a predictor.
    Numbers,
    Categories,  ///< Named by --categorical: every cell is a level.
    MostlyText,  ///< The first pass found both text and numbers: every cell is a level.
    Labels,      ///< Cluster or class labels: every cell is a level, and the column is not a predictor.
    Unused,
  };

  Column(const Text& text, std::string column_name, Kind column_kind, const NumberFormat& format,
         const MissingMarkers& missing_markers)
      : name(std::move(column_name)),
        kind(column_kind),
        text_(&text),
        format_(format),
        missing_markers_(missing_markers.empty() ? nullptr : &missing_markers) {}

  void add_cell(std::string_view cell, std::size_t line);

  /// Throws if the column is empty, or neither clearly numeric nor clearly text. Call it after the last cell.
  void check_cell_types() const;
  /// Throws if the levels look like identifiers, or if two differ only in spelling.
  void check_levels() const;

  /// Whether the column has both numbers and text, and so must be read again as Kind::MostlyText.
  [[nodiscard]] bool is_mixed() const { return number_count_ > 0 && is_text(); }
  [[nodiscard]] std::size_t get_missing_count() const { return values.size() - number_count_ - text_count_; }
  [[nodiscard]] bool is_predictor() const {
    return kind != Kind::Classes && kind != Kind::Numbers && kind < Kind::Labels;
  }
  [[nodiscard]] bool is_text() const { return !levels.empty(); }

  [[nodiscard]] DecimalMarkEvidence get_mark_evidence() const;

  /// Frees the values and excludes the column from the model.
  void exclude_from_model();

  /// Keeps the rows where `row_mask` is true and the levels that occur in them, renumbered in sorted order.
  void retain_rows(const std::vector<bool>& row_mask);

  std::string name;
  Kind kind;
  std::vector<double> values;  ///< A number, an index into `levels`, or NaN for a missing cell.
  std::vector<CellReference> levels;
  int baseline_count = 1;  ///< The number of leading levels that get no indicator.

 private:
  struct TransparentHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  /// The value of `cell`, or an infinity if it is text.
  double read_number(std::string_view cell, std::size_t line);
  [[gnu::noinline]] double read_number_in_any_format(std::string_view cell, std::size_t line);
  std::size_t get_or_add_level(std::string_view cell, std::size_t line);
  void record_mark_evidence(std::string_view cell, std::size_t line, const NumberFormat& format);
  [[nodiscard]] bool has_repeated_codes() const;
  [[noreturn]] void reject_non_number(const CellReference& text_cell) const;

  const Text* text_;
  NumberFormat format_;
  const MissingMarkers* missing_markers_;  // Null if there are none.
  std::unordered_map<std::string, std::size_t, TransparentHash, std::equal_to<>> level_indices_;
  std::size_t number_count_ = 0;
  std::size_t text_count_ = 0;
  char proven_mark_ = 0;  // The decimal mark that a cell of this column last proved, or 0.
  DecimalMarkEvidence evidence_;
  std::size_t ambiguous_count_ = 0;
};

}  // namespace fit
