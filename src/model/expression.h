// SQL expressions, with three-valued logic.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/schema.h"
#include "model/value.h"

namespace calve {

enum class Op : std::uint8_t {
  literal,
  column,
  logical_and,
  logical_or,
  logical_not,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  null_safe_equal,
  in,  ///< The first argument, among the others.
  like,
  is_null,
  is_nan,
  add,
  subtract,
  multiply,
  divide,
  remainder,
  negate,
  concat,
  cast,
  coalesce,
};

/// Bound to a schema: every node has its type, and operands have been cast to agree.
/// The default is the literal `true`, the filter that takes everything.
struct Expr {
  Op op = Op::literal;
  Type type = primitive(TypeId::boolean);
  Value value = true;  ///< Of a literal.
  int field_id = 0;    ///< Of a column, which may be inside structs.
  std::vector<Expr> arguments;
};

/// These throw `bad_input`, pointing at the place in the text.
/// A boolean expression; empty text is `true`.
[[nodiscard]] Expr parse_filter(std::string_view text, const Schema& schema);
/// An expression whose result is stored in a column of type `target`.
[[nodiscard]] Expr parse_expression(std::string_view text, const Schema& schema, const Type& target);
/// The names that an expression mentions, each as its parts, for when there is no schema yet.
[[nodiscard]] std::vector<std::vector<std::string>> mentioned_columns(std::string_view text);

struct Assignment {
  int field_id = 0;
  Expr value;
};
/// `column = expression`; the column may be inside structs.
[[nodiscard]] Assignment parse_assignment(std::string_view text, const Schema& schema);

[[nodiscard]] Expr literal(Value value, Type type);
[[nodiscard]] Expr column(const Field& field);
/// An operator with a boolean result, over operands whose types agree.
[[nodiscard]] Expr predicate(Op op, std::vector<Expr> arguments);

[[nodiscard]] bool is_always_true(const Expr& filter);
[[nodiscard]] std::vector<int> referenced_fields(const Expr& expression);

}  // namespace calve
