BEGIN TRANSACTION;
CREATE TABLE calls (trace, id, PRIMARY KEY (trace, id));
INSERT INTO "calls" VALUES('r1','c1');
CREATE TABLE feedback (kind, id, feedback, PRIMARY KEY (kind, id));
CREATE TABLE prompts (trace PRIMARY KEY, start, value);
INSERT INTO "prompts" VALUES('r1','2026-03-01T10:00:00.000+00:00','"Sell."');
CREATE TABLE runs (id PRIMARY KEY, start, thread, is_pending, run);
INSERT INTO "runs" VALUES('r1','2026-03-01T10:00:00.000+00:00','7',0,'{"id": "r1", "status": "SUCCESS", "start_time": "2026-03-01T10:00:00.000+00:00", "end_time": "2026-03-01T10:00:00.000+00:00", "inputs": {"messages": [{"type": "human", "content": "Tea?"}]}, "outputs": {"messages": [{"type": "human", "content": "Tea?"}, {"type": "ai", "content": "Yes."}]}}');
CREATE TABLE steps (trace PRIMARY KEY, start, value);
CREATE TABLE windows (
    kind, start, end, planned, cursor, is_done, PRIMARY KEY (kind, start, end)
);
INSERT INTO "windows" VALUES('runs','2026-03-01T10:00:00.000+00:00','2026-03-02T22:00:00.000+00:00','2026-03-02T10:00:00.000+00:00',NULL,1);
CREATE INDEX runs_in_order ON runs (start, id);
CREATE INDEX runs_of_thread ON runs (thread, start);
COMMIT;
