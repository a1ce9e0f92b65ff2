CREATE TABLE nanoagent_cron_version (version int NOT NULL);
CREATE TABLE nanoagent_cron_jobs (
	id  bytea PRIMARY KEY,
	seq bigint GENERATED ALWAYS AS IDENTITY,
	due timestamptz,
	job text NOT NULL
);
CREATE INDEX ON nanoagent_cron_jobs (due) WHERE due IS NOT NULL;
CREATE TABLE nanoagent_cron_runners (
	id      text PRIMARY KEY,
	expires timestamptz NOT NULL,
	runner  text NOT NULL
);
INSERT INTO nanoagent_cron_version VALUES (1);
INSERT INTO nanoagent_cron_jobs (id, due, job) VALUES ('water', '2026-03-05T00:00:00Z',
	'{"id":"water","chat":{"owner":"","channel":"cli","chat":"direct"},"message":"浇水","schedule":{"expr":"0 8 * * 1,4","tz":"Asia/Shanghai"},"created":"2026-03-02T01:00:00Z","next":"2026-03-05T00:00:00Z","claimed_by":"DEAD"}');
INSERT INTO nanoagent_cron_runners VALUES
	('DEAD', now() - interval '1 second', '{"id":"DEAD"}'),
	('LIVE', now() + interval '1 hour', '{"id":"LIVE","channels":["cli"]}');
