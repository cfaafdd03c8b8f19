#include "model/expression.h"

#include <algorithm>
#include <span>
#include <utility>

#include "model/sql/bind.h"
#include "model/sql/compute.h"

namespace calve {
namespace {

sql::Syntax read_to_end(sql::Tokens& tokens) {
  sql::Syntax syntax = sql::read_expression(tokens);
  if (!tokens.at_end()) tokens.expected("an operator or the end", {"and", "or", "like", "between"});
  return syntax;
}

/// AND or OR, without the operands that make no difference.
Expr connective(Op op, std::vector<Expr> operands) {
  const bool neutral = op == Op::logical_and;
  Expr result{.op = op};
  for (Expr& operand : operands) {
    if (operand.op == Op::literal && operand.value == Value(!neutral)) return std::move(operand);
    if (operand.op != Op::literal || operand.value != Value(neutral))
      result.arguments.push_back(std::move(operand));
  }
  if (result.arguments.empty()) return literal(neutral, result.type);
  return result.arguments.size() == 1 ? std::move(result.arguments[0]) : sql::folded(std::move(result));
}

/// Sorted, nulls first, and each once: pruning and evaluation search them.
void sort_candidates(std::vector<Expr>& arguments) {
  std::vector<Value> values;
  for (Expr& candidate : std::span(arguments).subspan(1)) values.push_back(std::move(candidate.value));
  std::ranges::sort(values, [](const Value& a, const Value& b) { return sql::compare_as_sql(a, b) < 0; });
  arguments.resize(1);
  for (Value& value : values) {
    if (arguments.size() > 1 && sql::compare_as_sql(arguments.back().value, value) == 0) continue;
    arguments.push_back(literal(std::move(value), arguments[0].type));
  }
}

void collect_fields(const Expr& expression, std::vector<int>& ids) {
  if (expression.op == Op::column) ids.push_back(expression.field_id);
  for (const Expr& argument : expression.arguments) collect_fields(argument, ids);
}

}  // namespace

Expr parse_filter(std::string_view text, const Schema& schema) {
  sql::Tokens tokens(text);
  if (text.empty()) return {};
  return sql::bind_condition(read_to_end(tokens), text, schema);
}

Expr parse_expression(std::string_view text, const Schema& schema, const Type& target) {
  sql::Tokens tokens(text);
  return sql::bind_value(read_to_end(tokens), text, schema, target);
}

std::vector<std::vector<std::string>> mentioned_columns(std::string_view text) {
  sql::Tokens tokens(text);
  if (text.empty()) return {};
  return sql::names_in(read_to_end(tokens));
}

Assignment parse_assignment(std::string_view text, const Schema& schema) {
  sql::Tokens tokens(text);
  const std::size_t offset = tokens.offset();
  const std::vector<std::string> name = tokens.dotted_name("a column to set");
  const Field& field = *sql::located(text, offset, [&] { return &sql::row_field(schema, name); });
  tokens.expect("=");
  if (tokens.at("default") && tokens.peek(1).kind == sql::TokenKind::end &&
      !find_name(schema.fields, "default")) {
    return {.field_id = field.id, .value = literal(field.write_default, field.type)};
  }
  return {.field_id = field.id, .value = sql::bind_value(read_to_end(tokens), text, schema, field.type)};
}

Expr literal(Value value, Type type) { return {.type = std::move(type), .value = std::move(value)}; }

Expr column(const Field& field) { return {.op = Op::column, .type = field.type, .field_id = field.id}; }

Expr predicate(Op op, std::vector<Expr> arguments) {
  if (op == Op::logical_and || op == Op::logical_or) return connective(op, std::move(arguments));
  if (op == Op::in) sort_candidates(arguments);
  return sql::folded({.op = op, .arguments = std::move(arguments)});
}

bool is_always_true(const Expr& filter) { return filter.op == Op::literal && filter.value == Value(true); }

std::vector<int> referenced_fields(const Expr& expression) {
  std::vector<int> ids;
  collect_fields(expression, ids);
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  return ids;
}

}  // namespace calve
