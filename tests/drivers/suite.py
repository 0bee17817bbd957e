"""Runs suite.tsv with psycopg 3, and prints what each statement gives."""

import json
import re
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import psycopg
from psycopg.types.json import Jsonb

# For each type: the Python class of its values, how to read its text, and how to write it.
TYPES = {
    "text": (str, str, str),
    "int4": (int, int, str),
    "int8": (int, int, str),
    "numeric": (Decimal, Decimal, str),
    "float8": (float, float, str),
    "bool": (bool, lambda text: text == "t", lambda value: "t" if value else "f"),
    "date": (date, date.fromisoformat, str),
    "timestamptz": (datetime, datetime.fromisoformat, lambda at: str(at.astimezone(UTC))[:-3]),
    "uuid": (UUID, UUID, str),
    "bytea": (bytes, lambda text: bytes.fromhex(text[2:]), lambda raw: "\\x" + raw.hex()),
    "jsonb": (dict, lambda text: Jsonb(json.loads(text)), json.dumps),
    "text[]": (list, lambda text: text[1:-1].split(","), lambda items: f"{{{','.join(items)}}}"),
}


def read(value):
    name, colon, text = value.partition(":")
    return TYPES[name][1](text) if colon else None


def run(cursor, sql, expected, *parameters):
    sql = re.sub(r"\$\d+", "%b" if cursor.format == psycopg.pq.Format.BINARY else "%t", sql)
    try:
        cursor.execute(sql, [read(value) for value in parameters], prepare=True)
    except psycopg.Error as error:
        return f"error:{error.sqlstate}"
    if expected == "any" or cursor.description is None:
        return "any" if cursor.description else "-"
    ((value,),) = cursor.fetchall()
    oid = cursor.description[0].type_code
    found = psycopg.postgres.types[oid]
    name = found.name + ("[]" if oid == found.array_oid else "")
    kind, _, write = TYPES[name]
    assert type(value) is kind, (name, value)
    return f"{name}:{write(value)}"


def pipeline_and_copy(connection):
    rows = [(n, f"marmoset {n}") for n in range(10, 210)]
    with connection.pipeline(), connection.transaction():
        connection.cursor().executemany("INSERT INTO pet (id, name) VALUES (%s, %s)", rows[:100])
    with connection.cursor().copy("COPY pet (id, name) FROM STDIN") as copy:
        for row in rows[100:]:
            copy.write_row(row)
    with connection.transaction(), connection.cursor("named") as cursor:
        assert list(cursor.execute("SELECT id, name FROM pet WHERE id >= 10 ORDER BY id")) == rows


def main(mode, *login):
    with psycopg.connect(autocommit=True, client_encoding="UTF8") as connection:
        connection.execute("SELECT bsse_login(%s, %s, %s)", login)
        cursor = connection.cursor(binary=mode == "binary")
        for line in sys.stdin.read().splitlines():
            print(run(cursor, *line.split("\t")))
        pipeline_and_copy(connection)


if __name__ == "__main__":
    main(*sys.argv[1:])
