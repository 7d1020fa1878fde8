-- Queries for sessions.yaml. After each come the rows that it gives for sessions.jsonl.

-- Sessions. The file's last event comes late, and makes one session of what looked like two of ana's.
SELECT visitor, s.landing, TIMESTAMP_DIFF(s.ended, s.started, MINUTE) AS minutes, ARRAY_LENGTH(s.hits) AS hits
FROM `my-project.product.visitor_days_daily`, UNNEST(sessions) AS s
WHERE day = '2026-05-01';
-- ["ana","/boots",50,4]
-- ["ben","/",0,1]
-- ["ben","/socks",2,2]
-- ["cho","/offers",1,2]

-- A funnel: sessions with a view, then an add to the cart, then a purchase, in that order.
WITH paths AS (
  SELECT (SELECT STRING_AGG(h.name, ' ' ORDER BY n) FROM UNNEST(s.hits) AS h WITH OFFSET AS n) AS steps
  FROM `my-project.product.visitor_days_daily`, UNNEST(sessions) AS s
  WHERE day = '2026-05-01'
)
SELECT COUNTIF(REGEXP_CONTAINS(steps, 'view')) AS viewed,
  COUNTIF(REGEXP_CONTAINS(steps, 'view.*add_to_cart')) AS added,
  COUNTIF(REGEXP_CONTAINS(steps, 'view.*add_to_cart.*purchase')) AS bought
FROM paths;
-- [4,2,1]

-- Sessions and revenue by the campaign that brought them.
SELECT s.source, COUNT(*) AS sessions, SUM(s.spent) AS revenue
FROM `my-project.product.visitor_days_daily`, UNNEST(sessions) AS s
WHERE day = '2026-05-01'
GROUP BY s.source;
-- ["spring",2,"89.9"]
-- [null,2,null]

-- How far into its session each purchase came. _start_sessions is when an event's session began.
SELECT visitor, TIMESTAMP_DIFF(`at`, _start_sessions, MINUTE) AS minutes
FROM `my-project.product.visitor_days_flat`
WHERE day = '2026-05-01' AND name = 'purchase';
-- ["ana",50]
