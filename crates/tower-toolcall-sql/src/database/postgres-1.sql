-- Times are milliseconds since 1970. Text is stored as its UTF-8 bytes.

CREATE TABLE toolcall_schema (version bigint PRIMARY KEY);
INSERT INTO toolcall_schema VALUES (1);

CREATE TABLE toolcall_conversations (
    key bytea PRIMARY KEY,
    last_append bytea NOT NULL,
    waits bigint NOT NULL,
    due_at bigint,
    changed_at bigint NOT NULL,
    lease_owner bytea,
    lease_end bigint NOT NULL DEFAULT 0,
    caller bytea NOT NULL,
    name bytea NOT NULL
);
CREATE INDEX toolcall_conversations_waiting ON toolcall_conversations (key) WHERE waits = 1;
CREATE INDEX toolcall_conversations_due ON toolcall_conversations (key, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX toolcall_conversations_finished ON toolcall_conversations (changed_at) WHERE waits = 0 AND due_at IS NULL;

CREATE TABLE toolcall_entries (
    conversation bytea NOT NULL REFERENCES toolcall_conversations ON DELETE CASCADE,
    position bigint NOT NULL,
    append bytea NOT NULL,
    json bytea NOT NULL,
    PRIMARY KEY (conversation, position)
);

CREATE TABLE toolcall_records (
    key bytea PRIMARY KEY,
    fingerprint bytea NOT NULL,
    owner bytea,
    lease_end bigint NOT NULL,
    expires_at bigint NOT NULL,
    outcome bytea
);
CREATE INDEX toolcall_records_expiry ON toolcall_records (expires_at);
