-- Planned works and shelved spots that were added through the API. They are kept after they end.
CREATE TABLE works (id TEXT PRIMARY KEY, body TEXT NOT NULL);

-- Every change of settings, works, users and model.
CREATE TABLE changes (
    number INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    who TEXT NOT NULL,
    subject TEXT NOT NULL,
    what TEXT NOT NULL
);

-- Which other fibre still watched the ground of a row that was not examined.
ALTER TABLE cover ADD COLUMN watched_from TEXT;
