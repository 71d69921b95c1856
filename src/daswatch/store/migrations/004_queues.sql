-- Messages go out worst first, so each output has a row for every message that it has still to send.
-- A row that has a `body` is sent as that, and not as the outbox has it.
CREATE TABLE queued (output TEXT NOT NULL, number INTEGER NOT NULL, body TEXT, UNIQUE (output, number));
CREATE INDEX queued_by_number ON queued (number);
INSERT INTO queued SELECT key, number, NULL FROM outputs JOIN outbox ON number > done;

-- `role` is message, command, escalation, modbus or opcua, and `added` is when the output was first used.
ALTER TABLE outputs ADD COLUMN role TEXT NOT NULL DEFAULT 'message';
ALTER TABLE outputs ADD COLUMN added REAL NOT NULL DEFAULT 0;
ALTER TABLE outputs DROP COLUMN done;
