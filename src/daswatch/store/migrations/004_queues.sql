-- Messages go out worst first, so each output has a row for every message that it has still to send.
-- A row that has a `body` is sent as that, and not as the outbox has it.
CREATE TABLE queued (output TEXT NOT NULL, number INTEGER NOT NULL, body TEXT, UNIQUE (output, number));
CREATE INDEX queued_by_number ON queued (number);
INSERT INTO queued SELECT key, number, NULL FROM outputs JOIN outbox ON number > done;

-- `role` is message, command, escalation, modbus or opcua, and `added` is when the output was first used.
ALTER TABLE outputs ADD COLUMN role TEXT NOT NULL DEFAULT 'message';
ALTER TABLE outputs ADD COLUMN added REAL NOT NULL DEFAULT 0;
ALTER TABLE outputs DROP COLUMN done;

-- What each revision's verdict and distance from the cable were. Of earlier verdicts, only an alarm's last is known.
ALTER TABLE history ADD COLUMN verdict TEXT;
ALTER TABLE history ADD COLUMN offset_m REAL;
UPDATE history SET verdict = (SELECT json_extract(body, '$.verdict') FROM alarms WHERE id = alarm AND json_valid(body))
WHERE number IN (SELECT max(number) FROM history WHERE change = 'dismissed' GROUP BY alarm);

CREATE INDEX alarms_in_several_zones ON alarms (start) WHERE json_valid(body) AND json_array_length(body, '$.zones') > 1;
