INSERT INTO nanoagent_migrations (version) VALUES (1);

INSERT INTO nanoagent_sessions (key, owner_hash, owner, id, updated, last_seq, checkpoint, expires) VALUES (
    '\x13a5ec88d9ff2246a9b49c2f6e92b2b81b794b48f3b07183bdc5ffa31398ea31',
    '\x9987e1a22608d8a94ab8515f40621d0e19d61e7b2e2efb566791134a0ae8bd09',
    'ada', 'chat', '2027-01-04 18:36Z', 14, 8, '2027-01-04 18:37Z');

INSERT INTO nanoagent_records VALUES
    (1, 1, convert_to($${"v":1,"seq":1,"time":"2027-01-02T15:34:35.7321933Z","checkpoint":{"memory":"- Has a cat"}}$$, 'UTF8')),
    (1, 2, convert_to($${"v":1,"seq":2,"time":"2027-01-02T15:34:35.732195833Z","begin":true,"messages":[{"role":"user","parts":[{"kind":"text","text":"What is this? 你好 <&>"},{"kind":"file","media_type":"image/png","data":"iVBORw0KGgowMDAw"}],"id":"m1"}],"nonce":"EOJM56AHNAI3RMIB33MEVJKJD4","briefing":"<context>\nTime: noon\n</context>"}$$, 'UTF8')),
    (1, 3, convert_to($${"v":1,"seq":3,"time":"2027-01-02T15:34:35.732406399Z","messages":[{"role":"assistant","parts":[{"kind":"reasoning","text":"hm","signature":"sig"},{"kind":"text","text":"A cat."}],"model":"v/m"}],"tokens":14,"usage":{"input_tokens":9,"output_tokens":5,"cached_tokens":2,"cache_write_tokens":1,"reasoning_tokens":3,"cost":0.5},"end":"answer"}$$, 'UTF8')),
    (1, 4, convert_to($${"v":1,"seq":4,"time":"2027-01-02T15:34:35.732641331Z","begin":true,"messages":[{"role":"user","parts":[{"kind":"text","text":"Hello?"}],"id":"m2"}],"nonce":"WKDEFZJF32R6LCLAFCKSZHUNOF","briefing":"<context>\nTime: noon\n\nAdded to your memory:\n- Lives in Oslo\n</context>","memory":"- Has a cat\n- Lives in Oslo"}$$, 'UTF8')),
    (1, 5, convert_to($${"v":1,"seq":5,"time":"2027-01-02T15:34:35.733134499Z","postponed":true}$$, 'UTF8')),
    (1, 6, convert_to($${"v":1,"seq":6,"time":"2027-01-02T15:34:35.733199196Z","end":"superseded"}$$, 'UTF8')),
    (1, 7, convert_to($${"v":1,"seq":7,"time":"2027-01-02T15:34:35.733202441Z","begin":true,"messages":[{"role":"user","parts":[{"kind":"text","text":"Pay twice."}],"id":"m3"}],"nonce":"FR65UFZJWYAUYCUIXUZUOI4QLZ","briefing":"<context>\nTime: noon\n</context>"}$$, 'UTF8')),
    (1, 8, convert_to($${"v":1,"seq":8,"time":"2027-01-02T15:34:35.733287719Z","checkpoint":{"memory":"- Has a cat\n- Likes tea","summary":"We chatted.","context":[{"role":"user","parts":[{"kind":"text","text":"Pay twice."},{"kind":"text","text":"<context>\nTime: noon\n</context>"}],"id":"m3"}],"turn_seq":7,"turn_id":"m3","nonce":"FR65UFZJWYAUYCUIXUZUOI4QLZ","recent_turns":"yg3yyVqhRMEpwbKJ51IhlRU4Eq5f6gtz","recent_calls":"y6BrVzb69n4="}}$$, 'UTF8')),
    (1, 9, convert_to($${"v":1,"seq":9,"time":"2027-01-02T15:34:35.733334298Z","messages":[{"role":"assistant","parts":[{"kind":"call","call":{"id":"call_1_1","name":"pay","args":{},"raw_args":"{\"n\":","fault":"invalid arguments for pay: the JSON is cut off before its end. The tool did not run; correct them and call it again"}},{"kind":"call","call":{"id":"call_1_2","name":"pay","args":{"n":1}}},{"kind":"call","call":{"id":"call_1_3","name":"pay","args":{"n":2}}}]}],"tokens":24,"usage":{"input_tokens":20,"output_tokens":4,"unpriced_tokens":24}}$$, 'UTF8')),
    (1, 10, convert_to($${"v":1,"seq":10,"time":"2027-01-02T15:34:35.733338555Z","messages":[{"role":"tool","parts":[{"kind":"text","text":"Error: invalid arguments for pay: the JSON is cut off before its end. The tool did not run; correct them and call it again"}],"call_id":"call_1_1","tool_name":"pay","is_error":true}]}$$, 'UTF8')),
    (1, 11, convert_to($${"v":1,"seq":11,"time":"2027-01-02T15:34:35.733386917Z","pending":[{"id":"3SG3CQRV6RIVWDKLJG7LR52BNN","call":{"id":"call_1_2","name":"pay","args":{"n":1}}},{"id":"QDZ65RLW2HBMLUTVSNC3HLDXJX","call":{"id":"call_1_3","name":"pay","args":{"n":2}}}]}$$, 'UTF8')),
    (1, 12, convert_to($${"v":1,"seq":12,"time":"2027-01-02T15:34:35.73349545Z","decisions":[{"id":"3SG3CQRV6RIVWDKLJG7LR52BNN","approve":true,"note":"fine"}]}$$, 'UTF8')),
    (1, 13, convert_to($${"v":1,"seq":13,"time":"2027-01-02T15:34:35.733499977Z","started":"call_1_2"}$$, 'UTF8')),
    (1, 14, convert_to($${"v":1,"seq":14,"time":"2027-01-02T15:34:35.733513457Z","messages":[{"role":"tool","parts":[{"kind":"text","text":"{\"n\":1}"}],"call_id":"call_1_2","tool_name":"pay"}]}$$, 'UTF8'));
