-- Adds :runs finished or waiting runs of five agents, one every 2.6 s up to now: a million are a month's.
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :runs),
    dated(n, at) AS (SELECT n, unixepoch() * 1000000 - (:runs - n) * 2600000 FROM numbers)
INSERT INTO runs (id, agent, status, managed, created_at, updated_at, title, steps, usage)
SELECT printf('run-%032d', n), 'agent-' || (n % 5),
    CASE WHEN n % 9973 = 0 THEN 'waiting' WHEN n % 47 = 0 THEN 'failed' ELSE 'succeeded' END,
    n % 3 = 0, at, at, 'Where is order ' || n || ', and when will it come?', 1 + n % 4,
    json_object('input_tokens', 500 + n % 997, 'output_tokens', 20 + n % 211, 'cost_usd', (1 + n % 89) / 1e4)
FROM dated
