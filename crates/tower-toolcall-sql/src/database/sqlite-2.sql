-- The records of a gate. `list` is 1 for a call that waits for a person, 2 for a write with no outcome, and otherwise 0.

CREATE TABLE toolcall_gate (
    key BLOB NOT NULL PRIMARY KEY,
    version BLOB NOT NULL,
    caller BLOB NOT NULL,
    list INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    json BLOB NOT NULL
);
CREATE INDEX toolcall_gate_lists ON toolcall_gate (list, due_at) WHERE list > 0;
CREATE INDEX toolcall_gate_waiting ON toolcall_gate (caller) WHERE list = 1;
CREATE INDEX toolcall_gate_expiry ON toolcall_gate (expires_at);

UPDATE toolcall_schema SET version = 2;
