-- The database that TestDebezium copies, and its load.

CREATE TABLE documents (
    id         bigint PRIMARY KEY,
    revision   integer NOT NULL DEFAULT 0,
    status     text DEFAULT 'new',
    price      numeric(12, 2) NOT NULL DEFAULT random() * 1000,
    changed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    body       text,
    attachment bytea
);
-- Uncompressed, so that a few kilobytes are TOASTed.
ALTER TABLE documents ALTER body SET STORAGE EXTERNAL, ALTER attachment SET STORAGE EXTERNAL;

CREATE TABLE carts (customer integer, item integer, quantity integer NOT NULL, PRIMARY KEY (customer, item));
CREATE TABLE marks (id serial PRIMARY KEY);

CREATE ROLE debezium LOGIN REPLICATION PASSWORD :'password';
GRANT SELECT ON ALL TABLES IN SCHEMA public TO debezium;
CREATE PUBLICATION tarn FOR TABLE documents, carts, marks;

CREATE SCHEMA load;
CREATE TABLE load.closed (at timestamptz);

CREATE FUNCTION pick(n integer) RETURNS integer RETURN floor(random() * n);
CREATE FUNCTION large() RETURNS text RETURN repeat(md5(random()::text), 100);

-- There are few keys, so that deleted and changed ones soon come back.
CREATE PROCEDURE change() LANGUAGE plpgsql AS $$
DECLARE
    chosen integer := pick(120);
BEGIN
    CASE pick(10)
    WHEN 0, 1 THEN
        INSERT INTO documents (id, body, attachment) VALUES (chosen, large(), large()::bytea) ON CONFLICT DO NOTHING;
    WHEN 2, 3 THEN
        UPDATE documents SET revision = revision + 1, status = (ARRAY['paid', 'sent', NULL])[1 + pick(3)],
            changed_at = clock_timestamp() WHERE id = chosen;
    WHEN 4 THEN
        UPDATE documents SET body = (ARRAY[large(), large(), 'short', NULL])[1 + pick(4)] WHERE id = chosen;
    WHEN 5, 6 THEN
        UPDATE documents SET id = pick(120) WHERE id = chosen;
    WHEN 7 THEN
        DELETE FROM documents WHERE id = chosen;
        DELETE FROM carts WHERE customer = chosen;
    ELSE
        INSERT INTO carts VALUES (chosen, pick(5), 1) ON CONFLICT (customer, item) DO UPDATE SET quantity = carts.quantity + 1;
    END CASE;
EXCEPTION WHEN unique_violation OR deadlock_detected THEN
    NULL;
END $$;

-- Transactions stay open for a while, so that they commit in another order than they wrote.
CREATE PROCEDURE trade() LANGUAGE plpgsql AS $$
BEGIN
    WHILE NOT EXISTS (SELECT FROM load.closed) LOOP
        FOR i IN 0..pick(6) LOOP
            CALL change();
            PERFORM pg_sleep(random() * 0.03);
        END LOOP;
        IF pick(10) = 0 THEN ROLLBACK; ELSE COMMIT; END IF;
    END LOOP;
END $$;

-- Together these log an insert before the delete that makes room for it.
CREATE PROCEDURE hold_and_delete(chosen integer) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO documents (id) VALUES (chosen);
    PERFORM pg_advisory_xact_lock(chosen);
    WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND transactionid = pg_current_xact_id()::xid) LOOP
        PERFORM pg_sleep(0.01);
    END LOOP;
    DELETE FROM documents WHERE id = chosen;
END $$;

CREATE PROCEDURE insert_when_held(chosen integer) LANGUAGE plpgsql AS $$
BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = chosen) LOOP
        PERFORM pg_sleep(0.01);
    END LOOP;
    INSERT INTO documents (id, body, attachment) VALUES (chosen, large(), large()::bytea);
END $$;

INSERT INTO documents (id, body, attachment) SELECT id, large(), large()::bytea FROM generate_series(0, 119, 2) id;
INSERT INTO carts SELECT customer, 9, 1 FROM generate_series(1000, 1049) customer;
