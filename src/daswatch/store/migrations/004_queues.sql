-- Messages go out worst first, so each output has a row for every message that it has still to send.
CREATE TABLE queued (output TEXT NOT NULL, number INTEGER NOT NULL, UNIQUE (output, number));
CREATE INDEX queued_by_number ON queued (number);
INSERT INTO queued SELECT key, number FROM outputs JOIN outbox ON number > done;

-- `role` is message, escalation, modbus or opcua, and `added` is when the output was first used.
ALTER TABLE outputs ADD COLUMN role TEXT NOT NULL DEFAULT 'message';
ALTER TABLE outputs ADD COLUMN added REAL NOT NULL DEFAULT 0;
ALTER TABLE outputs DROP COLUMN done;
