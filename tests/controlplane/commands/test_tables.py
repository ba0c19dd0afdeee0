"""What `get` prints as a table."""

import pytest

from controlplane.management.tables import terminal_table
from tests.support.product import registry


def test_an_edit_has_a_message_in_the_table_of_events(pullplane):
    pullplane.apply(registry())
    pullplane.apply(registry(password="second-password", plain_http=True))

    table = pullplane("get", "events").out

    assert "password: changed; plain_http: false -> true" in table
    assert "second-password" not in table


@pytest.mark.parametrize("width", [50, 100])
def test_a_table_fits_a_terminal(width):
    columns = {"AT": "at", "CLUSTER": "cluster", "EMPTY": "empty", "NAME": "name", "MESSAGE": "message"}
    row = {"at": "2020-01-01T00:00:00Z", "cluster": "prod", "name": "n" * 20, "message": "many words " * 30}

    lines = list(terminal_table(columns, [row, row], width))

    assert max(map(len, lines)) <= width
    assert lines[0].split()[:2] == ["AT", "NAME"]
    assert ("ago" in lines[1], " ".join(lines).count("words")) == (True, 60)
    assert "CLUSTER" in next(terminal_table(columns, [row, row | {"cluster": "dev"}], width))


def test_a_narrow_terminal_loses_minor_columns_and_is_told():
    columns, row = {"ID": "id", "NAME": "name", "FINGERPRINT": "print"}, {"id": 1, "name": "n" * 60, "print": "f" * 20}

    heading, _, note = terminal_table(columns, [row], 80)

    assert (heading.split(), "No room for FINGERPRINT" in note) == (["ID", "NAME"], True)


def test_a_long_list_is_cut_to_fit_a_terminal():
    row = {"name": "shop", "namespaces": [f"shop-{n}" for n in range(50)]}

    lines = list(terminal_table({"NAME": "name", "NAMESPACES": "namespaces"}, [row], 80))

    assert (max(map(len, lines)) <= 80, "all of NAMESPACES" in lines[-1]) == (True, True)
