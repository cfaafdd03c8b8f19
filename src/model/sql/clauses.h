// The clauses of ALTER TABLE. Each function reads the rest of one and applies it to the draft.
#pragma once

#include "model/sql/draft.h"
#include "model/sql/tokens.h"

namespace calve::sql {

/// A whole clause, of any kind.
void apply_clause(Tokens& tokens, Draft& draft);

void add_columns(Tokens& tokens, Draft& draft);
void drop_columns(Tokens& tokens, Draft& draft);
void rename_column(Tokens& tokens, Draft& draft);
void alter_columns(Tokens& tokens, Draft& draft);
void set_identifier_fields(Tokens& tokens, Draft& draft);
void drop_identifier_fields(Tokens& tokens, Draft& draft);

}  // namespace calve::sql
