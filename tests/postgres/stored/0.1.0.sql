-- A source and its hdbscan result, as release 0.1.0 stored them. Never edit this.
CREATE TABLE r (
    id integer NOT NULL,
    cluster_id integer,
    role text,
    probability double precision,
    outlier_score double precision,
    core_level double precision,
    link bigint,
    link_level double precision
);
COMMENT ON TABLE r IS 'pgdense labels: one row for each source row, with its cluster.';
COMMENT ON COLUMN r.id IS 'pgdense: Key of the source row.';
COMMENT ON COLUMN r.cluster_id IS 'pgdense: The row''s cluster; NULL if it is in none.';
COMMENT ON COLUMN r.role IS 'pgdense: core, border, noise or skipped.';
COMMENT ON COLUMN r.probability IS 'pgdense: From 0 at the fringe of the row''s cluster to 1 at its centre.';
COMMENT ON COLUMN r.outlier_score IS 'pgdense: GLOSH: from 0 to 1, higher for more of an outlier.';
COMMENT ON COLUMN r.core_level IS 'pgdense: The level from which the row is a core.';
COMMENT ON COLUMN r.link IS 'pgdense: The row that it joins, by position in key order among those not skipped.';
COMMENT ON COLUMN r.link_level IS 'pgdense: The level at which it does.';
CREATE TABLE r_clusters (
    cluster_id integer NOT NULL,
    size bigint,
    centre geometry(Point,32633),
    outline geometry(MultiPolygon,32633),
    area_m2 double precision,
    representative integer,
    weight double precision,
    g text
);
COMMENT ON TABLE r_clusters IS 'pgdense clusters: one row for each cluster.';
COMMENT ON COLUMN r_clusters.cluster_id IS 'pgdense: From 1, largest first.';
COMMENT ON COLUMN r_clusters.size IS 'pgdense: Rows in the cluster.';
COMMENT ON COLUMN r_clusters.centre IS 'pgdense: Mean position of the members.';
COMMENT ON COLUMN r_clusters.outline IS 'pgdense: A valid shape that covers them.';
COMMENT ON COLUMN r_clusters.area_m2 IS 'pgdense: Area of the outline on the ground.';
COMMENT ON COLUMN r_clusters.representative IS 'pgdense: Key of the member nearest the centre.';
COMMENT ON COLUMN r_clusters.weight IS 'pgdense: Sum of the members'' weights.';
COMMENT ON COLUMN r_clusters.g IS 'pgdense: The cluster''s group.';
CREATE TABLE r_run (
    format_version integer,
    pgdense_version text,
    created_at timestamp with time zone,
    algorithm text,
    parameters jsonb,
    chosen jsonb,
    source text,
    fingerprint text,
    space text,
    unit text,
    settings jsonb,
    counts jsonb,
    skipped jsonb,
    candidate_pairs bigint,
    exact_distances bigint,
    timings jsonb
);
COMMENT ON TABLE r_run IS 'pgdense run: how the result was made.';
COMMENT ON COLUMN r_run.format_version IS 'pgdense: Version of the layout of these tables.';
COMMENT ON COLUMN r_run.pgdense_version IS 'pgdense: The release that made the result.';
COMMENT ON COLUMN r_run.created_at IS 'pgdense: When the run ended.';
COMMENT ON COLUMN r_run.algorithm IS 'pgdense: The procedure that was called.';
COMMENT ON COLUMN r_run.parameters IS 'pgdense: Its arguments, with the defaults and columns it used.';
COMMENT ON COLUMN r_run.chosen IS 'pgdense: Parameters that the algorithm chose for itself.';
COMMENT ON COLUMN r_run.source IS 'pgdense: The table or query that was clustered.';
COMMENT ON COLUMN r_run.fingerprint IS 'pgdense: A hash of the keys and values that were read.';
COMMENT ON COLUMN r_run.space IS 'pgdense: Where distances were measured: plane or spheroid.';
COMMENT ON COLUMN r_run.unit IS 'pgdense: The unit of the distances in this result.';
COMMENT ON COLUMN r_run.settings IS 'pgdense: The session settings that the filter may depend on.';
COMMENT ON COLUMN r_run.counts IS 'pgdense: Rows in all and by role, clusters, and blocks read.';
COMMENT ON COLUMN r_run.skipped IS 'pgdense: How many rows were skipped for each reason.';
COMMENT ON COLUMN r_run.candidate_pairs IS 'pgdense: Pairs of rows that had to be looked at one by one.';
COMMENT ON COLUMN r_run.exact_distances IS 'pgdense: Exact distances that were computed.';
COMMENT ON COLUMN r_run.timings IS 'pgdense: Seconds spent in each step.';
CREATE TABLE r_tree (
    node integer NOT NULL,
    parent integer,
    high double precision,
    low double precision,
    size bigint,
    stability double precision,
    selected boolean,
    cluster_id integer
);
COMMENT ON TABLE r_tree IS 'pgdense tree: one row for each of the nested clusters.';
COMMENT ON COLUMN r_tree.node IS 'pgdense: From 1.';
COMMENT ON COLUMN r_tree.parent IS 'pgdense: NULL for a root.';
COMMENT ON COLUMN r_tree.high IS 'pgdense: The level at which it merges into its parent.';
COMMENT ON COLUMN r_tree.low IS 'pgdense: The level at which it splits or ends.';
COMMENT ON COLUMN r_tree.size IS 'pgdense: Rows in it, with those of the nodes under it.';
COMMENT ON COLUMN r_tree.stability IS 'pgdense: Its excess of mass.';
COMMENT ON COLUMN r_tree.selected IS 'pgdense: Whether the cut chose it.';
COMMENT ON COLUMN r_tree.cluster_id IS 'pgdense: The cluster that it became.';
CREATE TABLE t (
    id integer NOT NULL,
    geom geometry(Geometry,32633),
    w real,
    g text
);
INSERT INTO r VALUES
	(1, 1, 'core', 1, 0, 1.5, NULL, NULL),
	(2, 1, 'core', 1, 0, 0.5, 1, 1.5),
	(3, 1, 'core', 1, 0, 0.5, 2, 0.5),
	(4, 1, 'core', 1, 0, 1.5, 1, 1.5),
	(5, 2, 'core', 1, 0, 2.5, 1, 16.5),
	(6, 2, 'core', 1, 0, 1.5, 5, 2.5),
	(7, 2, 'core', 1, 0, 2.5, 5, 2.5),
	(8, NULL, 'skipped', NULL, NULL, NULL, NULL, NULL);
INSERT INTO r_clusters VALUES
	(1, 4, '0101000020797F0000000000000000FC3F000000000000E03F', '0106000020797F00000100000001030000000100000005000000000000000000000000000000000000000000000000000C4000000000000000000000000000000C40000000000000F03F0000000000000000000000000000F03F00000000000000000000000000000000', 3.5, 2, 4, 'a'),
	(2, 3, '0101000020797F00005555555555953540000000000000E03F', '0106000020797F0000010000000103000000010000000500000000000000000034400000000000000000000000000080374000000000000000000000000000803740000000000000F03F0000000000003440000000000000F03F00000000000034400000000000000000', 3.5, 6, 3, 'a');
INSERT INTO r_run VALUES
	(1, '0.1.0', '2027-01-02 13:39:54.65035+00', 'hdbscan', '{"cut": "eom", "eps": null, "key": ["id"], "alpha": null, "filter": "id > 0", "memory": "2 GB", "metric": "distance", "weight": "w", "outline": "convex", "threads": null, "features": null, "geometry": "geom", "group_by": ["g"], "quantile": 0.95, "min_points": 3, "label_column": null, "min_cluster_size": null}', '{}', 't', '8fefc66189bdf1ab', 'plane', 'metre', '{"TimeZone": "Etc/UTC", "DateStyle": "ISO, MDY", "search_path": "\"$user\", public", "IntervalStyle": "postgres"}', '{"core": 7, "rows": 8, "noise": 0, "blocks": 1, "border": 0, "skipped": 1, "clusters": 2}', '{"NULL geometry": 1}', 0, 58, '{"read": 1.5718, "check": 0.0142, "total": 16.4866, "write": 0.4578, "cluster": 12.8466, "summarise": 1.5865}');
INSERT INTO r_tree VALUES
	(1, NULL, NULL, 16.5, 7, 0.42424242424242425, false, NULL),
	(2, 1, 16.5, 1.5, 4, 2.424242424242424, true, 1),
	(3, 1, 16.5, 2.5, 3, 1.0181818181818183, true, 2);
INSERT INTO t VALUES
	(1, '0103000020797F00000100000005000000000000000000000000000000000000000000000000000000000000000000F03F000000000000E03F000000000000F03F000000000000E03F000000000000000000000000000000000000000000000000', 1, 'a'),
	(2, '0103000020797F00000100000005000000000000000000F03F0000000000000000000000000000F03F000000000000F03F000000000000F83F000000000000F03F000000000000F83F0000000000000000000000000000F03F0000000000000000', 1, 'a'),
	(3, '0103000020797F00000100000005000000000000000000004000000000000000000000000000000040000000000000F03F0000000000000440000000000000F03F0000000000000440000000000000000000000000000000400000000000000000', 1, 'a'),
	(4, '0103000020797F00000100000005000000000000000000084000000000000000000000000000000840000000000000F03F0000000000000C40000000000000F03F0000000000000C40000000000000000000000000000008400000000000000000', 1, 'a'),
	(5, '0103000020797F00000100000005000000000000000000344000000000000000000000000000003440000000000000F03F0000000000803440000000000000F03F0000000000803440000000000000000000000000000034400000000000000000', 1, 'a'),
	(6, '0103000020797F00000100000005000000000000000000354000000000000000000000000000003540000000000000F03F0000000000803540000000000000F03F0000000000803540000000000000000000000000000035400000000000000000', 1, 'a'),
	(7, '0103000020797F00000100000005000000000000000000374000000000000000000000000000003740000000000000F03F0000000000803740000000000000F03F0000000000803740000000000000000000000000000037400000000000000000', 1, 'a'),
	(8, NULL, 1, 'a');
ALTER TABLE ONLY r_clusters
    ADD CONSTRAINT r_clusters_pkey PRIMARY KEY (cluster_id);
ALTER TABLE ONLY r
    ADD CONSTRAINT r_pkey PRIMARY KEY (id);
ALTER TABLE ONLY r_tree
    ADD CONSTRAINT r_tree_pkey PRIMARY KEY (node);
ALTER TABLE ONLY t
    ADD CONSTRAINT t_pkey PRIMARY KEY (id);
