"""Tables that other engines wrote give their rows and sums."""

import json

import pyarrow.compute as pc
import pytest


@pytest.fixture
def tables(corpus):
    """Each table's facts, and the arguments that scan it."""
    found = {}
    for table in json.loads((corpus / "tables" / "tables.json").read_text()):
        folder = corpus / "tables" / table["name"]
        found[table["name"]] = (
            table,
            [folder / table["metadata"], "--relocate", f"{table['location']}={folder}"],
        )
    return found


def test_rows_and_sums(warehouse, tables):
    assert len(tables) >= 14
    for name, (facts, arguments) in tables.items():
        rows = warehouse.scan(*arguments)
        rows.validate(full=True)
        assert rows.num_rows == facts["rows"], name
        assert int(warehouse.run("scan", *arguments, "--count")) == facts["rows"], name
        for column, total in facts.get("sums", {}).items():
            assert pc.sum(rows[column]).as_py() == total, name
            top = pc.max(rows[column]).as_py()
            found = warehouse.scan(*arguments, "--where", f"`{column}` = {top}")
            assert found[column].to_pylist() == [
                value for value in rows[column].to_pylist() if value == top
            ], name


def test_name_mapping_reaches_every_nested_field(warehouse, tables):
    rows = warehouse.scan(*tables["v1_name_mapping_nested"][1]).to_pylist()
    inner = {"float_col": 0.5, "string_double_map_col": [("B", 1.5)], "bigint_array_col": [4]}
    assert rows == [
        {
            "struct_1_col": {"int_array_col": [0], "string_col": "A", "bool_int_map_col": [(True, 1)]},
            "int_bigint_map_col": [(2, 3)],
            "struct_2_col": {"struct_3_col": inner, "int_int_map_col": [(5, 6)]},
        }
    ]
