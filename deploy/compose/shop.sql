CREATE TABLE customers (
  id int PRIMARY KEY,
  name text NOT NULL,
  city text NOT NULL
);
CREATE TABLE orders (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  customer_id int NOT NULL REFERENCES customers,
  status text NOT NULL DEFAULT 'new',
  total numeric(10, 2) NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO customers
  SELECT n, 'Customer ' || n, (ARRAY['Lisbon', 'Osaka', 'Nairobi', 'Lima'])[1 + n % 4] FROM generate_series(1, 100) n;

-- Places an order, moves two earlier ones on, and now and then cancels one.
CREATE PROCEDURE trade() LANGUAGE plpgsql AS $$
DECLARE
  newest bigint;
BEGIN
  INSERT INTO orders (customer_id, total) VALUES (1 + floor(random() * 100), 5 + random() * 200) RETURNING id INTO newest;
  UPDATE orders SET status = 'paid' WHERE id = newest - 20;
  UPDATE orders SET status = 'shipped' WHERE id = newest - 100;
  DELETE FROM orders WHERE id = newest - 10 AND id % 7 = 0;
END $$;

-- What examples/debezium/postgres.properties asks for.
CREATE ROLE debezium LOGIN REPLICATION PASSWORD 'change-me';
GRANT SELECT ON ALL TABLES IN SCHEMA public TO debezium;
CREATE PUBLICATION tarn FOR TABLE customers, orders;
