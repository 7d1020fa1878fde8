-- Queries for shop.yaml. After each come the rows that it gives for shop.jsonl.

-- Each customer's day, from the rollups alone.
SELECT customer, orders, revenue, products
FROM `my-project.shop.customer_days_daily`
WHERE day = '2026-05-01';
-- [17,2,"46",3]
-- [23,1,"86.8",2]
-- [null,1,"36.7",2]

-- Invoices, with their lines in order.
SELECT i.invoice, i.total, ARRAY(SELECT l.sku FROM UNNEST(i.lines) AS l WITH OFFSET AS n ORDER BY n) AS skus
FROM `my-project.shop.customer_days_daily`, UNNEST(invoices) AS i
WHERE day = '2026-05-01' AND customer = 17;
-- ["A-100","52.1",["teapot","mug","strainer"]]
-- ["C-103","-6.1",["mug"]]

-- What is bought with a teapot. An invoice holds its lines, so this needs no join of the table to itself.
SELECT l.sku, COUNT(*) AS invoices
FROM `my-project.shop.customer_days_daily`, UNNEST(invoices) AS i, UNNEST(i.lines) AS l
WHERE day = '2026-05-01' AND l.sku != 'teapot' AND EXISTS (SELECT 1 FROM UNNEST(i.lines) AS other WHERE other.sku = 'teapot')
GROUP BY l.sku;
-- ["mug",2]
-- ["strainer",1]

-- Revenue by country, as on a flat table of lines.
SELECT country, SUM(amount) AS revenue
FROM `my-project.shop.customer_days_flat`
WHERE day = '2026-05-01'
GROUP BY country;
-- ["FR","86.8"]
-- ["GB","82.7"]

-- The day's revenue, for a dashboard.
SELECT revenue
FROM `my-project.shop.customer_days_summary`
WHERE day = '2026-05-01';
-- ["169.5"]
