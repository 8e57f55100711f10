-- The default database. It starts empty, and the extractor fills it.
CREATE TABLE person (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    country TEXT NOT NULL,
    gender TEXT NOT NULL,
    UNIQUE (name, country, gender)
);
