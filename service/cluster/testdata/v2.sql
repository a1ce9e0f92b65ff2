CREATE INDEX river_job_session ON nanoagent_cluster.river_job ((metadata->>'session'), id);
CREATE INDEX river_job_owner ON nanoagent_cluster.river_job ((metadata->>'owner')) WHERE finalized_at IS NULL;
CREATE TABLE nanoagent_cluster.nanoagent_fleet (version integer NOT NULL, channel text NOT NULL);
INSERT INTO nanoagent_cluster.nanoagent_fleet VALUES (1, 'nanoagent_SAMPLE');

INSERT INTO nanoagent_cluster.river_job (kind, queue, state, max_attempts, args, metadata) VALUES
-- A rewind, in the session "chat" of "ann".
('nanoagent_turn', 'turns', 'available', 2000,
 '{"v":2,"owner":"YW5u","session":"Y2hhdA==","request":"eyJzdG9wIjp0cnVlLCJyZXdpbmQiOiJ0MSJ9"}',
 '{"session":"crshIeJQ1EYOOY8SmmgdGJAK","owner":"SZFeDX1LQC4wF9AQvBwOg8rG","turn":"","claims":["edit:A"],"deleting":true}'),
-- A reset.
('nanoagent_turn', 'turns', 'pending', 2000,
 '{"v":2,"owner":"YW5u","session":"Y2hhdA==","request":"eyJzdG9wIjp0cnVlLCJyZXNldCI6dHJ1ZX0="}',
 '{"session":"crshIeJQ1EYOOY8SmmgdGJAK","owner":"SZFeDX1LQC4wF9AQvBwOg8rG","turn":"","claims":["edit:B"],"deleting":true}'),
-- A result that a stop put behind itself, whose wait has ended.
('nanoagent_turn', 'turns', 'pending', 2000,
 '{"v":2,"owner":"YW5u","session":"Y2hhdA==","request":"eyJkZWNpc2lvbnMiOlt7ImlkIjoiVzEiLCJhcHByb3ZlIjpmYWxzZSwicmVzdWx0Ijp7InBhcnRzIjpbeyJraW5kIjoidGV4dCIsInRleHQiOiJwYWlkIn1dfSwidGltZSI6IjIwMjctMDEtMDRUMTI6MDA6MDBaIn1dLCJsYXRlIjp0cnVlfQ=="}',
 '{"session":"crshIeJQ1EYOOY8SmmgdGJAK","owner":"SZFeDX1LQC4wF9AQvBwOg8rG","turn":"","claims":["O8rJju6uaeregTx9BE8hY8YU"],"passable":true,"results":true}'),
-- A message with Meta and a typed answer, under the id that was freed.
('nanoagent_turn', 'turns', 'pending', 2000,
 '{"v":2,"owner":"YW5u","session":"Y2hhdA==","request":"eyJ0dXJuX2lkIjoidDEiLCJtZXNzYWdlcyI6W3sicm9sZSI6InVzZXIiLCJwYXJ0cyI6W3sia2luZCI6InRleHQiLCJ0ZXh0IjoibmV3In1dLCJpZCI6InQxIiwibWV0YSI6eyJyb2xlIjoiYWRtaW4ifX1dLCJhbnN3ZXJfc2NoZW1hIjp7InR5cGUiOiJvYmplY3QifX0="}',
 '{"session":"crshIeJQ1EYOOY8SmmgdGJAK","owner":"SZFeDX1LQC4wF9AQvBwOg8rG","turn":"dDE=","claims":["kFCA37V9_j6CsyxEyzdSk29x"]}'),
-- A change of the Meta.
('nanoagent_turn', 'turns', 'pending', 2000,
 '{"v":2,"owner":"YW5u","session":"Y2hhdA==","request":"eyJtZXRhIjp7InRpdGxlIjoiUmVmdW5kIn19"}',
 '{"session":"crshIeJQ1EYOOY8SmmgdGJAK","owner":"SZFeDX1LQC4wF9AQvBwOg8rG","turn":"","claims":["edit:C"],"deleting":true,"passable":true}'),
-- A message that steers.
('nanoagent_turn', 'turns', 'pending', 2000,
 '{"v":2,"owner":"YW5u","session":"Y2hhdA==","request":"eyJ0dXJuX2lkIjoidDIiLCJtZXNzYWdlcyI6W3sicm9sZSI6InVzZXIiLCJwYXJ0cyI6W3sia2luZCI6InRleHQiLCJ0ZXh0IjoiYW5kIHRoaXMifV0sImlkIjoidDIiLCJtZXRhIjp7InJvbGUiOiJhZG1pbiJ9fV0sInN0ZWVyIjp0cnVlfQ=="}',
 '{"session":"crshIeJQ1EYOOY8SmmgdGJAK","owner":"SZFeDX1LQC4wF9AQvBwOg8rG","turn":"dDI=","claims":["eiHdq_auaCo846IsZi0t349w","oyBEqNwLRWiogM15KNzyGciw"],"steer":true,"passable":true}'),
-- A resume by the runner itself.
('nanoagent_turn', 'turns', 'pending', 2000,
 '{"v":2,"owner":"YW5u","session":"Y2hhdA==","request":"eyJ3YWtlIjp0cnVlfQ=="}',
 '{"session":"crshIeJQ1EYOOY8SmmgdGJAK","owner":"SZFeDX1LQC4wF9AQvBwOg8rG","turn":"","claims":["UTkb8Ksz6Ccrz8oNYbWrJCOR"],"passable":true}'),
-- The timer of the session "idle".
('nanoagent_wake', 'wakes', 'available', 1000,
 '{"v":1,"owner":"YW5u","session":"aWRsZQ=="}', '{"session":"wake:HJ_9KodkBv9zBxuXiYrv7ANl"}');
