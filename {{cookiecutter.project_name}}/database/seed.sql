-- Tables and rows for your own tools. tools/database.py runs this once, in one transaction, to make data.sqlite.

CREATE TABLE notes (
    id INTEGER PRIMARY KEY,
    text TEXT NOT NULL
);

INSERT INTO notes (text) VALUES ('Replace this table with your own.');
