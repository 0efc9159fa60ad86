-- The worker's side of the queue. The jobs table is the truth; a notification only wakes a worker.
--
-- Each statement names the owner although row security does so too, because row security does not
-- bind the installer or a superuser, and their workers must not run other roles' jobs.

CREATE FUNCTION pgdense._live_workers() RETURNS SETOF bigint LANGUAGE sql AS $$
    -- A killed worker loses its backend at once; a hung, cut-off or pooled one stops its heartbeat.
    SELECT id FROM pgdense.workers
    WHERE owner = current_user AND seen_at > clock_timestamp() - interval '30 seconds'
      AND (pid IS NULL OR EXISTS (SELECT FROM pg_stat_get_activity(workers.pid)))
$$;
COMMENT ON FUNCTION pgdense._live_workers IS 'pgdense: internal.';

CREATE FUNCTION pgdense._tidy() RETURNS void LANGUAGE sql AS $$
    DELETE FROM pgdense.workers
    WHERE owner = current_user AND seen_at < clock_timestamp() - interval '1 hour';
    DELETE FROM pgdense.jobs
    WHERE owner = current_user AND finished_at < clock_timestamp() - interval '7 days';
$$;
COMMENT ON FUNCTION pgdense._tidy IS 'pgdense: internal.';

CREATE FUNCTION pgdense._claim(claimant bigint) RETURNS SETOF pgdense.jobs LANGUAGE plpgsql AS $$
DECLARE
    most_attempts CONSTANT integer := 3;
    job pgdense.jobs;
BEGIN
    LOOP
        SELECT * INTO job FROM pgdense.jobs
        WHERE owner = current_user AND state IN ('queued', 'running')
          -- A claimant runs nothing, so a job under its id is an earlier holder's of that id.
          AND (state = 'queued' OR worker = claimant
               OR worker NOT IN (SELECT pgdense._live_workers()))
        ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN;
        END IF;
        EXIT WHEN job.attempts < most_attempts;
        UPDATE pgdense.jobs SET state = 'failed', finished_at = clock_timestamp(),
            outcome = pgdense._error('58000',
                format('job %s was lost by its worker %s times', id, attempts),
                'See the worker''s log. If it ran out of memory, lower memory.')
        WHERE id = job.id;
    END LOOP;
    RETURN QUERY
        UPDATE pgdense.jobs SET state = 'running', worker = claimant, attempts = attempts + 1
        WHERE id = job.id RETURNING *;
END
$$;
COMMENT ON FUNCTION pgdense._claim IS 'pgdense: internal.';

-- Success is recorded in the transaction that writes the result. A worker that has lost its claim
-- gets false and rolls back, which is why no job writes twice and a cancelled one writes nothing.
CREATE FUNCTION pgdense._finish(job bigint, claimant bigint, result jsonb) RETURNS boolean
LANGUAGE sql SET row_security = on AS $$
    WITH finished AS (
        UPDATE pgdense.jobs SET outcome = result, finished_at = clock_timestamp(),
            state = CASE WHEN result ? 'error' THEN 'failed' ELSE 'done' END
        WHERE id = job AND owner = current_user AND worker = claimant AND state = 'running'
        RETURNING id
    )
    SELECT EXISTS (SELECT FROM finished)
$$;
COMMENT ON FUNCTION pgdense._finish IS 'pgdense: internal.';
