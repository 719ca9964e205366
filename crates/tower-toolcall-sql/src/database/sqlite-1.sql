-- Times are milliseconds since 1970. Text is stored as its UTF-8 bytes.

CREATE TABLE toolcall_schema (version INTEGER NOT NULL);
INSERT INTO toolcall_schema VALUES (1);

CREATE TABLE toolcall_conversations (
    key BLOB NOT NULL PRIMARY KEY,
    last_append BLOB NOT NULL,
    waits INTEGER NOT NULL,
    due_at INTEGER,
    changed_at INTEGER NOT NULL,
    lease_owner BLOB,
    lease_end INTEGER NOT NULL DEFAULT 0,
    caller BLOB NOT NULL,
    name BLOB NOT NULL
);
CREATE INDEX toolcall_conversations_waiting ON toolcall_conversations (key) WHERE waits = 1;
CREATE INDEX toolcall_conversations_due ON toolcall_conversations (key, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX toolcall_conversations_finished ON toolcall_conversations (changed_at) WHERE waits = 0 AND due_at IS NULL;

CREATE TABLE toolcall_entries (
    conversation BLOB NOT NULL,
    position INTEGER NOT NULL,
    append BLOB NOT NULL,
    json BLOB NOT NULL,
    PRIMARY KEY (conversation, position)
);

-- A connection may have foreign keys turned off.
CREATE TRIGGER toolcall_delete_entries AFTER DELETE ON toolcall_conversations BEGIN
    DELETE FROM toolcall_entries WHERE conversation = old.key;
END;

CREATE TABLE toolcall_records (
    key BLOB NOT NULL PRIMARY KEY,
    fingerprint BLOB NOT NULL,
    owner BLOB,
    lease_end INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    outcome BLOB
);
CREATE INDEX toolcall_records_expiry ON toolcall_records (expires_at);
