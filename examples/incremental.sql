-- An incremental model on the table of taxi.yaml. Each run rebuilds only the days that have new rows.

CREATE TABLE IF NOT EXISTS `my-project.analytics.company_days`
  (pickup_date DATE, company STRING, revenue FLOAT64, written TIMESTAMP)
PARTITION BY pickup_date;

DECLARE changed ARRAY<DATE> DEFAULT (
  SELECT ARRAY_AGG(DISTINCT pickup_date)
  FROM `my-project.analytics.taxi_trips`
  WHERE pickup_date >= '2022-01-01' AND IFNULL(_written, TIMESTAMP_SECONDS(1)) > (
    SELECT IFNULL(TIMESTAMP_SUB(MAX(written), INTERVAL 1 DAY), TIMESTAMP_SECONDS(0))
    FROM `my-project.analytics.company_days`));
DELETE FROM `my-project.analytics.company_days` WHERE pickup_date IN UNNEST(changed);
INSERT INTO `my-project.analytics.company_days` (pickup_date, company, revenue, written)
SELECT pickup_date, company, SUM(revenue), MAX(_written)
FROM `my-project.analytics.taxi_trips_daily`
WHERE pickup_date IN UNNEST(changed)
GROUP BY pickup_date, company;
