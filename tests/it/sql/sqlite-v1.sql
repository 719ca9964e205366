-- A database with version 1 of the tables, as the store wrote it, with each time moved to the past or the far future.
-- Every later release must open it. Never edit it.

CREATE TABLE toolcall_schema (version INTEGER NOT NULL);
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

INSERT INTO toolcall_schema VALUES (1);

INSERT INTO toolcall_conversations VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9d68c780cd132a0299c7cd3fa8649783cbc2872a98d90cd4ed6b9696e3c61c4c68', CAST('2f63f4c8828a44d4a22f0d14f2c3c510' AS BLOB), 0, NULL, 1758742721757, CAST('58f4f7b490824000b10b525665de2aaa' AS BLOB), 1758742721762, CAST('acme/ada' AS BLOB), CAST('answered' AS BLOB));
INSERT INTO toolcall_conversations VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9d80cfa3e7f28dde4df64436b652230aff28d7779116d1369c21ef2bbf37261d71', CAST('86c5fdb010334c139ebc542918f44a43' AS BLOB), 1, 4952342721779, 1758742721785, CAST('162e011c54a8448a963c644571f6a119' AS BLOB), 1758742721788, CAST('acme/ada' AS BLOB), CAST('waiting' AS BLOB));
INSERT INTO toolcall_conversations VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9dd512d96ea31ab0b9bb9b66da70c4d675f7db657518f4b6c0cc6d5823e6da5509', CAST('b8191789e217496a8b9e14beb1de6c21' AS BLOB), 0, 1758742726794, 1758742721794, NULL, 0, CAST('acme/ada' AS BLOB), CAST('interrupted' AS BLOB));

INSERT INTO toolcall_entries VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9d68c780cd132a0299c7cd3fa8649783cbc2872a98d90cd4ed6b9696e3c61c4c68', 0, CAST('edbade744793480d9527bf149b808d37' AS BLOB), CAST('{"version":2,"time":1758742721717,"user":"Hello."}' AS BLOB));
INSERT INTO toolcall_entries VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9d68c780cd132a0299c7cd3fa8649783cbc2872a98d90cd4ed6b9696e3c61c4c68', 1, CAST('edbade744793480d9527bf149b808d37' AS BLOB), CAST('{"version":2,"time":1758742721717,"run_started":{"caller":"acme/ada","functions":["probe"],"id":"b8e90ec383e74b8aae7de5f4ade4bb5b","is_planner":false,"is_id_given":false,"continues":false}}' AS BLOB));
INSERT INTO toolcall_entries VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9d68c780cd132a0299c7cd3fa8649783cbc2872a98d90cd4ed6b9696e3c61c4c68', 2, CAST('e7ff8f08f3ac413a90bb017a3184124b' AS BLOB), CAST('{"version":2,"time":1758742721738,"model":{"text":"Grüß Gott.","finish":"complete","usage":{"input_tokens":0,"output_tokens":0}}}' AS BLOB));
INSERT INTO toolcall_entries VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9d68c780cd132a0299c7cd3fa8649783cbc2872a98d90cd4ed6b9696e3c61c4c68', 3, CAST('2f63f4c8828a44d4a22f0d14f2c3c510' AS BLOB), CAST('{"version":2,"time":1758742721744,"run_ended":{}}' AS BLOB));
INSERT INTO toolcall_entries VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9d80cfa3e7f28dde4df64436b652230aff28d7779116d1369c21ef2bbf37261d71', 0, CAST('c3b72497cb4140dea010faa6d0b6297f' AS BLOB), CAST('{"version":2,"time":1758742721764,"user":"Refund order 7."}' AS BLOB));
INSERT INTO toolcall_entries VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9d80cfa3e7f28dde4df64436b652230aff28d7779116d1369c21ef2bbf37261d71', 1, CAST('c3b72497cb4140dea010faa6d0b6297f' AS BLOB), CAST('{"version":2,"time":1758742721764,"run_started":{"caller":"acme/ada","functions":["probe"],"id":"955eb86165944c68aa7b6d3dc1d38cc8","is_planner":false,"is_id_given":false,"continues":false}}' AS BLOB));
INSERT INTO toolcall_entries VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9d80cfa3e7f28dde4df64436b652230aff28d7779116d1369c21ef2bbf37261d71', 2, CAST('5459efd76fea4f45a0640fedf24faf87' AS BLOB), CAST('{"version":2,"time":1758742721777,"model":{"text":"","calls":[{"id":"call_2_1","name":"probe","arguments":"{\"n\": 7}"}],"finish":"complete","usage":{"input_tokens":0,"output_tokens":0}}}' AS BLOB));
INSERT INTO toolcall_entries VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9d80cfa3e7f28dde4df64436b652230aff28d7779116d1369c21ef2bbf37261d71', 3, CAST('86c5fdb010334c139ebc542918f44a43' AS BLOB), CAST('{"version":2,"time":1758742721779,"approval_asked":{"id":"call_2_1","function":"probe","arguments":{"n":7},"reason":"the function needs approval","request":{"id":"ea84b16a60324429bd93e278f8426c78","expires_at":4952342721779,"stands_alone":true}}}' AS BLOB));
INSERT INTO toolcall_entries VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9dd512d96ea31ab0b9bb9b66da70c4d675f7db657518f4b6c0cc6d5823e6da5509', 0, CAST('b8191789e217496a8b9e14beb1de6c21' AS BLOB), CAST('{"version":2,"time":1758742721793,"user":"Are you there?"}' AS BLOB));
INSERT INTO toolcall_entries VALUES (X'3e8c7af3c61eb851744460305325ba877bfacfe334008bcd1327271d8331dd9dd512d96ea31ab0b9bb9b66da70c4d675f7db657518f4b6c0cc6d5823e6da5509', 1, CAST('b8191789e217496a8b9e14beb1de6c21' AS BLOB), CAST('{"version":2,"time":1758742721793,"run_started":{"caller":"acme/ada","functions":["probe"],"id":"eb0b5f9a0d384ca690cc24e2e00c18d8","is_planner":false,"is_id_given":false,"continues":false}}' AS BLOB));

INSERT INTO toolcall_records VALUES (X'05343e9845302eb730fa9d18ac7b28d5e509893daf1eb76ede8d6e82d47b2da9', CAST('same' AS BLOB), NULL, 1758742721795, 4952342721802, CAST('paid' AS BLOB));
INSERT INTO toolcall_records VALUES (X'b23a6a8439c0dde5515893e7c90c1e3233b8616e634470f20dc4928bcf3609bc', CAST('same' AS BLOB), CAST('first' AS BLOB), 1758742721801, 4952342721801, NULL);
