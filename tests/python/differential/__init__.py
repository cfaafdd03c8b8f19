"""Random histories of a table, played through Calve and through Spark SQL."""

import pytest

pytest.register_assert_rewrite("differential.twins")
