CREATE INDEX river_job_session ON nanoagent_cluster.river_job ((metadata->>'session'), id);
CREATE INDEX river_job_owner ON nanoagent_cluster.river_job ((metadata->>'owner')) WHERE finalized_at IS NULL;
CREATE TABLE nanoagent_cluster.nanoagent_fleet (version integer NOT NULL, channel text NOT NULL);
INSERT INTO nanoagent_cluster.nanoagent_fleet VALUES (1, 'nanoagent_SAMPLE');

INSERT INTO nanoagent_cluster.river_job (kind, queue, state, finalized_at, max_attempts, args, metadata) VALUES
-- A message, in the session "chat" of "ann".
('nanoagent_turn', 'turns', 'available', NULL, 2000,
 '{"v":1,"owner":"YW5u","session":"Y2hhdA==","request":"eyJ0dXJuX2lkIjoidDEiLCJtZXNzYWdlcyI6W3sicm9sZSI6InVzZXIiLCJwYXJ0cyI6W3sia2luZCI6InRleHQiLCJ0ZXh0IjoiYVx1MDAwMGIifV0sImlkIjoidDEifV19","trace":{"traceparent":"00-07000000000000000000000000000000-0900000000000000-01"}}',
 '{"session":"crshIeJQ1EYOOY8SmmgdGJAK","owner":"SZFeDX1LQC4wF9AQvBwOg8rG","turn":"dDE=","claims":["kFCA37V9_j6CsyxEyzdSk29x"]}'),
-- A decision on the paused session of store/filestore/testdata/v1.
('nanoagent_turn', 'turns', 'available', NULL, 2000,
 '{"v":1,"owner":"QWRh","session":"b3JkZXI6Nw==","request":"eyJ0dXJuX2lkIjoibTIiLCJkZWNpc2lvbnMiOlt7ImlkIjoiUDEiLCJhcHByb3ZlIjp0cnVlfV19"}',
 '{"session":"tKyBBqoHN5Hx-ACv3MtXFnDK","owner":"maVjqy9uIelpmPn93Sorq4K3","turn":"bTI=","claims":["Myx0FYwKm77Szl2RYZpvPfe4"]}'),
-- A stop behind it.
('nanoagent_turn', 'turns', 'pending', NULL, 2000,
 '{"v":1,"owner":"QWRh","session":"b3JkZXI6Nw==","request":"eyJzdG9wIjp0cnVlfQ=="}',
 '{"session":"tKyBBqoHN5Hx-ACv3MtXFnDK","owner":"maVjqy9uIelpmPn93Sorq4K3","turn":"","claims":["_LzxZZCN0YqeSff_J4EBdtuO"]}'),
-- A turn that was given up, in the session "failed" of "ann".
('nanoagent_turn', 'turns', 'discarded', now(), 2000,
 '{"v":1}',
 '{"session":"gEMV7vGi1MNVeZn5aNLRFX60","owner":"SZFeDX1LQC4wF9AQvBwOg8rG","turn":"dDI=","claims":["eiHdq_auaCo846IsZi0t349w"],"failure":"rate_limit"}'),
-- A schedule's time.
('nanoagent_schedule', 'schedules', 'available', NULL, 2000,
 '{"v":1,"name":"digest","due":"2026-03-01T00:00:00Z"}', '{}');
